//! A dead letter holds the cause, the place and the original unharmed, however large or unreadable that is.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;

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
    original: Original<'a>,
    #[serde(flatten)]
    part: Option<Part>,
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
pub fn encode(record: &Record, rule: &str, refusal: &Refusal, limit: usize) -> Vec<Vec<u8>> {
    let bytes = record.value.unwrap_or_default();
    let letter = |original: Original, part: Option<Part>| {
        let (reason, message) = (refusal.reason.code(), &refusal.message);
        let letter = DeadLetter { format: FORMAT, reason, message, rule, source: record.origin, original, part };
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
