use serde_json::json;

use super::shop::Shop;
use crate::config::Layers;
use crate::facts::RuleRow;

#[test]
fn a_wrong_rule_is_refused_at_its_place_with_a_suggestion() {
    let join = |rest: &str| format!("join.o = {{ source = 'o', within = '1s', {rest} }}");
    let fact = "join.d = { fact = 'dwd_trade_order_detail', on = 'd.order_id = id', before = '1m' }";
    let lookup = "lookup.w = { table = 'base_dic', on = 'w.dic_code = code' }";
    for (rule, expected) in [
        (
            format!("{lookup}\ncompute.n = 'upper(w.dic_nam)'"),
            "upper(w.dic_nam)\n          ^\n  did you mean \"dic_name\"?",
        ),
        (lookup.replace("'base_dic'", "'base_dict'"), "facts.rules.f.lookup.w.table\n  did you mean \"base_dic\"?"),
        (lookup.replace("w.dic_code", "lower(w.dic_code)"), "write w.dic_code = …"),
        (format!("{fact}\ncolumns = ['d.usr_id']"), "did you mean \"user_id\"?"),
        (fact.replace("d.order_id", "d.orderid"), "did you mean \"order_id\"?"),
        (fact.replace("detail'", "details'"), "did you mean \"dwd_trade_order_detail\"?"),
        (fact.replace("dwd_trade_order_detail", "f"), "in a circle"),
        (fact.replace(", before = '1m'", ""), "needs an interval"),
        (join("on = 'o.id > id'"), "expected equalities joined by AND"),
        (join("on = 'o.id = id AND a = b'"), "o.id = id AND a = b\n                ^"),
        (join("on = 'o.id = id'") + "\ncolumns = ['id', 'o.id']", "\"id\" is listed twice"),
        (join("on = 'o.id = id'").replace("join.o", "join.old"), "cannot name a join"),
        ("columns = ['price']\nrename.prise = 'p'".into(), "did you mean \"price\"?"),
        ("[facts.types.t]\nprice = 'decimol'".into(), "facts.types.t.price"),
    ] {
        let layers = Layers::from_toml("site.toml", &format!("[facts.rules.f]\nsource = 't'\n{rule}")).unwrap();
        let error = layers.settings().unwrap_err();
        assert!(error.contains(expected), "{rule}\n{error}");
    }
}

#[test]
fn columns_the_time_and_the_key_take_any_name_type_and_unit() {
    let mut shop = Shop::new(
        "facts.types.t.price = 'decimal'
        [facts.rules.f]
        source = 't'
        rename = { price = 'amount', ts = 'millis' }
        compute = { id = 'CAST(id AS text)', seconds = 'floor(change.ts / 1000)', phone = 'mask(phone, 1, 1)' }
        key = ['phone', 'amount']",
    );
    shop.insert(0, "t", json!({"id": 1, "phone": "1234", "price": "0.10", "ts": "own"}));
    assert_eq!(shop.driver.outbox.outputs().next().unwrap().key, b"1**4:0.10");
    let expected = r#"{"amount":0.10,"ts":"own","id":"1","phone":"1**4","seconds":1700000000,"millis":1700000000000}"#;
    let sorted = |row: &str| {
        row.trim_matches(['{', '}']).split(',').map(String::from).collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(sorted(&shop.take_all()[0].1), sorted(expected));
}

#[test]
fn an_unusable_value_is_one_rules_dead_letter() {
    let mut shop = Shop::new("[facts.rules]\na = { source = 't', compute.share = '1 / n' }\nb = { source = 't' }");
    shop.insert(0, "t", json!({"id": 1, "n": 0}));
    assert_eq!(shop.take("n"), ["0", "bad_expression a"]);
}

#[test]
fn an_old_value_that_was_not_sent_is_no_silent_false() {
    let mut shop = Shop::new("");
    let source = json!({"connector": "postgresql", "table": "cart_info", "ts_ms": 1, "lsn": 1});
    shop.send(0, &json!({"op": "u", "before": null, "after": {"id": 1, "sku_num": 2}, "source": source}).to_string());
    assert!(shop.take_all()[0].1.contains("REPLICA IDENTITY FULL"));
}

#[test]
fn rows_override_the_preset_and_a_wrong_one_harms_no_other() {
    let row = |[table, kind, topic, columns]: [&str; 4]| -> RuleRow {
        serde_json::from_value(
            json!({"source_table": table, "source_type": kind, "sink_table": topic, "sink_columns": columns}),
        )
        .unwrap()
    };
    let rows = [
        ["user_info", "insert", "dwd_user_register", "id, name"],
        ["user_info", "upsert", "misspelt", "id"],
        ["order_detail", "insert", "dwd_trade_order_detail", "id"],
        ["x", "insert", "terrace_dead_letters", "id"],
        ["x", "insert", "topic_db", "id"],
    ];
    let mut shop = Shop::with("", 1, rows.map(row).into(), Default::default());
    let refused: Vec<_> = shop.driver.pipeline.refused_rows().iter().map(|row| &*row.topic).collect();
    assert_eq!(refused, ["misspelt", "dwd_trade_order_detail", "terrace_dead_letters", "topic_db"]);
    shop.insert(0, "user_info", json!({"id": 1, "name": "Ada"}));
    assert_eq!(shop.take("name"), ["Ada", "bad_rule misspelt"]);
}

#[test]
fn a_rule_that_is_turned_off_still_serves_those_that_join_it() {
    let mut shop = Shop::new("facts.rules.dwd_trade_order_detail.enabled = false");
    shop.insert(0, "order_info", json!({"id": 1}));
    shop.insert(0, "order_detail", json!({"id": 11, "order_id": 1}));
    shop.change(0, 5, "update order_info", json!({"id": 1, "order_status": "1003"}), json!({"order_status": "1001"}));
    shop.finish();
    assert_eq!(shop.take_all().iter().map(|(topic, _)| topic).collect::<Vec<_>>(), ["dwd_trade_order_cancel"]);
}

#[test]
fn the_manuals_examples_give_what_it_says() {
    let manual = include_str!("../../../docs/facts.md");
    let blocks = |language: &str| -> Vec<&str> {
        manual.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)).map(str::trim).collect()
    };
    let (config, [changes, facts]) = (blocks("toml").join("\n"), blocks("jsonl").try_into().unwrap());
    let mut shop = Shop::new(&config);
    changes.lines().for_each(|change| shop.send(0, change));
    shop.finish();
    assert_eq!(shop.take_all().iter().map(|(_, fact)| fact).collect::<Vec<_>>(), Vec::from_iter(facts.lines()));
}
