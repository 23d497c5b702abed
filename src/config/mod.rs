//! Settings are read once, checked whole, and passed down. A fault names its file, its key and the remedy.

mod credentials;
mod layers;
mod names;
mod neighbours;
mod properties;
#[cfg(test)]
mod reference;
mod servers;
mod start;
#[cfg(test)]
mod tests;

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

pub use layers::{Entry, Layers};
pub use names::{Identifier, List, Period, TopicChoice, TopicName, any_case, comma_separated};
pub use properties::Properties;
pub use servers::{Kafka, Postgres, Sasl, Tls};
pub use start::{Start, Starts};

use crate::{dimensions, facts, logs};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The name that `--env` gave.
    #[serde(skip)]
    pub environment: String,
    /// Names the state topics, transactional ids and groups. A new one is a first run for logs and facts.
    pub app_id: TopicName,
    /// How often outputs are committed, 10 minutes at most. A `read_committed` reader waits up to this long.
    /// In a backlog, slow commits are spaced by up to 3 s.
    pub commit_interval: Period,
    /// How many tasks share the logs, and how many the dimensions. More than one needs logs that are keyed by device.
    shards: u16,
    /// Work stops when more than this share of 5,000 records in a row is refused. 100 never stops.
    pub max_dead_letter_percent: u8,
    /// Where a day begins, and the zone of the source database's wall clock times. The host's zone is never used.
    #[serde(deserialize_with = "time_zone")]
    #[schemars(with = "String")]
    pub time_zone: TimeZone,
    pub admin: Admin,
    pub kafka: Kafka,
    pub postgres: Postgres,
    pub output: Output,
    pub start: Starts,
    pub logs: logs::Settings,
    pub changes: Changes,
    pub facts: facts::Settings,
    pub dimensions: dimensions::Settings,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Admin {
    /// The address of the status page, the metrics and the health checks.
    pub listen: SocketAddr,
    /// Whether the status page shows what dead letters hold, and the messages that quote it.
    pub show_records: bool,
    /// `text` or `json`.
    #[serde(deserialize_with = "any_case")]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Output {
    /// Goes before the name of every topic that terrace writes, which gives a trial a place of its own.
    pub prefix: String,
    /// Lets terrace begin to write to a topic that holds records from others.
    pub take_over: bool,
    /// The topic for the dead letters of logs and facts.
    pub dead_letters: TopicName,
    /// For topics that terrace creates, inputs included. Replication is the cluster's default, and existing topics are left as they are.
    pub partitions: u16,
    /// For topics that terrace creates.
    pub retention: Period,
    /// How long dead letters are kept.
    pub dead_letter_retention: Period,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Changes {
    /// The change topics: names or, after `^`, regular expressions for whole names.
    pub topics: List<TopicChoice>,
}

fn time_zone<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TimeZone, D::Error> {
    let name = String::deserialize(deserializer)?;
    jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name.trim()).map_err(|_| {
        serde::de::Error::custom(format!(
            "{name:?} is not a time zone such as \"Asia/Shanghai\", \"UTC\" or \"+08:00\""
        ))
    })
}

/// What is wrong with one setting. `Layers::explain` adds where it was set.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub key: String,
    pub message: String,
    pub remedy: Option<String>,
}

impl Fault {
    pub fn new(key: impl Into<String>, message: impl Into<String>) -> Self {
        Self { key: key.into(), message: message.into(), remedy: None }
    }

    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    pub fn suggest<'a>(self, typed: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        match crate::suggest::question(typed, known) {
            Some(question) => self.remedy(question),
            None => self,
        }
    }

    /// The same fault, with its key seen from a section further out.
    pub fn under(self, section: &str) -> Self {
        Self { key: format!("{section}.{}", self.key).trim_end_matches('.').into(), ..self }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)?;
        self.remedy.iter().try_for_each(|remedy| write!(formatter, "; {remedy}"))
    }
}

impl Settings {
    pub fn shards(&self) -> usize {
        self.shards.into()
    }

    /// The name under which an output topic exists in Kafka.
    pub fn prefixed(&self, topic: &str) -> String {
        format!("{}{topic}", self.output.prefix)
    }

