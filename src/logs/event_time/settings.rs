//! The `[logs.event_time]` section.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::{List, Period, TopicName};
use crate::logs::settings::Path;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Whether visitors, bounces and windows are made. The preset turns it on.
    #[serde(default)]
    pub enabled: bool,
    /// The route that takes the page views.
    pub route: String,
    /// A page where this is absent, null or empty is an entry.
    pub previous_page: Option<Path>,
    /// How far out of order a partition's logs may be and not be late.
    pub disorder: Period,
    /// How long a partition must be caught up and silent before time goes on without it.
    pub idle_after: Period,
    /// Whether time follows the wall clock while every partition is idle. Logs that were only held up are then late.
    pub run_on_when_idle: bool,
    /// A log further ahead than this is taken for a wrong clock.
    pub max_ahead: Period,
    /// For the logs that wait for the watermark.
    pub memory_mib: NonZeroU32,
    /// Gets a copy of each log that cannot be counted.
    pub late_topic: TopicName,
    pub visitors: Visitors,
    pub bounces: Bounces,
    pub windows: Windows,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Visitors {
    /// Whether they are written.
    pub enabled: bool,
    /// Gets each device's first entry of a day.
    pub topic: TopicName,
    /// For how many days, today included, a late entry can still be its day's visitor.
    pub days: NonZeroU32,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bounces {
    /// Whether they are written.
    pub enabled: bool,
    /// Gets each entry that no page follows in time.
    pub topic: TopicName,
    /// How long after an entry a page must follow.
    pub timeout: Period,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Windows {
    /// Whether they are written.
    pub enabled: bool,
    /// Gets a row for each window and group.
    pub topic: TopicName,
    /// The length of a window.
    pub size: Period,
    /// The fields that make a group.
    #[serde(default)]
    pub group_by: List<Path>,
    /// What `dur_sum` adds up.
    pub duration: Option<Path>,
    /// Further groups of a window share one row.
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
