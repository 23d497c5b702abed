//! Numbers as people read them.

use indicatif::{HumanBytes, HumanCount};
use jiff::Timestamp;

pub fn count(amount: u64) -> String {
    HumanCount(amount).to_string()
}

pub fn rate(per_second: f64) -> String {
    if per_second > 0.0 && per_second < 10.0 {
        format!("{per_second:.1}/s")
    } else {
        count(per_second.round() as u64) + "/s"
    }
}

pub fn bytes(amount: usize) -> String {
    HumanBytes(amount as u64).to_string()
}

/// How long before `now` a time is.
pub fn age(time: Timestamp, now: Timestamp) -> String {
    match now.duration_since(time).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}
