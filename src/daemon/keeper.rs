//! Keeps a pipeline's lease, and lets those of its tasks run that the lease covers.

use std::sync::Arc;
use std::thread::Thread;
use std::time::{Duration, Instant};

use super::control::{Control, SURVEY_INTERVAL};
use crate::admin::status::Health;
use crate::config::Settings;
use crate::failure::{Backoff, Failure};
use crate::kafka::lease::{self, Lease, SESSION};
use crate::kafka::{AWAITING_CLAIM, Cluster};

pub struct Keeper {
    pub settings: Arc<Settings>,
    /// `environment@host:port`. The admin port makes it unique among the living.
    pub instance: String,
    /// One for each shard, in order.
    pub tasks: Vec<(Arc<Control>, Thread)>,
}

impl Keeper {
    /// Returns when every task has ended.
    pub fn run(&self) {
        let _span = tracing::error_span!("pipeline", name = %self.first().pipeline).entered();
        let mut backoff = Backoff::default();
        while self.is_needed() {
            match self.keep() {
                Ok(()) => {}
                Err(Failure::Outage(cause)) => {
                    tracing::warn!(%cause, "waiting to begin");
                    self.grant(|_| Err(Health::Waiting(cause.clone())));
                    std::thread::park_timeout(backoff.next_pause());
                }
                Err(Failure::NeedsPerson(cause)) => {
                    for (control, thread) in &self.tasks {
                        control.stop_for_a_person(cause.clone());
                        thread.unpark();
                    }
                }
            }
        }
    }

    fn first(&self) -> &Control {
        &self.tasks[0].0
    }

    fn is_needed(&self) -> bool {
        self.tasks.iter().any(|(control, _)| !control.health().is_final())
    }

    /// Sleeps until there is news. Shards that wait for one that has stopped would wait for ever, so they end.
    fn rest(&self) {
        std::thread::park_timeout(SURVEY_INTERVAL);
        if matches!(self.first().health(), Health::Stopped(_)) {
            for (control, thread) in self.tasks.iter().filter(|(task, _)| task.health().cause() == Some(AWAITING_CLAIM))
            {
                control.stop();
                thread.unpark();
            }
        }
    }

    fn grant(&self, lease: impl Fn(usize) -> Result<(), Health>) {
        for (shard, (control, thread)) in self.tasks.iter().enumerate() {
            let lease = lease(shard);
            if lease == Err(Health::Standby) && control.health() != Health::Standby {
                tracing::info!(shard, "standing by");
            }
            if control.grant(lease) {
                thread.unpark();
            }
        }
    }

    /// Whether no other instance has the pipeline. A member with this one's name is its own dead predecessor.
    fn is_alone(&self, cluster: &Cluster) -> Result<bool, Failure> {
        let (settings, pipeline) = (&self.settings, self.first().pipeline);
        let holders = lease::holders(settings, cluster, pipeline)?;
        let mut environments = holders.iter().filter_map(|holder| Some(holder.rsplit_once('@')?.0));
        match environments.find(|other| *other != settings.environment && !self.first().accepted().environment) {
            Some(other) => Err(Failure::of_other_environment(&settings.task_name(pipeline), other, "app_id")),
            None => Ok(holders.iter().all(|holder| *holder == self.instance)),
        }
    }

    fn keep(&self) -> Result<(), Failure> {
        let cluster = Cluster::connect(&self.settings)?;
        if self.first().until_caught_up() {
            return self.run_alone(cluster);
        }
        // Joining takes a broker three seconds. With no one to disturb, the work need not wait for that.
        let is_alone = self.is_alone(&cluster)?;
        if is_alone {
            self.grant(|_| Ok(()));
        }
        let work = (self.first().pipeline, self.tasks.len());
        let lease = Lease::join((&self.settings, &cluster), work, &self.instance)?;
        // The group may deal shards to this instance's dead predecessors, until their sessions run out.
        let (mut while_alone, began) = (is_alone.then_some(cluster), Instant::now());
        let (mut joining_until, mut checked_at, mut cluster_is_up) =
            (Instant::now() + 3 * SESSION, Instant::now(), Ok(()));
        while self.is_needed() {
            let mut shards = lease.shards();
            if let Some(held) = &mut shards {
                let is_short = held.len() < self.tasks.len() && began.elapsed() < 3 * SESSION;
                while_alone = while_alone.filter(|cluster| is_short && self.is_alone(cluster).unwrap_or(false));
                if while_alone.is_some() {
                    *held = (0..self.tasks.len()).collect();
                }
            }
            if shards.as_ref().is_some_and(|shards| shards.len() == self.tasks.len()) {
                cluster_is_up = Ok(());
            } else if checked_at.elapsed() > SESSION {
                (cluster_is_up, checked_at) = (lease.check_cluster(), Instant::now());
            }
            match (shards, &cluster_is_up) {
                (Some(shards), _) => {
                    let idle = cluster_is_up
                        .as_ref()
                        .map_or_else(|cause| Health::Waiting(cause.to_string()), |()| Health::Standby);
                    self.grant(|shard| if shards.contains(&shard) { Ok(()) } else { Err(idle.clone()) });
                    joining_until = Instant::now();
                }
                (None, _) if Instant::now() < joining_until => {}
                (None, Err(cause)) => self.grant(|_| Err(Health::Waiting(cause.to_string()))),
                (None, Ok(())) => {
                    self.grant(|_| Err(Health::Waiting("Kafka's group coordinator has not renewed the lease".into())))
                }
            }
            self.rest();
        }
        lease.leave();
        Ok(())
    }

    /// A run with an end takes every task, and so waits until no instance has any.
    fn run_alone(&self, cluster: Cluster) -> Result<(), Failure> {
        while self.is_needed() && !self.is_alone(&cluster)? {
            self.grant(|_| Err(Health::Standby));
            std::thread::park_timeout(Duration::from_millis(250));
        }
        drop(cluster);
        self.grant(|_| Ok(()));
        while self.is_needed() {
            self.rest();
        }
        Ok(())
    }
}
