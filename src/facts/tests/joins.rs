use serde_json::{Value, json};

use super::shop::{EPOCH, NOTHING, Shop};
use crate::pipeline::LaneStatus::{Behind, CaughtUp};
use crate::pipeline::{Pace, Pipeline};
use crate::record::Record;

const SHOWN: &str = "id user_id coupon_id";
const UNMATCHED: &str = "unmatched dwd_trade_order_detail";

fn order(id: i64) -> Value {
    json!({"id": id, "user_id": 7})
}

fn detail(id: i64, order: i64) -> Value {
    json!({"id": id, "order_id": order, "sku_num": 3, "order_price": 19.9})
}

fn coupon(detail: i64) -> Value {
    json!({"id": 1, "order_detail_id": detail, "coupon_id": 5})
}

fn lanes(count: usize) -> Shop {
    Shop::with("", count, Vec::new(), Default::default())
}

#[test]
fn a_row_goes_out_once_and_whole_when_its_interval_has_passed() {
    let mut shop = Shop::new("");
    shop.insert(0, "order_detail", detail(11, 1));
    shop.insert(1, "order_info", order(1));
    shop.insert(10, "order_detail_coupon", coupon(11));
    shop.pass(12);
    assert_eq!(shop.take(SHOWN), NOTHING);
    shop.pass(13);
    assert_eq!(shop.take("id user_id coupon_id activity_id split_original_amount"), ["11 7 5 null 59.7"]);
    shop.finish();
    assert_eq!(shop.take(SHOWN), NOTHING);
}

#[test]
fn an_interval_includes_its_ends_and_what_stays_unmatched_is_a_dead_letter() {
    for (second, expected) in [(9, UNMATCHED), (10, "11 7 null"), (30, "11 7 null"), (31, UNMATCHED)] {
        let mut shop = Shop::new("");
        let mut changes = [(20, "order_detail", detail(11, 1)), (second, "order_info", order(1))];
        changes.sort_by_key(|change| change.0);
        changes.into_iter().for_each(|(second, table, row)| shop.insert(second, table, row));
        shop.pass(100);
        assert_eq!(shop.take(SHOWN), [expected], "{second}");
    }
}

#[test]
fn a_fact_that_builds_on_another_has_a_row_for_each_of_its_rows() {
    let mut shop = Shop::new("");
    shop.insert(0, "order_info", order(1));
    [11, 12].into_iter().for_each(|id| shop.insert(0, "order_detail", detail(id, 1)));
    let cancelled = json!({"id": 1, "order_status": "1003", "operate_time": "2023-11-15 06:13:21"});
    shop.change(0, 1, "update order_info", cancelled, json!({"order_status": "1001"}));
    shop.pass(20);
    assert_eq!(
        shop.driver.outbox.outputs().map(|output| output.key).collect::<Vec<_>>(),
        [&b"11"[..], b"12", b"1", b"1"]
    );
    assert_eq!(shop.take("id cancel_time"), ["11 null", "12 null", "11 2023-11-15 06:13:21", "12 2023-11-15 06:13:21"]);
}

#[test]
fn silence_lets_finished_orders_out_once_and_expires_nothing() {
    let mut shop = Shop::new("");
    shop.insert(0, "order_info", order(1));
    shop.insert(0, "order_detail", detail(11, 1));
    shop.insert(0, "order_detail", detail(21, 2));
    shop.fall_silent();
    assert_eq!(shop.take(SHOWN), ["11 7 null"]);
    shop.restart();
    shop.insert(1, "order_info", order(2));
    shop.insert(1, "order_detail_coupon", coupon(11));
    shop.fall_silent();
    assert_eq!(shop.take(SHOWN), ["21 7 null", "too_late dwd_trade_order_detail"]);
    shop.restart();
    shop.finish();
    assert_eq!(shop.take(SHOWN), NOTHING);
}

#[test]
fn a_partition_that_is_hours_behind_loses_no_match() {
    let mut shop = lanes(2);
    shop.insert(0, "order_detail", detail(11, 1));
    shop.insert(36_000, "other", json!({}));
    (0..10).for_each(|_| shop.tick(&[CaughtUp, Behind]));
    shop.change(1, 0, "insert order_info", order(1), Value::Null);
    shop.pass(36_000);
    assert_eq!(shop.take(SHOWN), ["11 7 null"]);
}

#[test]
fn a_stalled_partition_loses_no_match_while_the_others_are_silent_too() {
    let mut shop = lanes(2);
    shop.insert(0, "order_detail", detail(11, 1));
    shop.insert(36_000, "other", json!({}));
    (0..10).for_each(|_| shop.fall_silent());
    shop.change(1, 0, "insert order_info", order(1), Value::Null);
    shop.pass(36_000);
    assert_eq!(shop.take(SHOWN), ["11 7 null"]);
}

#[test]
fn a_partition_that_stays_silent_while_others_speak_is_not_waited_for() {
    let mut shop = lanes(2);
    shop.insert(0, "order_detail", detail(11, 1));
    for second in [100, 200] {
        shop.insert(second, "other", json!({}));
        shop.fall_silent();
    }
    assert_eq!(shop.take(SHOWN), [UNMATCHED]);
}

