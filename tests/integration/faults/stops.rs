//! Stops that shards, environments and floods bring about, and that their remedies work.

use serde_json::json;

use crate::harness::{Ran, Site};

const STARTS: &str = "dwd_traffic_start_log";

/// Thirty devices that claim to be new.
fn claims(day: i64) -> impl Iterator<Item = (String, String)> {
    (0..30).map(|device| format!("d{device}")).map(move |device| {
        let log =
            json!({"common": {"mid": device, "is_new": "1"}, "start": {}, "ts": 1_718_380_800_000 + day * 86_400_000});
        (device, log.to_string())
    })
}

/// How many claims were believed, and how many not.
fn flags(site: &Site) -> (usize, usize) {
    let logs = site.committed(STARTS);
    let believed = logs.iter().filter(|log| log.contains(r#""is_new":"1""#)).count();
    (believed, logs.len() - believed)
}

#[track_caller]
fn assert_stops(site: &Site, arguments: &str, cause: &str) {
    let Ran { code, said } = site.spawn(arguments).wait();
    assert!(code == Some(78) && said.contains(cause), "{code:?}: {said}");
}

#[test]
fn shards_refuse_input_that_is_not_keyed_by_device_before_any_wrong_flag() {
    let site = Site::new("shards = 3");
    site.create_topic(&site.logs, 3, &[]);
    site.produce_keyed(&site.logs, claims(0));
    site.catch_up("logs");
    site.produce(&site.logs, (0..3).cycle().zip(claims(1).map(|(_, log)| log)));
    assert_stops(&site, "run --only logs --until-caught-up", "set shards = 1 and run `terrace reshard`");
    assert_eq!(flags(&site), (30, 0));
    site.configure("");
    site.run("reshard --yes");
    site.catch_up("logs");
    assert_eq!(flags(&site), (30, 30));
}

#[test]
fn a_layout_changes_only_by_a_reshard_that_has_finished() {
    let site = Site::new("");
    site.create_topic(&site.logs, 3, &[]);
    site.produce_keyed(&site.logs, claims(0));
    site.catch_up("logs");
    site.configure("shards = 2");
    assert_stops(&site, "reshard --yes", "2 shards cannot share");
    site.configure("shards = 3");
    let killed = site.launch(site.command("reshard --yes").env("TERRACE_FAIL_AT", "checkpoint_written")).wait();
    assert_eq!(killed.code, Some(137));
    assert_stops(&site, "run --only logs --until-caught-up", "run `terrace reshard`");
    site.run("reshard --yes");
    assert!(site.run("reshard --yes").contains("nothing to move"));
    site.produce_keyed(&site.logs, claims(1));
    site.catch_up("logs");
    assert_eq!(flags(&site), (30, 30));
}

#[test]
fn two_environments_cannot_share_one_state() {
    let site = Site::new("");
    std::fs::write(site.path("staging.toml"), "").unwrap();
    let daemon = site.spawn("run --only logs,dimensions").when_ready();
    let staging = "--env staging run --until-caught-up --only";
    for pipeline in ["logs", "dimensions"] {
        assert_stops(&site, &format!("{staging} {pipeline}"), "belongs to the environment \"development\"");
    }
    assert_eq!(daemon.terminate().code, Some(0));
    for pipeline in ["logs", "dimensions"] {
        assert_stops(&site, &format!("{staging} {pipeline}"), "--accept-environment");
    }
    site.run(&format!("{staging} logs,dimensions --accept-environment"));
    assert_stops(&site, "run --only logs,dimensions", "belongs to the environment \"staging\"");
}

#[test]
fn a_flood_of_bad_records_stops_each_pipeline_until_it_is_let_through() {
    let site = Site::new("");
    for topic in [&site.logs, &site.changes] {
        site.create_topic(topic, 1, &[]);
        site.produce(topic, std::iter::repeat_n((0, r#"{"new":"layout"}"#), 6000));
    }
    for pipeline in ["logs", "facts", "dimensions"] {
        assert_stops(&site, &format!("run --until-caught-up --only {pipeline}"), "max_dead_letter_percent = 100");
    }
    assert!(site.committed("terrace_dead_letters").len() < 10_000);
    site.configure("max_dead_letter_percent = 100");
    site.run("run --until-caught-up");
    assert_eq!(site.committed("terrace_dead_letters").len(), 12_000);
    assert_eq!(site.sql("SELECT count(*) FROM terrace.dead_letters"), ["6000"]);
}

#[test]
fn facts_and_dimensions_skip_no_lost_input_until_told_to() {
    let site = Site::new("");
    let register = |ids: &[u32]| {
        let row = |id| json!({"database": "gmall", "table": "user_info", "type": "insert", "ts": 1_700_000_000, "data": {"id": id}});
        site.produce(&site.changes, ids.iter().map(|id| (0, row(id).to_string())));
    };
    let stop_and_accept = |cause| {
        for pipeline in ["facts", "dimensions"] {
            assert_stops(&site, &format!("run --until-caught-up --only {pipeline}"), cause);
        }
        site.catch_up("facts,dimensions --accept-gaps");
    };
    site.create_topic(&site.changes, 1, &[]);
    register(&[1]);
    site.catch_up("facts,dimensions");
    register(&[2, 3]);
    site.delete_records_before(&site.changes, 0, 2);
    stop_and_accept("were deleted unread");
    site.delete_topic(&site.changes);
    site.create_topic(&site.changes, 1, &[]);
    register(&[4, 5, 6, 7]);
    stop_and_accept("created again");
    assert_eq!(site.sql("SELECT string_agg(id::text, '' ORDER BY id) FROM dim.dim_user_info"), ["134567"]);
    assert_eq!(site.committed("dwd_user_register").len(), 6);
}
