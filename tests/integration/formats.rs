//! What an earlier version stored, a later one must still open. Each folder of `tests/formats` holds all that one
//! version left behind, and is never changed. `TERRACE_RECORD_FORMAT=2` records a new folder before the test reads it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rdkafka::Message;
use rdkafka::producer::{BaseRecord, Producer};
use serde_json::{Value, json};

use crate::harness::{Ran, Site};

/// 2024-06-15 00:00 in the default zone, in epoch seconds.
const MIDNIGHT: i64 = 1_718_380_800;
/// Stands for a site's name, and is as long.
const PLACEHOLDER: &str = "t_fixture";
const TOPICS: [&str; 5] =
    ["terrace.logs.state", "terrace.facts.state", "terrace.logs.inbox", "terrace_dead_letters", "terrace.facts.inbox"];
const CONFIG: &str = "output.partitions = 1
    facts.preset = false
    facts.rules.shipped.source = 'parcel'
    facts.rules.shipped.join.sale = { source = 'sale', on = 'sale.id = sale_id', within = '1m' }
    facts.rules.shipped.columns = ['id', 'sale.city']
    facts.lookups.words = { source = 'word', columns = ['name'] }
    facts.rules.said = { source = 'say', lookup.w = { table = 'words', on = 'w.id = id' }, columns = ['w.name'] }
    dimensions.preset = false
    dimensions.tables.dim_sale = { source = 'sale', columns = ['id', 'city'], types.id = 'integer' }";

fn site(config: &str) -> Site {
    let site = Site::new(&format!("{CONFIG}\n{config}"));
    [&site.logs, &site.changes].iter().for_each(|topic| site.create_topic(topic, 1, &[]));
    site
}

fn entry(device: &str, second: i64) -> (i32, String) {
    (0, json!({"common": {"mid": device, "is_new": "1"}, "page": {}, "ts": (MIDNIGHT + second) * 1000}).to_string())
}

fn change(table: &str, kind: &str, second: i64, data: Value) -> (i32, String) {
    let change =
        json!({"database": "shop", "table": table, "type": kind, "ts": MIDNIGHT + second, "xid": second, "data": data});
    (0, change.to_string())
}

fn sale() -> (i32, String) {
    change("sale", "insert", 1, json!({"id": 1, "city": "Wuhan"}))
}

fn renamed(bytes: &[u8], old: &str, new: &str) -> Vec<u8> {
    let mut renamed = bytes.to_vec();
    memchr::memmem::find_iter(bytes, old).for_each(|at| renamed[at..at + old.len()].copy_from_slice(new.as_bytes()));
    renamed
}

/// Imports a first day and a word, and erases a device and a sale, each with this number.
fn import_and_erase(site: &Site, number: u8) {
    std::fs::write(site.path("days.csv"), format!("device,first_day\nold{number},2020-01-01")).unwrap();
    std::fs::write(site.path("words.jsonl"), json!({"id": number, "name": number}).to_string()).unwrap();
    site.run("import first-days days.csv");
    site.run("import lookup words words.jsonl");
    site.run(&format!("erase device gone{number} --yes"));
    site.run(&format!("erase key dim_sale {number} --yes"));
}

/// Leaves an open window, an undecided entry, a waiting page, half a join, a paused rule's change and dead letters.
/// Each kind of order is left both obeyed and waiting.
fn record(folder: &Path) {
    let site = site("");
    let without_device = entry("d", 40).1.replace("mid", "uid");
    site.produce(&site.logs, [entry("a", 1), entry("b", 2), entry("c", 6), (0, without_device)]);
    let (moved, bad) = (json!({"id": 1, "city": "Xi'an"}), json!({"id": "none"}));
    site.produce(&site.changes, [sale(), change("sale", "update", 2, moved), change("sale", "insert", 3, bad)]);
    site.run("run --until-caught-up");
    import_and_erase(&site, 2);
    site.run("pause said");
    site.run("run --until-caught-up");
    site.produce(&site.changes, [change("say", "insert", 4, json!({"id": 2}))]);
    site.run("run --until-caught-up");
    let obeyed =
        TOPICS.map(|topic| if topic.ends_with("inbox") { site.messages(&site.output(topic)).len() } else { 0 });
    import_and_erase(&site, 3);
    site.run("resume said");
    site.configure(&format!("{CONFIG}\nlogs.fields.device = 'common.uid'"));
    site.run("dead-letters resend --in topic");
    std::fs::create_dir(folder).unwrap();
    for (topic, obeyed) in TOPICS.into_iter().zip(obeyed) {
        let encode = |bytes: Option<&[u8]>| bytes.map(|bytes| STANDARD.encode(renamed(bytes, &site.name, PLACEHOLDER)));
        let messages = site.messages(&site.output(topic));
        let lines = messages[obeyed..]
            .iter()
            .map(|message| json!([encode(message.key()), encode(message.payload())]).to_string() + "\n");
        std::fs::write(folder.join(format!("{topic}.jsonl")), String::from_iter(lines)).unwrap();
    }
    let dump = Command::new("pg_dump").args(["--inserts", "--no-owner", &site.url()]).output().unwrap().stdout;
    let dump = String::from_utf8(dump).unwrap().replace(&site.name, PLACEHOLDER);
    let statements = dump.lines().filter(|line| !line.is_empty() && !line.starts_with(['\\', '-']));
    std::fs::write(folder.join("database.sql"), Vec::from_iter(statements).join("\n") + "\n").unwrap();
}

