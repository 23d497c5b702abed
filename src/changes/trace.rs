//! When and where in the source a change happened. The hashes made here are stored, so they never change.

use xxhash_rust::xxh3::xxh3_64;

use super::envelope::is_null;
use crate::json;
use crate::refusal::{Reason, Refusal};

/// The last millisecond of the year 9999.
const LATEST_TIME: i64 = 253_402_300_799_999;

/// Callers use the numbers below this for traces that have no log.
const FIRST_LOG: u64 = 16;

/// What lets a resent change be recognised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trace {
    /// Orders compare only within one `log`, which is never below 16. Rows of one log event share an order.
    Position {
        log: u64,
        order: u128,
    },
    /// Maxwell's transaction id and offset, which tell equal from unequal but give no order.
    Transaction,
    /// A snapshot row, with the producer's clock in epoch milliseconds.
    Snapshot {
        clock: i64,
    },
    /// Only a source time.
    Time,
    None,
}

impl Trace {
    /// `file` is named like `mysql-bin.000003`. Its numbers start again on another server.
    pub(super) fn binlog(file: &str, offset: &str, server_id: &str) -> Option<Self> {
        let (base, number) = file.rsplit_once('.')?;
        let order = u128::from(number.parse::<u64>().ok()?) << 64 | u128::from(offset.parse::<u64>().ok()?);
        let server_id = if is_null(server_id) { "" } else { server_id };
        Some(Self::position(["binlog", base, server_id], order))
    }

    pub(super) fn write_ahead_log(source_name: &str, database: &str, lsn: &str) -> Option<Self> {
        Some(Self::position(["wal", source_name, database], lsn.parse::<u64>().ok()?.into()))
    }

    pub(super) fn snapshot(clock: Option<i64>) -> Self {
        clock.map_or(Self::None, |clock| Self::Snapshot { clock })
    }

    pub(super) fn time_only(time: Option<i64>) -> Self {
        time.map_or(Self::None, |_| Self::Time)
    }

    fn position(log: [&str; 3], order: u128) -> Self {
        Self::Position { log: stable_hash(log.map(str::as_bytes)).max(FIRST_LOG), order }
    }
}

/// Hashes each part by itself, so that moving bytes from one part to the next changes the result.
pub fn stable_hash<const N: usize>(parts: [&[u8]; N]) -> u64 {
    xxh3_64(parts.map(|part| xxh3_64(part).to_le_bytes()).as_flattened())
}

pub fn seconds(raw: &str, key: &str) -> Result<Option<i64>, Refusal> {
    time(raw, key, 1000, "seconds")
}

pub fn milliseconds(raw: &str, key: &str) -> Result<Option<i64>, Refusal> {
    time(raw, key, 1, "milliseconds")
}

fn time(raw: &str, key: &str, scale: i64, unit: &str) -> Result<Option<i64>, Refusal> {
    if is_null(raw) {
        return Ok(None);
    }
    match json::text(raw).parse::<i64>().map(|count| count.saturating_mul(scale)) {
        Ok(time @ 0..=LATEST_TIME) => Ok(Some(time)),
        _ => Err(Refusal::new(
            Reason::BadTime,
            format!("\"{key}\" is not a whole number of {unit} between 1970 and the year 9999"),
        )),
    }
}
