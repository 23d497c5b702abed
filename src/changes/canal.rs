//! Canal's flat messages and Flink's imitations of them: many rows a record, all or none of which are read.

use super::change::{Format, Origin};
use super::columns::Row;
use super::envelope::{Keys, is_null};
use super::type_cache::TypeCache;
use super::{Change, Decoded, Operation, Table, Trace, bad_envelope, mysql_types, trace, unknown};
use crate::json::{self, Cursor};
use crate::refusal::{Reason, Refusal};

/// A change takes far more memory than the shortest row, `{}`. A binlog event holds a few thousand at most.
const MAX_ROWS: usize = 100_000;

pub fn decode<'a>(
    keys: &Keys<'a>,
    cache: &mut TypeCache,
    fallback_table: &'a str,
    wanted: impl FnOnce(&Table<'a>) -> bool,
) -> Result<Decoded<'a>, Refusal> {
    let operation = match json::text(keys.kind).to_ascii_uppercase().as_str() {
        "TRUNCATE" => Operation::Truncate,
        _ if keys.is_ddl == "true" => return Ok(Decoded::Skipped("ddl")),
        "INSERT" => Operation::Insert,
        "UPDATE" => Operation::Update,
        "DELETE" => Operation::Delete,
        "CREATE" | "ALTER" | "ERASE" | "RENAME" | "CINDEX" | "DINDEX" => return Ok(Decoded::Skipped("ddl")),
        "QUERY" | "GTID" | "XACOMMIT" | "XAROLLBACK" => return Ok(Decoded::Skipped("marker")),
        "MHEARTBEAT" => return Ok(Decoded::Skipped("heartbeat")),
        _ => return Err(unknown("the record is shaped like Canal's, but its \"type\" is none that Canal writes")),
    };
    let table = Table::read(keys.database, "", keys.table, fallback_table);
    let time = trace::milliseconds(keys.es, "es");
    if !wanted(&table) {
        return Ok(Decoded::OtherTable { time: time.ok().flatten() });
    }
    let time = time?;
    let types = cache.get(keys.mysql_type, mysql_types::parse)?;
    let origin = Origin { format: Format::Canal, table, source_time: time, transaction: "", row_number: "", types };
    let change = |row| Change {
        operation,
        time,
        trace: Trace::time_only(time),
        origin: origin.clone(),
        row,
        previous: Row::default(),
        is_key_only: false,
    };
    if operation == Operation::Truncate {
        return Ok(Decoded::Changes(vec![change(Row::default())]));
    }
    let no_row = || bad_envelope("the Canal record lacks a row in \"data\"");
    let mut changes: Vec<_> =
        rows(keys.data, "data")?.into_iter().map(|row| row.map(change).ok_or_else(no_row)).collect::<Result<_, _>>()?;
    if operation == Operation::Update && !is_null(keys.old) {
        pair(&mut changes, rows(keys.old, "old")?)?;
    }
    Ok(if changes.is_empty() { Decoded::Skipped("blank") } else { Decoded::Changes(changes) })
}

/// The rows of an array. A value that is not an array stands for itself.
fn rows<'a>(raw: &'a str, key: &str) -> Result<Vec<Option<Row<'a>>>, Refusal> {
    if !raw.starts_with('[') {
        return Ok(vec![Row::parse(raw, key)?]);
    }
    let mut cursor = Cursor::new(raw);
    let mut rows = Vec::new();
    let mut more = cursor.first_element()?;
    while more {
        if rows.len() == MAX_ROWS {
            return Err(Refusal::new(Reason::TooManyElements, format!("\"{key}\" has over {MAX_ROWS} rows")));
        }
        rows.push(match cursor.peek()? {
            b'{' => Some(Row::read(&mut cursor, raw)?),
            _ => Row::parse(cursor.raw()?, key)?,
        });
        more = cursor.next_element()?;
    }
    Ok(rows)
}

fn pair<'a>(changes: &mut [Change<'a>], old_rows: Vec<Option<Row<'a>>>) -> Result<(), Refusal> {
    let (new, old) = (changes.len(), old_rows.len());
    if old != 0 && old != new {
        return Err(bad_envelope(format!("\"data\" has {new} rows and \"old\" has {old}, so they cannot be paired")));
    }
    for (change, previous) in changes.iter_mut().zip(old_rows) {
        change.previous = previous.unwrap_or_default();
    }
    Ok(())
}
