//! A dimension as of any time that a fact can still have, in memory and in the state topic. A query for each fact was
//! rejected: it is slow, and its answer depends on how far the database's writer has got.

use std::borrow::Cow;
use std::collections::BTreeSet;

use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::cells::{Cell, Cells, match_key};
use super::erased::Erased;
use super::history::{History, Provenance, Version};
use super::ledger::{self, Records, Writer};
use super::selection::SourceTable;
use super::settings;
use crate::changes::{Change, Field, Operation};
use crate::config::{self, Fault};
use crate::json;
use crate::pipeline::UnreadableState;
use crate::refusal::{Reason, Refusal};
use crate::value::Value;

/// It is part of a state record's key.
const MAX_KEY_BYTES: usize = 4096;
const KEY_BYTES: usize = 96;

#[derive(Deserialize, Serialize)]
struct Stored<'a> {
    columns: Cow<'a, [String]>,
    history: Cow<'a, History>,
}

pub struct LookupTable {
    pub name: String,
    pub source: SourceTable,
    key: Vec<String>,
    columns: Vec<String>,
    /// A deleted row stays as a key with no values, so that no fill or import brings it back.
    rows: HashMap<String, History>,
    pub has_had_row: bool,
    superseded: BTreeSet<(i64, String)>,
    unsaved: HashSet<String>,
    pub bytes: usize,
}

impl LookupTable {
    pub fn new(name: &str, table: &settings::LookupTable, settings: &config::Settings) -> Result<Self, Fault> {
        if name.contains(['/', '\0']) {
            return Err(Fault::new("", format!("{name:?} cannot name a look-up table")).remedy("use a plain name"));
        }
        Ok(Self {
            name: name.into(),
            source: SourceTable::new(&table.source, settings)?,
            key: table.key_columns(),
            columns: table.columns.to_vec(),
            rows: HashMap::new(),
            has_had_row: false,
            superseded: BTreeSet::new(),
            unsaved: HashSet::new(),
            bytes: 0,
        })
    }

    pub fn get(&self, key: Option<&str>, time: i64) -> Result<Option<&Cells>, Refusal> {
        let name = &self.name;
        if !self.has_had_row {
            let message = format!(
                "the look-up table {name} has never had a row; snapshot its source table, or set fill_table or \
                 fill_file under [facts.lookups.{name}] and restart"
            );
            return Err(Refusal::new(Reason::EmptyLookup, message));
        }
        key.and_then(|key| self.rows.get(key)).map_or(Ok(None), |history| history.at(time)).map_err(|_| {
            Refusal::new(Reason::TooLate, format!("the row of {name} has changed since, and that version is forgotten"))
        })
    }

    fn edit(&mut self, key: &str, edit: impl FnOnce(&mut History)) {
        let bytes =
            |history: &History| if history.versions.is_empty() { 0 } else { KEY_BYTES + key.len() + history.bytes() };
        let history = self.rows.entry_ref(key).or_default();
        self.bytes -= bytes(history);
        edit(history);
        self.bytes += bytes(history);
        self.has_had_row |= history.versions.iter().any(|version| version.cells.is_some());
        self.superseded.extend(history.superseded_at().map(|time| (time, key.into())));
        if history.versions.is_empty() {
            self.rows.remove(key);
        }
        self.unsaved.get_or_insert_with(key, str::to_owned);
    }

    fn checked(&self, key: Option<String>) -> Result<String, Refusal> {
        key.filter(|key| key.len() <= MAX_KEY_BYTES).ok_or_else(|| {
            let message = format!("the key ({}) is null, missing or over {MAX_KEY_BYTES} bytes", self.key.join(", "));
            Refusal::new(Reason::NoKey, message)
        })
    }

    /// An unusable value is refused and kept as unknown, so that no fact takes the one before it.
    pub fn apply(&mut self, change: &Change, time: i64) -> Result<(), Refusal> {
        let deleted = |history: &mut History| history.add(Version { from: time, by: Provenance::Live, cells: None });
        if change.operation == Operation::Truncate {
            Vec::from_iter(self.rows.keys().cloned()).iter().for_each(|key| self.edit(key, deleted));
            return Ok(());
        }
        let key = self.checked(match_key(self.key.iter().map(|column| self.source.value(change, column)))?)?;
        if change.operation == Operation::Delete {
            self.edit(&key, deleted);
            return Ok(());
        }
        let old_key = match_key(self.key.iter().map(|column| self.source.old_value(change, column)));
        let old_key = old_key.ok().and_then(|old| self.checked(old).ok()).filter(|old| *old != key);
        let before = self.rows.get(old_key.as_ref().unwrap_or(&key)).and_then(|history| history.at(time).ok()?);
        let mut refused = Ok(());
        let cell = |(index, column): (usize, &String)| match change.get(column, &self.source.reading(column)) {
            Ok(Field::Value(value)) => Cell::Known(Some(value)),
            Ok(Field::Null | Field::ZeroDate) => Cell::Known(None),
            Ok(Field::Missing) if change.operation != Operation::Update => Cell::Known(None),
            Ok(Field::Missing) => before.map_or(Cell::Known(None), |before| before.get(index)),
            Ok(Field::Unavailable) => before.map_or(Cell::Unknown, |before| before.get(index)),
            Err(refusal) => {
                refused = Err(refusal);
                Cell::Unknown
            }
        };
        let cells = Some(self.columns.iter().enumerate().map(cell).collect());
        let by = if change.operation == Operation::Snapshot { Provenance::Snapshot } else { Provenance::Live };
        old_key.iter().for_each(|old_key| self.edit(old_key, deleted));
        self.edit(&key, |history| history.add(Version { from: time, by, cells }));
        refused
    }

