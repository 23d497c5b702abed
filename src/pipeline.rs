//! The pure middle of a task that writes topics: records in, outputs and state changes out. No sockets, no clock.

use crate::config::Settings;
use crate::merge::Stamp;
use crate::order::Order;
use crate::outbox::Outbox;
use crate::record::Record;

/// A state record that this release cannot read.
#[derive(Debug)]
pub struct UnreadableState;

/// Takes a state key and its value; `None` deletes the key.
pub type Put<'a> = dyn FnMut(&[u8], Option<&[u8]>) + 'a;

/// What an edge has just found out about its lanes.
#[derive(Clone, Copy, Debug)]
pub struct Tick<'a> {
    /// Milliseconds since this life began, on a clock that never steps.
    pub now: i64,
    pub lanes: &'a [LaneStatus],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LaneStatus {
    /// It holds records that have not been processed, or may.
    Behind,
    /// Its broker has just said where it ends, and all of that has been processed.
    CaughtUp,
    /// A file that has been processed to its end.
    Ended,
}

/// Whether a pipeline can take more records.
#[derive(Debug, PartialEq)]
pub enum Pace {
    Go,
    /// It would rather wait for ticks. A replay, whose lanes never turn idle, reads on.
    Pause,
    /// Going on needs a person, for this cause.
    Stop(String),
}

/// What an operator may want to know of a pipeline's state.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gauges {
    pub state_bytes: usize,
    pub devices: Option<usize>,
    pub watermark: Option<i64>,
    /// The lane that holds the watermark back.
    pub slowest_lane: Option<usize>,
}

pub trait Pipeline {
    const NAME: &str;
    /// What `parse` learns of a record, so that `process` need not read it again.
    type Parsed;

    /// The topics it writes, without the prefix. Outputs name them by index.
    fn outputs(&self) -> Vec<&str>;

    /// Reads a record ahead of its turn, and says where it belongs in a merged backlog.
    fn parse(&mut self, record: &Record) -> (Stamp, Self::Parsed);

    fn process(&mut self, record: &Record, parsed: Self::Parsed, outbox: &mut Outbox);

    /// Carries out an order from the task's inbox.
    fn obey(&mut self, _order: &Order, _outbox: &mut Outbox) {}

    /// Whether it goes by event time. Only then does a task gather the evidence for `tick`.
    fn keeps_time(&self) -> bool {
        false
    }

    /// Begins a life, after `restore` and before any record. A lane's name lasts; its number holds for this life only.
    fn open(&mut self, _lanes: &[String]) {}

    fn pace(&self) -> Pace {
        Pace::Go
    }

    fn gauges(&self) -> Gauges;

    /// The rules that cannot run, and why.
    fn refused_rules(&self) -> Vec<(&str, &str)> {
        Vec::new()
    }

    /// Called every few seconds, and when a file ends. Says whether state changed; that and any outputs are committed.
    fn tick(&mut self, _tick: Tick, _outbox: &mut Outbox) -> bool {
        false
    }

    /// The input has ended for good, as only a replay's does: writes all that still waits.
    fn finish(&mut self, _outbox: &mut Outbox) {}

    /// Hands over the state that changed since the last call. No key starts with `_`.
    fn save(&mut self, put: &mut Put);

    /// Whether a state record holds knowledge that the input may no longer give, which a reprocessing starts with.
    fn is_lasting(key: &[u8]) -> bool;

    /// Takes back saved state, in the order it was saved.
    fn restore(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), UnreadableState>;

    /// The full names of its outputs, then of the dead-letter topic, as an `Outbox` wants them.
    fn topics(&self, settings: &Settings) -> Vec<String> {
        self.outputs().into_iter().chain([&*settings.output.dead_letters]).map(|name| settings.prefixed(name)).collect()
    }
}

/// Runs a pipeline with no edges, for tests.
#[cfg(test)]
pub(crate) mod driver {
    use std::collections::BTreeMap;

    use super::*;
    use crate::outbox::Destination;

    pub struct Driver<P> {
        pub pipeline: P,
        pub outbox: Outbox,
        pub state: BTreeMap<Vec<u8>, Vec<u8>>,
        /// The names of the lanes, from the next restart on.
        pub lanes: Vec<String>,
    }

    impl<P: Pipeline> Driver<P> {
        pub fn new(pipeline: P, settings: &Settings) -> Self {
            Self::with_lanes(pipeline, settings, 1)
        }

        pub fn with_lanes(mut pipeline: P, settings: &Settings, lanes: usize) -> Self {
            let lanes: Vec<String> = (0..lanes).map(|lane| format!("sample:{lane}")).collect();
            pipeline.open(&lanes);
            let topics = pipeline.topics(settings).into_iter().map(|name| Destination { name, max_bytes: 100_000 });
            Self { outbox: Outbox::new(topics.collect()), pipeline, state: BTreeMap::new(), lanes }
        }

        /// Returns what the record gave, as topics and values.
        pub fn feed(&mut self, value: &(impl AsRef<[u8]> + ?Sized)) -> Vec<(String, String)> {
            self.feed_record(&Record::sample(value))
        }

        pub fn feed_record(&mut self, record: &Record) -> Vec<(String, String)> {
            let (_, parsed) = self.pipeline.parse(record);
            self.outbox.clear();
            self.pipeline.process(record, parsed, &mut self.outbox);
            self.written()
        }

        pub fn tick(&mut self, now: i64, lanes: &[LaneStatus]) -> Vec<(String, String)> {
            self.outbox.clear();
            self.pipeline.tick(Tick { now, lanes }, &mut self.outbox);
            self.written()
        }

        pub fn finish(&mut self) -> Vec<(String, String)> {
            self.outbox.clear();
            self.pipeline.finish(&mut self.outbox);
            self.written()
        }

        pub fn written(&self) -> Vec<(String, String)> {
            let topic = |index: usize| self.outbox.topics()[index].name.clone();
            self.outbox
                .outputs()
                .map(|out| (topic(out.topic), String::from_utf8(out.value.to_vec()).unwrap()))
                .collect()
        }

        pub fn commit(&mut self) {
            self.pipeline.save(&mut |key, value| match value {
                Some(value) => drop(self.state.insert(key.to_vec(), value.to_vec())),
                None => drop(self.state.remove(key)),
            });
        }

        /// Commits, then carries on with `fresh` restored from the compacted state.
        pub fn restart(&mut self, mut fresh: P) {
            self.commit();
            self.state.iter().for_each(|(key, value)| fresh.restore(key, Some(value)).unwrap());
            fresh.open(&self.lanes);
            self.pipeline = fresh;
        }
    }
}
