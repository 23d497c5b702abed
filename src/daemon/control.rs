//! What a task's thread and the rest of the daemon share: orders one way, health and counts the other.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::admin::status::{Health, Letter, Observation, TaskReport};
use crate::counts::Counts;
use crate::failure::{Accepted, Backoff, Failure};
use crate::shard::Shard;

/// How often a task looks for new, changed or recreated topics.
pub const SURVEY_INTERVAL: Duration = Duration::from_secs(2);

/// How one life of a task ended without a failure.
pub enum Ending {
    Done,
    /// It must start again from its last commit, for this reason.
    Reopen(&'static str),
}

pub struct Control {
    pub pipeline: &'static str,
    pub shard: Shard,
    until_caught_up: bool,
    is_stopping: AtomicBool,
    has_lease: AtomicBool,
    has_new_rules: AtomicBool,
    shared: Mutex<Shared>,
}

struct Shared {
    report: TaskReport,
    accepted: Accepted,
    unlogged: Counts,
    backoff: Backoff,
    /// When its loop last came round.
    beat: Instant,
}

impl Control {
    /// It runs once it has been granted its lease.
    pub fn new(pipeline: &'static str, shard: Shard, until_caught_up: bool, accepted: Accepted) -> Self {
        let (report, unlogged, backoff) =
            (TaskReport::new(pipeline, shard.index), Counts::default(), Backoff::default());
        Self {
            pipeline,
            shard,
            until_caught_up,
            is_stopping: false.into(),
            has_lease: false.into(),
            has_new_rules: false.into(),
            shared: Shared { report, accepted, unlogged, backoff, beat: Instant::now() }.into(),
        }
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn until_caught_up(&self) -> bool {
        self.until_caught_up
    }

    pub fn stop(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    /// Whether this life should commit and end.
    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed) || !self.has_lease.load(Ordering::Relaxed)
    }

    /// For long work that has nothing to commit.
    pub fn go_on(&self) -> Result<(), Failure> {
        self.beat();
        if self.is_stopping() { Err(Failure::Outage("the work was called off".into())) } else { Ok(()) }
    }

    /// `Err` takes the lease away, and says what the task is then. Says whether that is news to its thread.
    pub fn grant(&self, lease: Result<(), Health>) -> bool {
        let mut shared = self.shared();
        let has_changed = self.has_lease.swap(lease.is_ok(), Ordering::Relaxed) != lease.is_ok();
        match lease {
            _ if shared.report.health.is_final() => {}
            Ok(()) if has_changed => shared.report.health = Health::Starting,
            Ok(()) => {}
            Err(health) => shared.report.stand_down(health),
        }
        has_changed
    }

    pub fn announce_new_rules(&self) {
        self.has_new_rules.store(true, Ordering::Release);
    }

    /// Whether new rules have been announced since the last call.
    pub fn take_new_rules(&self) -> bool {
        self.has_new_rules.swap(false, Ordering::AcqRel)
    }

    pub fn accepted(&self) -> Accepted {
        self.shared().accepted
    }

    pub fn health(&self) -> Health {
        self.shared().report.health.clone()
    }

    pub fn report(&self) -> TaskReport {
        self.shared().report.clone()
    }

    pub fn beat(&self) {
        self.shared().beat = Instant::now();
    }

    /// For how long its loop has not come round.
    pub fn silence(&self) -> Duration {
        let shared = self.shared();
        if shared.report.health.is_final() { Duration::ZERO } else { shared.beat.elapsed() }
    }

    /// Says whether it changed. Without a lease, it is the lease's keeper who says what a task is.
    fn set_health(&self, health: Health) -> bool {
        let report = &mut self.shared().report;
        self.has_lease.load(Ordering::Relaxed) && std::mem::replace(&mut report.health, health.clone()) != health
    }

    /// The task has resumed. What the operator accepted was for the start, not for later damage.
    pub fn ready(&self) {
        if self.set_health(Health::Running) {
            tracing::info!("running");
        }
        self.shared().accepted = Accepted::default();
    }

    /// The task, or a part of it, is held up.
    pub fn waiting(&self, cause: &str) {
        self.set_health(Health::Waiting(cause.into()));
    }

    pub fn committed(&self, counts: Counts, letters: Vec<Letter>, took: Duration) {
        let mut shared = self.shared();
        if !counts.is_empty() {
            shared.backoff = Backoff::default();
        }
        shared.unlogged.absorb(counts.clone());
        shared.report.add_commit(counts, letters, took);
    }

    pub fn observe(&self, observation: Observation) {
        let mut shared = self.shared();
        if self.has_lease.load(Ordering::Relaxed) {
            shared.report.observation = observation;
        }
    }

    /// Logs what was committed since the last call.
    pub fn log_counts(&self) {
        let counts = std::mem::take(&mut self.shared().unlogged);
        if !counts.is_empty() {
            tracing::info!(pipeline = %self.shard.name(self.pipeline), %counts, "committed");
        }
    }

    pub fn stop_for_a_person(&self, cause: String) {
        tracing::error!(%cause, "stopped");
        self.shared().report.health = Health::Stopped(cause);
        self.stop();
    }

    /// Runs one life after another, while it has the lease, until the work is done or needs a person. Outages are waited out.
    pub fn supervise(&self, mut life: impl FnMut() -> Result<Ending, Failure>) {
        let _span = tracing::error_span!("pipeline", name = %self.shard.name(self.pipeline)).entered();
        while !self.is_stopping.load(Ordering::Relaxed) {
            self.beat();
            if self.is_stopping() {
                std::thread::park_timeout(SURVEY_INTERVAL);
                continue;
            }
            match life() {
                Ok(Ending::Done) if self.until_caught_up => break,
                Ok(Ending::Done) => {}
                Ok(Ending::Reopen(cause)) => tracing::info!(cause, "starting again from the last commit"),
                Err(Failure::Outage(cause)) if self.is_stopping() => {
                    tracing::info!(%cause, "the next to run this task goes on from the last commit")
                }
                Err(Failure::Outage(cause)) => {
                    tracing::warn!(%cause, "waiting, then resuming from the last commit");
                    self.waiting(&cause);
                    let until = Instant::now() + self.shared().backoff.next_pause();
                    while self.go_on().is_ok() && Instant::now() < until {
                        std::thread::park_timeout(until.saturating_duration_since(Instant::now()));
                    }
                }
                Err(Failure::NeedsPerson(cause)) => self.stop_for_a_person(cause),
            }
        }
        let health = &mut self.shared().report.health;
        if !health.is_final() {
            *health = Health::Finished;
        }
    }
}
