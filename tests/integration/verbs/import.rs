//! An import adds what is not known yet, and overwrites nothing.

use super::{change, fails, page_view, site};
use crate::harness::{Site, eventually};

const SHOPS: &str = "dimensions.preset = false
    dimensions.tables.shops = { source = 'shop', columns = ['id', 'name', 'code'], filter = \"name <> 'shut'\" }
    dimensions.tables.versions = { source = 'shop', columns = ['id', 'name', 'code'], history = true }\n";

fn shop(kind: &str, second: i64, id: u32, name: &str) -> (i32, String) {
    change("shop", kind, second, &format!(r#"{{"id":{id},"name":"{name}","code":"c"}}"#))
}

fn write(site: &Site, file: &str, text: &str) {
    std::fs::write(site.path(file), text).unwrap();
}

#[test]
fn an_import_beside_the_daemon_overwrites_no_change_and_may_run_twice() {
    let site = site(SHOPS);
    site.produce(&site.changes, [shop("insert", 0, 1, "live"), shop("delete", 1, 2, "gone")]);
    let _daemon = site.spawn("run --only dimensions").when_ready();
    let rows = || site.try_sql("SELECT * FROM dim.shops ORDER BY id");
    eventually(|| site.try_sql("SELECT count(*) FROM terrace.offsets WHERE next_offset = 2"), ["3"]);
    write(&site, "a.csv", "\u{feff}ID;Code;NAME\r\n1;;old\r\n2;;old\r\n3;007;\"a;\nb\"\r\n4;;shut\r\n");
    assert!(site.run("import dimension shops a.csv").contains("Added 1 of 4 rows"));
    assert!(site.run("import dimension shops a.csv").contains("Added 0 of 4 rows"));
    assert_eq!(rows(), ["1|live|c", "3|a;\nb|007"]);

    site.run("import dimension versions a.csv");
    site.produce(&site.changes, [shop("update", 2, 3, "new")]);
    eventually(rows, ["1|live|c", "3|new|c"]);
    let versions = || site.sql("SELECT id, code, valid_from = '-infinity' FROM dim.versions ORDER BY id, _version");
    eventually(versions, ["1|c|f", "3|007|t", "3|c|f", "4|∅|t"]);
    assert!(site.run("import dimension shops a.csv --as-of 2025-01-01").contains("Added 1 of 4 rows"));
}

#[test]
fn a_query_fills_a_new_table_which_then_starts_where_it_is_told() {
    let site = site(&format!("{SHOPS}start.dimensions = 'latest'"));
    site.produce(&site.changes, [shop("insert", 0, 1, "before the start")]);
    let import = |query: &str| site.launch(site.command("import dimension shops --query").arg(query)).wait();
    let ran =
        import("SELECT n AS id, '' AS name, nullif('\\N', repeat('\\N', n)) AS code FROM generate_series(1, 900) n;");
    assert!(ran.said.contains("Added 900 of 900 rows"), "{ran:?}");
    site.catch_up("dimensions");
    assert_eq!(site.sql("SELECT *, pg_typeof(id) FROM dim.shops WHERE id < 3"), ["1||∅|bigint", "2||\\N|bigint"]);
    let ran = import("DELETE FROM dim.shops RETURNING *");
    assert!(ran.code == Some(66) && ran.said.contains("read-only"), "{ran:?}");

    site.sql("ALTER TABLE dim.shops ADD CHECK (name <> 'rude')");
    for (rows, cause) in [
        ("901,a,\nx,b,", "a.csv, line 3: column \"id\": \"x\" is not a valid integer"),
        ("901,a,\n902,rude,", "a.csv, line 3: PostgreSQL: new row"),
        ("901,a,\n901,b,", "line 3: it has the key of line 2"),
        (",a,", "line 2: its key is null"),
    ] {
        write(&site, "a.csv", &format!("id,name,code\n{rows}"));
        fails(&site, "import dimension shops a.csv", 65, cause);
    }
    write(&site, "a.csv", "id,name\n901,a");
    fails(&site, "import dimension shops a.csv", 65, "no column \"code\"");
    fails(&site, "import dimension shop a.csv", 64, "did you mean \"shops\"");
    assert!(site.run("import dimension shops a.csv --without code").contains("Added 1 of 1"));
}

#[test]
fn first_days_and_look_up_rows_reach_the_tasks() {
    let site = site(
        "logs.event_time.enabled = false\nfacts.preset = false
        facts.lookups.words = { source = 'word', columns = ['name'] }
        facts.rules.said = { source = 'say', lookup.w = { table = 'words', on = 'w.id = id' }, columns = ['w.name'] }",
    );
    let word = |kind, id| change("word", kind, 0, &format!(r#"{{"id":{id},"name":"live"}}"#));
    let later = |second| change("other", "insert", second, "{}");
    site.produce(&site.changes, [word("insert", 1), word("delete", 2), later(9000)]);
    site.catch_up("facts");
    write(&site, "words.jsonl", &[1, 2, 3].map(|id| format!("{{\"ID\":{id},\"name\":\"old\"}}\n")).concat());
    site.run("import lookup words words.jsonl");
    write(&site, "days.csv", "MID,first_day\na,2024-06-14 23:59:59\nb,20240615\nc,1718380800000\nd,2020/1/31");
    site.run("import first-days days.csv");
    write(&site, "days.csv", "device,first_day\na,2024-06-15\n");
    site.run("import first-days days.csv");

    site.produce(&site.logs, ["a", "b", "c", "d"].map(|device| page_view(device, 1, 0)));
    let say = |id| change("say", "insert", 9001, &format!(r#"{{"id":{id}}}"#));
    site.produce(&site.changes, [say(1), say(2), say(3), later(9100)]);
    site.catch_up("logs,facts");
    let flags = [("a", 0), ("b", 1), ("c", 1), ("d", 0)];
    assert_eq!(site.committed("dwd_traffic_page_log"), flags.map(|(device, is_new)| page_view(device, is_new, 0).1));
    let names = ["\"live\"", "\"old\"", "null"];
    assert_eq!(site.committed("said"), names.map(|name| format!(r#"{{"name":{name},"ts":1718389801000}}"#)));

    write(&site, "days.csv", "device,first_day\na,soon\n");
    fails(&site, "import first-days days.csv", 65, "line 2: \"soon\" is not a day");
}
