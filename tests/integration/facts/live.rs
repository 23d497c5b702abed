//! Rules and fills that come from the database, and what happens when there is none.

use crate::harness::{Site, eventually};

fn insert(site: &Site, table: &str, data: &str) {
    let change = format!(r#"{{"database":"gmall","table":"{table}","type":"insert","ts":1700000000,"data":{data}}}"#);
    site.produce(&site.changes, [(0, change)]);
}

fn register(site: &Site, id: u32) {
    insert(site, "user_info", &format!(r#"{{"id":{id},"name":"n"}}"#));
}

fn registered(site: &Site) -> Vec<String> {
    site.committed("dwd_user_register").iter().map(|fact| fact.replace(r#","ts":1700000000000"#, "")).collect()
}

#[test]
fn rows_are_followed_live_outlast_an_outage_and_are_waited_for_at_a_start() {
    let site = Site::alone("");
    site.create_topic(&site.changes, 1, &[]);
    let daemon = site.spawn("run --only facts").when_ready();
    register(&site, 1);
    eventually(|| registered(&site).len(), 1);
    site.sql(
        "INSERT INTO terrace.table_process_dwd (source_table, source_type, sink_table, sink_columns)
         VALUES ('user_info', 'insert', 'dwd_user_register', 'id,name'), ('visit', 'insert', 'dwd_visit', 'id')",
    );
    eventually(|| daemon.said().contains("the rules have changed"), true);
    insert(&site, "visit", r#"{"id":9}"#);
    site.servers("crash", "postgres");
    register(&site, 2);
    eventually(|| registered(&site).len(), 2);
    assert_eq!(site.committed("dwd_visit").len(), 1);

    assert_eq!(daemon.terminate().code, Some(0));
    register(&site, 3);
    let daemon = site.spawn("run --only facts");
    eventually(|| daemon.readiness().1.contains("facts: waiting"), true);
    site.servers("revive", "postgres");
    eventually(
        || registered(&site),
        [r#"{"id":1,"create_time":null}"#, r#"{"id":2,"name":"n"}"#, r#"{"id":3,"name":"n"}"#],
    );
    assert_eq!(site.sql("SELECT count(*) FROM terrace.rule_changes WHERE rules_table = 'table_process_dwd'"), ["2"]);
}

fn expect_comment(site: &Site, name: &str) {
    insert(site, "comment_info", r#"{"id":1,"appraise":"1201"}"#);
    let comment = format!(r#"{{"id":1,"appraise":"1201","appraise_name":"{name}","ts":1700000000000}}"#);
    eventually(|| site.committed("dwd_interaction_comment_info"), [comment]);
}

#[test]
fn a_look_up_is_filled_from_the_current_rows_of_a_table() {
    let site = Site::new("facts.idle = '1ms'\nfacts.lookups.base_dic.fill_table = 'public.Words'");
    site.create_topic(&site.changes, 1, &[]);
    site.sql(
        r#"CREATE TABLE "Words" (dic_code int, dic_name text, is_current boolean);
           INSERT INTO "Words" VALUES (1201, 'good', true), (1201, 'former', false)"#,
    );
    let _daemon = site.spawn("run --only facts").when_ready();
    expect_comment(&site, "good");
}

#[test]
fn facts_need_no_database_and_a_file_fills_a_look_up() {
    let site = Site::new("facts.idle = '1ms'\nfacts.lookups.base_dic.fill_file = 'words.jsonl'");
    site.create_topic(&site.changes, 1, &[]);
    std::fs::write(site.path("words.jsonl"), r#"{"dic_code":"1201","dic_name":"fine"}"#).unwrap();
    let _daemon = site.spawn_without_database("run --only facts").when_ready();
    expect_comment(&site, "fine");
}
