//! Makes a table suit its rule and its batch. It grows and widens, but never loses a column or a value.

use std::ops::RangeInclusive;

use super::batch::{Action, Batch};
use super::rows::Cell;
use super::state::State;
use super::{OnDelete, Rule};
use crate::value::Kind;

/// A table as the database has it.
#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub columns: Vec<Column>,
    pub indexes: Vec<Index>,
}

#[derive(Clone, Debug)]
pub struct Index {
    pub columns: Vec<String>,
    pub is_unique: bool,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    /// `Text` also stands for types that the database reads from text by itself.
    pub kind: Kind,
    /// The database's name for the type.
    pub sql_type: String,
    pub limit: Limit,
    pub is_not_null: bool,
    pub has_default: bool,
    /// A view depends on it, so its type cannot change.
    pub is_pinned: bool,
}

/// How a column is narrower than its kind.
#[derive(Clone, Debug, Default)]
pub enum Limit {
    #[default]
    None,
    Range(RangeInclusive<i64>),
    Characters {
        most: usize,
        is_padded: bool,
    },
    Digits {
        precision: i64,
        scale: i64,
    },
    SinglePrecision,
    SecondDigits(u32),
}

#[derive(Debug, PartialEq)]
pub enum Alteration {
    /// With a kind for each of the rule's columns.
    Create(Vec<Kind>),
    Add(String, Kind),
    Widen(String, Kind),
    AddDeletedFlag,
}

impl Shape {
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// Whether the table can serve the rule at all.
    pub fn check(&self, rule: &Rule) -> Result<(), String> {
        let (target, key) = (&rule.target, rule.key().iter().map(|column| &*column.name).collect::<Vec<_>>());
        let is_key = |columns: &[String]| {
            columns.len() == key.len() && key.iter().all(|part| columns.iter().any(|name| name == part))
        };
        let is_unique = self.indexes.iter().any(|index| index.is_unique && is_key(&index.columns));
        let is_indexed = self.indexes.iter().any(|index| index.columns.get(..key.len()).is_some_and(is_key));
        let history = ["valid_from", "valid_to", "is_current"];
        let (has_history, key) = (history.iter().all(|name| self.column(name).is_some()), key.join(", "));
        match (rule.history, has_history) {
            (true, false) => {
                return Err(format!(
                    "table {target} lacks {}; turning history on needs a new target",
                    history.join(", ")
                ));
            }
            (true, _) if is_unique => {
                return Err(format!("table {target} allows one row for each ({key}), so it cannot hold history"));
            }
            (true, _) if !is_indexed => {
                return Err(format!(
                    "table {target} has no index that starts with ({key}); create one, or correct the key"
                ));
            }
            (false, true) if !is_unique => {
                return Err(format!("table {target} holds history; turning it off needs a new target"));
            }
            (false, _) if !is_unique => {
                return Err(format!(
                    "table {target} has no primary key or unique index on ({key}); create one, or correct the key"
                ));
            }
            _ => {}
        }
        let is_written = |name: &str| {
            rule.columns.iter().any(|column| *column.name == *name) || rule.history && history.contains(&name)
        };
        match self.columns.iter().find(|column| column.is_not_null && !column.has_default && !is_written(&column.name))
        {
            Some(column) => Err(format!(
                "column {} of {target} is NOT NULL with no default, and the rule does not fill it",
                column.name
            )),
            None => Ok(()),
        }
    }
}

/// What the table needs before it can take the batch. A table is created with its first row, which shows the types.
pub fn alterations(rule: &Rule, shape: Option<&Shape>, batch: &Batch, state: &mut State) -> Vec<Alteration> {
    let mut seen: Vec<Option<Kind>> = vec![None; rule.columns.len()];
    let live = || batch.changes.iter().filter(|change| !matches!(change.action, Action::Nothing | Action::Truncate));
    for (index, cell) in live().flat_map(|change| batch.rows.cells(change.row).iter().enumerate()) {
        if let Cell::Value { kind, .. } = *cell {
            seen[index] = Some(seen[index].map_or(kind, |before| before.widened(kind)));
        }
    }
    let mut kind_for_new = |index: usize| {
        let column = &rule.columns[index];
        column.declared.kind.unwrap_or_else(|| {
            state.inferred.insert(column.name.to_string(), seen[index].map(|kind| kind.name().into()));
            seen[index].unwrap_or(Kind::Text)
        })
    };
    let Some(shape) = shape else {
        return live()
            .next()
            .map(|_| Alteration::Create((0..rule.columns.len()).map(kind_for_new).collect()))
            .into_iter()
            .collect();
    };
    let absent = rule.columns.iter().enumerate().filter(|(_, column)| shape.column(&column.name).is_none());
    let mut alterations: Vec<_> =
        absent.map(|(index, column)| Alteration::Add(column.name.to_string(), kind_for_new(index))).collect();
    for (column, seen) in rule.columns.iter().zip(seen) {
        let (Some(actual), Some(chosen), Some(seen)) =
            (shape.column(&column.name), state.inferred.get(&*column.name), seen)
        else {
            continue;
        };
        let chosen = chosen.as_deref().and_then(Kind::named);
        if chosen.unwrap_or(Kind::Text) != actual.kind || !matches!(actual.limit, Limit::None) {
            // Someone has changed the type, so it is theirs now.
            state.inferred.remove(&*column.name);
            continue;
        }
        let kind = if actual.is_pinned { actual.kind } else { chosen.map_or(seen, |chosen| chosen.widened(seen)) };
        state.inferred.insert(actual.name.clone(), Some(kind.name().into()));
        alterations.extend((kind != actual.kind).then(|| Alteration::Widen(actual.name.clone(), kind)));
    }
    alterations.extend(
        (rule.on_delete == OnDelete::Soft && shape.column("_deleted").is_none()).then_some(Alteration::AddDeletedFlag),
    );
    alterations
}
