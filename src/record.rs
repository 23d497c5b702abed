//! One input record and where it came from.

use std::fmt;

/// Above what a broker accepts by default, by a wide margin.
pub const MAX_RECORD_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub origin: Origin<'a>,
    /// Which of the task's partitions or files holds it, counted from 0.
    pub lane: usize,
    /// Kafka's timestamp in epoch milliseconds.
    pub timestamp: Option<i64>,
    pub value: Option<&'a [u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(untagged)]
pub enum Origin<'a> {
    Kafka { topic: &'a str, partition: i32, offset: i64 },
    File { file: &'a str, line: u64 },
}

impl<'a> Origin<'a> {
    /// Its offset or its line.
    #[inline]
    pub fn offset(&self) -> i64 {
        match *self {
            Self::Kafka { offset, .. } => offset,
            Self::File { line, .. } => line as i64,
        }
    }

    /// The table of a change whose envelope names none: the topic's last dotted part, or the file's stem.
    pub fn implied_table(&self) -> &'a str {
        match *self {
            Self::Kafka { topic, .. } => topic.rsplit('.').next().unwrap_or(topic),
            Self::File { file, .. } => {
                std::path::Path::new(file).file_stem().and_then(|stem| stem.to_str()).unwrap_or(file)
            }
        }
    }
}

impl fmt::Display for Origin<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Kafka { topic, partition, offset } => write!(formatter, "{topic}:{partition}:{offset}"),
            Self::File { file, line } => write!(formatter, "{file}:{line}"),
        }
    }
}

#[cfg(test)]
impl<'a> Record<'a> {
    pub(crate) fn sample(value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { origin: Origin::File { file: "sample", line: 1 }, lane: 0, timestamp: None, value: Some(value.as_ref()) }
    }
}
