//! What is stored beside a dimension table, and commits with its rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Rule;
use super::memory::Highs;
use super::shape::Shape;
use super::stage::{Feed, Fill};
use crate::failure::{Accepted, Failure};
use crate::progress::{InputTopic, Progress};
use crate::value::Kind;

/// Covers this state and the table's pages of applied changes.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct State {
    pub format: u32,
    pub inputs: Progress,
    /// Describes the rule under which the input was read. Only ever compared.
    selection: String,
    /// The pattern of the source tables whose rows it holds.
    #[serde(default)]
    pub source: String,
    /// The table of which this one is a rebuild.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rebuilds: Option<String>,
    /// Each column that is kept up to date, and the source column that feeds it. Empty until there is a table.
    pub columns: BTreeMap<String, String>,
    /// The columns whose type terrace chose and may widen, with that type; `None` while they have held only NULL.
    pub inferred: BTreeMap<String, Option<String>>,
    pub fill: Option<Refill>,
    pub fills: u32,
    pub highs: Highs,
    /// Changes up to this source time may no longer be remembered.
    pub forgotten_to: Option<i64>,
    /// The first two source tables that have fed it, hashed.
    pub sources: Vec<u32>,
    /// The input had lost its beginning when the table or a column was begun.
    pub is_partial: bool,
    /// The kinds of the columns that terrace may not change, as found on resuming. Values are read as these.
    #[serde(skip)]
    fixed: BTreeMap<String, Kind>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Refill {
    columns: Vec<String>,
    until: Progress,
}

impl Default for State {
    fn default() -> Self {
        let (inputs, columns, inferred, highs, fixed) = Default::default();
        Self {
            format: FORMAT,
            inputs,
            selection: String::new(),
            source: String::new(),
            rebuilds: None,
            columns,
            inferred,
            fill: None,
            fills: 0,
            highs,
            forgotten_to: None,
            sources: Vec::new(),
            is_partial: false,
            fixed,
        }
    }
}

impl State {
    pub fn beginning_at(first: &Progress, inputs: &[InputTopic]) -> Self {
        Self {
            inputs: first.clone(),
            is_partial: first.by_lane(inputs).iter().any(|&offset| offset > 0),
            ..Self::default()
        }
    }

    /// For a new table that is to stand in for the table `live`.
    pub fn for_rebuild(rule: &Rule, live: &str, first: &Progress, inputs: &[InputTopic]) -> Result<Self, Failure> {
        let mut state = Self { rebuilds: Some(live.into()), ..Self::beginning_at(first, inputs) };
        state.resume(rule, inputs, Accepted::default()).map(|()| state)
    }

    /// Its table begins as a copy of the one that has the state `live`.
    pub fn copy_from(&mut self, live: Self, rule: &Rule) {
        (self.is_partial, self.inferred) = (live.is_partial, live.inferred);
        let declared = rule.columns.iter().filter(|column| column.declared.kind.is_some());
        declared.for_each(|column| drop(self.inferred.remove(&*column.name)));
        self.keep_columns_of(rule);
    }

    pub fn has_table(&self) -> bool {
        !self.columns.is_empty()
    }

    /// A rule that has found no row yet may have been wrong, so its correction reads the input again.
    pub fn must_start_over(&self, rule: &Rule) -> bool {
        !self.has_table() && self.selection != selection(rule)
    }

    /// Takes note of the table as it is. A column that someone has dropped is as good as new.
    pub fn adopt(&mut self, shape: &Shape) {
        self.columns.retain(|name, _| shape.column(name).is_some());
        let fixed = shape.columns.iter().filter(|column| !self.inferred.contains_key(&column.name));
        self.fixed = fixed.map(|column| (column.name.clone(), column.kind)).collect();
    }

    /// For each of the rule's columns, the kind that is declared, or that the table has settled on.
    pub fn kinds(&self, rule: &Rule) -> Vec<Option<Kind>> {
        let settled =
            |name: &str| self.fixed.get(name).copied().or_else(|| Kind::named(self.inferred.get(name)?.as_ref()?));
        rule.columns.iter().map(|column| column.declared.kind.or_else(|| settled(&column.name))).collect()
    }