    /// A pipeline's transactional id and consumer group.
    pub fn task_name(&self, pipeline: &str) -> String {
        self.prefixed(&format!("{}.{pipeline}", self.app_id))
    }

    pub fn state_topic(&self, pipeline: &str) -> String {
        self.task_name(pipeline) + ".state"
    }

    pub fn inbox_topic(&self, pipeline: &str) -> String {
        self.task_name(pipeline) + ".inbox"
    }

    pub fn lease_topic(&self, pipeline: &str, shards: usize) -> String {
        format!("{}.lease-{shards}", self.task_name(pipeline))
    }

    /// Every topic that terrace writes, with the key that names it.
    pub fn written_topics(&self) -> Vec<(String, String)> {
        let logs = self.logs.outputs().map(|(key, topic)| (format!("logs.{key}"), topic));
        let facts = self.facts.outputs().map(|topic| (format!("facts.rules.{topic}"), topic));
        let named = logs.chain(facts).chain([("output.dead_letters".into(), &self.output.dead_letters)]);
        let own = ["logs", "facts"].into_iter().flat_map(|name| [self.state_topic(name), self.inbox_topic(name)]);
        named.map(|(key, topic)| (key, self.prefixed(topic))).chain(own.map(|topic| ("app_id".into(), topic))).collect()
    }

    /// What reaching the servers needs beyond valid settings: secrets and certificates that can be used.
    pub fn check_access(&self) -> Result<(), Fault> {
        crate::kafka::check_access(&self.kafka)?;
        if self.postgres.url.is_some() {
            let connector = crate::postgres::Address::of(&self.postgres).and_then(|address| address.connector());
            connector.map_err(|fault| fault.under("postgres"))?;
        }
        Ok(())
    }

    fn check(&self) -> Result<(), Fault> {
        if self.commit_interval.0 > Duration::from_secs(600) {
            return Err(Fault::new("commit_interval", "brokers end transactions that stay open this long")
                .remedy("use 10m or less"));
        }
        if self.shards > 1024 {
            return Err(Fault::new("shards", "at most 1024 are possible"));
        }
        if self.max_dead_letter_percent > 100 {
            return Err(Fault::new("max_dead_letter_percent", "a percentage is at most 100"));
        }
        for (key, count) in [
            ("shards", self.shards()),
            ("output.partitions", self.output.partitions.into()),
            ("logs.topics", self.logs.topics.len()),
            ("changes.topics", self.changes.topics.len()),
        ] {
            if count == 0 {
                return Err(Fault::new(key, "at least one is needed"));
            }
        }
        let is_known =
            |name: &str| ["logs", "facts"].contains(&name) || self.facts.rules.keys().any(|rule| **rule == *name);
        for name in self.start.emit.keys().filter(|name| !is_known(name)) {
            // The facts judge the other names, since some of their rules may be in the database.
            if name == "dimensions" || crate::suggest::nearest(name, ["logs", "facts"]).is_some() {
                return Err(Fault::new(
                    format!("start.emit.{name}"),
                    "only logs, facts and a fact's topic can be muted",
                ));
            }
        }
        self.kafka.check().map_err(|fault| fault.under("kafka"))?;
        self.postgres.check().map_err(|fault| fault.under("postgres"))?;
        for (key, topic) in self.written_topics() {
            TopicName::try_from(topic.clone()).map_err(|message| Fault::new("output.prefix", message))?;
            let mut inputs = self.logs.topics.iter().chain(self.changes.topics.iter());
            if inputs.any(|input| matches!(input, TopicChoice::Name(name) if **name == *topic)) {
                return Err(Fault::new(key, format!("terrace would both read and write {topic:?}"))
                    .remedy("rename one of them"));
            }
        }
        logs::Logs::new(self).map_err(|fault| fault.under("logs"))?;
        facts::Facts::new(self).map_err(|fault| fault.under("facts"))?;
        self.dimensions.rules().map_err(|fault| fault.under("dimensions")).map(drop)
    }
}

#[cfg(test)]
impl Settings {
    pub(crate) fn from_toml(text: &str) -> Self {
        Layers::from_toml("test.toml", text)
            .and_then(|layers| layers.settings())
            .unwrap_or_else(|error| panic!("{error}"))
    }
}

pub(crate) fn yes() -> bool {
    true
}
