//! Tells systemd how the daemon is doing. Without a notify socket it does nothing.

use std::sync::Arc;
use std::time::Duration;

use sd_notify::NotifyState;

use super::control::Control;
use crate::admin::status::{Health, Status};

/// A start that has made no progress for this long has hung.
const START_PATIENCE: Duration = Duration::from_secs(60);

pub struct Systemd {
    watchdog: Option<Duration>,
    is_ready: bool,
    line: String,
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::debug!(%error, "systemd was not told");
    }
}

impl Systemd {
    pub fn new() -> Self {
        Self { watchdog: sd_notify::watchdog_enabled(), is_ready: false, line: String::new() }
    }

    /// How often `tell` is due.
    pub fn interval(&self) -> Duration {
        let usual = Duration::from_millis(if self.is_ready { 1000 } else { 50 });
        self.watchdog.map_or(usual, |watchdog| usual.min(watchdog / 4))
    }

    /// A task that waits out an outage counts as started and as alive: a restart would not help it.
    pub fn tell(&mut self, controls: &[Arc<Control>], status: &Status) {
        let (line, mut states) = (status.line(), Vec::new());
        let silent = controls.iter().max_by_key(|control| control.silence());
        let silence = silent.map_or(Duration::ZERO, |control| control.silence());
        match (self.watchdog, silent) {
            (Some(watchdog), Some(control)) if silence >= watchdog => {
                tracing::error!(pipeline = %control.shard.name(control.pipeline), "a work loop hangs, so the watchdog is not fed")
            }
            (watchdog, _) => states.extend(watchdog.map(|_| NotifyState::Watchdog)),
        }
        if line != self.line {
            states.push(NotifyState::Status(&line));
        }
        if !self.is_ready {
            self.is_ready = controls.iter().all(|control| control.health() != Health::Starting);
            let left = START_PATIENCE.saturating_sub(silence).as_micros() as u32;
            states.push(if self.is_ready { NotifyState::Ready } else { NotifyState::ExtendTimeoutUsec(left) });
        }
        if !states.is_empty() {
            notify(&states);
        }
        self.line = line;
    }

    pub fn reloading(&mut self) {
        self.is_ready = false;
        notify(&[NotifyState::Reloading].into_iter().chain(NotifyState::monotonic_usec_now()).collect::<Vec<_>>());
    }

    pub fn stopping(&self) {
        notify(&[NotifyState::Stopping]);
    }
}
