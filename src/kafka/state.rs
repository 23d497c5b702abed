//! A task's state topic: the pipeline's keyed state and the checkpoint that it belongs to, in one compacted partition.
//!
//! A transaction writes `_begun` first and `_checkpoint` last, with one sequence number, so a transaction that
//! committed half-way shows. A restore reads up to its own `_barrier`: markers and compaction leave gaps, so no
//! end offset can be waited for.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::client::PATIENCE;
use super::cluster::{Cluster, NewTopic, Shape};
use super::native::Batch;
use super::sink::Sink;
use super::source::Source;
use crate::config::Settings;
use crate::failure::{Accepted, Failure};
use crate::merge::Stamp;
use crate::pipeline::Pipeline;
use crate::progress::{InputTopic, Progress};

/// Covers the checkpoint and every other record of the topic.
const FORMAT: u32 = 1;
const BARRIER: &[u8] = b"_barrier";
const BEGUN: &[u8] = b"_begun";
const CHECKPOINT: &[u8] = b"_checkpoint";

/// Whether a record with this key is the last of its transaction.
pub fn closes_transaction(key: &[u8]) -> bool {
    key == CHECKPOINT || key == BARRIER
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Checkpoint {
    format: u32,
    sequence: u64,
    pub inputs: Progress,
    /// The topics that this task has found empty or was told to take over.
    pub outputs: BTreeSet<String>,
}

impl Default for Checkpoint {
    fn default() -> Self {
        Self { format: FORMAT, sequence: 0, inputs: Progress::default(), outputs: BTreeSet::new() }
    }
}

pub struct StateTopic {
    pub name: String,
    /// Its index among the sink's topics.
    pub index: usize,
}

impl StateTopic {
    pub fn description(&self) -> NewTopic {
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
            partitions: 1,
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
        sink.send_batch(self.index, 0, batch)
    }

    pub fn begin(&self, sink: &Sink, checkpoint: &mut Checkpoint) -> Result<(), Failure> {
        checkpoint.sequence += 1;
        sink.begin()?;
        self.put(sink, BEGUN, checkpoint.sequence.to_string().as_bytes())?;
        sink.drain()
    }

    pub fn commit(&self, sink: &Sink, pipeline: &mut impl Pipeline, checkpoint: &Checkpoint) -> Result<(), Failure> {
        let (mut bytes, mut changes) = (Vec::new(), Vec::new());
        pipeline.save(&mut |key, value| {
            let mut hold = |part: &[u8]| {
                bytes.extend_from_slice(part);
                bytes.len() - part.len()..bytes.len()
            };
            changes.push((hold(key), value.map(hold)));
        });
        for changes in changes.chunks(4096) {
            let mut batch = Batch::default();
            changes.iter().cloned().for_each(|(key, value)| batch.push(&bytes[key], value.map(|value| &bytes[value])));
            sink.send_batch(self.index, 0, batch)?;
        }
        sink.drain()?;
        self.put(sink, CHECKPOINT, &serde_json::to_vec(checkpoint).expect("a checkpoint's keys are strings"))?;
        sink.commit()
    }

    /// Fills a new pipeline with the committed state. `None` means that there has never been a checkpoint.
    pub fn restore<P: Pipeline>(
        &self,
        (settings, cluster, sink): (&Settings, &Cluster, &Sink),
        shape: &Shape,
        pipeline: &mut P,
        accepted: Accepted,
    ) -> Result<Option<Checkpoint>, Failure> {
        let name = &self.name;
        let barrier = format!("{:032x}", fastrand::u128(..));
        sink.begin()?;
        self.put(sink, BARRIER, barrier.as_bytes())?;
        sink.commit()?;
        let held = cluster.held(name, &Shape { partitions: 1, ..shape.clone() })?;
        let start = [held[0].start];
        let topic = [InputTopic { name: name.clone(), id: shape.id.clone(), held }];
        let mut source = Source::open(&settings.kafka, &settings.task_name(P::NAME), &topic, &start)?;
        let (mut stored, mut begun, mut unreadable) = (None, 0, None);
        let (mut is_done, mut last_news) = (false, Instant::now());
        while !is_done {
            if source.fill(|_| (Stamp::NONE, ()))? {
                last_news = Instant::now();
            } else if last_news.elapsed() > 4 * PATIENCE {
                return Err(Failure::Outage(format!(
                    "cannot read {name} to its end; another producer may have a transaction open on it"
                )));
            } else {
                std::thread::park_timeout(Duration::from_millis(100));
            }
            let mut read = |record: &crate::record::Record, key: Option<&[u8]>, ()| match (
                key.unwrap_or_default(),
                record.value,
            ) {
                (BARRIER, value) => is_done |= value == Some(barrier.as_bytes()),
                (BEGUN, Some(value)) => begun = serde_json::from_slice(value).unwrap_or(u64::MAX),
                (CHECKPOINT, Some(value)) => stored = Some(value.to_vec()),
                (key, value) => {
                    if pipeline.restore(key, value).is_err() {
                        unreadable = Some(record.origin.to_string());
                    }
                }
            };
            while source.take(&mut read).is_some() {}
        }
        let checkpoint: Option<Checkpoint> = stored
            .map(|stored| crate::versioned::decode(&stored, FORMAT))
            .transpose()
            .map_err(|cause| Failure::NeedsPerson(format!("cannot read the checkpoint in {name}: {cause}")))?;
        if let Some(place) = unreadable {
            return Err(Failure::NeedsPerson(format!(
                "the state record at {place} is not one that terrace wrote; nothing else may write to {name}"
            )));
        }
        checkpoint
            .iter()
            .filter(|checkpoint| checkpoint.sequence != begun)
            .try_for_each(|checkpoint| torn(checkpoint, accepted))?;
        Ok(checkpoint)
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
