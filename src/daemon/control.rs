//! What a pipeline's thread and the rest of the daemon share: orders one way, health and counts the other.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::counts::Counts;
use crate::failure::{Accepted, Backoff, Failure};

/// How often a pipeline looks for new, changed or recreated topics.
pub const SURVEY_INTERVAL: Duration = Duration::from_secs(2);

/// How one life of a pipeline ended without a failure.
pub enum Ending {
    Done,
    /// It must start again from its last commit, for this reason.
    Reopen(&'static str),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Health {
    #[default]
    Starting,
    Running,
    Waiting(String),
    Stopped(String),
}

pub struct Control {
    pub pipeline: &'static str,
    until_caught_up: bool,
    is_stopping: AtomicBool,
    has_new_rules: AtomicBool,
    shared: Mutex<Shared>,
}

#[derive(Default)]
struct Shared {
    health: Health,
    accepted: Accepted,
    unreported: Counts,
    backoff: Backoff,
}

impl Control {
    pub fn new(pipeline: &'static str, until_caught_up: bool, accepted: Accepted) -> Self {
        Self {
            pipeline,
            until_caught_up,
            is_stopping: false.into(),
            has_new_rules: false.into(),
            shared: Shared { accepted, ..Shared::default() }.into(),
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

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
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
        self.shared().health.clone()
    }

    /// The pipeline has resumed. What the operator accepted was for the start, not for later damage.
    pub fn ready(&self) {
        let mut shared = self.shared();
        if std::mem::replace(&mut shared.health, Health::Running) != Health::Running {
            tracing::info!("running");
        }
        shared.accepted = Accepted::default();
    }

    /// Part of the pipeline is held up by an outage.
    pub fn waiting(&self, cause: &str) {
        self.shared().health = Health::Waiting(cause.into());
    }

    /// Takes the counts of work that is committed.
    pub fn publish(&self, counts: Counts) {
        let mut shared = self.shared();
        if !counts.is_empty() {
            shared.backoff = Backoff::default();
        }
        shared.unreported.absorb(counts);
    }

    /// Logs what was committed since the last report.
    pub fn report(&self) {
        let counts = std::mem::take(&mut self.shared().unreported);
        if !counts.is_empty() {
            tracing::info!(pipeline = %self.pipeline, %counts, "committed");
        }
    }

    /// Runs one life after another until the work is done or needs a person. Outages are waited out.
    pub fn supervise(&self, mut life: impl FnMut() -> Result<Ending, Failure>) {
        let _span = tracing::error_span!("pipeline", name = %self.pipeline).entered();
        while !self.is_stopping() {
            match life() {
                Ok(Ending::Done) => return,
                Ok(Ending::Reopen(cause)) => tracing::info!(cause, "starting again from the last commit"),
                Err(Failure::Outage(cause)) => {
                    tracing::warn!(%cause, "waiting, then resuming from the last commit");
                    self.waiting(&cause);
                    let until = Instant::now() + self.shared().backoff.next_pause();
                    while !self.is_stopping() && Instant::now() < until {
                        std::thread::park_timeout(until.saturating_duration_since(Instant::now()));
                    }
                }
                Err(Failure::NeedsPerson(cause)) => {
                    tracing::error!(%cause, "stopped");
                    self.shared().health = Health::Stopped(cause);
                    return;
                }
            }
        }
    }
}