fn write(site: &Site, topic: &str, records: impl IntoIterator<Item = [Option<Vec<u8>>; 2]>) {
    let (producer, topic) = (site.producer(&[]), site.output(topic));
    for [key, value] in records {
        producer.send(BaseRecord { key: key.as_ref(), payload: value.as_ref(), ..BaseRecord::to(&topic) }).unwrap();
    }
    producer.flush(Duration::from_secs(30)).unwrap();
}

fn load(folder: &Path) -> Site {
    let site = site("");
    for topic in TOPICS {
        let policy = if topic.ends_with("state") { "compact" } else { "delete" };
        site.create_topic(&site.output(topic), 1, &[("cleanup.policy", policy)]);
        let decode =
            |text: Option<String>| text.map(|text| renamed(&STANDARD.decode(text).unwrap(), PLACEHOLDER, &site.name));
        let lines = std::fs::read_to_string(folder.join(format!("{topic}.jsonl"))).unwrap();
        write(&site, topic, lines.lines().map(|line| serde_json::from_str::<[_; 2]>(line).unwrap().map(decode)));
    }
    site.sql(&std::fs::read_to_string(folder.join("database.sql")).unwrap().replace(PLACEHOLDER, &site.name));
    site
}

fn formats() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats")
}

#[test]
fn every_stored_format_is_still_opened() {
    std::env::var("TERRACE_RECORD_FORMAT").into_iter().for_each(|format| record(&formats().join(format)));
    for folder in std::fs::read_dir(formats()).unwrap() {
        let site = load(&folder.unwrap().path());
        let letters = site.run("dead-letters list");
        assert!(letters.contains("bad_value") && letters.contains("no_device"), "{letters}");
        // The inputs are new topics. The waiting orders go first.
        site.run("run --until-caught-up --accept-gaps");
        site.produce(&site.logs, [entry("a", 8), entry("a", 86_400), entry("b", 86_500)]);
        site.produce(&site.logs, ["old2", "old3", "gone2", "gone3"].map(|device| entry(device, 86_501)));
        site.produce(&site.changes, [2, 3].map(|id| change("sale", "insert", 8, json!({"id": id, "city": "erased"}))));
        site.produce(&site.changes, [change("say", "insert", 8, json!({"id": 3}))]);
        let parcel = change("parcel", "insert", 9, json!({"id": 7, "sale_id": 1}));
        site.produce(&site.changes, [sale(), parcel, change("other", "insert", 900, json!({}))]);
        site.run("run --until-caught-up");

        let pages = site.committed("dwd_traffic_page_log");
        assert!(!pages.concat().contains("gone"), "{pages:?}");
        assert_eq!(site.committed("said"), [r#"{"name":2,"ts":1718380804000}"#, r#"{"name":3,"ts":1718380808000}"#]);
        let flagged = pages.iter().filter(|log| log.contains(r#""is_new":"0""#)).count();
        let sums = site.committed("dws_traffic_page_view_window").concat();
        assert!(sums.contains(r#""pv_ct":4,"sv_ct":4,"uv_ct":3,"uj_ct":4"#), "{sums}");
        assert_eq!(flagged, 4);
        assert_eq!(site.committed("shipped"), [r#"{"id":7,"city":"Wuhan","ts":1718380809000}"#]);
        assert_eq!(site.sql("SELECT id, city FROM dim.dim_sale"), ["1|Xi'an"]);
        // The order was obeyed, and this config refuses its log again.
        assert_eq!(
            site.committed("terrace_dead_letters").iter().filter(|letter| letter.contains("no_device")).count(),
            2
        );
    }
}

#[test]
fn every_newer_format_is_refused() {
    let site = load(&formats().join("1"));
    let refuses = |arguments: &str| {
        let Ran { code, said } = site.spawn(arguments).wait();
        assert!(code == Some(78) && said.contains("newer"), "{arguments}: {code:?}: {said}");
    };
    let run = |pipeline| format!("run --until-caught-up --accept-gaps --only {pipeline}");
    let newer =
        |topic| write(&site, topic, [[&b"_checkpoint"[..], br#"{"format":99}"#].map(|part| Some(part.to_vec()))]);
    [TOPICS[1], TOPICS[2], TOPICS[3]].into_iter().for_each(newer);
    refuses(&run("logs"));
    refuses(&run("facts"));
    // Anyone may write to that topic, so one letter stops nothing.
    assert!(site.run("dead-letters list").contains("run the newer terrace"));
    site.sql("UPDATE terrace.targets SET state = jsonb_set(state, '{format}', '99')");
    refuses(&run("dimensions"));
    site.sql("INSERT INTO terrace._migrations VALUES (9999, 'to come', now(), true, '', 0)");
    refuses("migrate");
}
