//! Reads a stretch of committed records, for the verbs. It creates no topic, joins no group and commits nothing.

use std::ops::Range;
use std::time::{Duration, Instant};

use rdkafka::Offset;

use super::client::{PATIENCE, outage};
use super::cluster::Cluster;
use super::source::Source;
use super::view::{self, View};
use crate::config::{Settings, TopicChoice};
use crate::failure::Failure;
use crate::merge::Stamp;
use crate::progress::InputTopic;
use crate::record::Record;
use crate::shard::Shard;

/// How many records one step hands over at most.
const STRIDE: usize = 1024;

impl Cluster<'_> {
    /// The chosen topics that exist.
    pub fn existing(&self, choices: &[TopicChoice]) -> Result<Vec<InputTopic>, Failure> {
        let shapes = self.shapes(&choices.iter().filter_map(TopicChoice::name).collect::<Vec<_>>())?;
        let exists = |choice: &&TopicChoice| choice.name().is_none_or(|name| shapes.contains_key(name));
        Ok(self.inputs(&choices.iter().filter(exists).cloned().collect::<Vec<_>>(), |_| true)?.topics)
    }

    pub fn topic(&self, name: &str) -> Result<Option<InputTopic>, Failure> {
        let shape = self.shapes(&[name])?.remove(name);
        shape
            .map(|shape| {
                Ok(InputTopic { name: name.into(), held: self.held(name, &shape)?, id: shape.id, shard: Shard::WHOLE })
            })
            .transpose()
    }
}

/// For each lane, the offsets that it holds.
pub fn held(topics: &[InputTopic]) -> Vec<Range<i64>> {
    topics.iter().flat_map(|topic| topic.held.clone()).collect()
}

/// For each lane, what it holds from a Kafka timestamp on.
pub fn held_since(settings: &Settings, topics: &[InputTopic], time: i64) -> Result<Vec<Range<i64>>, Failure> {
    let partitions = view::partitions(topics);
    let found = View::open(settings, &group(settings), "read_committed")
        .and_then(|view| view.offsets_at(&partitions, Offset::Offset(time.max(0))))
        .map_err(outage("find the offsets of a time"))?;
    let since =
        |(held, found): (Range<i64>, Option<i64>)| found.unwrap_or(held.end).clamp(held.start, held.end)..held.end;
    Ok(held(topics).into_iter().zip(found).map(since).collect())
}

/// librdkafka wants a group's name, though none is used.
fn group(settings: &Settings) -> String {
    settings.task_name("verbs")
}

pub struct Scan {
    source: Source<()>,
    stretches: Vec<Range<i64>>,
    last_news: Instant,
}

impl Scan {
    /// Takes a stretch for each lane. One that ends at `i64::MAX` follows its partition for ever.
    pub fn open(settings: &Settings, topics: &[InputTopic], stretches: Vec<Range<i64>>) -> Result<Self, Failure> {
        let (mut topics, mut starts) = (topics.to_vec(), Vec::new());
        for (held, stretch) in topics.iter_mut().flat_map(|topic| &mut topic.held).zip(&stretches) {
            starts.push(if stretch.is_empty() { held.end } else { stretch.start.max(held.start) });
            held.end = stretch.end;
        }
        let source = Source::open(&settings.kafka, &group(settings), &topics, &starts)?;
        Ok(Self { source, stretches, last_news: Instant::now() })
    }

    /// Hands over the next few records with their keys, waiting a moment if there are none. Says whether more is due
    /// of what was there at the start.
    pub fn step(&mut self, mut visit: impl FnMut(&Record, Option<&[u8]>)) -> Result<bool, Failure> {
        let Self { source, stretches, .. } = self;
        let has_news = source.fill(|record| (Stamp::of_arrival(record.timestamp), ()))?;
        let mut take = |record: &Record, key: Option<&[u8]>, ()| {
            if stretches[record.lane].contains(&record.origin.offset()) {
                visit(record, key);
            }
        };
        let taken = (0..STRIDE).take_while(|_| source.take(&mut take).is_some()).count();
        let is_due = !source.has_read_backlog();
        if has_news || taken > 0 {
            self.last_news = Instant::now();
        } else if is_due && self.last_news.elapsed() > 2 * PATIENCE {
            return Err(Failure::Outage("the brokers have stopped sending records".into()));
        } else {
            source.serve_events();
            std::thread::park_timeout(Duration::from_millis(20));
        }
        Ok(is_due)
    }

    /// For each lane, the next offset to read.
    pub fn offsets(&self) -> Vec<i64> {
        self.source.offsets().into_iter().zip(&self.stretches).map(|(next, stretch)| next.min(stretch.end)).collect()
    }

    /// Reads to the end, or to the first error.
    pub fn run<E: From<Failure>>(
        mut self,
        mut visit: impl FnMut(&Record, Option<&[u8]>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut outcome, mut is_due) = (Ok(()), true);
        while is_due && outcome.is_ok() {
            is_due = self.step(|record, key| {
                if outcome.is_ok() {
                    outcome = visit(record, key);
                }
            })?;
        }
        outcome
    }
}