#[test]
fn a_table_that_seldom_changes_does_not_hold_back_a_backlog() {
    let mut shop = lanes(2);
    let tomorrow =
        json!({"database": "gmall", "table": "rare", "type": "insert", "ts": EPOCH + 86_400, "data": {}}).to_string();
    shop.driver.pipeline.parse(&Record { lane: 1, ..Record::sample(&tomorrow) });
    shop.insert(0, "order_info", order(1));
    shop.insert(0, "order_detail", detail(11, 1));
    shop.insert(20, "other", json!({}));
    assert_eq!(shop.take(SHOWN), ["11 7 null"]);
}

#[test]
fn a_producer_that_races_through_hours_does_not_outrun_a_quiet_partition() {
    let mut shop = lanes(2);
    shop.arrival = Some((EPOCH + 86_400) * 1000);
    for second in 0..3 {
        shop.insert(second, "other", json!({}));
        shop.tick(&[Behind, CaughtUp]);
    }
    shop.insert(100, "order_detail", detail(11, 1));
    shop.insert(3_600, "other", json!({}));
    shop.change(1, 100, "insert order_info", order(1), Value::Null);
    shop.fall_silent();
    assert_eq!(shop.take(SHOWN), ["11 7 null"]);
}

#[test]
fn a_long_transaction_joins_although_all_of_it_is_late() {
    let mut shop = Shop::new("");
    [500, 600].into_iter().for_each(|second| shop.pass(second));
    shop.insert(0, "order_detail", detail(11, 1));
    shop.insert(0, "order_detail_coupon", coupon(11));
    shop.insert(0, "order_info", order(1));
    shop.insert(0, "order_detail", detail(12, 1));
    shop.pass(700);
    assert_eq!(shop.take(SHOWN), ["11 7 5", "12 7 null"]);
}

#[test]
fn an_optional_side_that_misses_its_row_is_a_dead_letter() {
    for (second, reason) in [(0, "too_late"), (60, "unmatched")] {
        let mut shop = Shop::new("");
        shop.insert(0, "order_info", order(1));
        shop.insert(0, "order_detail", detail(11, 1));
        shop.pass(60);
        shop.insert(second, "order_detail_coupon", coupon(11));
        shop.pass(100);
        assert_eq!(shop.take(SHOWN), ["11 7 null".into(), format!("{reason} dwd_trade_order_detail")]);
    }
}

#[test]
fn neither_a_wild_time_nor_a_snapshot_ends_a_wait() {
    let mut shop = Shop::new("");
    [0, 5].into_iter().for_each(|second| shop.pass(second));
    shop.insert(5, "order_detail", detail(11, 1));
    (0..5).for_each(|_| shop.pass(900_000_000));
    shop.change(0, 3_600, "bootstrap-insert order_info", order(9), Value::Null);
    shop.insert(6, "order_info", order(1));
    shop.pass(20);
    assert_eq!(shop.take(SHOWN), ["11 7 null"]);
}

#[test]
fn a_backlog_beside_an_empty_partition_pauses_until_that_is_idle() {
    let mut shop = lanes(2);
    let mut second = 0;
    while shop.driver.pipeline.pace() == Pace::Go {
        second += 1;
        shop.insert(second, "order_detail", json!({"id": second, "padding": "x".repeat(50_000)}));
    }
    assert!(second < 200);
    (0..2).for_each(|_| shop.tick(&[Behind, CaughtUp]));
    assert_eq!(shop.driver.pipeline.pace(), Pace::Go);
}

#[test]
fn full_state_stops_the_facts_and_drops_nothing() {
    let mut shop = Shop::new("facts.max_state_mib = 1");
    (0..4).for_each(|id| {
        shop.insert(0, "order_detail", json!({"id": id, "order_id": 1, "padding": "x".repeat(300_000)}))
    });
    assert!(matches!(shop.driver.pipeline.pace(), Pace::Stop(cause) if cause.contains("facts.max_state_mib = 1")));
    shop.reconfigure("");
    assert!(shop.driver.state.values().all(|value| value.len() <= 128 << 10));
    shop.insert(0, "order_info", order(1));
    shop.pass(10_000);
    assert_eq!(shop.take("id"), ["0", "1", "2", "3"]);
    shop.restart();
    assert_eq!(shop.driver.state.keys().filter(|key| key.starts_with(b"rows/")).count(), 0);
}

#[test]
fn rules_that_change_under_waiting_rows_lose_none_in_silence() {
    let rule = |columns: &str| {
        format!(
            "facts.preset = false\n[facts.rules.f]\nsource = 'a'\ncolumns = '{columns}'\njoin.b = {{ source = 'b', on = 'b.id = id', within = '5s' }}"
        )
    };
    for (config, expected) in [
        (rule("id, own, b.y"), "1 2 4"),
        (rule("id, b.z"), "missing_value f"),
        (rule("id").replace("'a'", "'c'"), "bad_rule f"),
        ("facts.preset = false".into(), "bad_rule f"),
    ] {
        let mut shop = Shop::new(&rule("id, b.x, b.y"));
        shop.insert(0, "a", json!({"id": 1, "own": 2}));
        shop.insert(0, "b", json!({"id": "1", "x": 3, "y": 4, "z": 5}));
        shop.reconfigure(&config);
        shop.pass(100);
        assert_eq!(shop.take("id own y"), [expected]);
        shop.restart();
        assert_eq!(shop.driver.state.keys().filter(|key| key.starts_with(b"rows/")).count(), 0);
    }
}
