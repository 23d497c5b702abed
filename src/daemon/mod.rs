//! Runs each pipeline on a thread of its own, so that they fail apart, and ends them on a signal.

mod admin;
mod control;
mod dimensions;
mod facts;

use std::sync::Arc;
use std::time::Duration;

use control::Health;
pub use control::{Control, Ending, SURVEY_INTERVAL};
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::config::{Fault, Settings};
use crate::error::Error;
use crate::facts::Facts;
use crate::failure::{Accepted, Failure};
use crate::kafka::Task;
use crate::logs::Logs;
use crate::pipeline::Pipeline;

/// How long a last commit may take. Work that misses it is done again after the next start.
const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(10);
const REPORT_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Part {
    Logs,
    Facts,
    Dimensions,
}

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Run just these pipelines
    #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "logs,facts,dimensions")]
    only: Vec<Part>,
    /// Exit once everything that was in the input at the start is committed
    #[arg(long)]
    until_caught_up: bool,
    #[command(flatten)]
    accepted: Accepted,
}

pub async fn run(settings: Settings, options: Options) -> Result<(), Error> {
    let settings = Arc::new(settings);
    let has_rules = |part: &Part| match part {
        Part::Logs => settings.logs.outputs().next().is_some(),
        Part::Facts => settings.facts.outputs().next().is_some() || settings.postgres.url.is_some(),
        Part::Dimensions => true,
    };
    let parts: Vec<Part> = [Part::Logs, Part::Facts, Part::Dimensions]
        .into_iter()
        .filter(|part| options.only.contains(part))
        .filter(has_rules)
        .collect();
    if parts.is_empty() {
        return Err(Error::Usage("the config has no route or rule for the chosen pipelines".into()));
    }
    if parts.contains(&Part::Dimensions) {
        crate::postgres::url(&settings.postgres)
            .map_err(|fault| fault.remedy("set it, or run with --only logs,facts"))?;
    }
    let listener = TcpListener::bind(settings.admin.listen).await.map_err(|error| {
        Fault::new("admin.listen", format!("cannot listen on {}: {error}", settings.admin.listen))
            .remedy("choose a free port")
    })?;
    let listen = |kind| signal(kind).map_err(|error| Error::Io(format!("cannot listen for signals: {error}")));
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);

    let (running, mut ended) = mpsc::channel::<()>(1);
    let (mut controls, mut threads) = (Vec::new(), Vec::new());
    for part in parts {
        let name = [Logs::NAME, Facts::NAME, "dimensions"][part as usize];
        let control = Arc::new(Control::new(name, options.until_caught_up, options.accepted));
        let (settings, own, running, runtime) = (settings.clone(), control.clone(), running.clone(), Handle::current());
        let thread = std::thread::Builder::new().name(name.into()).spawn(move || {
            let mut given = None;
            own.supervise(|| life(part, &mut given, &settings, &own, &runtime));
            drop(running);
        });
        threads.push(thread.map_err(|error| Error::Io(format!("cannot start a thread: {error}")))?);
        controls.push(control);
    }
    drop(running);
    tokio::spawn(admin::serve(listener, controls.clone()));

    let mut reports = tokio::time::interval(REPORT_INTERVAL);
    loop {
        tokio::select! {
            _ = reports.tick() => controls.iter().for_each(|control| control.report()),
            _ = ended.recv() => break,
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }
    controls.iter().for_each(|control| control.stop());
    threads.iter().for_each(|thread| thread.thread().unpark());
    if tokio::time::timeout(SHUTDOWN_DEADLINE, ended.recv()).await.is_err() {
        tracing::warn!("exiting without a last commit; the next start does that work again");
    }
    controls.iter().for_each(|control| control.report());
    let stopped = controls.iter().filter_map(|control| match control.health() {
        Health::Stopped(cause) => Some(format!("{}: {cause}", control.pipeline)),
        _ => None,
    });
    stopped
        .reduce(|all, one| format!("{all}\n  {one}"))
        .map_or(Ok(()), |causes| Err(Failure::NeedsPerson(causes).into()))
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
            Task::start(settings, control, &settings.logs.topics, Logs::new(settings).map_err(misconfigured)?)?.run()
        }
        Part::Facts => facts::run(given, settings, control, runtime),
        Part::Dimensions => dimensions::run(settings, control, runtime),
    }
}
