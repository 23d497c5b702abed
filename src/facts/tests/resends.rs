use serde_json::json;

use super::shop::{EPOCH, NOTHING, Shop};

fn canal(kind: &str, second: i64, quantity: u8, old: u8) -> String {
    let (data, old) = (json!([{"id": "1", "sku_num": quantity.to_string()}]), json!([{"sku_num": old.to_string()}]));
    json!({"database": "gmall", "table": "cart_info", "type": kind, "isDdl": false, "es": (EPOCH + second) * 1000, "data": data, "old": old})
        .to_string()
}

fn favor(second: i64, position: u32) -> String {
    let position = format!("mysql-bin.000001:{position}");
    json!({"database": "gmall", "table": "favor_info", "type": "insert", "ts": EPOCH + second, "position": position, "data": {"id": 1}})
        .to_string()
}

#[test]
fn a_lower_position_is_a_fact_unless_it_has_been_seen() {
    let mut shop = Shop::new("");
    for position in [30, 20, 30, 20] {
        shop.send(0, &favor(0, position));
        shop.restart();
    }
    assert_eq!(shop.take("id"), ["1", "1"]);
}

#[test]
fn canal_resends_are_told_by_time_and_values() {
    let mut shop = Shop::new("");
    let changes = [canal("INSERT", 0, 1, 0), canal("UPDATE", 0, 3, 1), canal("UPDATE", 5, 6, 3)];
    for change in changes.iter().chain(&changes) {
        shop.send(0, change);
        shop.restart();
    }
    assert_eq!(shop.take("sku_num"), ["1", "2", "3"]);
}

#[test]
fn a_canal_row_may_return_to_the_same_values_within_a_second() {
    let mut shop = Shop::new("");
    [(2, 1), (1, 2), (2, 1)].into_iter().for_each(|(new, old)| shop.send(0, &canal("UPDATE", 0, new, old)));
    assert_eq!(shop.take("sku_num"), ["1", "1"]);
}

#[test]
fn memory_is_bounded_and_a_rewind_past_it_is_reported() {
    let mut shop = Shop::new("facts.remember_changes = 10");
    for minute in 0..100 {
        shop.send(0, &favor(minute * 60, minute as u32));
        shop.restart();
    }
    assert_eq!(shop.take("id").len(), 100);
    assert_eq!(shop.driver.state.keys().filter(|key| key.starts_with(b"seen/")).count(), 10);
    shop.send(0, &favor(90 * 60, 90));
    assert_eq!(shop.take("id"), NOTHING);
    shop.send(0, &favor(0, 0));
    assert_eq!(shop.take("id"), ["too_late dwd_interaction_favor_add"]);
}
