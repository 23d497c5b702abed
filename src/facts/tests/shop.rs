//! The facts behind a driver, fed with short Maxwell changes.

use std::rc::Rc;

use serde_json::{Value, json};

use crate::config::Settings;
use crate::facts::{Facts, Fill, RuleRow};
use crate::pipeline::LaneStatus;
use crate::pipeline::driver::Driver;
use crate::record::Record;

/// Second 0 of every example.
pub const EPOCH: i64 = 1_700_000_000;

pub struct Shop {
    pub driver: Driver<Facts>,
    settings: Settings,
    pub rows: Vec<RuleRow>,
    pub fills: Rc<[Fill]>,
    /// The Kafka timestamp of the next records.
    pub arrival: Option<i64>,
    written: Vec<(String, String)>,
    transactions: u64,
    now: i64,
}

impl Shop {
    pub fn new(config: &str) -> Self {
        Self::with(config, 1, Vec::new(), Rc::default())
    }

    pub fn with(config: &str, lanes: usize, rows: Vec<RuleRow>, fills: Rc<[Fill]>) -> Self {
        let settings = Settings::from_toml(config);
        let driver = Driver::with_lanes(Facts::with(&settings, &rows, fills.clone()).unwrap(), &settings, lanes);
        Self { driver, settings, rows, fills, arrival: None, written: Vec::new(), transactions: 0, now: 0 }
    }

    pub fn restart(&mut self) {
        self.driver.restart(Facts::with(&self.settings, &self.rows, self.fills.clone()).unwrap());
    }

    pub fn reconfigure(&mut self, config: &str) {
        self.settings = Settings::from_toml(config);
        self.restart();
        self.driver.outbox = Self::with(config, 1, self.rows.clone(), Rc::default()).driver.outbox;
    }

    pub fn send(&mut self, lane: usize, change: &str) {
        let record = Record { lane, timestamp: self.arrival, ..Record::sample(change) };
        self.written.extend(self.driver.feed_record(&record));
    }

    pub fn change(&mut self, lane: usize, second: i64, what: &str, data: Value, old: Value) {
        let (kind, table) = what.split_once(' ').unwrap();
        self.transactions += 1;
        let (ts, xid) = (EPOCH + second, self.transactions);
        let change = json!({"database": "gmall", "table": table, "type": kind, "ts": ts, "xid": xid, "commit": true, "data": data, "old": old});
        self.send(lane, &change.to_string());
    }

    pub fn insert(&mut self, second: i64, table: &str, data: Value) {
        self.change(0, second, &format!("insert {table}"), data, Value::Null);
    }

    /// Moves every lane's time on.
    pub fn pass(&mut self, second: i64) {
        (0..self.driver.lanes.len()).for_each(|lane| self.change(lane, second, "insert other", json!({}), Value::Null));
    }

    pub fn tick(&mut self, lanes: &[LaneStatus]) {
        self.now += 6_000;
        self.written.extend(self.driver.tick(self.now, lanes));
    }

    pub fn fall_silent(&mut self) {
        (0..2).for_each(|_| self.tick(&vec![LaneStatus::CaughtUp; self.driver.lanes.len()]));
    }

    pub fn finish(&mut self) {
        self.written.extend(self.driver.finish());
    }

    /// All that was written since the last call, as topics and values.
    pub fn take_all(&mut self) -> Vec<(String, String)> {
        std::mem::take(&mut self.written)
    }

    /// The same in short: these columns of each fact, or a dead letter's reason and rule.
    pub fn take(&mut self, columns: &str) -> Vec<String> {
        let show = |(topic, value): (String, String)| {
            let row: Value = serde_json::from_str(&value).unwrap();
            let columns = if topic == "terrace_dead_letters" { "reason rule" } else { columns };
            columns.split(' ').map(|column| row[column].to_string().replace('"', "")).collect::<Vec<_>>().join(" ")
        };
        self.take_all().into_iter().map(show).collect()
    }
}

pub const NOTHING: [&str; 0] = [];
