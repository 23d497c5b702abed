//! The `[facts]` section: a rule for each fact topic, and the tables that rules look up.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use crate::changes::Operation;
use crate::config::{List, Period, TopicName, yes};

/// Column names and their declared types.
pub type Types = BTreeMap<String, String>;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub preset: bool,
    pub disorder: Period,
    pub idle: Period,
    pub max_state_mib: u32,
    pub remember_changes: u32,
    /// By source table, spelt as the rules spell it.
    #[serde(default)]
    pub types: BTreeMap<String, Types>,
    #[serde(default)]
    pub lookups: BTreeMap<String, LookupTable>,
    #[serde(default)]
    pub rules: BTreeMap<TopicName, Rule>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[serde(default = "yes")]
    pub enabled: bool,
    pub source: String,
    /// Without it, inserts.
    pub operations: Option<List<OperationName>>,
    pub filter: Option<String>,
    /// Without it, every column.
    pub columns: Option<List<String>>,
    #[serde(default)]
    pub rename: BTreeMap<String, String>,
    #[serde(default)]
    pub compute: BTreeMap<String, String>,
    /// Without it, `id`.
    pub key: Option<List<String>>,
    #[serde(default)]
    pub join: BTreeMap<String, Join>,
    #[serde(default)]
    pub lookup: BTreeMap<String, Lookup>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Join {
    pub source: Option<String>,
    /// Another rule's topic, in place of `source`.
    pub fact: Option<String>,
    pub operations: Option<List<OperationName>>,
    pub filter: Option<String>,
    pub on: String,
    pub within: Option<Period>,
    pub before: Option<Period>,
    pub after: Option<Period>,
    #[serde(default)]
    pub optional: bool,
    /// Whether a row that joins nothing is a dead letter. Without it, as `optional`.
    pub report_unused: Option<bool>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    pub table: String,
    pub on: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LookupTable {
    #[serde(default = "yes")]
    pub enabled: bool,
    pub source: String,
    /// Without it, `id`.
    pub key: Option<List<String>>,
    pub columns: List<String>,
    pub fill_table: Option<String>,
    pub fill_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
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
