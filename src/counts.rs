//! What became of the records. Stages count as they go; an edge publishes the counts once their work is committed.

use std::borrow::Cow;
use std::fmt;

/// Everything that is counted. The label says by what.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Counter {
    Read,
    /// By topic or table.
    Written,
    /// By cause.
    Skipped,
    /// By what was repaired.
    Repaired,
    /// By look-up table.
    LookupMisses,
    /// By reason code.
    DeadLetters,
    /// Logs that went to the late topic, by cause.
    Late,
    /// What event time did to stay within its limits, or left out.
    EventTime,
}

impl Counter {
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Written => "written",
            Self::Skipped => "skipped",
            Self::Repaired => "repaired",
            Self::LookupMisses => "lookup_misses",
            Self::DeadLetters => "dead_letters",
            Self::Late => "late",
            Self::EventTime => "event_time",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Counts(Vec<(Counter, Cow<'static, str>, u64)>);

impl Counts {
    #[inline]
    pub fn one(&mut self, counter: Counter, label: &'static str) {
        self.add(counter, label, 1);
    }

    #[inline]
    pub fn add(&mut self, counter: Counter, label: impl Into<Cow<'static, str>>, amount: u64) {
        let label = label.into();
        match self.0.iter_mut().find(|known| known.0 == counter && known.1 == label) {
            Some(known) => known.2 += amount,
            None if amount > 0 => self.0.push((counter, label, amount)),
            None => {}
        }
    }

    pub fn absorb(&mut self, other: Self) {
        other.0.into_iter().for_each(|(counter, label, amount)| self.add(counter, label, amount));
    }

    pub fn get(&self, counter: Counter, label: &str) -> u64 {
        self.labelled(counter).iter().find(|(known, _)| *known == label).map_or(0, |(_, amount)| *amount)
    }

    pub fn total(&self, counter: Counter) -> u64 {
        self.labelled(counter).iter().map(|(_, amount)| amount).sum()
    }

    /// One counter's amounts, sorted by label.
    pub fn labelled(&self, counter: Counter) -> Vec<(&str, u64)> {
        let mut amounts: Vec<_> =
            self.0.iter().filter(|known| known.0 == counter).map(|known| (&*known.1, known.2)).collect();
        amounts.sort_unstable();
        amounts
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut sorted: Vec<_> = self.0.iter().collect();
        sorted.sort_unstable();
        for (index, (counter, label, amount)) in sorted.into_iter().enumerate() {
            let (gap, dot) = (if index == 0 { "" } else { " " }, if label.is_empty() { "" } else { "." });
            write!(formatter, "{gap}{}{dot}{label}={amount}", counter.name())?;
        }
        Ok(())
    }
}