    /// Whether the table has since been dropped, or lost a column, or had a type changed by which a batch was read.
    pub fn is_outdated_by(&self, shape: Option<&Shape>) -> bool {
        let kind = |name: &String| shape.and_then(|shape| shape.column(name)).map(|column| column.kind);
        self.columns.keys().any(|name| kind(name).is_none())
            || self.fixed.iter().any(|(name, fixed)| kind(name) != Some(*fixed))
    }

    /// Whether the rule has columns that the table has yet to be filled with.
    pub fn lacks_columns_of(&self, rule: &Rule) -> bool {
        let is_kept = |column: &super::rule::Column| self.columns.get(&*column.name) == Some(&column.source);
        self.fill.is_some() || self.has_table() && !rule.columns.iter().all(is_kept)
    }

    pub fn keep_columns_of(&mut self, rule: &Rule) {
        self.source = rule.source.as_str().into();
        self.columns = rule.columns.iter().map(|column| (column.name.to_string(), column.source.clone())).collect();
    }

    /// Settles where to read on under this rule. New columns send the table back to the beginning of the input.
    pub fn resume(&mut self, rule: &Rule, inputs: &[InputTopic], accepted: Accepted) -> Result<(), Failure> {
        let is_new =
            |name: &str, source: &str| self.has_table() && self.columns.get(name).is_none_or(|known| known != source);
        let mut new: Vec<String> = rule
            .columns
            .iter()
            .filter(|column| is_new(&column.name, &column.source))
            .map(|column| column.name.to_string())
            .collect();
        if let Some(fill) = self.fill.take_if(|_| !new.is_empty()) {
            new.extend(fill.columns);
            self.inputs.advance(inputs, &fill.until.by_lane(inputs));
        }
        let starts_over = self.inputs.0.is_empty() || !new.is_empty();
        let resumed = self.inputs.resume(inputs, accepted)?;
        let has_gap = self.inputs.resume(inputs, Accepted::default()).is_err();
        self.is_partial |=
            has_gap || starts_over && inputs.iter().flat_map(|topic| &topic.held).any(|held| held.start > 0);
        if has_gap && let Some(fill) = &mut self.fill {
            fill.until = fill.until.resume(inputs, accepted)?;
        }
        (self.inputs, self.selection) = (resumed, selection(rule));
        if !new.is_empty() {
            self.fills += 1;
            self.fill = Some(Refill { columns: new, until: self.inputs.clone() });
            self.inputs.0.extend(Progress::default().resume(inputs, accepted)?.0);
        }
        if self.has_table() {
            self.keep_columns_of(rule);
        }
        Ok(())
    }

    pub fn advance(&mut self, inputs: &[InputTopic], offsets: &[i64]) {
        self.inputs.advance(inputs, offsets);
        let reached = self.inputs.by_lane(inputs);
        self.fill
            .take_if(|fill| fill.until.by_lane(inputs).iter().zip(&reached).all(|(until, reached)| reached >= until));
    }

    pub fn feed(&self, rule: &Arc<Rule>, inputs: &[InputTopic]) -> Feed {
        let mut feed = Feed::from_beginning(rule.clone());
        for (declared, column) in feed.declared.iter_mut().zip(&rule.columns) {
            declared.kind = declared.kind.or(self.fixed.get(&*column.name).copied());
        }
        feed.start = self.inputs.by_lane(inputs);
        feed.fill = self.fill.as_ref().map(|fill| {
            let is_filled = |(index, column): (usize, &super::rule::Column)| {
                index < rule.key_len || fill.columns.iter().any(|name| **name == *column.name)
            };
            Fill {
                is_filled: rule.columns.iter().enumerate().map(is_filled).collect(),
                until: fill.until.by_lane(inputs),
                generation: self.fills,
            }
        });
        feed
    }
}

fn selection(rule: &Rule) -> String {
    let columns: Vec<_> = rule.columns.iter().map(|column| (&column.source, column.declared)).collect();
    let filter = rule.filter.as_ref().map(|(filter, _)| filter.source());
    format!("{} {} {columns:?} {filter:?}", rule.source.as_str(), rule.key_len)
}
