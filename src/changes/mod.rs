//! Reads Maxwell, Canal, Debezium and Flink records into one type of change. Each record is told apart by itself, so
//! a topic may mix them. Rows stay slices of the record, and a value is decoded only when a rule asks for it.

mod canal;
mod change;
mod column_type;
mod columns;
mod connect_schema;
mod debezium;
mod declared;
mod encodings;
mod envelope;
mod field;
mod maxwell;
mod mysql_types;
#[cfg(test)]
mod tests;
mod trace;
mod type_cache;
mod unavailable;

use std::borrow::Cow;

pub use change::{Change, Operation};
pub use declared::Declared;
pub use field::{Field, Reading};
pub use trace::Trace;

use crate::json;
use crate::record::MAX_RECORD_BYTES;
use crate::refusal::{Reason, Refusal};
use envelope::{Envelope, Shape};
use type_cache::TypeCache;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table<'a> {
    pub database: Option<Cow<'a, str>>,
    pub schema: Option<Cow<'a, str>>,
    pub name: Cow<'a, str>,
}

impl<'a> Table<'a> {
    /// Takes the names as raw JSON values.
    fn read(database: &'a str, schema: &'a str, name: &'a str, fallback: &'a str) -> Self {
        Self {
            database: json::string(database),
            schema: json::string(schema),
            name: json::string(name).unwrap_or(Cow::Borrowed(fallback)),
        }
    }
}

#[derive(Debug)]
pub enum Decoded<'a> {
    /// One change or, from Canal, several.
    Changes(Vec<Change<'a>>),
    /// The table is not wanted. `time` is the source time of a live change.
    OtherTable { time: Option<i64> },
    /// Not a change and not an error: `tombstone`, `blank`, `ddl`, `heartbeat` or `marker`.
    Skipped(&'static str),
}

/// Remembers the column types that it has parsed. What a record decodes to never depends on earlier records.
#[derive(Default)]
pub struct Decoder {
    mysql_types: TypeCache,
    connect_schemas: TypeCache,
}

impl Decoder {
    /// `value` is a Kafka value or a line of a file. `fallback_table` names the table when the envelope does not.
    /// `wanted` is asked at most once, before any row is parsed.
    pub fn decode<'a>(
        &mut self,
        value: Option<&'a [u8]>,
        fallback_table: &'a str,
        wanted: impl FnOnce(&Table<'a>) -> bool,
    ) -> Result<Decoded<'a>, Refusal> {
        let Some(bytes) = value else { return Ok(Decoded::Skipped("tombstone")) };
        let text = match text_of(bytes)? {
            "" => return Ok(Decoded::Skipped("blank")),
            "null" => return Ok(Decoded::Skipped("tombstone")),
            text => text,
        };
        let mut envelope = Envelope::new(text);
        let mut shape = envelope.recognise()?;
        let mut schema = "";
        if shape == Shape::Wrapper {
            schema = envelope.keys.schema;
            envelope = Envelope::new(envelope.keys.payload);
            shape = envelope.recognise()?;
        }
        match shape {
            Shape::Maxwell => maxwell::decode(&mut envelope, fallback_table, wanted),
            Shape::Canal => canal::decode(&envelope.keys, &mut self.mysql_types, fallback_table, wanted),
            Shape::Debezium => {
                debezium::decode(&envelope.keys, schema, &mut self.connect_schemas, fallback_table, wanted)
            }
            Shape::NoChange(what) => Ok(Decoded::Skipped(what)),
            Shape::Encrypted => Err(unknown("Maxwell has encrypted the record; set its encrypt option to none")),
            Shape::Wrapper | Shape::Unknown => Err(unknown(
                "the record is not a Maxwell, Canal or Debezium change; \
                 if it is a flattened row, remove Debezium's ExtractNewRecordState transform",
            )),
        }
    }
}

fn text_of(bytes: &[u8]) -> Result<&str, Refusal> {
    if bytes.len() > MAX_RECORD_BYTES {
        let message = format!("the record has {} bytes; the limit is {} MiB", bytes.len(), MAX_RECORD_BYTES >> 20);
        return Err(Refusal::new(Reason::TooLarge, message));
    }
    match bytes {
        [0, _, _, _, _, ..] => Err(unknown(
            "the record starts with a schema registry's magic byte, as Avro does; \
             set the connector's value.converter to org.apache.kafka.connect.json.JsonConverter",
        )),
        [0x08, _, 0x18, ..] => Err(unknown("the record looks like Canal's protobuf; set canal.mq.flatMessage to true")),
        _ => json::utf8(bytes),
    }
}

fn unknown(message: &str) -> Refusal {
    Refusal::new(Reason::UnknownEnvelope, message)
}

fn bad_envelope(message: impl Into<Box<str>>) -> Refusal {
    Refusal::new(Reason::BadEnvelope, message)
}
