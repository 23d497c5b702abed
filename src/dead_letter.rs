//! A dead letter holds the cause, the place and the original unharmed, however large or unreadable that is.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::record::{Origin, Record};
use crate::refusal::Refusal;

const FORMAT: u32 = 1;

#[derive(Serialize)]
struct DeadLetter<'a> {
    format: u32,
    reason: &'static str,
    message: &'a str,
    rule: &'a str,
    source: Origin<'a>,
    #[serde(flatten)]
    scope: &'a Scope,
    #[serde(flatten)]
    original: Original<'a>,
    #[serde(flatten)]
    part: Option<Part>,
}

/// What of a record was refused, so that sending it again repeats nothing else.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Scope {
    /// Of a record with several changes, those that were refused, counted from 0.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<u32>,
    /// The join that refused it, where it did not drive the rule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub join: Option<String>,
    /// The record's Kafka timestamp, where that stood in for a change's time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<i64>,
    /// Some of what the record gave has gone out, so it cannot be sent again.
    #[serde(rename = "final", skip_serializing_if = "std::ops::Not::not")]
    pub is_final: bool,
}

impl Scope {
    pub fn covers(&self, change: usize) -> bool {
        self.changes.is_empty() || self.changes.binary_search(&(change as u32)).is_ok()
    }
}

#[derive(Serialize)]
enum Original<'a> {
    #[serde(rename = "original")]
    Text(&'a str),
    #[serde(rename = "original_base64")]
    Base64(Cow<'a, str>),
}

#[derive(Serialize)]
struct Part {
    part: usize,
    parts: usize,
}

/// One JSON object or, when that would pass `limit` bytes, several that each carry a piece of the original.
pub fn encode(record: &Record, rule: &str, refusal: &Refusal, scope: &Scope, limit: usize) -> Vec<Vec<u8>> {
    let bytes = record.value.unwrap_or_default();
    let letter = |original: Original, part: Option<Part>| {
        let (reason, message) = (refusal.reason.code(), &refusal.message);
        let letter = DeadLetter { format: FORMAT, reason, message, rule, source: record.origin, scope, original, part };
        serde_json::to_vec(&letter).expect("a dead letter holds only strings and numbers")
    };
    let base64 = |bytes| Original::Base64(STANDARD.encode(bytes).into());
    if bytes.len() <= limit {
        let whole = letter(std::str::from_utf8(bytes).map_or_else(|_| base64(bytes), Original::Text), None);
        if whole.len() <= limit {
            return vec![whole];
        }
    }
    let wrapping = letter(base64(&[]), Some(Part { part: usize::MAX, parts: usize::MAX })).len();
    let pieces = bytes.chunks((limit.saturating_sub(wrapping) / 4).max(1) * 3);
    let parts = pieces.len();
    pieces.zip(1..).map(|(piece, part)| letter(base64(piece), Some(Part { part, parts }))).collect()
}

/// A letter as it is read back.
#[derive(Debug, Deserialize)]
pub struct Letter {
    pub reason: String,
    pub message: String,
    pub rule: String,
    pub source: Source,
    #[serde(flatten)]
    pub scope: Scope,
    #[serde(skip)]
    pub original: Vec<u8>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Source {
    pub topic: String,
    /// Below 0 for an output that its topic would not take.
    pub partition: i32,
    pub offset: i64,
}

impl Source {
    /// From `topic:partition:offset`.
    pub fn parse(text: &str) -> Option<Self> {
        let [topic, partition, offset] = text.split(':').map(str::trim).collect::<Vec<_>>()[..] else { return None };
        let offset = offset.parse().ok().filter(|offset| (0..i64::MAX).contains(offset))?;
        Some(Self { topic: topic.into(), partition: partition.parse::<u16>().ok()?.into(), offset })
    }
}

impl Source {
    pub fn origin(&self) -> Origin<'_> {
        Origin::Kafka { topic: &self.topic, partition: self.partition, offset: self.offset }
    }
}

/// The bytes of an original that is stored as text or else as base64.
pub fn original(text: Option<String>, base64: Option<String>) -> Result<Vec<u8>, String> {
    let decoded = || STANDARD.decode(base64.unwrap_or_default()).map_err(|error| error.to_string());
    text.map_or_else(decoded, |text| Ok(text.into()))
}

/// Puts letters in parts together again. Other tasks' letters may lie between the parts.
#[derive(Default)]
pub struct Assembler {
    /// By the records' key, the rule and the lane.
    begun: HashMap<(Vec<u8>, String, usize), Begun>,
}

/// The first part's offset, how many parts have come, and their bytes.
type Begun = (i64, usize, Vec<u8>);

impl Assembler {
    /// Returns a letter once it is whole, after the offset where it begins.
    pub fn take(&mut self, record: &Record, key: &[u8]) -> Result<Option<(i64, Letter)>, String> {
        #[derive(Deserialize)]
        struct Stored {
            #[serde(flatten)]
            letter: Letter,
            original: Option<String>,
            original_base64: Option<String>,
            part: Option<usize>,
            parts: Option<usize>,
        }
        let stored: Stored = crate::versioned::decode(record.value.unwrap_or_default(), FORMAT)?;
        let (letter, piece) = (stored.letter, original(stored.original, stored.original_base64)?);
        let (part, parts) = (stored.part.unwrap_or(1), stored.parts.unwrap_or(1));
        let name = (key.to_vec(), letter.rule.clone(), record.lane);
        let (offset, original) = match self.begun.remove(&name) {
            _ if part == 1 => (record.origin.offset(), piece),
            Some((offset, count, mut bytes)) if count + 1 == part => {
                bytes.extend(piece);
                (offset, bytes)
            }
            // Its beginning lies before what was read.
            _ => return Ok(None),
        };
        if part < parts {
            self.begun.insert(name, (offset, part, original));
            return Ok(None);
        }
        Ok(Some((offset, Letter { original, ..letter })))
    }
}
