//! What the daemon refuses to do, and what it notices while it runs.

use std::time::Duration;

use rdkafka::consumer::Consumer;
use rdkafka::producer::{BaseRecord, Producer};
use rdkafka::{Message, Offset, TopicPartitionList};

use crate::harness::{Ran, Site, eventually};

const STARTS: &str = "dwd_traffic_start_log";

fn start(device: &str, day: i64) -> String {
    format!(
        r#"{{"common":{{"mid":"{device}","is_new":"1"}},"start":{{}},"ts":{}}}"#,
        1_718_380_800_000 + day * 86_400_000
    )
}

/// A site that has read one log of device `a`.
fn started_site() -> Site {
    let site = Site::new("");
    site.create_topic(&site.logs, 1, &[]);
    site.produce(&site.logs, [(0, start("a", 0))]);
    site.catch_up("logs");
    site
}

#[track_caller]
fn assert_stops(site: &Site, cause: &str) {
    let Ran { code, said } = site.spawn("run --only logs").wait();
    assert!(code == Some(78) && said.contains(cause), "{code:?}: {said}");
}

fn write_state(site: &Site, key: &str, value: Option<&str>) {
    let (producer, topic) = (site.producer(&[]), site.output("terrace.logs.state"));
    producer.send(BaseRecord { payload: value, ..BaseRecord::to(&topic).partition(0).key(key) }).unwrap();
    producer.flush(Duration::from_secs(30)).unwrap();
}

#[test]
fn a_first_run_leaves_topics_in_use_alone_until_told_to_take_them_over() {
    let site = Site::new("");
    site.create_topic(&site.logs, 1, &[]);
    site.create_topic(&site.output(STARTS), 1, &[]);
    site.produce(&site.logs, [(0, start("a", 0))]);
    site.produce(&site.output(STARTS), [(0, "theirs")]);
    for _ in 0..2 {
        assert_stops(&site, "output.take_over");
    }
    assert_eq!(site.committed(STARTS), ["theirs"]);
    site.configure("output.take_over = true");
    site.catch_up("logs");
    site.configure("");
    site.catch_up("logs");
    assert_eq!(site.committed(STARTS), ["theirs".into(), start("a", 0)]);
}

