//! A take-over leaves no gap and no overlap.

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use super::{change, fails, page_view, site};
use crate::harness::Site;

fn commit(site: &Site, group: &str, topic: &str, offset: i64) {
    let mut offsets = TopicPartitionList::new();
    offsets.add_partition_offset(topic, 0, Offset::Offset(offset)).unwrap();
    site.consumer(&site.output(group), "read_committed").commit(&offsets, CommitMode::Sync).unwrap();
}

#[test]
fn muted_logs_build_flags_and_visitors_and_give_nothing() {
    let site = site("start.emit.logs = 'group {name}_old'");
    let day = 86_400;
    site.produce(
        &site.logs,
        [page_view("a", 1, 0), (0, "junk".into()), page_view("b", 1, day), page_view("c", 1, day + 1)],
    );
    commit(&site, "old", &site.logs, 4);
    site.catch_up("logs");
    commit(&site, "old", &site.logs, 5);
    site.produce(&site.logs, [page_view("a", 1, day + 2), page_view("b", 1, day + 3), page_view("z", 1, day + 60)]);
    site.catch_up("logs");
    let (a, b) = (page_view("a", 0, day + 2).1, page_view("b", 1, day + 3).1);
    assert_eq!(site.committed("dwd_traffic_page_log"), [&*a, &*b, &*page_view("z", 1, day + 60).1]);
    assert_eq!(site.committed("dwd_traffic_unique_visitor_detail"), [&*a]);
    assert_eq!(site.committed("dwd_traffic_user_jump_detail"), [a, b]);
    let windows = site.committed("dws_traffic_page_view_window");
    assert!(windows.len() == 2 && windows.iter().all(|row| row.contains(r#""pv_ct":1,"#)), "{windows:?}");
    assert_eq!(site.committed("terrace_dead_letters"), [""; 0]);
}

#[test]
fn each_fact_begins_at_its_own_old_groups_offsets() {
    let rules = "output.partitions = 1\nfacts.preset = false
        facts.rules.placed = { source = 'line', columns = ['id'], join.o = { source = 'order', on = 'o.id = id', within = '9s' } }
        facts.rules.paid = { source = 'payment', join.p = { fact = 'placed', on = 'p.id = id', before = '30m' } }";
    let site = site("");
    let rows = [("order", 1), ("line", 1), ("payment", 1), ("order", 2), ("line", 2), ("line", 3), ("order", 3)];
    let rows = rows.into_iter().chain([("payment", 2), ("payment", 3)]).zip(0..);
    site.produce(
        &site.changes,
        rows.map(|((table, id), at)| change(table, "insert", at, &format!(r#"{{"id":{id}}}"#))),
    );
    site.produce(&site.changes, [change("other", "insert", 100, "{}")]);
    commit(&site, "placing", &site.changes, 6);
    commit(&site, "paying", &site.changes, 3);
    let emit = "start.emit.facts = 'group {name}_placing'\nstart.emit.paid = 'group {name}_paying'";
    site.configure(&format!("{rules}\n{emit}\nstart.facts = 'offsets {{name}}_db:0:4'"));
    fails(&site, "run --only facts", 78, "start.emit.paid is at offset 3");
    site.configure(&format!("{rules}\n{emit}\nstart.emit.payed = 'latest'"));
    fails(&site, "run --only facts", 78, "start.emit.payed names neither");

    site.configure(&format!("{rules}\n{emit}"));
    site.catch_up("facts");
    let ids = |topic| site.committed(topic).iter().map(|fact| &fact[6..7]).collect::<String>();
    // The old job had line 3 but not its order, so it cannot have written that fact.
    assert_eq!([ids("placed"), ids("paid")], ["3", "23"]);
}

#[test]
fn the_newer_gmall_example_gives_its_names_and_shapes() {
    let site = Site::new(include_str!("../../../config/examples/gmall-newer.toml"));
    site.run("mock --logs 3000 --changes 6000 --day 2024-06-15 --out in");
    site.run("replay --logs in/logs.jsonl --changes in/changes.jsonl --out out");
    let first = |topic: &str| {
        let text = std::fs::read_to_string(site.path(&format!("out/{}.jsonl", site.output(topic)))).unwrap();
        serde_json::from_str::<serde_json::Value>(text.lines().next().unwrap()).unwrap()
    };
    for (topic, key) in
        [("page", "page"), ("start", "start"), ("err", "err"), ("display", "pos_id"), ("action", "action_id")]
    {
        let log = first(&format!("dwd_traffic_{topic}"));
        assert!([key, "common", "ts"].iter().all(|key| log.get(key).is_some()), "{log}");
    }
    let rules = super::printed(&site, "rules --offline --json");
    let facts = rules.iter().filter(|rule| rule["kind"] == "fact").map(|rule| first(rule["name"].as_str().unwrap()));
    assert_eq!(facts.map(|fact| (fact["ts"].as_i64().unwrap() - super::DAY) / 86_400).collect::<Vec<_>>(), [0; 12]);
}
