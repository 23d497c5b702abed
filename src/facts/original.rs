//! A copy of an input record, kept while its changes wait, so that a dead letter can still hold it unharmed.

use serde::{Deserialize, Serialize};

use crate::record::{Origin, Record};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Original {
    /// A topic or, with no partition, a file.
    name: Box<str>,
    partition: Option<i32>,
    /// An offset or a line.
    offset: i64,
    timestamp: Option<i64>,
    value: Box<str>,
    /// How many changes share it.
    pub changes: usize,
}

impl Original {
    /// The record has been decoded, so it is UTF-8.
    pub fn of(record: &Record, changes: usize) -> Self {
        let (name, partition, offset) = match record.origin {
            Origin::Kafka { topic, partition, offset } => (topic, Some(partition), offset),
            Origin::File { file, line } => (file, None, line as i64),
        };
        let value = simdutf8::basic::from_utf8(record.value.unwrap_or_default()).unwrap_or_default().into();
        Self { name: name.into(), partition, offset, timestamp: record.timestamp, value, changes }
    }

    pub fn record(&self) -> Record<'_> {
        let origin = match self.partition {
            Some(partition) => Origin::Kafka { topic: &self.name, partition, offset: self.offset },
            None => Origin::File { file: &self.name, line: self.offset as u64 },
        };
        Record { origin, lane: 0, timestamp: self.timestamp, value: Some(self.value.as_bytes()) }
    }

    /// One change's share of its memory.
    pub fn share(&self) -> usize {
        (size_of::<Self>() + self.name.len() + self.value.len()) / self.changes.max(1)
    }
}
