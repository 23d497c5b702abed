//! Whatever is killed, and whenever, readers find exactly what an undisturbed run gives.

use std::collections::BTreeMap;
use std::time::Duration;

use terrace::mock::{self, Plan};

use crate::harness::{Daemon, Site, eventually};

/// Slices end in the middle of an order, and a pause between two of them must not pass for its end.
const CONFIG: &str = "facts.idle = '1h'";
const TOPICS: [&str; 18] = [
    "dwd_traffic_start_log",
    "dwd_traffic_page_log",
    "dwd_traffic_action_log",
    "dwd_traffic_display_log",
    "dwd_traffic_error_log",
    "dwd_trade_cart_add",
    "dwd_tool_coupon_get",
    "dwd_tool_coupon_order",
    "dwd_tool_coupon_use",
    "dwd_interaction_favor_add",
    "dwd_user_register",
    "dwd_interaction_comment_info",
    "dwd_trade_order_detail",
    "dwd_trade_order_cancel",
    "dwd_trade_order_payment_success",
    "dwd_trade_order_refund",
    "dwd_trade_refund_payment_success",
    "terrace_dead_letters",
];

/// Two days of traffic, so that flags depend on state, in slices to be sent one at a time.
struct Load {
    logs: Vec<(i32, String)>,
    changes: Vec<(i32, String)>,
    slices: usize,
}

impl Load {
    fn new(site: &Site, seed: u64, slices: usize) -> Self {
        site.create_topic(&site.logs, 3, &[]);
        site.create_topic(&site.changes, 3, &[]);
        let zone = jiff::tz::TimeZone::get("Asia/Shanghai").unwrap();
        let plans =
            [14, 15].map(|day| Plan { seed, day: jiff::civil::date(2024, 6, day), zone: zone.clone(), count: 6000 });
        let by_key = |record: mock::Mocked| (record.key.bytes().map(i32::from).sum::<i32>() % 3, record.value);
        let mut changes: Vec<_> = plans.iter().flat_map(mock::changes).map(by_key).collect();
        let bad =
            r#"{"database":"gmall","table":"sku_info","type":"insert","ts":1718294400,"data":{"id":0,"price":"free"}}"#;
        changes
            .iter_mut()
            .skip(500)
            .step_by(1000)
            .zip([bad, "not JSON"].iter().cycle())
            .for_each(|(change, bad)| change.1 = bad.to_string());
        Self { logs: plans.iter().flat_map(mock::logs).map(by_key).collect(), changes, slices }
    }

    fn send(&self, site: &Site, slice: usize) {
        for (topic, records) in [(&site.logs, &self.logs), (&site.changes, &self.changes)] {
            site.produce(
                topic,
                records.chunks(records.len().div_ceil(self.slices)).nth(slice).unwrap().iter().cloned(),
            );
        }
    }

    /// Finishes the site's work, and compares it with one run over the same input.
    fn assert_same_as_undisturbed(self, site: &Site, seed: u64) {
        let finish = |site: &Site| {
            let next_day = r#"{"database":"gmall","table":"other","type":"insert","ts":1718470800,"data":{}}"#;
            site.produce(&site.changes, (0..3).map(|partition| (partition, next_day)));
            site.run("run --until-caught-up");
        };
        finish(site);
        let calm = site.sibling(CONFIG);
        Self::new(&calm, seed, 1).send(&calm, 0);
        finish(&calm);
        let (actual, expected) = (results(site), results(&calm));
        assert_eq!(actual.keys().collect::<Vec<_>>(), expected.keys().collect::<Vec<_>>());
        for (name, expected) in expected {
            assert!(!expected.is_empty(), "{name} is empty");
            assert_eq!(actual[&name].len(), expected.len(), "{name}");
            assert_eq!(
                actual[&name].iter().zip(&expected).find(|(actual, expected)| actual != expected),
                None,
                "{name}"
            );
        }
    }
}

fn results(site: &Site) -> BTreeMap<String, Vec<String>> {
    let topics = TOPICS
        .map(|topic| (topic.into(), site.committed(topic).iter().map(|value| value.replace(&site.name, "")).collect()));
    let tables = site.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'dim'");
    assert_eq!(tables.len(), 15);
    let tables = tables
        .into_iter()
        .map(|table| (table.clone(), site.sql(&format!("SELECT t::text FROM dim.{table} t ORDER BY 1"))));
    let letters =
        site.sql("SELECT rule, reason, source_partition, source_offset FROM terrace.dead_letters ORDER BY 1, 2, 3, 4");
    topics.into_iter().chain(tables).chain([("terrace.dead_letters".into(), letters)]).collect()
}

#[test]
fn sigkill_at_random_moments_loses_and_doubles_nothing() {
    let (site, mut random) = (Site::new(CONFIG), fastrand::Rng::with_seed(7));
    let load = Load::new(&site, 1, 24);
    for life in 0..12 {
        load.send(&site, 2 * life);
        let mut daemon = site.spawn("run");
        // Two lives in three are killed at work, and the third while it restores.
        if life % 3 != 2 {
            daemon = daemon.when_ready();
        }
        std::thread::scope(|scope| {
            let pause = Duration::from_millis(random.u64(0..300));
            scope.spawn(move || {
                std::thread::sleep(pause);
                drop(daemon);
            });
            load.send(&site, 2 * life + 1);
        });
    }
    load.assert_same_as_undisturbed(&site, 1);
}

fn wait_for(daemon: &Daemon, pipeline_says: &str) {
    eventually(|| daemon.readiness().1.contains(pipeline_says), true);
}

#[test]
fn broker_and_database_restarts_are_waited_out() {
    let site = Site::alone(CONFIG);
    let load = Load::new(&site, 2, 5);
    let mut daemon = site.spawn("run").when_ready();
    for (slice, server) in ["kafka", "postgres", "kafka", "postgres"].into_iter().enumerate() {
        load.send(&site, slice);
        site.servers("crash", server);
        if slice < 2 {
            wait_for(&daemon, if server == "kafka" { "logs: waiting" } else { "dimensions: waiting" });
        }
        site.servers("revive", server);
        daemon = daemon.when_ready();
    }
    load.send(&site, 4);
    assert_eq!(daemon.terminate().code, Some(0));
    load.assert_same_as_undisturbed(&site, 2);
}

#[test]
fn logs_and_facts_flow_while_the_database_is_down() {
    let site = Site::alone(CONFIG);
    let load = Load::new(&site, 4, 4);
    let daemon = site.spawn("run").when_ready();
    site.servers("crash", "postgres");
    load.send(&site, 0);
    eventually(
        || ["dwd_traffic_start_log", "dwd_trade_cart_add"].map(|topic| site.committed(topic).is_empty()),
        [false; 2],
    );
    wait_for(&daemon, "dimensions: waiting");
    assert_eq!(daemon.readiness().0, 503);
    site.servers("revive", "postgres");
    daemon.when_ready();
}

#[test]
fn a_frozen_daemon_that_wakes_beside_its_successor_harms_nothing() {
    let site = Site::new(CONFIG);
    let load = Load::new(&site, 3, 3);
    let frozen = site.spawn("run").when_ready();
    load.send(&site, 0);
    frozen.signal("STOP");
    load.send(&site, 1);
    let successor = site.spawn("run");
    wait_for(&successor, "logs: running\nfacts: running");
    frozen.signal("CONT");
    load.send(&site, 2);
    eventually(|| frozen.said().contains("from the last commit"), true);
    drop((frozen, successor));
    load.assert_same_as_undisturbed(&site, 3);
}
