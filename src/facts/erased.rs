//! The keys that have been erased. No rule, join or look-up takes a change of one again.

use std::borrow::Cow;
use std::collections::BTreeMap;

use hashbrown::HashSet;

use super::cells::{Cell, Cells, key_parts};
use super::joiner::Joiner;
use super::ledger::{self, Records, Writer};
use super::rule::Side;
use super::selection::SourceTable;
use super::waiting::{Row, Waiting};
use crate::changes::{Change, Decoded, Decoder};
use crate::erasure::{Subject, key_hash};
use crate::pipeline::UnreadableState;

pub const PREFIX: &str = "erased/";

#[derive(Default)]
pub struct Erased {
    keys: BTreeMap<Subject, HashSet<u64>>,
    unsaved: Vec<(Subject, u64)>,
}

impl Erased {
    /// `read` gives a column of a row of that table.
    pub fn covers<'a>(&self, table: &SourceTable, read: impl Fn(&str) -> Option<Cow<'a, str>>) -> bool {
        self.keys.iter().filter(|(subject, _)| subject.is_read_by(table.pattern.as_str())).any(|(subject, keys)| {
            let key: Option<Vec<_>> = subject.columns.iter().map(|column| read(column)).collect();
            key.is_some_and(|key| keys.contains(&key_hash(key)))
        })
    }

    #[inline]
    pub fn covers_change(&self, table: &SourceTable, change: &Change) -> bool {
        !self.keys.is_empty() && self.covers(table, |column| Some(table.value(change, column).ok()??.text))
    }

    /// For a row that is kept as a key to match by and some cells, each with its columns' names.
    pub fn covers_kept(
        &self,
        table: &SourceTable,
        (key_columns, key): (&[String], &str),
        (columns, cells): (&[String], Option<&Cells>),
    ) -> bool {
        self.covers(table, |column| {
            let place = |names: &[String]| names.iter().position(|name| name.eq_ignore_ascii_case(column));
            place(key_columns).and_then(|at| key_parts(key).nth(at)).map(Cow::Borrowed).or_else(|| {
                let Cell::Known(value) = cells?.get(place(columns)?) else { return None };
                Some(value?.text)
            })
        })
    }

    fn covers_original(&self, table: &SourceTable, row: &Row) -> bool {
        let Some(record) = row.original.as_ref().map(|original| original.record()) else { return false };
        match Decoder::default().decode(record.value, record.origin.implied_table(), |_| true) {
            Ok(Decoded::Changes(changes)) => {
                changes.get(row.change as usize).is_some_and(|change| self.covers_change(table, change))
            }
            _ => false,
        }
    }

    pub fn save(&mut self, writer: &mut Writer) {
        for erased in self.unsaved.drain(..) {
            let name = serde_json::to_string(&erased).expect("it holds only strings and numbers");
            writer.write(&format!("{PREFIX}{name}"), b"1");
        }
    }

    pub fn restore(&mut self, records: &mut Records) -> Result<(), UnreadableState> {
        for (name, _) in records.take(PREFIX) {
            let (subject, hash) = ledger::from_json(name.as_bytes())?;
            self.keys.entry(subject).or_default().insert(hash);
        }
        Ok(())
    }
}

impl Joiner {
    pub fn erase(&mut self, subject: &Subject, hash: u64) {
        self.erased.keys.entry(subject.clone()).or_default().insert(hash);
        self.erased.unsaved.push((subject.clone(), hash));
        let (erased, is_subject) = (&self.erased, |table: &SourceTable| subject.is_read_by(table.pattern.as_str()));
        self.lookups.iter_mut().filter(|lookup| is_subject(&lookup.source)).for_each(|lookup| lookup.purge(erased));
        let purge = |waiting: &mut Waiting, is_theirs: &dyn Fn(&Row) -> bool| {
            let theirs: Vec<u64> = waiting.iter().filter(|row| is_theirs(row)).map(|row| row.number).collect();
            theirs.into_iter().for_each(|number| waiting.remove(number));
        };
        for (rule, held) in self.rules.iter().zip(&mut self.held) {
            if is_subject(&rule.selection.table) {
                purge(&mut held.drivers, &|row| erased.covers_original(&rule.selection.table, row));
            }
            for (join, side) in rule.joins.iter().zip(&mut held.sides) {
                let table = match &join.side {
                    Side::Table(selection) => &selection.table,
                    Side::Fact(index) => &self.rules[*index].selection.table,
                };
                let plain = join.side_key.iter().map(|part| part.is_column().then(|| part.columns()[0].name.clone()));
                let key_columns: Vec<String> = plain.map(Option::unwrap_or_default).collect();
                if is_subject(table) {
                    purge(side, &|row| {
                        erased.covers_kept(table, (&key_columns, &row.key), (&join.kept, Some(&row.cells)))
                            || erased.covers_original(table, row)
                    });
                }
            }
        }
    }
}
