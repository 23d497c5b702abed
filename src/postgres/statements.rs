//! The SQL for one dimension table. Names are always quoted, and values always bound: one text array for each column.
//! That needs no staging table, which would bloat the catalogue at one a commit.

use super::catalogue::sql_type;
use crate::dimensions::shape::{Alteration, Column};
use crate::dimensions::{OnDelete, Rule};
use crate::store::{Table, joined, quoted};

/// Tells apart the versions that ended in the instant they began, and is 0 for all others. So one index both finds a
/// key's versions and allows it a single current one.
const TIE: &str = "(CASE WHEN valid_to = valid_from THEN _version ELSE 0 END)";

/// For a table without history. Room in each page lets an update leave the index alone.
pub const FILL_FACTOR: u8 = 80;

pub fn alter(name: &str, rule: &Rule, alteration: &Alteration) -> String {
    match alteration {
        Alteration::Create(kinds) => {
            let columns =
                joined(&rule.columns, ", ", |at, column| format!("{} {}", quoted(&column.name), sql_type(kinds[at])));
            let key = joined(rule.key(), ", ", |_, column| quoted(&column.name));
            let flag = if rule.on_delete == OnDelete::Soft { ", _deleted boolean NOT NULL DEFAULT false" } else { "" };
            if !rule.history {
                return format!(
                    "CREATE TABLE {name} ({columns}{flag}, PRIMARY KEY ({key})) WITH (fillfactor = {FILL_FACTOR})"
                );
            }
            format!(
                "CREATE TABLE {name} ({columns}, valid_from timestamptz NOT NULL, valid_to timestamptz,
                    is_current boolean NOT NULL, _version integer NOT NULL DEFAULT 1);
                CREATE UNIQUE INDEX ON {name} ({key}, valid_to, {TIE}) NULLS NOT DISTINCT"
            )
        }
        Alteration::Add(column, kind) => format!("ALTER TABLE {name} ADD {} {}", quoted(column), sql_type(*kind)),
        // Through text, since a direct cast rounds a double to 15 digits.
        Alteration::Widen(column, kind) => {
            format!("ALTER TABLE {name} ALTER {0} TYPE {1} USING {0}::text::{1}", quoted(column), sql_type(*kind))
        }
        Alteration::AddDeletedFlag => format!("ALTER TABLE {name} ADD _deleted boolean NOT NULL DEFAULT false"),
    }
}

pub struct Statements<'a> {
    pub name: &'a str,
    pub table: &'a Table<'a>,
}

/// The bound arrays as rows `s (c0, c1, …)`: one for each column, then the named extras.
fn source(columns: &[Column], extras: &[(&str, &str)]) -> String {
    let own = joined(columns, ", ", |at, column| format!("unnest(${}::text[])::{} AS c{at}", at + 1, column.sql_type));
    let extras =
        joined(extras, "", |at, (name, kind)| format!(", unnest(${}::{kind}[]) AS {name}", columns.len() + at + 1));
    format!("(SELECT {own}{extras}) AS s")
}

