//! What an operator asks of a running task. Orders wait in the task's inbox topic, so each takes effect exactly once.
//!
//! A stored order is one line of JSON, then the bytes that it carries.

use serde::{Deserialize, Serialize};

use crate::record::{Origin, Record};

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
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Resend {
    pub rule: String,
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
}

#[derive(Deserialize, Serialize)]
struct Head<A> {
    format: u32,
    #[serde(flatten)]
    action: A,
}

impl<'a> Order<'a> {
    pub fn decode(stored: &'a [u8]) -> Result<Self, String> {
        let (head, body) = stored.split_at(memchr::memchr(b'\n', stored).map_or(stored.len(), |end| end + 1));
        crate::versioned::decode(head, FORMAT).map(|Head { action, .. }| Self { action, body })
    }
}

impl Resend {
    /// The record is in no lane, so it says nothing of how far time has come.
    pub fn record<'a>(&'a self, original: &'a [u8]) -> Record<'a> {
        let origin = Origin::Kafka { topic: &self.topic, partition: self.partition, offset: self.offset };
        Record { origin, lane: usize::MAX, timestamp: None, value: Some(original) }
    }
}
