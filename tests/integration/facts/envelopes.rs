//! Rewrites a Maxwell change as Canal and Debezium would have sent it.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

/// Raw, so that decimals keep their digits.
type Row = BTreeMap<String, Box<RawValue>>;

#[derive(Deserialize)]
pub struct Maxwell {
    pub table: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub ts: i64,
    data: Row,
    #[serde(default)]
    old: Row,
}

fn mysql_type(column: &str, raw: &str) -> &'static str {
    match raw {
        _ if column.ends_with("_time") => "datetime",
        _ if raw.starts_with('"') || raw == "null" => "varchar(200)",
        _ if raw.contains('.') => "decimal(16,2)",
        _ => "bigint(20)",
    }
}

fn map(row: &Row, convert: impl Fn(&str, &str) -> Value) -> Map<String, Value> {
    row.iter().map(|(column, raw)| (column.clone(), convert(column, raw.get()))).collect()
}

impl Maxwell {
    /// Canal has no snapshots, so their rows come as inserts.
    pub fn as_canal(&self) -> Option<String> {
        let kind = match &*self.kind {
            "bootstrap-insert" if self.table == "base_dic" => "INSERT".into(),
            kind if kind.starts_with("bootstrap") => return None,
            kind => kind.to_uppercase(),
        };
        let text = |_: &str, raw: &str| match serde_json::from_str(raw).unwrap() {
            Value::Number(_) => json!(raw),
            other => other,
        };
        let change = json!({
            "database": "gmall", "table": self.table, "type": kind, "isDdl": false, "es": self.ts * 1000,
            "data": [map(&self.data, text)], "old": [map(&self.old, text)],
            "mysqlType": map(&self.data, |column, raw| mysql_type(column, raw).into()),
        });
        Some(change.to_string())
    }

    /// With Debezium's default encodings and no schema.
    pub fn as_debezium(&self, position: usize) -> Option<String> {
        let encoded = |column: &str, raw: &str| match (mysql_type(column, raw), serde_json::from_str(raw).unwrap()) {
            ("datetime", Value::String(time)) => {
                json!(format!("{time}Z").parse::<jiff::Timestamp>().unwrap().as_millisecond())
            }
            ("decimal(16,2)", _) => {
                json!(STANDARD.encode(&raw.replace('.', "").parse::<i64>().unwrap().to_be_bytes()[3..]))
            }
            (_, other) => other,
        };
        let row = map(&self.data, encoded);
        let (op, before, after) = match &*self.kind {
            "insert" => ("c", None, Some(row)),
            "bootstrap-insert" => ("r", None, Some(row)),
            "update" => ("u", Some(row.clone().into_iter().chain(map(&self.old, encoded)).collect()), Some(row)),
            "delete" => ("d", Some(row), None),
            _ => return None,
        };
        let source = json!({
            "connector": "mysql", "db": "gmall", "table": self.table, "ts_ms": self.ts * 1000, "file": "mysql-bin.000001",
            "pos": position, "row": 0, "server_id": 1,
        });
        Some(json!({"before": before, "after": after, "source": source, "op": op, "ts_ms": self.ts * 1000}).to_string())
    }
}
