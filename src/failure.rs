//! The two ways in which work stops. A bad record is neither: it becomes a dead letter and the work goes on.

use std::time::Duration;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// Passes by itself or when a server is repaired. The work resumes from its last commit.
    #[error("{0}")]
    Outage(String),
    /// Going on could lose or repeat data. The message gives place, cause and remedy.
    #[error("{0}")]
    NeedsPerson(String),
}

impl Failure {
    /// `setting` is the one that gives an environment such a place of its own.
    pub fn of_other_environment(place: &str, owner: &str, setting: &str) -> Self {
        Self::NeedsPerson(format!(
            "{place} belongs to the environment {owner:?}; give this one its own {setting} or, if that environment was \
             renamed, stop it and run once with `terrace run --accept-environment`"
        ))
    }
}

/// What an operator has chosen to put up with, for this run only.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Accepted {
    /// Resume from the earliest record that is left, where input was deleted or its topic recreated
    #[arg(long = "accept-gaps")]
    pub gaps: bool,
    /// Resume after a torn transaction, whose outputs are then written a second time
    #[arg(long = "accept-repeats")]
    pub repeats: bool,
    /// Take over state that was written under another --env, as after renaming an environment
    #[arg(long = "accept-environment")]
    pub environment: bool,
}

/// Pauses that double from 50 ms to 5 s.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    pub fn next_pause(&mut self) -> Duration {
        self.failures += 1;
        Duration::from_millis(25 << self.failures.min(8)).min(Duration::from_secs(5))
    }
}