#[test]
fn sigterm_commits_and_first_days_survive_it() {
    let site = Site::new("commit_interval = '10m'\noutput.partitions = 1");
    let daemon = site.spawn("run --only logs").when_ready();
    // The first work does not wait for the interval.
    site.produce(&site.logs, [(0, start("zed", 0))]);
    eventually(|| site.committed(STARTS), [start("zed", 0)]);
    site.produce(&site.logs, [(0, start("foobar", 0))]);
    let consumer = site.consumer("watcher", "read_uncommitted");
    // Two logs, and the marker between them.
    eventually(|| consumer.fetch_watermarks(&site.output(STARTS), 0, Duration::from_secs(30)).unwrap().1, 3);
    assert_eq!(daemon.terminate().code, Some(0));
    assert_eq!(site.committed(STARTS), [start("foobar", 0), start("zed", 0)]);
    site.produce(&site.logs, [(0, start("foobar", 1))]);
    site.catch_up("logs");
    let repaired = start("foobar", 1).replace(r#""1""#, r#""0""#);
    assert_eq!(site.committed(STARTS), [repaired, start("foobar", 0), start("zed", 0)]);
}

#[test]
fn outputs_are_placed_as_javas_partitioner_places_them() {
    let site = Site::new("output.partitions = 7");
    site.create_topic(&site.logs, 1, &[]);
    // From Kafka's own tests of murmur2.
    let hashes = [
        ("21", -973_932_308_i32),
        ("foobar", -790_332_482),
        ("a-little-bit-long-string", -985_981_536),
        ("abc", 479_470_107),
    ];
    site.produce(&site.logs, hashes.map(|(device, _)| (0, start(device, 0))));
    site.catch_up("logs");
    let messages = site.messages(&site.output(STARTS));
    for (device, hash) in hashes {
        let message = messages.iter().find(|message| message.key() == Some(device.as_bytes())).unwrap();
        assert_eq!(message.partition(), (hash & i32::MAX) % 7, "{device}");
    }
}

#[test]
fn an_uneven_backlog_is_read_in_order_of_event_time() {
    let site = Site::new("");
    site.create_topic(&site.logs, 3, &[]);
    let devices = || (0..30_000).map(|device| device.to_string());
    site.produce(&site.logs, [(1, start("wrong clock", 400))]);
    site.produce(&site.logs, devices().step_by(300).map(|device| (0, start(&device, 1))));
    site.produce(&site.logs, devices().map(|device| (1, start(&device, 0))));
    site.catch_up("logs");
    assert_eq!(site.committed(STARTS).iter().filter(|log| log.contains(r#""is_new":"0""#)).count(), 100);
}

#[test]
fn input_that_is_gone_is_never_skipped_in_silence() {
    let site = started_site();
    site.produce(&site.logs, [(0, start("b", 0)), (0, start("c", 0))]);
    site.delete_records_before(&site.logs, 0, 2);
    assert_stops(&site, "offsets 1 to 1");
    site.run("run --only logs --until-caught-up --accept-gaps");

    site.delete_topic(&site.logs);
    site.create_topic(&site.logs, 1, &[]);
    site.produce(&site.logs, ["d", "e", "f", "g"].map(|device| (0, start(device, 0))));
    assert_stops(&site, "created again");
    site.run("run --only logs --until-caught-up --accept-gaps");
    assert_eq!(site.committed(STARTS), ["a", "c", "d", "e", "f", "g"].map(|device| start(device, 0)));
}

#[test]
fn a_lost_or_forgetful_state_topic_is_not_taken_for_a_first_run() {
    let site = started_site();
    site.configure("output.take_over = true");
    site.delete_topic(&site.output("terrace.logs.state"));
    assert_stops(&site, "the state topic was lost");
    site.delete_topic(&site.output("terrace.logs.state"));
    site.create_topic(&site.output("terrace.logs.state"), 1, &[]);
    assert_stops(&site, "set cleanup.policy=compact");

    site.produce(&site.logs, [(0, start("a", 1))]);
    site.configure("app_id = 'rebuilt'\noutput.take_over = true\nstart.emit.logs = 'group {name}_terrace.logs'");
    site.catch_up("logs");
    assert_eq!(site.committed(STARTS), [start("a", 1).replace(r#""1""#, r#""0""#), start("a", 0)]);
}

#[test]
fn a_torn_transaction_a_foreign_record_and_a_newer_format_need_a_person() {
    let site = started_site();
    write_state(&site, "_begun", Some("99"));
    assert_stops(&site, &format!("offsets {} [1]", site.logs));
    site.run("run --only logs --until-caught-up --accept-repeats");
    site.catch_up("logs");
    write_state(&site, "foreign", Some("value"));
    assert_stops(&site, "with a tombstone");
    write_state(&site, "foreign", None);
    site.catch_up("logs");
    write_state(&site, "_checkpoint", Some(r#"{"format":2}"#));
    assert_stops(&site, "run the newer terrace");
}

#[test]
fn aborted_input_is_not_read_and_a_closing_marker_is_passed() {
    let site = Site::new("");
    site.create_topic(&site.logs, 1, &[]);
    let (wait, codecs) = (Duration::from_secs(30), ["gzip", "lz4", "none", "snappy", "zstd"]);
    // Long enough to be worth compressing.
    let log = |device: &str| start(&device.repeat(100), 0);
    for (number, codec) in (1..).zip(codecs) {
        let producer = site.producer(&[("transactional.id", &site.name), ("compression.type", codec)]);
        producer.init_transactions(wait).unwrap();
        for device in ["aborted", codec] {
            producer.begin_transaction().unwrap();
            site.produce_with(&producer, &site.logs, [(0, log(device))]);
            if device == codec { producer.commit_transaction(wait) } else { producer.abort_transaction(wait) }.unwrap();
        }
        eventually(|| producer.client().fetch_watermarks(&site.logs, 0, wait).unwrap().1, 4 * number);
    }
    site.catch_up("logs");
    assert_eq!(site.committed(STARTS), codecs.map(log));
    let mut partition = TopicPartitionList::new();
    partition.add_partition(&site.logs, 0);
    let shown =
        site.consumer(&site.output("terrace.logs"), "read_committed").committed_offsets(partition, wait).unwrap();
    assert_eq!(shown.elements()[0].offset(), Offset::Offset(20));
}

#[test]
fn an_output_that_the_broker_would_refuse_is_a_dead_letter() {
    let site = Site::new("");
    site.create_topic(&site.logs, 1, &[("max.message.bytes", "9000000")]);
    site.create_topic(&site.output(STARTS), 1, &[("max.message.bytes", "20000")]);
    let mut random = fastrand::Rng::with_seed(1);
    let mut log = |bytes| {
        start("a", 0).replace("{}", &format!("\"{}\"", (0..bytes).map(|_| random.alphanumeric()).collect::<String>()))
    };
    site.produce(&site.logs, [19_500, 19_500, 20_000, 3_000_000, 10].map(|bytes| (0, log(bytes))));
    site.catch_up("logs");
    assert_eq!(site.committed(STARTS).len(), 3);
    assert_eq!(
        site.committed("terrace_dead_letters").iter().filter(|letter| letter.contains("output_too_large")).count(),
        1 + 4
    );
}

#[test]
fn a_partition_that_appears_is_read_from_its_start() {
    let site = started_site();
    let _daemon = site.spawn("run --only logs").when_ready();
    site.grow_topic(&site.logs, 2);
    site.produce(&site.logs, [(1, start("b", 0))]);
    eventually(|| site.committed(STARTS), [start("a", 0), start("b", 0)]);
}
