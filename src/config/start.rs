//! The `[start]` section: where each pipeline begins when it has no checkpoint.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::dead_letter::Source;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Starts {
    /// Where a first run of the logs begins: `earliest`, `latest`, a time, `group NAME` or `offsets …`.
    logs: Start,
    /// The same for the facts.
    facts: Start,
    /// The same for the dimensions.
    dimensions: Start,
    /// Where a first run begins to write, under `logs`, `facts` or one fact's topic. What lies before only builds state.
    #[serde(default)]
    pub emit: BTreeMap<String, Start>,
}

impl Starts {
    pub fn of(&self, pipeline: &str) -> &Start {
        match pipeline {
            "logs" => &self.logs,
            "facts" => &self.facts,
            _ => &self.dimensions,
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub enum Start {
    Earliest,
    Latest,
    /// The first record that reached Kafka at or after this time.
    Time(Timestamp),
    /// The committed offsets of another consumer group.
    Group(String),
    /// By topic and partition.
    Offsets(BTreeMap<(String, usize), i64>),
}

impl TryFrom<String> for Start {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let offset = |item: &str| Source::parse(item).map(|at| ((at.topic, at.partition as usize), at.offset));
        let (word, rest) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
        let start = match (&*word.to_lowercase(), rest.trim()) {
            ("earliest", "") => Some(Self::Earliest),
            ("latest", "") => Some(Self::Latest),
            ("group" | "offsets", "") => None,
            ("group", name) => Some(Self::Group(name.into())),
            ("offsets", list) => super::comma_separated(list).map(offset).collect::<Option<_>>().map(Self::Offsets),
            _ => text.trim().parse().ok().filter(|time| *time > Timestamp::UNIX_EPOCH).map(Self::Time),
        };
        start.ok_or_else(|| {
            format!(
                "{text:?} is not a place to start: write \"earliest\", \"latest\", a time with its offset such as \
                 \"2024-06-15 00:00+08:00\", \"group NAME\" or \"offsets TOPIC:PARTITION:OFFSET, …\""
            )
        })
    }
}
