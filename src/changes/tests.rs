//! Records go in through `Decoder::decode`, and fields come out as text that shows their kind.

mod envelopes;
mod rows;
mod values;

use jiff::tz::TimeZone;

use super::{Change, Declared, Decoded, Decoder, Field, Reading};
use crate::refusal::Refusal;

fn decode(record: &str) -> Result<Decoded<'_>, Refusal> {
    Decoder::default().decode(Some(record.as_bytes()), "fallback", |_| true)
}

#[track_caller]
fn changes(record: &str) -> Vec<Change<'_>> {
    match decode(record) {
        Ok(Decoded::Changes(changes)) => changes,
        other => panic!("{record} gave {other:?}"),
    }
}

#[track_caller]
fn change(record: &str) -> Change<'_> {
    let [change] = changes(record).try_into().unwrap();
    change
}

/// Reads in the zone of Shanghai. An empty `declared` declares nothing.
fn shown<'a>(declared: &str, read: impl FnOnce(&Reading) -> Result<Field<'a>, Refusal>) -> String {
    let declared = if declared.is_empty() { Declared::default() } else { declared.parse().unwrap() };
    match read(&Reading { declared, zone: &TimeZone::get("Asia/Shanghai").unwrap() }) {
        Ok(Field::Value(value)) => format!("{} {}", value.kind.name(), value.text),
        Ok(other) => format!("{other:?}"),
        Err(refusal) => refusal.reason.code().to_owned(),
    }
}

fn new(change: &Change, column: &str) -> String {
    shown("", |how| change.get(column, how))
}

fn old(change: &Change, column: &str) -> String {
    shown("", |how| change.old(column, how))
}

fn maxwell(kind: &str, rest: &str) -> String {
    format!(r#"{{"database":"shop","table":"item","type":"{kind}","ts":1700000000,{rest}}}"#)
}

fn canal(kind: &str, rest: &str) -> String {
    format!(r#"{{{rest},"database":"shop","es":1700000000000,"isDdl":false,"table":"item","type":"{kind}"}}"#)
}

const MYSQL: &str = r#""connector":"mysql","ts_ms":5000,"server_id":1,"file":"bin.000010","pos":77,"row":0"#;
const POSTGRES: &str = r#""connector":"postgresql","name":"pg","ts_ms":5000,"schema":"public","txId":9,"lsn":200"#;

fn debezium(op: &str, before: &str, after: &str, source: &str) -> String {
    let source = format!(r#"{{"db":"shop","table":"item",{source}}}"#);
    format!(r#"{{"before":{before},"after":{after},"source":{source},"op":"{op}","ts_ms":9000}}"#)
}

/// `column` is the inside of the schema of the only column, `c`.
fn wrapped(column: &str, payload: &str) -> String {
    let row = format!(r#"{{"type":"struct","fields":[{{{column},"field":"c"}}],"field":"after"}}"#);
    format!(r#"{{"schema":{{"type":"struct","fields":[{row}]}},"payload":{payload}}}"#)
}
