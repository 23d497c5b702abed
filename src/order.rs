//! What an operator asks of a running task. Orders wait in the task's inbox topic, so each takes effect exactly once.
//!
//! A stored order is one line of JSON, then the bytes that it carries.

use serde::{Deserialize, Serialize};

use crate::dead_letter::{Scope, Source};
use crate::erasure::Subject;
use crate::record::Record;

const FORMAT: u32 = 1;

pub struct Order<'a> {
    pub action: Action,
    pub body: &'a [u8],
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Action {
    /// Offers a dead letter's original, which is the body, to the rule that refused it.
    Resend(Resend),
    /// Adds rows to a look-up table. The body has a JSON object a line.
    Fill { lookup: String },
    /// Each line of the body is a JSON array of a device and its first day, in days since 1970.
    FirstDays,
    /// Forgets a key of a source table, and takes no more of its changes.
    EraseKey { subject: Subject, hash: u64 },
    /// Forgets a device, and takes no more of its logs.
    EraseDevice { hash: u64 },
    /// Holds a fact rule's changes back, or lets them go again.
    Pause { rule: String, is_paused: bool },
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Resend {
    pub rule: String,
    pub source: Source,
    pub scope: Scope,
}

#[derive(Deserialize, Serialize)]
struct Head<A> {
    format: u32,
    #[serde(flatten)]
    action: A,
}

impl<'a> Order<'a> {
    pub fn encode(&self) -> Vec<u8> {
        let head = serde_json::to_vec(&Head { format: FORMAT, action: &self.action });
        [&head.expect("an order holds only strings, numbers and lists"), &b"\n"[..], self.body].concat()
    }

    pub fn decode(stored: &'a [u8]) -> Result<Self, String> {
        let (head, body) = stored.split_at(memchr::memchr(b'\n', stored).map_or(stored.len(), |end| end + 1));
        crate::versioned::decode(head, FORMAT).map(|Head { action, .. }| Self { action, body })
    }
}

impl Resend {
    /// The record is in no lane, so it says nothing of how far time has come.
    pub fn record<'a>(&'a self, original: &'a [u8]) -> Record<'a> {
        Record {
            origin: self.source.origin(),
            lane: usize::MAX,
            timestamp: self.scope.timestamp,
            value: Some(original),
        }
    }
}
