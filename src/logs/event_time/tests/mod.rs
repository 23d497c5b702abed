//! Event time through the pure pipeline. Times are milliseconds after a midnight in the preset's zone.

mod examples;
mod expiry;
mod limits;
mod model;
mod properties;
mod settings;
mod shards;

use serde_json::{Value, json};

use crate::config::Settings;
use crate::counts::Counter;
use crate::logs::Logs;
use crate::pipeline::driver::Driver;
use crate::record::Record;

const MIDNIGHT: i64 = 1_718_380_800_000;
const DAY: i64 = 86_400_000;
const PAGES: &str = "dwd_traffic_page_log";
const VISITORS: &str = "dwd_traffic_unique_visitor_detail";
const BOUNCES: &str = "dwd_traffic_user_jump_detail";
const WINDOWS: &str = "dws_traffic_page_view_window";
const LATE: &str = "dwd_traffic_late_log";

fn entry(device: &str, time: i64) -> Value {
    json!({"common": {"mid": device, "ch": "web"}, "page": {"page_id": "home", "during_time": 7}, "ts": MIDNIGHT + time})
}

fn page(device: &str, time: i64) -> Value {
    let mut log = entry(device, time);
    log["page"]["last_page_id"] = "home".into();
    log
}

/// A daemon's lives, and all that they have written.
struct Run {
    driver: Driver<Logs>,
    config: String,
    written: Vec<(String, String)>,
}

impl Run {
    fn new(config: &str) -> Self {
        Self::with_lanes(config, 1)
    }

    fn with_lanes(config: &str, lanes: usize) -> Self {
        let settings = Settings::from_toml(config);
        let driver = Driver::with_lanes(Logs::new(&settings).unwrap(), &settings, lanes);
        Self { driver, config: config.into(), written: Vec::new() }
    }

    fn feed(&mut self, logs: impl IntoIterator<Item = Value>) -> &mut Self {
        logs.into_iter().for_each(|log| self.feed_lane(0, None, &log));
        self
    }

    fn feed_lane(&mut self, lane: usize, arrived: Option<i64>, log: &Value) {
        let text = log.to_string();
        let record = Record { lane, timestamp: arrived.map(|time| MIDNIGHT + time), ..Record::sample(&text) };
        self.written.extend(self.driver.feed_record(&record));
    }

    fn restart(&mut self) -> &mut Self {
        self.restart_with(&self.config.clone())
    }

    fn restart_with(&mut self, config: &str) -> &mut Self {
        self.driver.commit();
        let mut next = Self::with_lanes(config, self.driver.lanes.len());
        next.driver.commit();
        next.driver.state = std::mem::take(&mut self.driver.state);
        next.driver.restart(Logs::new(&Settings::from_toml(config)).unwrap());
        next.driver.outbox.counts = std::mem::take(&mut self.driver.outbox.counts);
        (self.driver, self.config) = (next.driver, next.config);
        self
    }

    fn finish(&mut self) -> &mut Self {
        self.written.extend(self.driver.finish());
        self
    }

    fn values(&self, topic: &str) -> Vec<Value> {
        let values = self.written.iter().filter(|(name, _)| name == topic);
        values.map(|(_, value)| serde_json::from_str(value).unwrap()).collect()
    }

    /// The logs in a topic, as in `A@3000`.
    fn names(&self, topic: &str) -> Vec<String> {
        let name = |log: &Value| format!("{}@{}", log["common"]["mid"].as_str().unwrap(), time_of(log));
        self.values(topic).iter().map(name).collect()
    }

    /// One measure of each window row, after its window's start.
    fn measure(&self, name: &str) -> Vec<(i64, i64)> {
        let pair = |row: &Value| (row["window_start"].as_i64().unwrap() - MIDNIGHT, row[name].as_i64().unwrap());
        self.values(WINDOWS).iter().map(pair).collect()
    }

    fn total(&self, name: &str) -> i64 {
        self.measure(name).iter().map(|(_, amount)| amount).sum()
    }

    fn count(&self, counter: Counter, label: &str) -> u64 {
        self.driver.outbox.counts.get(counter, label)
    }

    fn held_bytes(&self) -> usize {
        self.driver.pipeline.event_time.as_ref().unwrap().results.timeline.weight()
    }
}

fn time_of(log: &Value) -> i64 {
    log["ts"].as_i64().unwrap() - MIDNIGHT
}