    /// Says whether a change that was refused is still the last word on its row, and if so drops the version with
    /// unknown values that it left.
    pub fn make_way(&mut self, change: &Change, time: i64) -> Result<bool, Refusal> {
        let key = self.checked(match_key(self.key.iter().map(|column| self.source.value(change, column)))?)?;
        let Some(last) = self.rows.get(&key).and_then(|history| history.versions.last()) else { return Ok(true) };
        let is_own = last.cells.as_ref().is_some_and(Cells::has_unknown) && [time, i64::MIN].contains(&last.from);
        let is_older = last.from < time;
        if is_own {
            self.edit(&key, |history| drop(history.versions.pop()));
        }
        Ok(is_own || is_older)
    }

    /// Takes one row as a JSON object. What the topic has said of the row outranks it, but for values that are unknown.
    pub fn fill(&mut self, object: &str, erased: &Erased) -> Result<(), Refusal> {
        let members = json::members(object)?;
        let value = |column: &String| {
            let member = members.iter().find(|(name, _)| name.eq_ignore_ascii_case(column));
            let absent = || Refusal::new(Reason::MissingValue, "the row lacks it").in_column(column);
            match (Value::from_json(member.ok_or_else(absent)?.1)?, self.source.reading(column).declared.kind) {
                (Some(value), Some(kind)) => value.convert(kind, &self.source.zone),
                (value, _) => Ok(value),
            }
        };
        let key = self.checked(match_key(self.key.iter().map(value))?)?;
        let given: Cells =
            self.columns.iter().map(|column| value(column).map(Cell::Known)).collect::<Result<_, _>>()?;
        if erased.covers_kept(&self.source, (&self.key, &key), (&self.columns, Some(&given))) {
            return Ok(());
        }
        let mut history = self.rows.get(&key).cloned().unwrap_or_default();
        match history.versions.last_mut() {
            Some(Version { by: Provenance::Live | Provenance::Snapshot, cells, .. }) => {
                let known = |kept: &Cells| {
                    let cell = |index| if kept.get(index) == Cell::Unknown { &given } else { kept }.get(index);
                    (0..self.columns.len()).map(cell).collect()
                };
                *cells = cells.as_ref().map(known);
            }
            _ => history.add(Version { from: i64::MIN, by: Provenance::Fill, cells: Some(given) }),
        }
        if self.rows.get(&key) != Some(&history) {
            self.edit(&key, |kept| *kept = history);
        }
        Ok(())
    }

    /// Drops every version of the rows that have been erased.
    pub fn purge(&mut self, erased: &Erased) {
        let is_theirs = |(key, history): &(&String, &History)| {
            let mut versions = history.versions.iter().map(|version| version.cells.as_ref());
            versions.any(|cells| erased.covers_kept(&self.source, (&self.key, key), (&self.columns, cells)))
        };
        let theirs: Vec<String> = self.rows.iter().filter(is_theirs).map(|(key, _)| key.clone()).collect();
        theirs.iter().for_each(|key| self.edit(key, |history| *history = History::default()));
    }

    pub fn forget_before(&mut self, time: i64) {
        while self.superseded.first().is_some_and(|(superseded, _)| *superseded <= time) {
            if let Some((_, key)) = self.superseded.pop_first() {
                self.edit(&key, |history| history.forget_before(time));
            }
        }
    }

    /// Rows under another key would never be found or replaced, so the key is part of the name.
    pub fn prefix(&self) -> String {
        format!("lookup/{}/{}/", self.name, serde_json::Value::from(self.key.join(",")))
    }

    pub fn save(&mut self, writer: &mut Writer) {
        for key in std::mem::take(&mut self.unsaved) {
            let name = format!("{}{}", self.prefix(), serde_json::Value::from(&*key));
            match self.rows.get(&key) {
                Some(history) => writer
                    .write_json(&name, &Stored { columns: (&self.columns).into(), history: Cow::Borrowed(history) }),
                None => writer.remove(&name),
            }
        }
    }

    pub fn restore(&mut self, records: &mut Records) -> Result<(), UnreadableState> {
        for (key, stored) in records.take(&self.prefix()) {
            let Stored { columns, history } = ledger::from_json(&stored)?;
            let mut history = history.into_owned();
            for version in &mut history.versions {
                version.cells = version.cells.take().map(|cells| cells.rearranged(&columns, &self.columns));
            }
            self.edit(&ledger::from_json::<String>(key.as_bytes())?, |kept| *kept = history);
        }
        self.unsaved = HashSet::new();
        Ok(())
    }
}