impl Statements<'_> {
    fn key(&self) -> &[Column] {
        &self.table.columns[..self.table.rule.key_len]
    }

    fn same_key(&self) -> String {
        joined(self.key(), " AND ", |at, column| format!("t.{} = s.c{at}", quoted(&column.name)))
    }

    fn names(&self) -> String {
        joined(&self.table.columns, ", ", |_, column| quoted(&column.name))
    }

    fn values(&self) -> String {
        joined(&self.table.columns, ", ", |at, _| format!("s.c{at}"))
    }

    fn assignments(&self) -> Vec<String> {
        let others = self.table.columns.iter().enumerate().skip(self.key().len());
        others.map(|(at, column)| format!("{} = s.c{at}", quoted(&column.name))).collect()
    }

    fn has(&self, column: &str) -> bool {
        self.table.shape.column(column).is_some()
    }

    /// Binds the key and its place. Gives place, `valid_from`, `valid_to` or a delete's mark, number, whether
    /// `is_current` agrees with `valid_to`, then the columns as text.
    pub fn read(&self) -> String {
        let (name, source, same_key) = (self.name, source(self.key(), &[("place", "integer")]), self.same_key());
        let values = joined(&self.table.columns, ", ", |_, column| format!("t.{}::text", quoted(&column.name)));
        if !self.table.rule.history {
            let deleted = if self.has("_deleted") { "CASE WHEN t._deleted THEN 'epoch' END" } else { "NULL" };
            return format!(
                "SELECT s.place, NULL::timestamptz, {deleted}::timestamptz, 0, true, {values} FROM {source} JOIN {name} t ON {same_key}"
            );
        }
        let (number, tie) =
            if self.keeps_number() { ("t._version::integer", format!(", {TIE} DESC")) } else { ("1", String::new()) };
        format!(
            "SELECT s.place, latest.* FROM {source}, LATERAL (
                SELECT t.valid_from::timestamptz, t.valid_to::timestamptz, {number}, t.is_current = (t.valid_to IS NULL), {values}
                FROM {name} t WHERE {same_key} ORDER BY t.valid_to DESC{tie} LIMIT 1) AS latest"
        )
    }

    /// Binds the columns and whether each row is deleted.
    pub fn merge(&self) -> String {
        let (name, source, same_key) =
            (self.name, source(&self.table.columns, &[("gone", "boolean")]), self.same_key());
        let (mut names, mut values, mut assignments) = (self.names(), self.values(), self.assignments());
        if self.has("_deleted") {
            names += ", _deleted";
            values += ", s.gone";
            assignments.push("_deleted = s.gone".into());
        }
        let update =
            if assignments.is_empty() { "DO NOTHING".into() } else { format!("UPDATE SET {}", assignments.join(", ")) };
        let removes = if self.table.rule.on_delete == OnDelete::Soft {
            ""
        } else {
            "WHEN MATCHED AND s.gone THEN DELETE WHEN NOT MATCHED AND s.gone THEN DO NOTHING"
        };
        format!(
            "MERGE INTO {name} t USING {source} ON {same_key} {removes} WHEN MATCHED THEN {update}
            WHEN NOT MATCHED THEN INSERT ({names}) OVERRIDING SYSTEM VALUE VALUES ({values})"
        )
    }

    /// Binds the columns.
    pub fn amend(&self) -> String {
        let (name, source, same_key) = (self.name, source(&self.table.columns, &[]), self.same_key());
        format!(
            "UPDATE {name} t SET {} FROM {source} WHERE {same_key} AND t.valid_to IS NULL",
            self.assignments().join(", ")
        )
    }

    /// Binds the key and `valid_to`.
    pub fn close(&self) -> String {
        let (name, source, same_key) = (self.name, source(self.key(), &[("ended", "timestamptz")]), self.same_key());
        format!(
            "UPDATE {name} t SET valid_to = s.ended, is_current = false FROM {source} WHERE {same_key} AND t.valid_to IS NULL"
        )
    }

    /// Takes the columns and, with history, `valid_from`, `valid_to`, `is_current` and the number if the table keeps it.
    pub fn copy(&self) -> String {
        let history = if self.table.rule.history { ", valid_from, valid_to, is_current" } else { "" };
        format!(
            "COPY {} ({}{history}{}) FROM STDIN",
            self.name,
            self.names(),
            if self.keeps_number() { ", _version" } else { "" }
        )
    }

    pub fn keeps_number(&self) -> bool {
        self.table.rule.history && self.has("_version")
    }

    /// With history, binds the time. Not TRUNCATE, which would show a reader in mid-query an empty table.
    pub fn truncate(&self) -> String {
        let name = self.name;
        match (self.table.rule.history, self.table.rule.on_delete) {
            (true, _) => format!(
                "UPDATE {name} SET valid_to = greatest(valid_from, $1::timestamptz), is_current = false WHERE valid_to IS NULL"
            ),
            (false, OnDelete::Soft) => format!("UPDATE {name} SET _deleted = true WHERE NOT _deleted"),
            (false, _) => format!("DELETE FROM {name}"),
        }
    }
}
