//! A task's state topic: the pipeline's keyed state and the checkpoint that it belongs to, in a compacted partition for each shard.
//!
//! A transaction writes `_begun` first and `_checkpoint` last, with one sequence number, so a transaction that
//! committed half-way shows. A restore reads up to its own `_barrier`: markers and compaction leave gaps, so no
//! end offset can be waited for.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::client::PATIENCE;
use super::cluster::{Cluster, NewTopic, Shape};
use super::native::Batch;
use super::sink::Sink;
use super::source::Source;
use crate::config::Settings;
use crate::fail_point::{self, Point};
use crate::failure::{Accepted, Failure};
use crate::gate::Gate;
use crate::merge::Stamp;
use crate::pipeline::{Put, UnreadableState};
use crate::progress::{InputTopic, Progress};
use crate::record::Record;
use crate::shard::Shard;

/// Covers the checkpoint and every other record of the topic.
const FORMAT: u32 = 1;
const BARRIER: &[u8] = b"_barrier";
const BEGUN: &[u8] = b"_begun";
const CHECKPOINT: &[u8] = b"_checkpoint";
/// The first shard's checkpoint, copied to the others when it has claimed outputs for them all.
const CLAIM: &[u8] = b"_claim";
/// What `_begun` says while a reshard is writing.
const MOVING: &[u8] = b"moving";

/// Whether a record with this key is the last of its transaction.
pub fn closes_transaction(key: &[u8]) -> bool {
    key == CHECKPOINT || key == BARRIER
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Checkpoint {
    format: u32,
    sequence: u64,
    /// The one whose config may use this state.
    pub environment: String,
    pub shards: usize,
    pub inputs: Progress,
    /// The topics that this task has found empty or was told to take over.
    pub outputs: BTreeSet<String>,
    #[serde(default)]
    pub gate: Gate,
    /// Where a reprocessing ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Progress>,
}

impl Checkpoint {
    pub fn first(settings: &Settings, shards: usize) -> Self {
        let (environment, inputs, outputs) = (settings.environment.clone(), Progress::default(), BTreeSet::new());
        Self { format: FORMAT, sequence: 0, environment, shards, inputs, outputs, gate: Gate::default(), until: None }
    }

    fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a checkpoint's keys are strings")
    }
}

/// What a partition holds beside the pipeline's own state.
pub struct Restored {
    /// `None` means that there has never been one.
    pub checkpoint: Option<Checkpoint>,
    pub claim: Option<Checkpoint>,
}

/// Takes a state record, in the order in which they were saved.
pub type Restore<'a> = dyn FnMut(&[u8], Option<&[u8]>) -> Result<(), UnreadableState> + 'a;

#[derive(Clone)]
pub struct StateTopic {
    pub name: String,
    /// Its index among the sink's topics.
    pub index: usize,
    pub partition: usize,
}

impl StateTopic {
    pub fn of_shard(&self, partition: usize) -> Self {
        Self { partition, ..self.clone() }
    }

    pub fn description(&self, shards: usize) -> NewTopic {
        let settings = [
            ("cleanup.policy", "compact"),
            // Only closed segments are compacted.
            ("segment.bytes", "67108864"),
            ("segment.ms", "3600000"),
            // A restore must be over before the deletions that it has yet to read are forgotten.
            ("delete.retention.ms", "3600000"),
        ];
        NewTopic {
            name: self.name.clone(),
            partitions: shards as u16,
            settings: settings.map(|(key, value)| (key, value.into())).into(),
        }
    }

    pub fn verify(&self, cluster: &Cluster) -> Result<(), Failure> {
        let name = &self.name;
        match &*cluster.setting(std::slice::from_ref(name), "cleanup.policy")?.concat() {
            "compact" => Ok(()),
            policy => Err(Failure::NeedsPerson(format!(
                "state topic {name} has cleanup.policy={policy}, so Kafka would delete state; set cleanup.policy=compact on it"
            ))),
        }
    }

    fn put(&self, sink: &Sink, key: &[u8], value: &[u8]) -> Result<(), Failure> {
        let mut batch = Batch::default();
        batch.push(key, Some(value));
        sink.send_batch(self.index, self.partition, batch)
    }

    pub fn begin(&self, sink: &Sink, checkpoint: &mut Checkpoint) -> Result<(), Failure> {
        sink.begin()?;
        self.number(sink, checkpoint)?;
        sink.drain()?;
        fail_point::reach(Point::Begun);
        Ok(())
    }

    /// Gives the open transaction its number.
    pub fn number(&self, sink: &Sink, checkpoint: &mut Checkpoint) -> Result<(), Failure> {
        checkpoint.sequence += 1;
        self.put(sink, BEGUN, checkpoint.sequence.to_string().as_bytes())
    }

    pub fn mark_as_moving(&self, sink: &Sink) -> Result<(), Failure> {
        self.put(sink, BEGUN, MOVING)
    }

    pub fn claim(&self, sink: &Sink, first_shards: &Checkpoint) -> Result<(), Failure> {
        self.put(sink, CLAIM, &Checkpoint { sequence: 0, ..first_shards.clone() }.encode())
    }

    /// Sends the records that `save` gives, a part at a time.
    pub fn write(&self, sink: &Sink, save: impl FnOnce(&mut Put)) -> Result<(), Failure> {
        let (mut part, mut outcome) = (Part::default(), Ok(()));
        let send = |part: &mut Part| sink.send_batch(self.index, self.partition, part.batch()).map(|()| part.clear());
        save(&mut |key, value| {
            if outcome.is_ok() && part.add(key, value) {
                outcome = send(&mut part);
            }
        });
        outcome.and_then(|()| send(&mut part))
    }

