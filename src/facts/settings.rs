//! The `[facts]` section: a rule for each fact topic, and the tables that rules look up.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::changes::Operation;
use crate::config::{List, Period, TopicName, yes};

/// Column names and their declared types.
pub type Types = BTreeMap<String, String>;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Whether the twelve gmall facts apply.
    pub preset: bool,
    /// How far a change's source time may trail the latest of its partition and still be on time.
    pub disorder: Period,
    /// How long a partition must be caught up and silent before joins stop waiting for it.
    pub idle: Period,
    /// The memory for waiting rows and look-up tables. On reaching it the facts stop, and drop nothing.
    pub max_state_mib: u32,
    /// How many of the latest changes are remembered, to recognise them when their producer sends them again.
    pub remember_changes: u32,
    /// Column types by source table, spelt as the rules spell it.
    #[serde(default)]
    pub types: BTreeMap<String, Types>,
    #[serde(default)]
    pub lookups: BTreeMap<String, LookupTable>,
    #[serde(default)]
    pub rules: BTreeMap<TopicName, Rule>,
    /// The one rule that a reprocessing writes.
    #[serde(skip)]
    pub only: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// Whether it runs.
    #[serde(default = "yes")]
    pub enabled: bool,
    /// The source table.
    pub source: String,
    /// Any of `insert`, `update`, `delete` and `snapshot`. Without it, inserts.
    pub operations: Option<List<OperationName>>,
    /// A condition that a change must meet.
    pub filter: Option<String>,
    /// The columns to keep. Without it, all.
    pub columns: Option<List<String>>,
    /// New names, by column.
    #[serde(default)]
    pub rename: BTreeMap<String, String>,
    /// Further columns, each from an expression.
    #[serde(default)]
    pub compute: BTreeMap<String, String>,
    /// The columns of the record's key. Without it, `id`.
    pub key: Option<List<String>>,
    #[serde(default)]
    pub join: BTreeMap<String, Join>,
    #[serde(default)]
    pub lookup: BTreeMap<String, Lookup>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Join {
    /// The source table.
    pub source: Option<String>,
    /// Another rule's topic, in place of `source`.
    pub fact: Option<String>,
    /// As for the rule.
    pub operations: Option<List<OperationName>>,
    /// A condition that a change must meet.
    pub filter: Option<String>,
    /// The equalities that match its rows.
    pub on: String,
    /// How far before or after the driving change a row may lie.
    pub within: Option<Period>,
    /// The same, for before only.
    pub before: Option<Period>,
    /// The same, for after only.
    pub after: Option<Period>,
    /// Whether the fact is written with no match.
    #[serde(default)]
    pub optional: bool,
    /// Whether a row that joins nothing is a dead letter. Without it, as `optional`.
    pub report_unused: Option<bool>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    /// One of `facts.lookups`.
    pub table: String,
    /// The equalities that find its row.
    pub on: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LookupTable {
    /// Whether it runs.
    #[serde(default = "yes")]
    pub enabled: bool,
    /// The source table.
    pub source: String,
    /// Its key columns. Without it, `id`.
    pub key: Option<List<String>>,
    /// The columns to keep.
    pub columns: List<String>,
    /// A PostgreSQL table with rows that the topic no longer holds.
    pub fill_table: Option<String>,
    /// The same, as a JSON Lines file.
    pub fill_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct OperationName(pub Operation);

impl TryFrom<String> for OperationName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Ok(Self(match &*name.to_lowercase() {
            "insert" => Operation::Insert,
            "update" => Operation::Update,
            "delete" => Operation::Delete,
            "snapshot" | "bootstrap-insert" => Operation::Snapshot,
            _ => return Err(format!("{name:?} is not an operation: use insert, update, delete or snapshot")),
        }))
    }
}

impl Settings {
    pub fn outputs(&self) -> impl Iterator<Item = &TopicName> {
        self.rules.iter().filter(|(_, rule)| rule.enabled).map(|(topic, _)| topic)
    }

    pub fn enabled_lookups(&self) -> impl Iterator<Item = (&String, &LookupTable)> {
        self.lookups.iter().filter(|(_, table)| table.enabled)
    }
}

impl LookupTable {
    pub fn key_columns(&self) -> Vec<String> {
        self.key.as_ref().filter(|key| !key.is_empty()).map_or(vec!["id".into()], |key| key.to_vec())
    }
}
