//! Rules that change while the daemon runs, and what readers are told.

use sqlx::postgres::PgListener;

use super::{insert, maxwell, site};
use crate::harness::{Site, eventually};

fn add_rule(site: &Site, source: &str, target: &str, columns: &str) {
    site.sql(&format!("INSERT INTO terrace.table_process (source_table, sink_table, sink_columns) VALUES ('{source}', '{target}', '{columns}')"));
}

fn status(site: &Site, table: &str) -> String {
    site.sql(&format!("SELECT status, detail FROM terrace.dimensions WHERE table_name = '{table}'")).concat()
}

#[test]
fn a_new_table_and_a_new_column_are_filled_from_the_topic() {
    let site = site("");
    site.sql("INSERT INTO terrace.table_process (source_table, sink_table, sink_columns, history) VALUES ('t', 'early', 'id,v', true)");
    let _daemon = site.spawn("run --only dimensions");
    insert(
        &site,
        "t",
        1,
        &[
            r#"{"id":1,"v":"a","w":1}"#,
            r#"{"id":1,"v":"b","w":2}"#,
            r#"{"id":1,"v":"b","w":3}"#,
            r#"{"id":2,"v":"c","w":4}"#,
        ],
    );
    eventually(|| site.try_sql("SELECT count(*) FROM dim.early"), ["3"]);

    site.sql("INSERT INTO terrace.table_process (source_table, sink_table, sink_columns, history) VALUES ('t', 'late', 'id,v', true)");
    eventually(
        || site.try_sql("SELECT * FROM dim.late ORDER BY id, _version"),
        site.sql("SELECT * FROM dim.early ORDER BY id, _version"),
    );

    site.sql("UPDATE terrace.table_process SET sink_columns = 'id,v,w' WHERE sink_table = 'early'");
    let versions = || site.try_sql("SELECT id, v, w FROM dim.early ORDER BY id, _version");
    eventually(versions, ["1|a|∅", "1|b|3", "2|c|4"]);
    insert(&site, "t", 5, &[r#"{"id":2,"v":"c","w":5}"#]);
    eventually(versions, ["1|a|∅", "1|b|3", "2|c|4", "2|c|5"]);
    eventually(|| status(&site, "early"), "running|∅");
}

#[test]
fn no_edit_or_removal_drops_anything_and_each_is_recorded() {
    let site = site("");
    add_rule(&site, "t", "d", "id,v");
    let _daemon = site.spawn("run --only dimensions");
    insert(&site, "t", 1, &[r#"{"id":1,"v":"a"}"#]);
    let rows = || site.try_sql("SELECT * FROM dim.d ORDER BY id");
    eventually(rows, ["1|a"]);
    site.sql("UPDATE terrace.table_process SET history = true");
    eventually(|| status(&site, "d").contains("needs a new target"), true);
    site.sql("DELETE FROM terrace.table_process");
    eventually(|| status(&site, "d"), "stopped|it has no rule");
    insert(&site, "t", 2, &[r#"{"id":2,"v":"b"}"#]);
    add_rule(&site, "t", "d", "id");
    eventually(rows, ["1|a", "2|∅"]);
    site.sql("TRUNCATE terrace.table_process");
    assert_eq!(
        site.sql("SELECT changed_by, operation, old_rule ->> 'sink_columns', new_rule ->> 'history' FROM terrace.rule_changes ORDER BY id"),
        ["postgres|insert|∅|∅", "postgres|update|id,v|true", "postgres|delete|id,v|∅", "postgres|insert|∅|∅", "postgres|truncate|id|∅"]
    );
}

#[test]
fn a_broken_rule_is_reported_and_harms_no_other() {
    let (site, long) = (site("dimensions.tables.own = { source = 'shop.t_??', columns = ['id'] }"), "x".repeat(64));
    add_rule(&site, "t_01", &long, "id");
    add_rule(&site, "t_01", "own", "id,v");
    add_rule(&site, "misspelt", "corrected", "id");
    insert(&site, "t_01", 1, &[r#"{"id":1}"#]);
    insert(&site, "t_02", 2, &[r#"{"id":2}"#]);
    site.produce(&site.changes, [(1, "not JSON")]);
    site.catch_up("dimensions");
    assert_eq!(site.sql("SELECT * FROM dim.own ORDER BY id"), ["1", "2"]);
    assert!(
        status(&site, &long).contains("63 bytes")
            && status(&site, "own (row of table_process)").starts_with("broken|both the config")
    );
    assert_eq!(status(&site, "corrected"), "no rows yet|∅");

    site.sql("DELETE FROM terrace.table_process WHERE sink_table <> 'corrected'; UPDATE terrace.table_process SET source_table = 't_02'");
    site.catch_up("dimensions");
    assert_eq!(
        site.sql("SELECT table_name, status FROM terrace.dimensions ORDER BY 1"),
        ["corrected|running", "own|running"]
    );
    assert_eq!(site.sql("SELECT rule, reason, original FROM terrace.dead_letters"), ["_unreadable|not_json|not JSON"]);
}

#[test]
fn a_table_says_that_it_is_partial_until_a_snapshot_fills_it() {
    let site = site("dimensions.tables.d = { source = 't', columns = ['id'] }");
    insert(&site, "t", 1, &[r#"{"id":1}"#, r#"{"id":2}"#]);
    site.delete_records_before(&site.changes, 0, 1);
    site.catch_up("dimensions");
    assert!(status(&site, "d").starts_with("partial|the input had lost its beginning"));
    let snapshot = [("start", "{}"), ("insert", r#"{"id":1}"#), ("insert", r#"{"id":2}"#), ("complete", "{}")];
    site.produce(
        &site.changes,
        snapshot.map(|(step, row)| (0, maxwell("t", &format!("bootstrap-{step}"), 9, &format!(r#""data":{row}"#)))),
    );
    site.catch_up("dimensions");
    assert_eq!((status(&site, "d"), site.sql("SELECT count(*) FROM dim.d").concat()), ("running|∅".into(), "2".into()));
}

#[test]
fn topics_that_match_a_pattern_are_read_as_they_appear() {
    let site =
        site("changes.topics = ['^{name}_(db|cdc\\..*)']\ndimensions.tables.d = { source = 't', columns = ['id'] }");
    let _daemon = site.spawn("run --only dimensions").when_ready();
    let topic = format!("{}_cdc.t", site.name);
    site.create_topic(&topic, 1, &[]);
    site.produce(&topic, [(0, r#"{"before":null,"after":{"id":2},"op":"c"}"#)]);
    insert(&site, "t", 1, &[r#"{"id":1}"#]);
    eventually(|| site.try_sql("SELECT id FROM dim.d ORDER BY id"), ["1", "2"]);
}

#[test]
fn readers_learn_that_a_table_changed_and_how_complete_it_is() {
    let site = site(
        "dimensions.tables.d = { source = 't', columns = ['id'] }\ndimensions.tables.quiet = { source = 'q', columns = ['id'] }",
    );
    insert(&site, "t", 60, &[r#"{"id":1}"#]);
    insert(&site, "other", 120, &[r#"{"id":1}"#]);
    site.produce(&site.changes, [(1, maxwell("t", "bootstrap-insert", 9999, r#""data":{"id":2}"#))]);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut listener = PgListener::connect(&site.url()).await.unwrap();
        listener.listen("terrace_dimensions").await.unwrap();
        site.catch_up("dimensions");
        assert_eq!(listener.recv().await.unwrap().payload(), r#"{"schema":"dim","table":"d"}"#);
    });
    let complete = site.sql("SELECT table_name, complete_to, changed_at IS NULL FROM terrace.dimensions ORDER BY 1");
    assert_eq!(complete, ["d|1970-01-01 00:02:00+00|f", "quiet|1970-01-01 00:02:00+00|t"]);
}
