//! Event time on a real broker: whatever the partitions and clocks do, the results are those of a replay.

use std::ops::Range;
use std::time::Duration;

use rdkafka::producer::{BaseRecord, Producer};
use serde_json::{Value, json};

use crate::harness::{Site, eventually};

const START: i64 = 1_718_380_700_000;
const YEAR: i64 = 365 * 86_400_000;
const BOUNCES: &str = "dwd_traffic_user_jump_detail";
const LATE: &str = "dwd_traffic_late_log";
const RESULTS: [&str; 3] = ["dwd_traffic_unique_visitor_detail", BOUNCES, "dws_traffic_page_view_window"];
const IMPATIENT: &str = "logs.event_time.idle_after = '1ms'";

fn log(device: &str, time: i64, is_entry: bool) -> String {
    let page = json!({"last_page_id": if is_entry { "" } else { "home" }, "during_time": 5});
    json!({"common": {"mid": device, "ch": device.len()}, "page": page, "ts": START + time}).to_string()
}

/// A page of one of 300 devices, 50 ms after the step before.
fn step(step: i64) -> String {
    let mut random = fastrand::Rng::with_seed(step as u64);
    log(&format!("d{}", random.u32(..300)), step * 50, random.bool())
}

fn dealt(steps: Range<i64>, partitions: i64) -> impl Iterator<Item = (i32, String)> {
    steps.map(move |index| ((index % partitions) as i32, step(index)))
}

/// App starts of a crowd on each partition, which move time past all the steps before `end` and count in no result.
fn curtain(end: i64, partitions: i32) -> impl Iterator<Item = (i32, String)> {
    let start = move |device| json!({"common": {"mid": device}, "start": {}, "ts": START + end * 50 + 60_000});
    (0..100 * partitions).map(move |device| (device % partitions, start(device).to_string()))
}

/// Waits until the site's results are what a replay of `logs` gives.
fn assert_same_as_replay(site: &Site, logs: impl Iterator<Item = String>) {
    std::fs::write(site.path("logs.jsonl"), Vec::from_iter(logs).join("\n")).unwrap();
    site.run("replay --logs logs.jsonl --out out");
    for topic in RESULTS.into_iter().rev() {
        let replayed = std::fs::read_to_string(site.path(&format!("out/{}.jsonl", site.output(topic)))).unwrap();
        let mut expected: Vec<&str> = replayed.lines().collect();
        expected.sort_unstable();
        assert!(!expected.is_empty());
        eventually(|| site.committed(topic).len(), expected.len());
        assert_eq!(site.committed(topic), expected, "{topic}");
    }
}

fn late_devices(site: &Site) -> Vec<Value> {
    let device = |log: &String| serde_json::from_str::<Value>(log).unwrap()["common"]["mid"].take();
    site.committed(LATE).iter().map(device).collect()
}

#[test]
fn an_empty_partition_and_one_that_goes_quiet_hold_time_only_until_they_are_idle() {
    let site = Site::new("logs.event_time.idle_after = '1h'");
    site.create_topic(&site.logs, 3, &[]);
    site.produce(&site.logs, dealt(0..500, 2).chain(dealt(500..2000, 1)).chain(curtain(2000, 1)));
    site.catch_up("logs");
    assert_eq!(RESULTS.map(|topic| site.committed(topic).len()), [0; 3]);
    site.configure(IMPATIENT);
    let _daemon = site.spawn("run --only logs").when_ready();
    assert_same_as_replay(&site, (0..2000).map(step));
    assert_eq!(late_devices(&site), [""; 0]);
}

