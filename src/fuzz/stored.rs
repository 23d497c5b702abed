//! What terrace stores and reads back: state records, orders and dead letters.

use super::{fuzz, plan};
use crate::config::Settings;
use crate::dead_letter::Assembler;
use crate::facts::Facts;
use crate::logs::Logs;
use crate::mock::{self, Mocked};
use crate::order::Order;
use crate::pipeline::driver::Driver;
use crate::pipeline::{Pace, Pipeline};
use crate::record::Record;

/// Restores a state in which one key or value is damaged.
fn fuzz_state<P: Pipeline>(cases: usize, fresh: impl Fn(&Settings) -> P, records: impl Iterator<Item = Mocked>) {
    let settings = Settings::from_toml("");
    let mut driver = Driver::new(fresh(&settings), &settings);
    records.for_each(|record| drop(driver.feed(&record.value)));
    driver.commit();
    let parts: Vec<&[u8]> = driver.state.iter().flat_map(|(key, value)| [&key[..], &value[..]]).collect();
    fuzz(cases, &parts, |index, damaged| {
        let (mut pipeline, mut parts) = (fresh(&settings), parts.clone());
        parts[index] = damaged;
        parts.chunks(2).all(|record| pipeline.restore(record[0], Some(record[1])).is_ok()) && {
            pipeline.open(&driver.lanes);
            pipeline.save(&mut |_, _| ());
            pipeline.pace() == Pace::Go
        }
    });
}

#[test]
fn state_of_logs() {
    fuzz_state(500, |settings| Logs::new(settings).unwrap(), mock::logs(&plan(100_000)).take(30));
}

#[test]
fn state_of_facts() {
    fuzz_state(60, |settings| Facts::new(settings).unwrap(), mock::changes(&plan(2000)).skip(1800));
}

#[test]
fn orders() {
    let order = r#"{"format":1,"action":"resend","rule":"logs","source":{"topic":"t","partition":0,"offset":7},"scope":{"changes":[1]}}"#;
    let others = [
        r#""first_days""#,
        r#""fill","lookup":"a""#,
        r#""erase_device","hash":7"#,
        r#""pause","rule":"a","is_paused":true"#,
    ];
    let heads = others.map(|action| format!(r#"{{"format":1,"action":{action}}}"#));
    let seeds: Vec<_> = heads.iter().map(String::as_str).chain([order]).map(|head| format!("{head}\nbody")).collect();
    fuzz(2000, &seeds, |_, stored| {
        Order::decode(stored).is_ok_and(|order| {
            assert_eq!(Order::decode(&order.encode()).unwrap().body, order.body);
            true
        })
    });
}

#[test]
fn dead_letters() {
    let head = r#"{"format":1,"reason":"not_json","message":"m","rule":"logs","source":{"topic":"t","partition":0,"offset":7}"#;
    let ends = [
        r#""original":"x""#,
        r#""original_base64":"AP8=","part":1,"parts":2"#,
        r#""original_base64":"AP8=","part":2,"parts":2"#,
    ];
    let mut assembler = Assembler::default();
    fuzz(2000, &ends.map(|end| format!("{head},{end}}}")), |_, stored| {
        assembler.take(&Record::sample(stored), b"key").is_ok()
    });
}
