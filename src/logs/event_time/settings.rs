//! The `[logs.event_time]` section.

use std::num::NonZeroU32;

use serde::Deserialize;

use crate::config::{List, Period, TopicName};
use crate::logs::settings::Path;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(default)]
    pub enabled: bool,
    /// The route that takes the page views.
    pub route: String,
    /// A page where this is absent, null or empty is an entry.
    pub previous_page: Option<Path>,
    pub disorder: Period,
    pub idle_after: Period,
    pub run_on_when_idle: bool,
    pub max_ahead: Period,
    pub memory_mib: NonZeroU32,
    pub late_topic: TopicName,
    pub visitors: Visitors,
    pub bounces: Bounces,
    pub windows: Windows,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Visitors {
    pub enabled: bool,
    pub topic: TopicName,
    /// For how many days, today included, a late entry can still be its day's visitor.
    pub days: NonZeroU32,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bounces {
    pub enabled: bool,
    pub topic: TopicName,
    pub timeout: Period,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Windows {
    pub enabled: bool,
    pub topic: TopicName,
    pub size: Period,
    #[serde(default)]
    pub group_by: List<Path>,
    /// What `dur_sum` adds up.
    pub duration: Option<Path>,
    pub max_groups: NonZeroU32,
}

impl Settings {
    /// Each output topic, after the key that names it.
    pub fn outputs(&self) -> impl Iterator<Item = (String, &TopicName)> {
        [
            ("late_topic", true, &self.late_topic),
            ("visitors.topic", self.visitors.enabled, &self.visitors.topic),
            ("bounces.topic", self.bounces.enabled, &self.bounces.topic),
            ("windows.topic", self.windows.enabled, &self.windows.topic),
        ]
        .into_iter()
        .filter(|(_, is_on, _)| self.enabled && *is_on)
        .map(|(key, _, topic)| (format!("event_time.{key}"), topic))
    }
}