#[test]
fn an_uneven_backlog_is_not_taken_for_idleness_even_by_a_daemon_that_was_frozen() {
    let site = Site::new(IMPATIENT);
    site.create_topic(&site.logs, 3, &[]);
    let uneven =
        |steps: Range<i64>| steps.map(|index| ([1, 2].get(index as usize % 500).map_or(0, |rare| *rare), step(index)));
    site.produce(&site.logs, uneven(0..10_000));
    let daemon = site.spawn("run --only logs").when_ready();
    daemon.signal("STOP");
    site.produce(&site.logs, uneven(10_000..20_000).chain(curtain(20_000, 3)));
    std::thread::sleep(Duration::from_secs(2));
    daemon.signal("CONT");
    assert_same_as_replay(&site, (0..20_000).map(step));
    assert_eq!(late_devices(&site), [""; 0]);
}

#[test]
fn wrong_clocks_make_nobody_late_as_the_very_first_record_or_the_first_after_a_restart() {
    // Live behind a collector, then as an old file sent now.
    for delay in [Some(5000), None] {
        let site = Site::new("");
        site.create_topic(&site.logs, 1, &[]);
        let (producer, mut counted) = (site.producer(&[]), Vec::new());
        for steps in [0..1, 1..1000, 1000..1001, 1001..2000] {
            for index in steps {
                let lead = (index % 100 == 0).then(|| [YEAR, 3000, 4900, 30_000][index as usize / 100 % 5 % 4]);
                let value = lead.map_or(step(index), |lead| log(&format!("wrong{lead}"), index * 50 + lead, true));
                let timestamp = delay.map(|delay| START + index * 50 + delay);
                producer.send(BaseRecord { timestamp, ..BaseRecord::<(), _>::to(&site.logs).payload(&value) }).unwrap();
                counted.extend((lead != Some(YEAR)).then_some(value));
            }
            eventually(|| producer.flush(Duration::from_millis(10)).is_ok(), true);
            site.catch_up("logs");
        }
        site.produce(&site.logs, curtain(2000, 1));
        site.catch_up("logs");
        assert_same_as_replay(&site, counted.into_iter());
        assert_eq!(late_devices(&site), vec![format!("wrong{YEAR}"); 8]);
    }
}

#[test]
fn a_partition_added_under_load_has_no_late_records() {
    let site = Site::new("");
    site.create_topic(&site.logs, 2, &[]);
    let _daemon = site.spawn("run --only logs").when_ready();
    site.produce(&site.logs, dealt(0..2000, 2));
    eventually(|| site.committed(BOUNCES).is_empty(), false);
    site.grow_topic(&site.logs, 3);
    for slice in 1..4 {
        site.produce(&site.logs, dealt(slice * 2000..(slice + 1) * 2000, 3));
    }
    site.produce(&site.logs, curtain(8000, 3));
    assert_same_as_replay(&site, (0..8000).map(step));
    assert_eq!(late_devices(&site), [""; 0]);
}

#[test]
fn what_waits_for_the_watermark_survives_sigkill() {
    let (site, mut random) = (Site::new(""), fastrand::Rng::with_seed(5));
    site.create_topic(&site.logs, 2, &[]);
    for life in 0..5 {
        let _daemon = site.spawn("run --only logs").when_ready();
        site.produce(&site.logs, dealt(life * 1000..(life + 1) * 1000, 2));
        std::thread::sleep(Duration::from_millis(random.u64(..200)));
    }
    site.produce(&site.logs, curtain(5000, 2));
    site.catch_up("logs");
    assert_same_as_replay(&site, (0..5000).map(step));
}

#[test]
fn time_can_run_on_while_every_partition_is_idle() {
    let site = Site::new(&format!(
        "{IMPATIENT}\nlogs.event_time.run_on_when_idle = true\nlogs.event_time.disorder = '1ms'\n\
        logs.event_time.bounces.timeout = '1s'"
    ));
    site.create_topic(&site.logs, 2, &[]);
    site.produce(&site.logs, [(0, log("A", 0, true))]);
    let _daemon = site.spawn("run --only logs").when_ready();
    eventually(|| site.committed(BOUNCES), [log("A", 0, true)]);
}
