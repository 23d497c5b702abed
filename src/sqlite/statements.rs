//! The SQL for one dimension table in SQLite. Each statement binds one JSON array of rows, each an array of texts.

use crate::dimensions::shape::Column;
use crate::dimensions::{OnDelete, Rule};
use crate::store::{Table, joined, quoted};
use crate::value::Kind;

/// SQLite's own numbers would round decimals, so any type with `TEXT` in its name keeps the digits as they are.
pub fn sql_type(kind: Kind) -> String {
    match kind {
        Kind::Integer => "INTEGER".into(),
        Kind::Boolean => "BOOLEAN".into(),
        Kind::Bytes => "BLOB".into(),
        Kind::Text => "TEXT".into(),
        other => format!("{}_TEXT", other.name().to_uppercase()),
    }
}

/// From a value's canonical text to what the column stores.
pub fn stored(kind: Kind, text: &str) -> String {
    match kind {
        Kind::Integer => format!("CAST({text} AS INTEGER)"),
        Kind::Boolean => format!("({text} = 'true')"),
        Kind::Bytes => format!("unhex(substr({text}, 3))"),
        _ => text.into(),
    }
}

/// The reverse of `stored`.
pub fn canonical(column: &Column) -> String {
    let name = format!("t.{}", quoted(&column.name));
    match column.kind {
        Kind::Boolean => format!("CASE {name} WHEN 1 THEN 'true' WHEN 0 THEN 'false' END"),
        Kind::Bytes => format!("iif({name} IS NULL, NULL, '\\x' || lower(hex({name})))"),
        _ => format!("CAST({name} AS TEXT)"),
    }
}

/// The columns that terrace adds to the rule's.
pub fn own_columns(rule: &Rule) -> &'static [(&'static str, Kind)] {
    match (rule.history, rule.on_delete) {
        (true, _) => &[
            ("valid_from", Kind::Instant),
            ("valid_to", Kind::Instant),
            ("is_current", Kind::Boolean),
            ("_version", Kind::Integer),
        ],
        (false, OnDelete::Soft) => &[("_deleted", Kind::Boolean)],
        (false, _) => &[],
    }
}

pub fn create(name: &str, rule: &Rule, columns: &[Column]) -> String {
    let columns = joined(columns, ", ", |_, column| format!("{} {}", quoted(&column.name), column.sql_type));
    let key = joined(rule.key(), ", ", |_, column| quoted(&column.name));
    format!("CREATE TABLE {name} ({columns}, PRIMARY KEY ({key}{}))", if rule.history { ", _version" } else { "" })
}

pub fn index_current(rule: &Rule) -> String {
    let key = joined(rule.key(), ", ", |_, column| quoted(&column.name));
    format!(
        "CREATE UNIQUE INDEX {} ON {} ({key}) WHERE is_current",
        quoted(&format!("_current_{}", rule.target)),
        quoted(&rule.target)
    )
}

/// A bound row holds the rule's columns, then `valid_from`, `valid_to` and the version's number.
pub struct Statements<'a>(pub &'a Table<'a>);

const ROWS: &str = "jsonb_each(?1) AS s";

impl Statements<'_> {
    fn name(&self) -> String {
        quoted(&self.0.rule.target)
    }

    fn key(&self) -> &[Column] {
        &self.0.columns[..self.0.rule.key_len]
    }

    fn value(&self, at: usize) -> String {
        stored(self.0.columns[at].kind, &format!("(s.value ->> {at})"))
    }

    fn extra(&self, place: usize) -> String {
        format!("(s.value ->> {})", self.0.columns.len() + place)
    }

    fn same_key(&self) -> String {
        joined(self.key(), " AND ", |at, column| format!("t.{} = {}", quoted(&column.name), self.value(at)))
    }

    /// Gives the key's place, `valid_from`, `valid_to` or a delete's mark, the number, then the columns as text.
    pub fn read(&self) -> String {
        let (name, same_key, values) =
            (self.name(), self.same_key(), joined(&self.0.columns, ", ", |_, column| canonical(column)));
        let (version, latest) = match (self.0.rule.history, self.0.rule.on_delete) {
            (true, _) => (
                "t.valid_from, t.valid_to, t._version",
                format!("AND t._version = (SELECT max(_version) FROM {name} t WHERE {same_key})"),
            ),
            (false, OnDelete::Soft) => ("NULL, iif(t._deleted, '1970-01-01 00:00:00+00', NULL), 0", String::new()),
            (false, _) => ("NULL, NULL, 0", String::new()),
        };
        format!("SELECT s.key, {version}, {values} FROM {ROWS} CROSS JOIN {name} t ON {same_key} {latest}")
    }

    /// Replaces the row or version with the same primary key.
    pub fn put(&self) -> String {
        let (from, to, number) = (self.extra(0), self.extra(1), self.extra(2));
        let own = match (self.0.rule.history, self.0.rule.on_delete) {
            (true, _) => format!(", {from}, {to}, {to} IS NULL, {number}"),
            (false, OnDelete::Soft) => format!(", {to} IS NOT NULL"),
            (false, _) => String::new(),
        };
        format!(
            "INSERT OR REPLACE INTO {} SELECT {}{own} FROM {ROWS}",
            self.name(),
            joined(&self.0.columns, ", ", |at, _| self.value(at))
        )
    }

    pub fn delete(&self) -> String {
        let (name, same_key) = (self.name(), self.same_key());
        format!("DELETE FROM {name} WHERE rowid IN (SELECT t.rowid FROM {ROWS} CROSS JOIN {name} t ON {same_key})")
    }

    /// Binds the time.
    pub fn truncate(&self) -> String {
        let name = self.name();
        match (self.0.rule.history, self.0.rule.on_delete) {
            (true, _) => format!("UPDATE {name} SET valid_to = max(valid_from, ?1), is_current = 0 WHERE is_current"),
            (false, OnDelete::Soft) => format!("UPDATE {name} SET _deleted = 1 WHERE ?1 NOT NULL"),
            (false, _) => format!("DELETE FROM {name} WHERE ?1 NOT NULL"),
        }
    }
}
