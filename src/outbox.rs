//! Collects what a pipeline wants written. A record's outputs go in whole or not at all, and nothing goes in that the
//! broker would refuse, since a refusal after the fact would fail the same transaction for ever.

use std::ffi::CStr;
use std::ops::Range;

use crate::counts::{Counter, Counts};
use crate::dead_letter::{self, Scope};
use crate::gate::Gate;
use crate::record::{MAX_RECORD_BYTES, Record};
use crate::refusal::{Reason, Refusal};

/// The header that names an output's source as `topic:partition:offset`.
pub const SOURCE_HEADER: &CStr = c"terrace-source";

pub struct Outbox {
    /// The pipeline's outputs in its own order, then the dead letters.
    topics: Vec<Destination>,
    load: Load,
    pub counts: Counts,
    pub gate: Gate,
}

/// The outputs alone, which another thread can write while the outbox fills again.
#[derive(Default)]
pub struct Load {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
}

pub struct Destination {
    pub name: String,
    /// For key, header and value together.
    pub max_bytes: usize,
}

/// Bytes that the outbox holds, to be shared by several outputs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Held(Range<usize>);

struct Entry {
    topic: usize,
    key: Held,
    source: Held,
    value: Range<usize>,
}

pub struct Output<'a> {
    pub topic: usize,
    pub key: &'a [u8],
    /// The value of the source header, or empty for none.
    pub source: &'a [u8],
    pub value: &'a [u8],
}

impl Outbox {
    pub fn new(topics: Vec<Destination>) -> Self {
        Self { topics, load: Load::default(), counts: Counts::default(), gate: Gate::default() }
    }

    /// One that is never sent, for finding out what a pipeline would do.
    pub fn for_trial(topics: Vec<String>) -> Self {
        Self::new(topics.into_iter().map(|name| Destination { name, max_bytes: usize::MAX }).collect())
    }

    pub fn topics(&self) -> &[Destination] {
        &self.topics
    }

    pub fn hold(&mut self, bytes: &[u8]) -> Held {
        let start = self.load.bytes.len();
        self.load.bytes.extend_from_slice(bytes);
        Held(start..start + bytes.len())
    }

    /// Runs `write`, and takes back its outputs if it refuses the record.
    #[inline]
    pub fn all_or_nothing(&mut self, write: impl FnOnce(&mut Draft) -> Result<(), Refusal>) -> Result<(), Refusal> {
        let (bytes, entries) = (self.load.bytes.len(), self.load.entries.len());
        write(&mut Draft { outbox: self, began: bytes }).inspect_err(|_| {
            self.load.bytes.truncate(bytes);
            self.load.entries.truncate(entries);
        })
    }

    #[cold]
    pub fn dead_letter(&mut self, record: &Record, rule: &str, refusal: &Refusal) {
        self.dead_letter_for(record, rule, refusal, &Scope::default());
    }

    /// A dead letter for only some of what the record holds.
    #[cold]
    pub fn dead_letter_for(&mut self, record: &Record, rule: &str, refusal: &Refusal, scope: &Scope) {
        if !self.gate.phase(rule, record.origin).is_within() {
            return self.counts.one(Counter::Skipped, "muted");
        }
        self.counts.one(Counter::DeadLetters, refusal.reason.code());
        let topic = self.topics.len() - 1;
        let key = self.hold(record.origin.to_string().as_bytes());
        let limit = self.topics[topic].max_bytes.saturating_sub(key.0.len());
        for letter in dead_letter::encode(record, rule, refusal, scope, limit) {
            let value = self.hold(&letter).0;
            self.load.entries.push(Entry { topic, key: key.clone(), source: Held::default(), value });
        }
    }

    pub fn outputs(&self) -> impl Iterator<Item = Output<'_>> {
        self.load.outputs()
    }

    pub fn is_empty(&self) -> bool {
        self.load.entries.is_empty()
    }

    /// Whether it is time to send: a few hundred kilobytes stay in the processor's cache.
    pub fn is_full(&self) -> bool {
        self.load.bytes.len() >= 384 << 10
    }

    /// Counts the outputs as written and makes room for more.
    pub fn clear(&mut self) {
        self.load = self.unload(Load::default()).emptied();
    }

    /// Counts the outputs as written and hands them over. The next ones take the room of `spent`.
    pub fn unload(&mut self, spent: Load) -> Load {
        let mut written = vec![0; self.topics.len()];
        self.load.entries.iter().for_each(|entry| written[entry.topic] += 1);
        for (topic, amount) in self.topics.iter().zip(written).filter(|(_, amount)| *amount > 0) {
            self.counts.add(Counter::Written, topic.name.clone(), amount);
        }
        std::mem::replace(&mut self.load, spent.emptied())
    }
}

impl Load {
    pub fn outputs(&self) -> impl Iterator<Item = Output<'_>> {
        self.entries.iter().map(|entry| Output {
            topic: entry.topic,
            key: &self.bytes[entry.key.0.clone()],
            source: &self.bytes[entry.source.0.clone()],
            value: &self.bytes[entry.value.clone()],
        })
    }

    pub fn has_line_break(&self) -> bool {
        memchr::memchr2(b'\n', b'\r', &self.bytes).is_some()
    }

    fn emptied(mut self) -> Self {
        self.entries.clear();
        self.bytes.clear();
        self.bytes.shrink_to(1 << 20);
        self
    }
}

/// The outputs of one record, while they can still be taken back.
pub struct Draft<'a> {
    outbox: &'a mut Outbox,
    began: usize,
}

impl Draft<'_> {
    pub fn gate(&self) -> &Gate {
        &self.outbox.gate
    }

    pub fn hold(&mut self, bytes: &[u8]) -> Held {
        self.outbox.hold(bytes)
    }

    #[inline]
    pub fn write(
        &mut self,
        topic: usize,
        key: &Held,
        source: &Held,
        value: impl FnOnce(&mut Vec<u8>) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let Outbox { topics, load: Load { bytes, entries }, .. } = &mut *self.outbox;
        let start = bytes.len();
        value(bytes)?;
        let size = bytes.len() - start + key.0.len() + source.0.len();
        if size > topics[topic].max_bytes {
            let Destination { name, max_bytes } = &topics[topic];
            let message =
                format!("an output of {size} bytes is more than the {max_bytes} that {name} takes (max.message.bytes)");
            return Err(Refusal::new(Reason::OutputTooLarge, message));
        }
        if bytes.len() - self.began > MAX_RECORD_BYTES {
            return Err(Refusal::new(Reason::OutputTooLarge, "the record's outputs add up to more than 64 MiB"));
        }
        entries.push(Entry { topic, key: key.clone(), source: source.clone(), value: start..bytes.len() });
        Ok(())
    }
}
