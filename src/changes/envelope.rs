//! Tells the formats apart by a record's top-level keys, in any order. Keys inside rows never count: a column may be
//! called `op` or `payload`. Maxwell writes its header first, so the scan pauses there and unwanted rows cost nothing.

use std::borrow::Cow;

use super::columns::Row;
use crate::json::{self, Cursor};
use crate::refusal::{Reason, Refusal};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Maxwell,
    Canal,
    Debezium,
    /// Kafka Connect's `schema` and `payload`.
    Wrapper,
    NoChange(&'static str),
    Encrypted,
    Unknown,
}

/// The raw values of the top-level keys that some format uses. An absent one is empty.
#[derive(Default)]
pub struct Keys<'a> {
    pub database: &'a str,
    pub table: &'a str,
    pub kind: &'a str,
    pub data: &'a str,
    pub old: &'a str,
    pub ts: &'a str,
    pub xid: &'a str,
    pub xoffset: &'a str,
    pub commit: &'a str,
    pub position: &'a str,
    pub server_id: &'a str,
    pub es: &'a str,
    pub is_ddl: &'a str,
    pub mysql_type: &'a str,
    pub op: &'a str,
    pub before: &'a str,
    pub after: &'a str,
    pub source: &'a str,
    pub ts_ms: &'a str,
    pub schema: &'a str,
    pub payload: &'a str,
    status: &'a str,
    id: &'a str,
    has_sql: bool,
    has_ddl: bool,
    is_encrypted: bool,
    /// Whether a key was seen that no Debezium heartbeat or transaction marker has.
    has_content: bool,
}

pub fn is_null(raw: &str) -> bool {
    matches!(raw, "" | "null")
}

impl<'a> Keys<'a> {
    fn note(&mut self, name: &str, raw: &'a str) -> Result<(), Refusal> {
        self.has_content |=
            !matches!(name, "status" | "id" | "ts_ms" | "ts_us" | "ts_ns" | "event_count" | "data_collections");
        let slot = match name {
            "database" => &mut self.database,
            "table" => &mut self.table,
            "type" => &mut self.kind,
            "data" => &mut self.data,
            "old" => &mut self.old,
            "ts" => &mut self.ts,
            "xid" => &mut self.xid,
            "xoffset" => &mut self.xoffset,
            "commit" => &mut self.commit,
            "position" => &mut self.position,
            "server_id" => &mut self.server_id,
            "es" => &mut self.es,
            "isDdl" => &mut self.is_ddl,
            "mysqlType" => &mut self.mysql_type,
            "op" => &mut self.op,
            "before" => &mut self.before,
            "after" => &mut self.after,
            "source" => &mut self.source,
            "ts_ms" => &mut self.ts_ms,
            "schema" => &mut self.schema,
            "payload" => &mut self.payload,
            "status" => &mut self.status,
            "id" => &mut self.id,
            _ => {
                self.has_sql |= name == "sql";
                self.has_ddl |= matches!(name, "ddl" | "tableChanges");
                self.is_encrypted |= name == "encrypted" && raw.starts_with('{');
                return Ok(());
            }
        };
        if std::mem::replace(slot, raw).is_empty() {
            return Ok(());
        }
        Err(Refusal::new(Reason::DuplicateKey, format!("the record has the key \"{name}\" twice")))
    }

    fn has_maxwell_header(&self) -> bool {
        [self.database, self.table, self.kind].iter().all(|raw| raw.starts_with('"'))
            && !self.ts.is_empty()
            && self.is_ddl.is_empty()
            && self.data.is_empty()
    }

    fn shape(&self) -> Shape {
        let is_wrapped = self.schema == "null" || self.schema.starts_with('{');
        let has_source = self.source.starts_with('{');
        let has_image = !self.before.is_empty() || !self.after.is_empty();
        let has_type = self.kind.starts_with('"');
        if is_wrapped && self.payload == "null" {
            Shape::NoChange("tombstone")
        } else if is_wrapped && self.payload.starts_with('{') {
            Shape::Wrapper
        } else if self.op.starts_with('"') && (has_image || has_source) {
            Shape::Debezium
        } else if self.has_ddl && has_source {
            Shape::NoChange("ddl")
        } else if !self.has_content && matches!(self.status, "\"BEGIN\"" | "\"END\"") && self.id.starts_with('"') {
            Shape::NoChange("marker")
        } else if !self.has_content && !self.ts_ms.is_empty() && self.status.is_empty() && self.id.is_empty() {
            Shape::NoChange("heartbeat")
        } else if !self.is_ddl.is_empty() || has_type && self.data.starts_with('[') {
            Shape::Canal
        } else if self.is_encrypted {
            Shape::Encrypted
        } else if has_type && (self.data.starts_with('{') || !self.database.is_empty() && self.has_event_keys()) {
            Shape::Maxwell
        } else {
            Shape::Unknown
        }
    }

    fn has_event_keys(&self) -> bool {
        self.has_sql || !self.table.is_empty()
    }
}

pub struct Envelope<'a> {
    pub keys: Keys<'a>,
    text: &'a str,
    cursor: Cursor<'a>,
    is_paused: bool,
}

impl<'a> Envelope<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { keys: Keys::default(), text, cursor: Cursor::new(text), is_paused: false }
    }

    /// For Maxwell, only the table, `type` and `ts` are certain to be known until `maxwell_row` has been called.
    pub fn recognise(&mut self) -> Result<Shape, Refusal> {
        let first = self.cursor.peek()?;
        if first != b'{' {
            self.cursor.skip()?;
            self.cursor.finish()?;
            let message = format!("the record is {}, not an object", json::kind_of(first));
            return Err(Refusal::new(Reason::NotAnObject, message));
        }
        let key = self.cursor.first_key()?;
        self.scan(key)?;
        Ok(if self.is_paused { Shape::Maxwell } else { self.keys.shape() })
    }

    /// Reads `data`, and whatever keys follow it.
    pub fn maxwell_row(&mut self) -> Result<Option<Row<'a>>, Refusal> {
        if !std::mem::take(&mut self.is_paused) {
            return Row::parse(self.keys.data, "data");
        }
        let row = Row::read(&mut self.cursor, self.text)?;
        self.keys.data = row.raw;
        let key = self.cursor.next_key()?;
        self.scan(key)?;
        Ok(Some(row))
    }

    fn scan(&mut self, mut key: Option<Cow<'a, str>>) -> Result<(), Refusal> {
        while let Some(name) = key {
            if name == "data" && self.keys.has_maxwell_header() && self.cursor.peek()? == b'{' {
                self.is_paused = true;
                return Ok(());
            }
            self.keys.note(&name, self.cursor.raw()?)?;
            key = self.cursor.next_key()?;
        }
        self.cursor.finish()
    }
}

/// The raw values of some keys of an object. Those that are absent, or all if it is no object, are empty.
pub fn pick<'a, const N: usize>(object: &'a str, names: [&str; N]) -> Result<[&'a str; N], Refusal> {
    let mut values = [""; N];
    let mut cursor = Cursor::new(object);
    let mut key = if object.starts_with('{') { cursor.first_key()? } else { None };
    while let Some(name) = key {
        let raw = cursor.raw()?;
        if let Some(index) = names.iter().position(|wanted| *wanted == name) {
            values[index] = raw;
        }
        key = cursor.next_key()?;
    }
    Ok(values)
}
