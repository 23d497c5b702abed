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

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of the first commit that is refused. Each is a count of records, and of dead letters among them.
    fn first_refused(config: &str, commits: &[(u64, u64)]) -> Option<usize> {
        let (settings, mut tolerance) = (Settings::from_toml(config), Tolerance::default());
        commits.iter().position(|&(judged, refused)| {
            let mut counts = Counts::default();
            counts.add(Counter::DeadLetters, "no_device".to_string(), refused);
            tolerance.note(judged, &counts, &settings).is_err()
        })
    }

    #[test]
    fn a_flood_is_seen_however_small_its_commits_and_however_long_all_was_well() {
        assert_eq!(first_refused("", &[(1000, 1000); 9]), Some(4));
        assert_eq!(first_refused("", &[(1_000_000, 0), (5000, 4501)]), Some(1));
    }

    #[test]
    fn a_short_burst_and_a_share_within_the_limit_pass() {
        assert_eq!(first_refused("", &[(4000, 4000), (1000, 0), (5000, 4500)]), None);
        assert_eq!(first_refused("max_dead_letter_percent = 100", &[(5000, 15_000)]), None);
    }
}
