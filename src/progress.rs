//! How far the input has been read. Offsets are stored with their topic's identity, and reading resumes exactly
//! there or not at all.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::failure::{Accepted, Failure};
use crate::shard::Shard;

/// The offset of a partition that is another shard's.
const UNREAD: i64 = -1;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Progress(pub BTreeMap<String, TopicProgress>);

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct TopicProgress {
    /// Kafka's topic id, which changes when a topic is deleted and created again.
    pub id: String,
    /// For each partition, the next offset to read.
    pub offsets: Vec<i64>,
}

/// An input topic as the cluster has it now.
#[derive(Clone, Debug)]
pub struct InputTopic {
    pub name: String,
    pub id: String,
    /// The offsets that each partition holds.
    pub held: Vec<Range<i64>>,
    /// Whose partitions are read.
    pub shard: Shard,
}

impl Progress {
    /// Where to read on. What is new starts at its earliest record; a topic that is no longer read keeps its place.
    pub fn resume(&self, inputs: &[InputTopic], accepted: Accepted) -> Result<Self, Failure> {
        let mut resumed = self.clone();
        for InputTopic { name, id, held, shard } in inputs {
            let gap = |cause: String| {
                if accepted.gaps {
                    tracing::warn!(%cause, "resuming from the earliest record that is left");
                    return Ok(());
                }
                let remedy =
                    "to go on from the earliest record that is left, run once with `terrace run --accept-gaps`";
                Err(Failure::NeedsPerson(format!("{cause}; {remedy}")))
            };
            let first =
                |(partition, held): (usize, &Range<i64>)| if shard.reads(partition) { held.start } else { UNREAD };
            let mut offsets: Vec<i64> = held.iter().enumerate().map(first).collect();
            match self.0.get(name) {
                Some(stored) if stored.id != *id => {
                    gap(format!("topic {name} was deleted and created again since it was last read"))?
                }
                Some(stored) => {
                    for (partition, (&next, held)) in stored.offsets.iter().zip(held).enumerate() {
                        if next == UNREAD || !shard.reads(partition) {
                            continue;
                        } else if next < held.start {
                            gap(format!(
                                "offsets {next} to {} of {name} partition {partition} were deleted unread",
                                held.start - 1
                            ))?;
                        } else if next > held.end {
                            gap(format!(
                                "{name} partition {partition} ends at offset {}, but was read up to {next}",
                                held.end
                            ))?;
                        } else {
                            offsets[partition] = next;
                        }
                    }
                    // A broker that lags may not know of the newest partitions yet.
                    offsets.extend(stored.offsets.iter().skip(held.len()));
                }
                None => {}
            }
            resumed.0.insert(name.clone(), TopicProgress { id: id.clone(), offsets });
        }
        Ok(resumed)
    }

    /// The next offset for each partition of `inputs`, in the order of their lanes.
    pub fn by_lane(&self, inputs: &[InputTopic]) -> Vec<i64> {
        let next = |(topic, partition): (&InputTopic, usize)| {
            self.0.get(&topic.name).and_then(|stored| stored.offsets.get(partition)).copied().unwrap_or(0)
        };
        lanes(inputs).map(next).collect()
    }

    /// Adds another shard's partitions. Fails with the name of a topic that the two do not know as the same.
    pub fn join(&mut self, other: Self) -> Result<(), String> {
        for (name, TopicProgress { id, offsets }) in other.0 {
            let known = self.0.entry(name.clone()).or_insert(TopicProgress { id: id.clone(), offsets: Vec::new() });
            if known.id != id {
                return Err(name);
            }
            known.offsets.resize(known.offsets.len().max(offsets.len()), UNREAD);
            known.offsets.iter_mut().zip(offsets).for_each(|(known, next)| *known = next.max(*known));
        }
        Ok(())
    }

    /// Moves on to the given offsets, where they are later.
    pub fn advance(&mut self, inputs: &[InputTopic], by_lane: &[i64]) {
        for ((topic, partition), &next) in lanes(inputs).zip(by_lane) {
            if let Some(stored) = self.0.get_mut(&topic.name).and_then(|stored| stored.offsets.get_mut(partition)) {
                *stored = next.max(*stored);
            }
        }
    }
}

/// Every partition of the inputs that is read, in a fixed order.
pub fn lanes(inputs: &[InputTopic]) -> impl Iterator<Item = (&InputTopic, usize)> {
    inputs.iter().flat_map(|topic| {
        (topic.shard.index..topic.held.len()).step_by(topic.shard.count).map(move |partition| (topic, partition))
    })
}

/// What a pipeline's state calls the lanes.
pub fn lane_names(inputs: &[InputTopic]) -> Vec<String> {
    lanes(inputs).map(|(topic, partition)| format!("{}:{partition}", topic.name)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resume(stored: &[i64], id: &str, held: &[(i64, i64)], gaps: bool) -> Result<Vec<i64>, String> {
        let progress = Progress([("in".into(), TopicProgress { id: "a".into(), offsets: stored.to_vec() })].into());
        let inputs = [InputTopic {
            name: "in".into(),
            id: id.into(),
            held: held.iter().map(|&(start, end)| start..end).collect(),
            shard: Shard::WHOLE,
        }];
        let resumed = progress
            .resume(&inputs, Accepted { gaps, ..Accepted::default() })
            .map_err(|failure| failure.to_string())?;
        Ok(resumed.by_lane(&inputs))
    }

    #[test]
    fn a_new_partition_starts_at_its_earliest_record() {
        assert_eq!(resume(&[7], "a", &[(0, 9), (3, 5)], false), Ok(vec![7, 3]));
    }

    #[test]
    fn nothing_is_skipped_until_a_person_accepts_it() {
        for (id, held, cause) in
            [("a", (8, 9), "offsets 7 to 7"), ("a", (2, 6), "ends at offset 6"), ("b", (1, 9), "created again")]
        {
            assert!(resume(&[7], id, &[held], false).unwrap_err().contains(cause));
            assert_eq!(resume(&[7], id, &[held], true), Ok(vec![held.0]));
        }
    }
}
