//! Where a first run begins.

use std::time::Duration;

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::producer::{BaseRecord, Producer};
use rdkafka::{Offset, TopicPartitionList};

use crate::harness::{Ran, Site};

/// Rows 0 to 3 in the first of two partitions, which reached Kafka a day apart from 2024-06-15 00:00 +08:00.
fn site(start: &str) -> Site {
    let site = Site::new(&format!("start = {{ facts = '{start}', dimensions = '{start}' }}"));
    site.create_topic(&site.changes, 2, &[("retention.ms", "-1")]);
    (0..4).for_each(|id| send(&site, id));
    site
}

fn send(site: &Site, id: i64) {
    let (producer, time) = (site.producer(&[]), 1_718_380_800 + id * 86_400);
    let change =
        format!(r#"{{"database":"gmall","table":"user_info","type":"insert","ts":{time},"data":{{"id":{id}}}}}"#);
    producer.client().fetch_metadata(Some(&site.changes), Duration::from_secs(30)).unwrap();
    producer.send(BaseRecord::<(), _>::to(&site.changes).partition(0).timestamp(time * 1000).payload(&change)).unwrap();
    producer.flush(Duration::from_secs(30)).unwrap();
}

#[test]
fn a_first_run_begins_where_it_is_told_and_a_checkpoint_always_wins() {
    for (start, expected) in [
        ("latest", "4"),
        ("2024-06-16 00:00+08:00", "1 2 3 4"),
        ("2030-01-01T00:00Z", "4"),
        ("group {name}", "2 3 4"),
        ("offsets {name}_db:0:3", "3 4"),
    ] {
        let (site, mut theirs) = (site(start), TopicPartitionList::new());
        theirs.add_partition_offset(&site.changes, 0, Offset::Offset(2)).unwrap();
        site.consumer(&site.name, "read_committed").commit(&theirs, CommitMode::Sync).unwrap();
        site.catch_up("facts,dimensions");
        send(&site, 4);
        site.configure("start = { facts = 'latest', dimensions = 'earliest' }");
        site.catch_up("facts,dimensions");
        let facts: Vec<String> = site.committed("dwd_user_register").iter().map(|fact| fact[6..7].into()).collect();
        assert_eq!(
            [facts.join(" "), site.sql("SELECT id FROM dim.dim_user_info ORDER BY id").join(" ")],
            [expected; 2],
            "{start}"
        );
    }
}

#[test]
fn a_start_that_cannot_be_found_is_refused() {
    for (start, cause) in [("group misspelt", "gives no offset for"), ("offsets {name}_db:0:9", "which holds 0 to 4")] {
        let site = site(start);
        let Ran { code, said } = site.spawn("run --only facts").wait();
        assert!(code == Some(78) && said.contains(cause), "{said}");
    }
}