    /// Writes the checkpoint, once all that it vouches for is acknowledged.
    pub fn close(&self, sink: &Sink, checkpoint: &Checkpoint) -> Result<(), Failure> {
        sink.drain()?;
        fail_point::reach(Point::StateWritten);
        self.put(sink, CHECKPOINT, &checkpoint.encode())
    }

    /// Commits a barrier, which fails if the sink has been fenced.
    pub fn barrier(&self, sink: &Sink) -> Result<String, Failure> {
        let barrier = format!("{:032x}", fastrand::u128(..));
        sink.begin()?;
        self.put(sink, BARRIER, barrier.as_bytes())?;
        sink.commit().map(|()| barrier)
    }

    /// Reads the committed state. `go_on` is called now and then, and may call it off.
    pub fn restore(
        &self,
        (settings, cluster, sink): (&Settings, &Cluster, &Sink),
        shape: &Shape,
        (restore, go_on): (&mut Restore, &dyn Fn() -> Result<(), Failure>),
        accepted: Accepted,
    ) -> Result<Restored, Failure> {
        let (name, barrier) = (&self.name, self.barrier(sink)?);
        fail_point::reach(Point::Barrier);
        let (held, shard) =
            (cluster.held(name, shape)?, Shard { index: self.partition, count: shape.partitions, ..Shard::WHOLE });
        let start = [held[self.partition].start];
        let topic = [InputTopic { name: name.clone(), id: shape.id.clone(), held, shard }];
        let mut source = Source::open(&settings.kafka, name, &topic, &start)?;
        let (mut stored, mut claim, mut begun, mut unreadable) = (None, None, b"0".to_vec(), BTreeMap::new());
        let (mut is_done, mut last_news) = (false, Instant::now());
        while !is_done {
            go_on()?;
            if source.fill(|_| (Stamp::NONE, ()))? {
                last_news = Instant::now();
            } else if last_news.elapsed() > 4 * PATIENCE {
                return Err(Failure::Outage(format!(
                    "cannot read {name} to its end; another producer may have a transaction open on it"
                )));
            } else {
                std::thread::park_timeout(Duration::from_millis(100));
            }
            let mut read = |record: &Record, key: Option<&[u8]>, ()| match (key.unwrap_or_default(), record.value) {
                (BARRIER, value) => is_done |= value == Some(barrier.as_bytes()),
                (BEGUN, Some(value)) => value.clone_into(&mut begun),
                (CHECKPOINT, Some(value)) => stored = Some(value.to_vec()),
                (CLAIM, Some(value)) => claim = Some(value.to_vec()),
                (key, value) => match restore(key, value) {
                    Err(UnreadableState) if value.is_some() => {
                        drop(unreadable.insert(key.to_vec(), record.origin.to_string()))
                    }
                    _ => drop(unreadable.remove(key)),
                },
            };
            while source.take(&mut read).is_some() {}
        }
        fail_point::reach(Point::Restored);
        if begun == MOVING {
            return Err(Failure::Outage(format!("a reshard was moving {name}")));
        }
        let decode = |stored: Option<Vec<u8>>| {
            let decoded = stored.map(|stored| crate::versioned::decode::<Checkpoint>(&stored, FORMAT)).transpose();
            decoded.map_err(|cause| Failure::NeedsPerson(format!("cannot read the checkpoint in {name}: {cause}")))
        };
        let (checkpoint, claim) = (decode(stored)?, decode(claim)?);
        if let Some(place) = unreadable.values().next() {
            return Err(Failure::NeedsPerson(format!(
                "the state record at {place} is not one that terrace wrote; stop whatever else writes to {name}, \
                 and delete the record with a tombstone for its key"
            )));
        }
        let is_torn = |checkpoint: &&Checkpoint| checkpoint.sequence.to_string().as_bytes() != begun;
        checkpoint.iter().filter(is_torn).try_for_each(|checkpoint| torn(checkpoint, accepted))?;
        Ok(Restored { checkpoint, claim })
    }
}

/// State records on their way to the sink.
#[derive(Default)]
struct Part {
    bytes: Vec<u8>,
    records: Vec<(Range<usize>, Option<Range<usize>>)>,
}

impl Part {
    /// Says whether it is full.
    fn add(&mut self, key: &[u8], value: Option<&[u8]>) -> bool {
        let mut hold = |part: &[u8]| {
            self.bytes.extend_from_slice(part);
            self.bytes.len() - part.len()..self.bytes.len()
        };
        self.records.push((hold(key), value.map(hold)));
        self.bytes.len() >= 128 << 10
    }

    fn batch(&self) -> Batch<'_> {
        let mut batch = Batch::default();
        for (key, value) in self.records.iter().cloned() {
            batch.push(&self.bytes[key], value.map(|value| &self.bytes[value]));
        }
        batch
    }

    fn clear(&mut self) {
        self.bytes.clear();
        self.records.clear();
    }
}

fn torn(checkpoint: &Checkpoint, accepted: Accepted) -> Result<(), Failure> {
    let places: Vec<_> =
        checkpoint.inputs.0.iter().map(|(topic, read)| format!("{topic} {:?}", read.offsets)).collect();
    let cause = format!(
        "a transaction committed without its checkpoint, so outputs from offsets {} on may repeat",
        places.join(", ")
    );
    if !accepted.repeats {
        return Err(Failure::NeedsPerson(format!("{cause}; to go on, run once with `terrace run --accept-repeats`")));
    }
    tracing::warn!(%cause, "resuming after a torn transaction");
    Ok(())
}
