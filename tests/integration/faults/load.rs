//! Days of mock traffic, which flow for as long as a storm lasts.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use jiff::ToSpan;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::json;
use terrace::mock::{self, Mocked, Plan};

use crate::harness::{Site, eventually};

/// Logs in a day, and changes too.
const DAILY: u64 = 3000;
const BAD_CHANGES: [&str; 2] = [
    r#"{"database":"gmall","table":"sku_info","type":"insert","ts":1718294400,"data":{"id":0,"price":"free"}}"#,
    "not JSON",
];

pub struct Load {
    is_ending: Arc<AtomicBool>,
    sender: Option<JoinHandle<Plan>>,
}

impl Load {
    pub fn start(site: &Site, seed: u64) -> Self {
        let (topics, is_ending) = ([site.logs.clone(), site.changes.clone()], Arc::<AtomicBool>::default());
        topics.iter().for_each(|topic| site.create_topic(topic, 3, &[]));
        let (producer, ending) = (site.producer(&[("partitioner", "murmur2"), ("linger.ms", "20")]), is_ending.clone());
        let zone = jiff::tz::TimeZone::get("Asia/Shanghai").unwrap();
        let mut plan = Plan { seed, day: jiff::civil::date(2024, 6, 14), zone, count: DAILY };
        let sender = std::thread::spawn(move || {
            // Flags depend on state only from the second day on.
            for _ in (0..).take_while(|day| *day < 2 || !ending.load(Ordering::Relaxed)) {
                send_day(&producer, &topics, &plan, &ending);
                plan.day += 1.day();
            }
            eventually(|| producer.flush(Duration::from_millis(10)).is_ok(), true);
            plan
        });
        Self { is_ending, sender: Some(sender) }
    }

    /// Sends the rest of the day, then records that move time past all of it. Returns how many logs there are.
    pub fn end(mut self, site: &Site) -> usize {
        self.is_ending.store(true, Ordering::Relaxed);
        let Plan { day, zone, .. } = self.sender.take().unwrap().join().unwrap();
        let time = zone.to_timestamp(day.at(0, 30, 0, 0)).unwrap();
        let start = |device| json!({"common": {"mid": device}, "start": {}, "ts": time.as_millisecond()}).to_string();
        site.produce_keyed(&site.logs, (0..600).map(|device| (device.to_string(), start(device))));
        let change =
            json!({"database": "gmall", "table": "other", "type": "insert", "ts": time.as_second(), "data": {}});
        site.produce(&site.changes, (0..3).map(|partition| (partition, change.to_string())));
        (day - jiff::civil::date(2024, 6, 14)).get_days() as usize * DAILY as usize + 600
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.is_ending.store(true, Ordering::Relaxed);
    }
}

fn send_day(producer: &BaseProducer, topics: &[String; 2], plan: &Plan, is_ending: &AtomicBool) {
    for (number, (log, mut change)) in mock::logs(plan).zip(mock::changes(plan)).enumerate() {
        if number % 1000 == 900 {
            change.value = BAD_CHANGES[number / 1000 % 2].into();
        }
        for (topic, Mocked { key, value }) in topics.iter().zip([log, change]) {
            producer.send(BaseRecord::to(topic).key(&key).payload(&value)).unwrap();
            producer.poll(Duration::ZERO);
        }
        if number % 25 == 0 && !is_ending.load(Ordering::Relaxed) {
            std::thread::sleep(Duration::from_millis(250));
        }
    }
}
