//! What tasks report of themselves, and the status that is put together from that.

use std::collections::VecDeque;
use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use serde::{Deserialize, Serialize};

use super::words;
use crate::counts::Counts;
use crate::failure::Failure;
use crate::pipeline::Gauges;

/// From best to worst.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "state", content = "cause", rename_all = "lowercase")]
pub enum Health {
    /// Another instance has the task.
    Standby,
    Finished,
    Running,
    Starting,
    Waiting(String),
    Stopped(String),
}

impl Health {
    pub const NAMES: [&str; 6] = ["standby", "finished", "running", "starting", "waiting", "stopped"];

    pub fn name(&self) -> &'static str {
        Self::NAMES[match self {
            Self::Standby => 0,
            Self::Finished => 1,
            Self::Running => 2,
            Self::Starting => 3,
            Self::Waiting(_) => 4,
            Self::Stopped(_) => 5,
        }]
    }

    pub fn cause(&self) -> Option<&str> {
        match self {
            Self::Waiting(cause) | Self::Stopped(cause) => Some(cause),
            _ => None,
        }
    }

    pub fn is_final(&self) -> bool {
        matches!(self, Self::Finished | Self::Stopped(_))
    }
}

impl fmt::Display for Health {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())?;
        self.cause().iter().try_for_each(|cause| write!(formatter, ": {cause}"))
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Lag {
    pub topic: String,
    pub partition: i32,
    /// Offsets past the last commit, as of the last fetch.
    pub records: i64,
    pub holds_time_back: bool,
}

/// A topic or table, and how its rule is doing.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Output {
    pub name: String,
    #[serde(flatten)]
    pub health: Health,
    pub written: Flow,
}

impl Output {
    pub fn new(name: &str, failure: Option<Failure>) -> Self {
        let health = match failure {
            None => Health::Running,
            Some(Failure::Outage(cause)) => Health::Waiting(cause),
            Some(Failure::NeedsPerson(cause)) => Health::Stopped(cause),
        };
        Self { name: name.into(), health, written: Flow::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Flow {
    /// Since the start or the last reload.
    pub total: u64,
    pub per_second: f64,
}

/// A recent dead letter. The message can quote the record, so it is shown only where the record is.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Letter {
    pub at: Timestamp,
    pub rule: String,
    pub reason: String,
    pub source: String,
    pub message: Option<String>,
    pub original: Option<String>,
}

impl Letter {
    /// How many a task keeps.
    pub const KEPT: usize = 10;

    pub fn new([rule, reason]: [&str; 2], source: String, message: &str, original: Option<&str>) -> Self {
        let start = |text: &str| text[..text.floor_char_boundary(400)].to_string();
        let (message, original) = (Some(start(message)), original.map(start));
        Self { at: Timestamp::now(), rule: rule.into(), reason: reason.into(), source, message, original }
    }

    /// From its form in the dead-letter topic.
    pub fn read(stored: &[u8]) -> Option<Self> {
        let letter: serde_json::Value = serde_json::from_slice(stored).ok()?;
        let parts = ["topic", "partition", "offset", "file", "line"].iter().filter_map(|key| letter["source"].get(key));
        let source =
            parts.map(|part| part.as_str().map_or(part.to_string(), String::from)).collect::<Vec<_>>().join(":");
        let text = |key: &str| letter[key].as_str();
        Some(Self::new([text("rule")?, text("reason")?], source, text("message")?, text("original")))
    }
}

/// A task as it is now.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub lags: Vec<Lag>,
    pub gauges: Gauges,
    pub outputs: Vec<Output>,
}

#[derive(Clone, Debug)]
pub struct TaskReport {
    pub pipeline: &'static str,
    pub shard: usize,
    pub health: Health,
    pub observation: Observation,
    pub totals: Counts,
    /// The newest first.
    pub letters: VecDeque<Letter>,
    pub commit_seconds: Histogram,
    pub committed_at: Option<Timestamp>,
}

impl TaskReport {
    pub fn new(pipeline: &'static str, shard: usize) -> Self {
        let (observation, totals, letters) = Default::default();
        let commit_seconds = Histogram::new(exponential_buckets(0.004, 2.0, 13));
        Self {
            pipeline,
            shard,
            health: Health::Starting,
            observation,
            totals,
            letters,
            commit_seconds,
            committed_at: None,
        }
    }

    pub fn add_commit(&mut self, counts: Counts, letters: Vec<Letter>, took: Duration) {
        self.totals.absorb(counts);
        letters.into_iter().for_each(|letter| self.letters.push_front(letter));
        self.letters.truncate(Letter::KEPT);
        self.commit_seconds.observe(took.as_secs_f64());
        self.committed_at = Some(Timestamp::now());
    }

    /// What it last saw is out of date once another instance has the task.
    pub fn stand_down(&mut self, health: Health) {
        if health == Health::Standby {
            (self.observation, self.committed_at) = (Observation::default(), None);
        }
        self.health = health;
    }
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Status {
    pub version: String,
    pub environment: String,
    pub app_id: String,
    pub at: Timestamp,
    /// Why the last reload was refused, if it was.
    pub refused_config: Option<String>,
    pub pipelines: Vec<PipelineStatus>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct PipelineStatus {
    pub name: String,
    /// One for each shard.
    pub tasks: Vec<Health>,
    pub read: Flow,
    pub lags: Vec<Lag>,
    /// The whole lag every two seconds, the oldest first.
    pub lag_history: Vec<i64>,
    pub watermark: Option<Timestamp>,
    pub committed_at: Option<Timestamp>,
    pub state_bytes: usize,
    pub outputs: Vec<Output>,
    /// By reason.
    pub dead_letters: Vec<(String, Flow)>,
    pub recent_dead_letters: Vec<Letter>,
}

impl PipelineStatus {
    /// That of its worst task.
    pub fn health(&self) -> &Health {
        self.tasks.iter().max().unwrap_or(&Health::Starting)
    }

    pub fn lag(&self) -> i64 {
        self.lags.iter().map(|lag| lag.records).sum()
    }

    /// Its state and, if it runs, its pace.
    pub fn summary(&self) -> String {
        match self.health() {
            Health::Running => {
                format!("running, {}, lag {}", words::rate(self.read.per_second), words::count(self.lag() as u64))
            }
            other => other.to_string(),
        }
    }
}

impl Status {
    /// For systemd.
    pub fn line(&self) -> String {
        let pipelines = self.pipelines.iter().map(|pipeline| format!("{}: {}", pipeline.name, pipeline.summary()));
        let refused = self.refused_config.iter().map(|_| "the new config was refused".to_string());
        refused.chain(pipelines).collect::<Vec<_>>().join("; ").replace(char::is_control, " ")
    }
}
