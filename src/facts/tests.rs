mod joins;
mod lookups;
mod properties;
mod resends;
mod rules;
mod shop;

use super::Facts;
use crate::config::Settings;
use crate::counts::Counter;
use crate::pipeline::driver::Driver;

fn driver(config: &str) -> Driver<Facts> {
    let settings = Settings::from_toml(config);
    Driver::new(Facts::new(&settings).unwrap(), &settings)
}

fn feed(driver: &mut Driver<Facts>, table: &str, operation: &str, rows: &str) -> Vec<String> {
    let change = format!(r#"{{"database":"gmall","table":"{table}","type":"{operation}","ts":1700000000,{rows}}}"#);
    driver.feed(&change).into_iter().map(|(topic, value)| format!("{topic} {value}")).collect()
}

#[test]
fn only_chosen_columns_leave_keyed_by_id_and_naming_their_source() {
    let mut driver = driver("");
    let facts = feed(
        &mut driver,
        "user_info",
        "insert",
        r#""data":{"id":18446744073709551615,"passwd":"x","create_time":null}"#,
    );
    assert_eq!(facts, [r#"dwd_user_register {"id":18446744073709551615,"create_time":null,"ts":1700000000000}"#]);
    let output = driver.outbox.outputs().next().unwrap();
    assert_eq!((output.key, output.source), (&b"18446744073709551615"[..], &b"sample:1"[..]));
}

#[test]
fn other_tables_and_operations_are_counted_and_give_nothing() {
    let mut driver = driver("");
    for (table, operation) in
        [("order_status_log", "insert"), ("favor_info", "delete"), ("favor_info", "bootstrap-insert")]
    {
        assert_eq!(feed(&mut driver, table, operation, r#""data":{"id":1}"#), [""; 0]);
    }
    assert_eq!(driver.outbox.counts.labelled(Counter::Skipped), [("filtered", 2), ("other_table", 1)]);
}

#[test]
fn a_cart_that_grows_gives_the_growth() {
    let mut driver = driver("");
    let mut cart = |operation, rows| feed(&mut driver, "cart_info", operation, rows);
    assert_eq!(
        cart("insert", r#""data":{"id":1,"sku_num":2,"price":1.10}"#),
        [r#"dwd_trade_cart_add {"id":1,"price":1.10,"sku_num":2,"ts":1700000000000}"#]
    );
    assert_eq!(
        cart("update", r#""data":{"id":1,"sku_num":10},"old":{"sku_num":2}"#),
        [r#"dwd_trade_cart_add {"id":1,"sku_num":8,"ts":1700000000000}"#]
    );
    assert_eq!(cart("update", r#""data":{"id":1,"sku_num":9},"old":{"sku_num":10}"#), [""; 0]);
}

#[test]
fn a_sites_rule_replaces_the_presets_and_its_dead_letter_spares_the_others() {
    let mut driver = driver(
        "[facts.rules]\ndwd_user_register.source = 'user_info'\nby_mail = { source = 'user_info', key = ['email'] }",
    );
    let [fact, letter] = &feed(&mut driver, "user_info", "insert", r#""data":{"id":1,"ts":"own"}"#)[..] else {
        panic!()
    };
    assert!(letter.contains(r#""reason":"no_key""#) && letter.contains(r#""rule":"by_mail""#), "{letter}");
    assert_eq!(fact, r#"dwd_user_register {"id":1,"row_ts":"own","ts":1700000000000}"#);
}
