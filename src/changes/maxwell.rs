//! Maxwell: one row a record, the changed columns in `old`, time in seconds.

use super::change::{Format, Origin};
use super::columns::Row;
use super::envelope::{Envelope, Keys, is_null};
use super::{Change, Decoded, Operation, Table, Trace, bad_envelope, trace, unknown};
use crate::json;
use crate::refusal::Refusal;

const OPERATIONS: [(&str, Operation); 4] = [
    ("insert", Operation::Insert),
    ("update", Operation::Update),
    ("delete", Operation::Delete),
    ("bootstrap-insert", Operation::Snapshot),
];

pub fn decode<'a>(
    envelope: &mut Envelope<'a>,
    fallback_table: &'a str,
    wanted: impl FnOnce(&Table<'a>) -> bool,
) -> Result<Decoded<'a>, Refusal> {
    let kind = json::text(envelope.keys.kind);
    let Some(&(_, operation)) = OPERATIONS.iter().find(|(name, _)| name.eq_ignore_ascii_case(&kind)) else {
        return no_change(&kind.to_ascii_lowercase());
    };
    let is_live = operation != Operation::Snapshot;
    let table = Table::read(envelope.keys.database, "", envelope.keys.table, fallback_table);
    let time = trace::seconds(envelope.keys.ts, "ts");
    if !wanted(&table) {
        return Ok(Decoded::OtherTable { time: time.ok().flatten().filter(|_| is_live) });
    }
    let time = time?;
    let row = envelope.maxwell_row()?.ok_or_else(|| bad_envelope("the Maxwell record has no row in \"data\""))?;
    let keys = &envelope.keys;
    let previous = if operation == Operation::Update { Row::parse(keys.old, "old")? } else { None };
    Ok(Decoded::Changes(vec![Change {
        operation,
        time,
        trace: if is_live { live_trace(keys, time) } else { Trace::snapshot(time) },
        origin: Origin {
            format: Format::Maxwell,
            table,
            source_time: time.filter(|_| is_live),
            transaction: keys.xid,
            row_number: if is_null(keys.xoffset) { keys.commit } else { keys.xoffset },
            types: None,
        },
        row,
        previous: previous.unwrap_or_default(),
        is_key_only: false,
    }]))
}

fn no_change(kind: &str) -> Result<Decoded<'static>, Refusal> {
    match kind.split_once('-') {
        Some(("bootstrap", "start" | "complete")) => Ok(Decoded::Skipped("marker")),
        Some(("database" | "table", "create" | "alter" | "drop")) => Ok(Decoded::Skipped("ddl")),
        None if kind == "heartbeat" => Ok(Decoded::Skipped("heartbeat")),
        _ => Err(unknown("the record is shaped like Maxwell's, but its \"type\" is none that Maxwell writes")),
    }
}

fn live_trace(keys: &Keys, time: Option<i64>) -> Trace {
    let position = json::string(keys.position).and_then(|position| {
        let (file, offset) = position.rsplit_once(':')?;
        Trace::binlog(file, offset, keys.server_id)
    });
    let is_numbered = !is_null(keys.xid) && (!is_null(keys.xoffset) || keys.commit == "true");
    position.unwrap_or(if is_numbered { Trace::Transaction } else { Trace::time_only(time) })
}
