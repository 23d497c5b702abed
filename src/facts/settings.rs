//! The `[facts]` section: a rule for each fact topic.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::changes::Operation;
use crate::config::{List, TopicName, yes};
use crate::sources::SourcePattern;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub preset: bool,
    #[serde(default)]
    pub rules: BTreeMap<TopicName, Rule>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[serde(default = "yes")]
    pub enabled: bool,
    pub source: SourcePattern,
    /// Without it, inserts.
    pub operations: Option<List<OperationName>>,
    pub filter: Option<String>,
    /// Without it, every column.
    pub columns: Option<List<String>>,
    #[serde(default)]
    pub compute: BTreeMap<String, String>,
    /// Without it, `id`.
    pub key: Option<List<String>>,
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
}
