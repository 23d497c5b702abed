//! Debezium and Flink's imitations of it: whole rows in `before` and `after`, and the table, time and position, as
//! far as they are given, in `source`.

use super::change::{Format, Origin};
use super::columns::Row;
use super::envelope::{Keys, pick};
use super::type_cache::TypeCache;
use super::{Change, Decoded, Operation, Table, Trace, bad_envelope, connect_schema, trace, unknown};
use crate::json;
use crate::refusal::Refusal;

/// `wrapper` is the raw `schema` of Kafka Connect's wrapper, if there was one.
pub fn decode<'a>(
    keys: &Keys<'a>,
    wrapper: &str,
    cache: &mut TypeCache,
    fallback_table: &'a str,
    wanted: impl FnOnce(&Table<'a>) -> bool,
) -> Result<Decoded<'a>, Refusal> {
    let source = Source::read(keys.source)?;
    let operation = match &*json::text(keys.op) {
        "c" if source.is_snapshot() => Operation::Snapshot,
        "c" => Operation::Insert,
        "u" => Operation::Update,
        "d" => Operation::Delete,
        "r" => Operation::Snapshot,
        "t" => Operation::Truncate,
        "m" => return Ok(Decoded::Skipped("marker")),
        _ => return Err(unknown("the record is shaped like Debezium's, but its \"op\" is not c, u, d, r, t or m")),
    };
    let is_live = operation != Operation::Snapshot;
    let table = Table::read(source.db, source.schema, source.table, fallback_table);
    let source_time = trace::milliseconds(source.ts_ms, "source.ts_ms");
    if !wanted(&table) {
        return Ok(Decoded::OtherTable { time: source_time.ok().flatten().filter(|_| is_live) });
    }
    let source_time = source_time?.filter(|time| is_live || *time != 0);
    let (time, trace) = if is_live {
        (source_time, source.position().unwrap_or(Trace::time_only(source_time)))
    } else {
        let clock = trace::milliseconds(keys.ts_ms, "ts_ms")?;
        (source_time.or(clock), Trace::snapshot(clock))
    };
    let (row, previous) = rows(keys, operation)?;
    let is_key_only = source.is_postgres()
        && match operation {
            Operation::Update => is_key_only(&previous, &row),
            Operation::Delete => is_key_only(&row, &row),
            _ => false,
        };
    let origin = Origin {
        format: Format::Debezium,
        table,
        source_time,
        transaction: source.tx_id,
        row_number: source.row,
        types: cache.get(wrapper, connect_schema::parse)?,
    };
    Ok(Decoded::Changes(vec![Change { operation, time, trace, origin, row, previous, is_key_only }]))
}

/// The change's row, and the one before it if it is an update.
fn rows<'a>(keys: &Keys<'a>, operation: Operation) -> Result<(Row<'a>, Row<'a>), Refusal> {
    let before = || Row::parse(keys.before, "before").map(Option::unwrap_or_default);
    let no_row = || bad_envelope("the Debezium record has no row in \"after\"");
    let after = || Row::parse(keys.after, "after")?.ok_or_else(no_row);
    Ok(match operation {
        Operation::Insert | Operation::Snapshot => (after()?, Row::default()),
        Operation::Update => (after()?, before()?),
        Operation::Delete => (before()?, Row::default()),
        Operation::Truncate => Default::default(),
    })
}

/// Without `REPLICA IDENTITY FULL`, an old row is the key padded with nulls, and nothing in the record says so.
/// A key does not change in an update. So the row is taken for one when its values are all unchanged and either there
/// is just one, or at least as many other columns would have gone from NULL to a value at once.
fn is_key_only(before: &Row, after: &Row) -> bool {
    let (mut kept, mut filled) = (0, 0);
    for (name, &old) in before.columns.iter() {
        match (old, after.columns.exact(name).copied().unwrap_or(old)) {
            ("null", "null") => {}
            ("null", _) => filled += 1,
            (old, new) if old == new => kept += 1,
            _ => return false,
        }
    }
    kept <= filled.max(1)
}

/// Raw values, empty when absent.
struct Source<'a> {
    connector: &'a str,
    name: &'a str,
    ts_ms: &'a str,
    snapshot: &'a str,
    db: &'a str,
    schema: &'a str,
    table: &'a str,
    server_id: &'a str,
    file: &'a str,
    pos: &'a str,
    row: &'a str,
    tx_id: &'a str,
    lsn: &'a str,
}

impl<'a> Source<'a> {
    fn read(raw: &'a str) -> Result<Self, Refusal> {
        #[rustfmt::skip]
        let names = [
            "connector", "name", "ts_ms", "snapshot", "db", "schema", "table", "server_id", "file", "pos", "row",
            "txId", "lsn",
        ];
        let [connector, name, ts_ms, snapshot, db, schema, table, server_id, file, pos, row, tx_id, lsn] =
            pick(raw, names)?;
        Ok(Self { connector, name, ts_ms, snapshot, db, schema, table, server_id, file, pos, row, tx_id, lsn })
    }

    /// Besides `true`, there are values that mark a snapshot's first and last rows.
    fn is_snapshot(&self) -> bool {
        !matches!(&*json::text(self.snapshot), "" | "null" | "false")
    }

    fn is_postgres(&self) -> bool {
        json::text(self.connector) == "postgresql" || !self.lsn.is_empty()
    }

    fn position(&self) -> Option<Trace> {
        Trace::binlog(&json::text(self.file), self.pos, self.server_id)
            .or_else(|| Trace::write_ahead_log(&json::text(self.name), &json::text(self.db), self.lsn))
    }
}
