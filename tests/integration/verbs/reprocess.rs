//! A wrong rule is noticed, fixed and reprocessed, and the result is that of a run that was right all along.

use super::{change, fails, members, printed, site};
use crate::harness::{Site, eventually};

fn rules(filter: &str, kind: &str) -> String {
    let rule = format!("source = 'user', columns = ['id', 'level'], filter = '{filter}', types.level = '{kind}'");
    let right = "source = 'user', columns = ['id', 'level'], filter = 'id <> 3', types.level = 'integer'";
    format!(
        "dimensions.preset = false
        dimensions.tables.users = {{ {rule} }}\ndimensions.tables.versions = {{ {rule}, history = true }}
        dimensions.tables.right_users = {{ {right} }}\ndimensions.tables.right_versions = {{ {right}, history = true }}"
    )
}

fn user(kind: &str, second: i64, id: i64) -> (i32, String) {
    change("user", kind, second, &format!(r#"{{"id":{id},"level":{second}}}"#))
}

fn is_right(site: &Site, table: &str) -> bool {
    site.spawn(&format!("diff tables {table} right_{table}")).wait().code == Some(0)
}

#[test]
fn a_rebuilt_table_keeps_what_the_topic_has_lost_and_carries_on_live() {
    let site = site(&rules("id <> 3", "integer"));
    site.produce(&site.changes, (1..=5).map(|id| user("bootstrap-insert", 0, id)).chain([user("update", 1, 1)]));
    site.catch_up("dimensions");
    site.delete_records_before(&site.changes, 0, 6);
    site.configure(&rules("id <> 2", "integer"));
    let wrongly_taken = [1, 2, 3, 2, 6].into_iter().zip(2..).map(|(id, second)| user("update", second, id));
    site.produce(&site.changes, wrongly_taken.chain([user("delete", 8, 4), user("bootstrap-insert", 9, 7)]));
    site.catch_up("dimensions");
    fails(&site, "diff tables users right_users", 1, "Only in users: 1\n  {\"id\": 3, \"level\": 4}");
    assert!(!is_right(&site, "versions"));

    site.configure(&rules("id <> 3", "integer"));
    let _daemon = site.spawn("run --only dimensions").when_ready();
    site.sql("CREATE VIEW dim.seen WITH (security_barrier) AS TABLE dim.users; GRANT SELECT ON dim.users TO PUBLIC");
    fails(&site, "reprocess users", 64, "replaces users");
    let mut rebuilds = vec![site.spawn("reprocess users --yes"), site.spawn("reprocess versions --yes")];
    (10..40).for_each(|second| site.produce(&site.changes, [user("update", second, second % 3 + 6)]));
    rebuilds.drain(..).map(|rebuild| rebuild.wait()).for_each(|ran| assert_eq!(ran.code, Some(0), "{ran:?}"));
    site.produce(&site.changes, [user("insert", 50, 50)]);
    eventually(|| site.sql("SELECT id FROM dim.seen ORDER BY id"), ["1", "2", "5", "6", "7", "8", "50"]);
    eventually(|| [is_right(&site, "users"), is_right(&site, "versions")], [true, true]);
    let kept =
        "SELECT has_table_privilege('public', 'dim.users', 'SELECT'), reloptions FROM pg_class WHERE relname = 'seen'";
    assert_eq!(site.sql(kept), ["t|{security_barrier=true}"]);
    assert_eq!(site.sql("SELECT count(*) FROM pg_tables WHERE schemaname = 'dim'"), ["4"]);
}

#[test]
fn a_wrong_type_is_put_right_from_a_copy_or_from_scratch() {
    let site = site(&rules("id <> 3", "text"));
    site.produce(&site.changes, [user("insert", 1, 1), user("insert", 2, 2), user("update", 3, 1)]);
    site.catch_up("dimensions");
    let report = site.command("diff tables users dim.right_users --json").output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&report.stdout).unwrap();
    assert_eq!(report["fields"]["level"]["count"], 2);
    site.run("diff tables users right_users --loose");
    site.run("diff tables users right_users --ignore level");

    site.configure(&rules("id <> 3", "integer"));
    site.run("reprocess users --yes");
    site.run("reprocess versions --from-scratch --yes");
    assert!(is_right(&site, "users") && is_right(&site, "versions"));
    for (consent, code) in [("", 0), ("", 64), ("--yes", 0)] {
        let mut command = site.command(&format!("reprocess users --into earlier {consent} --to"));
        assert_eq!(command.arg(format!("offsets {}:0:2", site.changes)).output().unwrap().status.code(), Some(code));
    }
    assert_eq!(site.sql("SELECT * FROM dim.earlier ORDER BY id"), ["1|1", "2|2"]);
    site.run("erase key users 1 --yes");
    site.run("reprocess users --from-scratch --yes");
    assert_eq!(site.sql("SELECT id FROM dim.earlier UNION ALL SELECT id FROM dim.users"), ["2", "2"]);
    site.sql("CREATE TABLE dim.theirs (id int); ALTER TABLE dim.users ENABLE ROW LEVEL SECURITY");
    fails(&site, "reprocess users --into theirs", 78, "is no rebuild of users");
    fails(&site, "reprocess users --yes", 78, "row security");
    fails(&site, "reprocess users --to 1h", 64, "--into");
}

#[test]
fn ranges_that_meet_give_what_the_daemon_gave_even_if_they_are_killed() {
    let site = site("");
    site.run("mock --kafka --logs 4000 --changes 4000 --day 2024-06-15");
    site.produce(&site.changes, [change("other", "insert", 88_000, "{}")]);
    site.catch_up("logs,facts");
    let paid = "dwd_trade_order_payment_success";
    for (rule, input, topic) in [("logs", &site.logs, "dwd_traffic_page_log"), (paid, &site.changes, paid)] {
        let half = |option: &str| {
            let mut command = site.command(&format!("reprocess {rule} --prefix {option}_ --{option}"));
            command.arg(format!("offsets {input}:0:2000")).env("TERRACE__COMMIT_INTERVAL", "1ms");
            command
        };
        let killed = site.launch(&mut half("to"));
        eventually(|| site.spawn(&format!("tap to_{topic} -n 1")).wait().said.starts_with('{'), true);
        drop(killed);
        for run in ["to", "from"].map(|option| site.launch(&mut half(option))) {
            assert!(run.wait().said.contains("Done"));
        }
        let halves = ["to", "from"].map(|half| site.committed(&format!("{half}_{topic}")));
        let mut whole = halves.concat();
        whole.sort();
        assert!(halves.iter().all(|half| half.len() > 20) && whole == site.committed(topic), "{rule}");
    }
    let diff = format!("diff topics {} {}", site.output(paid), site.output(&format!("to_{paid}")));
    fails(&site, &diff, 1, "Only in");
    assert_eq!(members(&printed(&site, &format!("{diff} --to 2024-06-15T09:00 --json")), &["unequal"]), ["[0,0]"]);
    fails(&site, "reprocess logs", 64, "--prefix");
}
