//! The `[logs]` section: where a site's fields are, and which topic gets what.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::{List, Period, TopicChoice, TopicName, any_case, yes};
use crate::shard::Partitioner;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Whether the gmall fields, routes and event time apply.
    pub preset: bool,
    /// The log topics: names or, after `^`, regular expressions for whole names.
    pub topics: List<TopicChoice>,
    /// How the collector's client places a device's id: `murmur2` as Java's does, or `crc32` as librdkafka's does. Only shards need it.
    #[serde(deserialize_with = "any_case")]
    pub partitioner: Partitioner,
    /// Forgets the first day of a device that has been away this long, 30 days at least. Without it, none is forgotten.
    pub forget_devices_after: Option<Period>,
    pub fields: Fields,
    #[serde(default)]
    pub routes: BTreeMap<String, Route>,
    pub event_time: super::event_time::Settings,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fields {
    /// The path of the device's id, such as `common.mid`.
    pub device: Option<Path>,
    /// The path of the log's time.
    pub time: Option<Path>,
    /// `seconds`, `milliseconds`, `microseconds`, `nanoseconds` or `iso8601`.
    #[serde(deserialize_with = "any_case")]
    pub time_unit: TimeUnit,
    /// The path of the new-user flag. Without it, nothing is repaired and no first days are kept.
    pub is_new: Option<Path>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum TimeUnit {
    Seconds,
    Milliseconds,
    Microseconds,
    Nanoseconds,
    Iso8601,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Route {
    /// Whether it runs.
    #[serde(default = "yes")]
    pub enabled: bool,
    /// Where its outputs go.
    pub topic: TopicName,
    /// Fields that a log must have.
    #[serde(default)]
    pub has: List<Path>,
    /// Fields that a log must not have.
    #[serde(default)]
    pub lacks: List<Path>,
    /// Fields and the values, any of which they must have.
    #[serde(default)]
    pub equals: BTreeMap<Path, List<String>>,
    /// Fields to leave out of the output.
    #[serde(default)]
    pub drop: List<Path>,
    /// An array, each element of which becomes an output.
    pub each: Option<Path>,
    /// The key under which the element goes. Without one, its own keys go at the top level.
    #[serde(default, rename = "as")]
    pub element_key: String,
    /// The record's fields that go beside the element.
    #[serde(default)]
    pub with: List<Path>,
}

/// Keys from the top of a record down, joined by dots.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "String")]
pub struct Path(pub(super) String);

impl TryFrom<String> for Path {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        if path.split('.').any(str::is_empty) {
            return Err(format!("{path:?} is not a field path such as \"common.mid\""));
        }
        Ok(Self(path))
    }
}

impl Path {
    /// Its last key.
    pub fn name(&self) -> &str {
        self.0.rsplit('.').next().unwrap_or_default()
    }
}

impl Settings {
    /// Each output topic, after the key that names it.
    pub fn outputs(&self) -> impl Iterator<Item = (String, &TopicName)> {
        let routes = self.routes.iter().filter(|(_, route)| route.enabled);
        routes.map(|(name, route)| (format!("routes.{name}.topic"), &route.topic)).chain(self.event_time.outputs())
    }
}
