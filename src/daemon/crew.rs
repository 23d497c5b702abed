//! The threads that work under one config: one for each task, so that they fail apart, and a keeper for each pipeline.

use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::control::{Control, Ending};
use super::keeper::Keeper;
use super::{Options, Part, dimensions, facts};
use crate::admin::status::Health;
use crate::config::{Fault, Settings};
use crate::error::Error;
use crate::facts::Facts;
use crate::failure::Failure;
use crate::kafka::{Task, log_shards};
use crate::logs::Logs;
use crate::pipeline::Pipeline;
use crate::shard::Shard;

/// How long a last commit may take. Work that misses it is done again after the next start.
const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(10);

pub struct Crew {
    pub controls: Vec<Arc<Control>>,
    threads: Vec<Thread>,
    /// Closes when the last thread ends.
    running: mpsc::Receiver<()>,
}

/// The chosen pipelines that have work under this config.
pub fn parts(settings: &Settings, options: &Options) -> Result<Vec<Part>, Error> {
    let has_rules = |part: &Part| match part {
        Part::Logs => settings.logs.outputs().next().is_some(),
        Part::Facts => settings.facts.outputs().next().is_some() || settings.postgres.url.is_some(),
        Part::Dimensions => true,
    };
    let chosen = [Part::Logs, Part::Facts, Part::Dimensions].into_iter().filter(|part| options.only.contains(part));
    let parts: Vec<Part> = chosen.filter(has_rules).collect();
    if parts.is_empty() {
        return Err(Error::Usage("the config has no route or rule for the chosen pipelines".into()));
    }
    if parts.contains(&Part::Dimensions) {
        crate::postgres::url(&settings.postgres)
            .map_err(|fault| fault.remedy("set it, or run with --only logs,facts"))?;
    }
    Ok(parts)
}

impl Crew {
    pub fn start(settings: &Arc<Settings>, options: &Options, instance: &str) -> Result<Self, Error> {
        let (alive, running) = mpsc::channel::<()>(1);
        let spawn = |name: String, work: Box<dyn FnOnce() + Send>| {
            let alive = alive.clone();
            let spawned = std::thread::Builder::new().name(name).spawn(move || {
                work();
                drop(alive);
            });
            spawned
                .map(|handle| handle.thread().clone())
                .map_err(|error| Error::Io(format!("cannot start a thread: {error}")))
        };
        let mut crew = Self { controls: Vec::new(), threads: Vec::new(), running };
        for part in parts(settings, options)? {
            let (name, layout) = match part {
                Part::Logs => (Logs::NAME, log_shards(settings)),
                Part::Facts => (Facts::NAME, Shard::WHOLE),
                Part::Dimensions => (dimensions::NAME, dimensions::shards(settings)),
            };
            let (mut tasks, keeper_thread) = (Vec::new(), Arc::new(OnceLock::<Thread>::new()));
            for shard in (0..layout.count).map(|index| layout.with_index(index)) {
                let control = Arc::new(Control::new(name, shard, options.until_caught_up, options.accepted));
                let (settings, own, keeper, runtime) =
                    (settings.clone(), control.clone(), keeper_thread.clone(), Handle::current());
                let work = move || {
                    let mut given = None;
                    own.supervise(|| life(part, &mut given, &settings, &own, &runtime));
                    keeper.wait().unpark();
                };
                tasks.push((control, spawn(shard.name(name), Box::new(work))?));
            }
            crew.controls.extend(tasks.iter().map(|(control, _)| control.clone()));
            crew.threads.extend(tasks.iter().map(|(_, thread)| thread.clone()));
            let keeper =
                Keeper { settings: settings.clone(), instance: format!("{}@{instance}", settings.environment), tasks };
            let _ = keeper_thread.set(spawn(format!("{name} lease"), Box::new(move || keeper.run()))?);
        }
        Ok(crew)
    }

    pub async fn has_ended(&mut self) {
        self.running.recv().await;
    }

    /// Lets each task commit, and gives up the leases. Says whether that was done in time.
    pub async fn stop(&mut self) -> bool {
        self.controls.iter().for_each(|control| control.stop());
        self.threads.iter().for_each(Thread::unpark);
        let is_in_time = tokio::time::timeout(SHUTDOWN_DEADLINE, self.has_ended()).await.is_ok();
        self.controls.iter().for_each(|control| control.log_counts());
        is_in_time
    }

    /// Why tasks have stopped for a person, if any have.
    pub fn stops(&self) -> Option<String> {
        let causes = self.controls.iter().filter_map(|control| match control.health() {
            Health::Stopped(cause) => Some(format!("{}: {cause}", control.shard.name(control.pipeline))),
            _ => None,
        });
        causes.reduce(|all, one| format!("{all}\n  {one}"))
    }
}

fn life(
    part: Part,
    given: &mut Option<facts::Given>,
    settings: &Settings,
    control: &Arc<Control>,
    runtime: &Handle,
) -> Result<Ending, Failure> {
    let misconfigured = |fault: Fault| Failure::NeedsPerson(fault.to_string());
    match part {
        Part::Logs => {
            let logs = Logs::for_shard(settings, control.shard).map_err(misconfigured)?;
            Task::start(settings, control, &settings.logs.topics, logs)?.run()
        }
        Part::Facts => facts::run(given, settings, control, runtime),
        Part::Dimensions => dimensions::run(settings, control, runtime),
    }
}
