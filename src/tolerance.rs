//! Tells a few bad records from a deploy that refuses nearly all of them, which must not pass for a healthy service.

use crate::config::Settings;
use crate::counts::{Counter, Counts};
use crate::failure::Failure;

/// The share is judged each time that this many records have been refused or used.
const SAMPLE: u64 = 5_000;

#[derive(Default)]
pub struct Tolerance {
    judged: u64,
    counts: Counts,
}

impl Tolerance {
    /// `judged` leaves out the records that no rule wants.
    pub fn note(&mut self, judged: u64, counts: &Counts, settings: &Settings) -> Result<(), Failure> {
        self.judged += judged;
        for (reason, amount) in counts.labelled(Counter::DeadLetters) {
            self.counts.add(Counter::DeadLetters, reason.to_string(), amount);
        }
        if self.judged < SAMPLE {
            return Ok(());
        }
        let Self { judged, counts } = std::mem::take(self);
        let refused = counts.total(Counter::DeadLetters).min(judged);
        match counts.labelled(Counter::DeadLetters).into_iter().max_by_key(|(_, amount)| *amount) {
            Some((reason, _)) if 100 * refused > u64::from(settings.max_dead_letter_percent) * judged => {
                Err(Failure::NeedsPerson(format!(
                    "{refused} of the last {judged} records were refused, most as {reason}; see why with `terrace explain` \
                     and correct the config, or set max_dead_letter_percent = 100 to pass them"
                )))
            }
            _ => Ok(()),
        }
    }
}
