use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::mock::tests::{next_day, plan};
use crate::mock::{Plan, changes};

fn parsed(plan: &Plan) -> Vec<Value> {
    changes(plan).map(|record| serde_json::from_str(&record.value).unwrap()).collect()
}

fn live(plan: &Plan) -> Vec<Value> {
    parsed(plan).into_iter().filter(|change| change.get("xid").is_some()).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn fen(value: &Value) -> i64 {
    value.as_f64().map_or(0, |yuan| (yuan * 100.0).round() as i64)
}

/// Such as `favor_info insert`, or `order_info 1001>1002` for a change of status.
fn event(change: &Value) -> String {
    let table = text(&change["table"]);
    match change["old"].as_object().and_then(|old| old.iter().find(|(column, _)| column.ends_with("_status"))) {
        Some((column, old)) => format!("{table} {}>{}", text(old), text(&change["data"][column])),
        None => format!("{table} {}", text(&change["type"])),
    }
}

#[test]
fn bootstrap_comes_first_and_brackets_fifteen_tables() {
    let changes = parsed(&plan(2_000));
    let snapshot: Vec<_> = changes.iter().take_while(|change| text(&change["type"]).starts_with("bootstrap")).collect();
    let tables: Vec<_> = snapshot.chunk_by(|a, b| a["table"] == b["table"]).collect();
    assert_eq!(tables.len(), 15);
    assert_eq!(snapshot.len() + live(&plan(2_000)).len(), 2_000);
    for table in tables {
        let [start, rows @ .., complete] = table else { panic!("{table:?}") };
        assert_eq!((text(&start["type"]), text(&complete["type"])), ("bootstrap-start", "bootstrap-complete"));
        assert!(!rows.is_empty() && rows.iter().all(|row| row["type"] == "bootstrap-insert"));
    }
}

#[test]
fn keys_name_the_primary_key() {
    for record in changes(&plan(2_000)) {
        let change: Value = serde_json::from_str(&record.value).unwrap();
        let mut key = json!({"database": "gmall", "table": change["table"]});
        let column = if change["table"] == "base_dic" { "dic_code" } else { "id" };
        if let Some(id) = change["data"].get(column) {
            key[format!("pk.{column}")] = id.clone();
        }
        assert_eq!(serde_json::from_str::<Value>(&record.key).unwrap(), key);
    }
}

#[test]
fn two_thousand_changes_feed_every_fact_whatever_the_seed() {
    let wanted = "base_trademark delete, cart_info insert, cart_info update, comment_info insert, \
        coupon_use 1401>1402, coupon_use 1402>1403, coupon_use insert, favor_info insert, order_detail insert, \
        order_detail_activity insert, order_detail_coupon insert, order_info 1001>1003, order_info 1002>1005, \
        order_info 1005>1006, order_info insert, order_refund_info 0701>0705, order_refund_info insert, \
        order_status_log insert, payment_info 1601>1602, refund_payment 1601>1602, sku_info update, \
        user_info insert, user_info update";
    for seed in 0..10 {
        let changes = live(&Plan { seed, ..plan(2_000) });
        let events: BTreeSet<_> = changes.iter().map(event).collect();
        wanted.split(", ").for_each(|wanted| assert!(events.contains(wanted), "seed {seed} lacks {wanted}"));
        let growths =
            changes.iter().filter_map(|c| Some(c["data"]["sku_num"].as_i64()? - c["old"]["sku_num"].as_i64()?));
        assert_eq!(growths.map(i64::signum).collect::<BTreeSet<_>>(), [-1, 1].into());
    }
}

#[test]
fn transactions_are_whole_and_time_never_goes_back() {
    let changes = live(&plan(10_000));
    assert!(changes.is_sorted_by_key(|change| change["ts"].as_i64()));
    let mut xids = BTreeSet::new();
    for transaction in changes.chunk_by(|a, b| a["xid"] == b["xid"]) {
        let (last, rest) = transaction.split_last().unwrap();
        assert!(xids.insert(last["xid"].as_i64()));
        assert_eq!((last.get("commit"), last.get("xoffset")), (Some(&json!(true)), None));
        for (xoffset, change) in rest.iter().enumerate() {
            assert_eq!((change.get("commit"), change.get("xoffset")), (None, Some(&json!(xoffset))));
        }
    }
}

#[test]
fn each_change_follows_from_the_row_before_it() {
    let mut rows = BTreeMap::new();
    for record in changes(&plan(10_000)) {
        let change: Value = serde_json::from_str(&record.value).unwrap();
        let mut before = change["data"].clone();
        for (column, old) in change["old"].as_object().into_iter().flatten() {
            assert_ne!(&std::mem::replace(&mut before[column], old.clone()), old, "{change}");
        }
        match text(&change["type"]) {
            "insert" | "bootstrap-insert" => assert_eq!(rows.insert(record.key, before), None),
            "update" => assert_eq!(rows.insert(record.key, change["data"].clone()), Some(before)),
            "delete" => assert_eq!(rows.remove(&record.key), Some(before)),
            _ => assert_eq!(before, json!({})),
        }
    }
}

#[test]
fn every_order_adds_up_and_ends_in_time_for_the_joins() {
    let changes = live(&plan(20_000));
    let mut orders = BTreeMap::<_, Vec<_>>::new();
    for change in changes.iter().filter(|change| change["table"] != "coupon_use") {
        if let Some(id) = change["data"][if change["table"] == "order_info" { "id" } else { "order_id" }].as_i64() {
            orders.entry(id).or_default().push((event(change), change));
        }
    }
    assert!(orders.len() > 500);
    for steps in orders.values() {
        let all = |wanted: &'static str| steps.iter().filter(move |(event, _)| event == wanted).map(|step| step.1);
        let time = |wanted| all(wanted).next().map(|change| change["ts"].as_i64().unwrap());
        let sum = |wanted, column: &str| all(wanted).map(|change| fen(&change["data"][column])).sum::<i64>();
        let order = |column| sum("order_info insert", column);

        assert_eq!(order("total_amount"), sum("order_detail insert", "split_total_amount"));
        assert_eq!(order("activity_reduce_amount"), sum("order_detail insert", "split_activity_amount"));
        assert!([0, 500, 8_000].contains(&order("activity_reduce_amount")));
        assert_eq!(order("coupon_reduce_amount"), sum("order_detail insert", "split_coupon_amount"));
        assert_eq!(order("coupon_reduce_amount"), time("order_detail_coupon insert").map_or(0, |_| 1_000));
        for detail in all("order_detail insert").map(|change| &change["data"]) {
            let parts = ["split_total_amount", "split_activity_amount", "split_coupon_amount"].map(|c| fen(&detail[c]));
            assert_eq!(fen(&detail["order_price"]) * detail["sku_num"].as_i64().unwrap(), parts.iter().sum::<i64>());
        }

        let ended = time("order_info 1001>1003").xor(time("payment_info 1601>1602")).unwrap();
        assert!((0..1_800).contains(&(ended - time("order_detail insert").unwrap())));
        assert_eq!(time("order_info insert"), time("order_detail insert"));
        assert_eq!(time("order_refund_info insert"), time("order_info 1002>1005"));
        if time("order_refund_info insert").is_some() {
            let paid_back = time("refund_payment 1601>1602").unwrap();
            assert!((0..10).contains(&(time("order_refund_info 0701>0705").unwrap() - paid_back)));
            assert!((0..10).contains(&(time("order_info 1005>1006").unwrap() - paid_back)));
        }
    }
}

#[test]
fn money_has_two_decimals_and_datetimes_are_local() {
    type Fields<'a> = BTreeMap<&'a str, &'a RawValue>;
    let plan = plan(2_000);
    for record in changes(&plan) {
        let change: Fields = serde_json::from_str(&record.value).unwrap();
        let data: Fields = serde_json::from_str(change["data"].get()).unwrap();
        for (_, money) in data.iter().filter(|(column, _)| column.ends_with("amount") || column.ends_with("price")) {
            assert!(money.get() == "null" || money.get().split_once('.').unwrap().1.len() == 2, "{money}");
        }
        if let Some(created) = data.get("create_time").filter(|_| change["type"].get() == "\"insert\"") {
            let time = jiff::Timestamp::from_second(change["ts"].get().parse().unwrap()).unwrap();
            assert_eq!(created.get(), plan.zone.to_datetime(time).strftime("\"%Y-%m-%d %H:%M:%S\"").to_string());
        }
    }
}

#[test]
fn ids_and_xids_are_not_reused_by_another_day_or_seed() {
    let numbers = |plan: &Plan| -> BTreeSet<_> {
        let inserts = live(plan).into_iter().filter(|change| change["type"] == "insert");
        inserts.flat_map(|change| [change["xid"].as_i64(), change["data"]["id"].as_i64()]).collect()
    };
    let today = numbers(&plan(2_000));
    assert!(today.is_disjoint(&numbers(&next_day(&plan(2_000)))));
    assert!(today.is_disjoint(&numbers(&Plan { seed: 2, ..plan(2_000) })));
}
