use std::rc::Rc;

use serde_json::{Value, json};

use super::shop::Shop;
use crate::counts::Counter;
use crate::facts::Fill;
use crate::pipeline::{Pace, Pipeline};

const FILLED: &str = "facts.lookups.base_dic.fill_file = 'dic.jsonl'";

fn comment(shop: &mut Shop, second: i64, code: &str) {
    shop.insert(second, "comment_info", json!({"id": second, "appraise": code}));
}

fn word(shop: &mut Shop, lane: usize, second: i64, kind: &str, name: &str) {
    shop.change(lane, second, &format!("{kind} base_dic"), json!({"dic_code": "1201", "dic_name": name}), Value::Null);
}

fn fill(rows: &[&str]) -> Rc<[Fill]> {
    let rows = rows.iter().map(|row| row.to_string()).collect();
    Rc::new([Fill { lookup: "base_dic".into(), place: "dic.jsonl".into(), rows }])
}

#[test]
fn a_fact_sees_the_version_of_its_time_wherever_that_arrives() {
    let mut shop = Shop::with("", 2, Vec::new(), Rc::default());
    [9, 10, 19, 20, 30].into_iter().for_each(|second| comment(&mut shop, second, "1201"));
    shop.restart();
    for (second, kind, name) in
        [(10, "insert", "good"), (20, "update", "fine"), (20, "update", "great"), (30, "delete", "")]
    {
        word(&mut shop, 1, second, kind, name);
    }
    shop.pass(40);
    assert_eq!(shop.take("id appraise_name"), ["9 null", "10 good", "19 good", "20 great", "30 null"]);
    assert_eq!(shop.driver.outbox.counts.get(Counter::LookupMisses, "base_dic"), 2);
}

#[test]
fn a_first_snapshot_row_holds_for_all_earlier_time_and_a_later_one_yields_to_changes() {
    let mut shop = Shop::new("");
    comment(&mut shop, 0, "1201");
    word(&mut shop, 0, 500, "bootstrap-insert", "good");
    word(&mut shop, 0, 600, "bootstrap-insert", "stale");
    word(&mut shop, 0, 1, "update", "great");
    comment(&mut shop, 700, "1201");
    shop.finish();
    assert_eq!(shop.take("id appraise_name"), ["0 good", "700 great"]);
}

#[test]
fn a_table_that_never_had_a_row_gives_dead_letters_that_say_how_to_fill_it() {
    let mut shop = Shop::new("");
    comment(&mut shop, 0, "1201");
    shop.fall_silent();
    shop.finish();
    let [(_, letter)] = &shop.take_all()[..] else { panic!() };
    assert!(letter.contains("empty_lookup") && letter.contains("fill_file under [facts.lookups.base_dic]"), "{letter}");
}

#[test]
fn a_fill_holds_until_the_topic_says_otherwise_and_revives_nothing() {
    let mut shop = Shop::with(FILLED, 1, Vec::new(), fill(&[r#"{"dic_code":1201,"dic_name":"good"}"#, ""]));
    comment(&mut shop, 0, "1201");
    word(&mut shop, 0, 5, "delete", "good");
    [10, 20_000].into_iter().for_each(|second| shop.pass(second));
    shop.restart();
    comment(&mut shop, 20_000, "1201");
    shop.finish();
    assert_eq!(shop.take("appraise_name"), ["good", "null"]);
}

#[test]
fn a_wrong_fill_stops_the_facts_by_its_row() {
    let shop = Shop::with(FILLED, 1, Vec::new(), fill(&["", r#"{"dic_code":"1"}"#]));
    assert!(
        matches!(shop.driver.pipeline.pace(), Pace::Stop(cause) if cause.contains("row 2 of dic.jsonl: column \"dic_name\""))
    );
}

#[test]
fn old_versions_are_forgotten_and_a_fact_that_needs_one_is_refused() {
    let mut shop = Shop::new("");
    (0..100).for_each(|second| word(&mut shop, 0, second, "update", &format!("name {second}")));
    shop.pass(10_000);
    shop.restart();
    assert!(shop.driver.state.iter().any(|(key, value)| key.starts_with(b"lookup/") && value.len() < 200));
    [50, 99].into_iter().for_each(|second| comment(&mut shop, second, "1201"));
    shop.finish();
    assert_eq!(shop.take("appraise_name"), ["name 99", "too_late dwd_interaction_comment_info"]);
}

#[test]
fn a_row_whose_key_changes_moves_and_keeps_what_the_change_does_not_carry() {
    let mut shop = Shop::new("");
    word(&mut shop, 0, 0, "insert", "good");
    shop.change(0, 1, "update base_dic", json!({"dic_code": "1209"}), json!({"dic_code": "1201"}));
    comment(&mut shop, 2, "1201");
    comment(&mut shop, 3, "1209");
    shop.finish();
    assert_eq!(shop.take("appraise_name"), ["null", "good"]);
}
