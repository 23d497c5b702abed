//! What is erased leaves the database and the state, and nothing brings it back.

use std::collections::BTreeMap;
use std::process::Command;

use rdkafka::Message;

use super::{change, fails, page_view, site};
use crate::harness::{Site, eventually};

const RULES: &str = "facts.preset = false\ndimensions.preset = false
    dimensions.tables.users = { source = 'user', columns = ['id', 'name', 'age'], types.age = 'integer', history = true }
    dimensions.tables.names = { source = 'gmall.user', columns = ['name', 'id'], key = ['name'], rename.id = 'user_id' }
    facts.lookups.people = { source = 'user', columns = ['name'] }
    facts.rules.joined = { source = 'user', columns = ['name'], join.u = { source = 'x', on = 'u.id = id', after = '9h' } }
    facts.rules.met = { source = 'x', columns = ['u.name'], join.u = { source = 'user', on = 'u.id = id', before = '9h' } }";

fn user(kind: &str, second: i64, id: u32, name: &str, age: &str) -> (i32, String) {
    change("user", kind, second, &format!(r#"{{"id":{id},"name":"{name}","age":{age}}}"#))
}

/// Which of the names a dump of the database has.
fn dumped(site: &Site) -> [bool; 2] {
    let dump = Command::new("pg_dump").arg(site.url()).output().unwrap();
    assert!(dump.status.success(), "{}", String::from_utf8_lossy(&dump.stderr));
    ["Zhang", "Wang"].map(|name| String::from_utf8_lossy(&dump.stdout).contains(name))
}

/// Which of the names a state topic has once it is compacted.
fn kept(site: &Site, pipeline: &str) -> [bool; 2] {
    let records = site.messages(&site.output(&format!("terrace.{pipeline}.state")));
    let last: BTreeMap<_, _> = records.iter().map(|record| (record.key().unwrap(), record.payload())).collect();
    let bytes: Vec<u8> = last.into_iter().filter_map(|(key, value)| Some([key, value?].concat())).flatten().collect();
    ["Zhang", "Wang"].map(|name| String::from_utf8_lossy(&bytes).contains(name))
}

#[test]
fn an_erased_key_is_nowhere_after_a_rebuild_an_import_and_a_snapshot() {
    let site = site(RULES);
    let cut_short = user("update", 3, 7, "Zhang", "3").1.replace("}}", "");
    let changes = [user("insert", 0, 7, "Zhang", "1"), user("update", 1, 7, "Zhang San", "2"), (0, cut_short)];
    site.produce(&site.changes, changes);
    site.produce(&site.changes, [user("update", 4, 7, "Zhang", "\"old\""), user("insert", 5, 8, "Wang", "1")]);
    site.catch_up("facts,dimensions");
    fails(&site, "erase key users 7", 64, "from users: rows 2, dead letters 2");
    fails(&site, "erase key users 07 --yes", 78, "spells that key 7");
    assert_eq!([dumped(&site), kept(&site, "facts")], [[true, true]; 2]);

    site.run("erase key users 7 --yes");
    site.run("erase key people 7 --yes");
    assert_eq!(dumped(&site), [false, true]);
    site.catch_up("facts");
    site.sql("DROP TABLE dim.users");
    std::fs::write(site.path("a.csv"), "id,name,age\n7,Zhang,1\n").unwrap();
    site.run("import lookup people a.csv");
    site.produce(&site.changes, [user("bootstrap-insert", 6, 7, "Zhang", "1"), user("insert", 7, 7, "Zhang", "1")]);
    site.catch_up("facts,dimensions");
    assert!(site.run("import dimension users a.csv").contains("Passed over 1: the key was erased"));
    assert_eq!([dumped(&site), kept(&site, "facts")], [[false, true]; 2]);
    assert_eq!(site.sql("SELECT name FROM dim.users"), ["Wang"]);
}

#[test]
fn an_erased_device_leaves_the_state_for_good() {
    let site = site("");
    let passing = |second| [page_view("x", 1, second), page_view("y", 1, second)];
    site.produce(&site.logs, [page_view("Zhang", 1, 0), page_view("Wang", 1, 1)]);
    site.produce(&site.logs, passing(60));
    site.catch_up("logs");
    assert_eq!((kept(&site, "logs"), site.committed("dwd_traffic_unique_visitor_detail").len()), ([true, true], 2));
    fails(&site, "erase device Zhang", 64, "--yes");
    site.run("erase device Zhang --yes");
    site.catch_up("logs");

    std::fs::write(site.path("a.csv"), "device,first_day\nZhang,2020-01-01\n").unwrap();
    site.run("import first-days a.csv");
    site.produce(&site.logs, [page_view("Zhang", 1, 70), page_view("Wang", 1, 71)]);
    site.produce(&site.logs, passing(120));
    site.catch_up("logs");
    assert_eq!((kept(&site, "logs"), site.committed("dwd_traffic_unique_visitor_detail").len()), ([false, true], 4));
}

#[test]
fn dead_letters_leave_the_table_when_their_retention_ends() {
    let site = site("output.dead_letter_retention = '2d'\ndimensions.preset = false");
    site.produce(&site.changes, [(0, "old"), (0, "new")]);
    site.catch_up("dimensions");
    site.sql("UPDATE terrace.dead_letters SET written_at = now() - interval '1 day' * (3 - 2 * source_offset)");
    let _daemon = site.spawn("run --only dimensions");
    eventually(|| site.sql("SELECT original FROM terrace.dead_letters"), ["new"]);
}
