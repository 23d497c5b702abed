use base64::Engine;
use proptest::prelude::*;
use serde_json::Value;

use super::Logs;
use crate::config::Settings;
use crate::counts::Counter;
use crate::pipeline::driver::Driver;

/// 2024-06-15 00:00 in Shanghai.
const MIDNIGHT: i64 = 1_718_380_800_000;
const DAY: i64 = 86_400_000;

fn driver(config: &str) -> Driver<Logs> {
    let settings = Settings::from_toml(config);
    Driver::new(Logs::new(&settings).unwrap(), &settings)
}

/// `$` stands for the device and the time.
fn log(text: &str) -> String {
    text.replace('$', &format!(r#""common":{{"mid":"m"}},"ts":{MIDNIGHT}"#))
}

fn split(driver: &mut Driver<Logs>, record: &str) -> Vec<String> {
    let short = |(topic, value): (String, String)| {
        let topic = topic.trim_start_matches("dwd_traffic_").trim_end_matches("_log");
        format!("{topic} {}", value.replace(&log("$"), "$"))
    };
    let mut outputs: Vec<_> = driver.feed(&log(record)).into_iter().map(short).collect();
    outputs.sort();
    outputs
}

fn letters(driver: &mut Driver<Logs>, record: &[u8]) -> Vec<Value> {
    let outputs = driver.feed(record);
    assert!(outputs.iter().all(|(topic, _)| topic == "terrace_dead_letters"), "{outputs:?}");
    outputs.iter().map(|(_, letter)| serde_json::from_str(letter).unwrap()).collect()
}

fn start(flag: &str, time: i64) -> String {
    format!(r#"{{"common":{{"is_new":{flag},"mid":"m"}},"start":{{}},"ts":{time}}}"#)
}

/// The flags that come out for one device's claims at these times.
fn flags(driver: &mut Driver<Logs>, claims: &[(u8, i64)]) -> String {
    let flag = |&(claim, time): &(u8, i64)| {
        let output: Value = serde_json::from_str(&driver.feed(&start(&claim.to_string(), time))[0].1).unwrap();
        output["common"]["is_new"].to_string()
    };
    claims.iter().map(flag).collect()
}

#[test]
fn a_page_splits_into_its_topics_and_keeps_its_bytes() {
    let record = r#"{"actions":[{"a":1.10}],$,"displays":[7, {"id":18446744073709551616}],"err":{"c":1},"page":{"p":"\u4e2d"},"x":[ ]}"#;
    let element = |name, value| {
        format!(r#"{name} {{"common":{{"mid":"m"}},"page":{{"p":"\u4e2d"}},"ts":{MIDNIGHT},"{name}":{value}}}"#)
    };
    assert_eq!(
        split(&mut driver(""), record),
        [
            element("action", r#"{"a":1.10}"#),
            element("display", "7"),
            element("display", r#"{"id":18446744073709551616}"#),
            format!("error {record}"),
            r#"page {$,"page":{"p":"\u4e2d"},"x":[ ]}"#.into(),
        ]
    );
}

#[test]
fn a_start_wins_over_a_page_and_an_error_may_stand_alone() {
    let mut driver = driver("");
    assert_eq!(
        split(&mut driver, r#"{$,"start":{},"page":{},"displays":[1]}"#),
        [r#"start {$,"start":{},"page":{},"displays":[1]}"#]
    );
    assert_eq!(split(&mut driver, r#"{"err":"x",$}"#), [r#"error {"err":"x",$}"#]);
}

#[test]
fn null_parts_and_empty_arrays_count_as_absent() {
    let record = r#"{ "err" : null , "displays":[ ], "actions":null, $,"start":null,"page":{}}"#;
    assert_eq!(split(&mut driver(""), record), [r#"page { $,"start":null,"page":{}}"#]);
}

#[test]
fn logs_are_read_as_meant() {
    let mut driver = driver("");
    for (record, key) in [
        ("\u{feff} {$,\r\n\"start\":{}}\r\n".to_owned(), "m"),
        (
            format!(r#"{{"common":{{"mid":12345678901234567890}},"ts":"{MIDNIGHT}","start":{{}}}}"#),
            "12345678901234567890",
        ),
        (format!(r#"{{"c\u006fmmon":{{"mid":"\u4e2d\"x"}},"ts":{MIDNIGHT}.0,"start":{{}}}}"#), "中\"x"),
        (r#"{"start":{"cut":"\ud83d"},"also":"\ude00 x",$}"#.to_owned(), "m"),
    ] {
        let record = log(&record);
        let kept = record.trim_start_matches('\u{feff}').trim().to_owned();
        assert_eq!(driver.feed(&record), [("dwd_traffic_start_log".to_owned(), kept)]);
        assert_eq!(driver.outbox.outputs().next().unwrap().key, key.as_bytes());
    }
}

#[test]
fn a_bad_log_is_one_dead_letter_with_cause_place_and_bytes() {
    let deep = format!(r#"{{$,"start":{}1{}}}"#, "[".repeat(300), "]".repeat(300));
    let many = format!(r#"{{$,"page":{{}},"displays":[{}1]}}"#, "1,".repeat(10_000));
    let mut driver = driver("");
    for (record, reason, cause) in [
        ("GET /applog 502", "not_json", "at byte 0"),
        (r#"{$,"start":{}} {}"#, "not_json", "trailing"),
        (r#"{$,"start":{"a":01}}"#, "not_json", "number"),
        ("[1,2]", "not_an_object", "an array"),
        (r#"{"ts":1718380800000,"start":{}}"#, "no_device", "common.mid is missing"),
        (r#"{"common":{"mid":""},"ts":1718380800000,"start":{}}"#, "no_device", "empty"),
        (r#"{"common":{"mid":"m"},"start":{}}"#, "no_time", "no ts"),
        (r#"{"common":{"mid":"m"},"ts":1718380800,"start":{}}"#, "bad_time", "time_unit says; it looks like seconds"),
        (r#"{"common":{"mid":"m"},"ts":1718380800000000,"start":{}}"#, "bad_time", "looks like microseconds"),
        (r#"{$,"page":null}"#, "no_content", "err, page, start"),
        (r#"{$,"page":{},"err":1,"actions":{}}"#, "not_an_array", "actions is an object"),
        (r#"{$,"page":{},"page":{}}"#, "duplicate_key", "page"),
        (&deep, "too_deep", "200"),
        (&many, "too_many_elements", "10000"),
    ] {
        let [letter] = &letters(&mut driver, log(record).as_bytes())[..] else { panic!("{record}") };
        assert_eq!((letter["reason"].as_str(), letter["original"].as_str()), (Some(reason), Some(&*log(record))));
        assert!(letter["message"].as_str().unwrap().contains(cause), "{letter}");
        assert_eq!(letter["source"].to_string(), r#"{"file":"sample","line":1}"#);
    }
    assert_eq!(letters(&mut driver, b"\xff\xfe{")[0]["original_base64"], "//57");
    assert_eq!(driver.feed(" \r\n"), []);
    assert_eq!(driver.outbox.counts.get(Counter::Skipped, "blank"), 1);
}

#[test]
fn a_log_too_large_for_its_topic_is_carried_whole_in_parts() {
    let record = log(&format!(r#"{{"actions":[1],$,"page":{{}},"filler":"{}"}}"#, "中".repeat(90_000)));
    let parts = letters(&mut driver(""), record.as_bytes());
    assert_eq!(
        (parts.len(), &parts[3]["part"], &parts[0]["parts"], &parts[0]["reason"]),
        (4, &4.into(), &4.into(), &"output_too_large".into())
    );
    assert!(parts.iter().all(|part| part.to_string().len() <= 100_000));
    let piece = |part: &Value| {
        base64::engine::general_purpose::STANDARD.decode(part["original_base64"].as_str().unwrap()).unwrap()
    };
    assert_eq!(parts.iter().flat_map(piece).collect::<Vec<_>>(), record.as_bytes());
}

#[test]
fn a_device_is_new_only_on_its_first_day() {
    let day = |number: i64| MIDNIGHT + number * DAY;
    assert_eq!(flags(&mut driver(""), &[(1, day(0)), (1, day(1) - 1), (1, day(1)), (0, day(2))]), "1100");
    assert_eq!(flags(&mut driver(""), &[(0, day(0)), (1, day(0)), (1, day(-1))]), "001");
    assert_eq!(flags(&mut driver(""), &[(1, day(1)), (1, day(0)), (1, day(1))]), "110");
    assert_eq!(flags(&mut driver(""), &[(1, day(1)), (0, day(0)), (1, day(0))]), "100");
    assert_eq!(flags(&mut driver(""), &[(1, day(0)), (0, day(0)), (1, day(0))]), "101");
}

#[test]
fn days_are_those_of_the_configured_zone() {
    assert_eq!(flags(&mut driver("time_zone = 'UTC'"), &[(1, MIDNIGHT - 1), (1, MIDNIGHT)]), "11");
    assert_eq!(flags(&mut driver("time_zone = '+08:00'"), &[(1, MIDNIGHT - 1), (1, MIDNIGHT)]), "10");
    let (long_day, hour) = (1_730_606_400_000, 3_600_000);
    let claims = [(1, long_day), (1, long_day + 25 * hour - 1), (1, long_day + 25 * hour), (1, long_day + 1)];
    assert_eq!(flags(&mut driver("time_zone = 'America/New_York'"), &claims), "1101");
}

#[test]
fn a_repaired_flag_keeps_its_json_type() {
    let mut driver = driver("");
    driver.feed(&start("1", MIDNIGHT - 1));
    for (claim, denial) in [(r#""1""#, r#""0""#), ("1", "0"), ("true", "false"), (r#""\u0031""#, r#""0""#)] {
        let page =
            |flag| format!(r#"{{"common":{{"mid":"m","is_new":{flag}}},"actions":[5],"page":{{}},"ts":{MIDNIGHT}}}"#);
        let action = format!(r#"{{"common":{{"mid":"m","is_new":{denial}}},"page":{{}},"ts":{MIDNIGHT},"action":5}}"#);
        let values: Vec<_> = driver.feed(&page(claim)).into_iter().map(|(_, value)| value).collect();
        assert_eq!(values[..2], [action, page(denial).replace(r#","actions":[5]"#, "")]);
    }
}

#[test]
fn a_route_can_flatten_its_elements_or_be_turned_off() {
    let config = "[logs.routes]\npage.enabled = false\ndisplay.enabled = false\naction = { as = '', with = ['common.mid', 'ts'], topic = 'taps' }";
    let mut driver = driver(config);
    let outputs = split(&mut driver, r#"{$,"page":{},"displays":1,"actions":[{"a":1},{"ts":5},{ }]}"#);
    assert_eq!(
        outputs,
        [
            format!(r#"taps {{"a":1,"mid":"m","ts":{MIDNIGHT}}}"#),
            format!(r#"taps {{"mid":"m","ts":{MIDNIGHT}}}"#),
            r#"taps {"ts":5,"mid":"m"}"#.into()
        ]
    );
    assert_eq!(split(&mut driver, r#"{$,"page":{}}"#), [""; 0]);
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn restarts_change_no_flag(steps in prop::collection::vec((0..2_u8, 0..4_i64, any::<bool>()), 1..12)) {
        let settings = Settings::from_toml("");
        let fresh = || Logs::new(&settings).unwrap();
        let (mut steady, mut restarted) = (Driver::new(fresh(), &settings), Driver::new(fresh(), &settings));
        for (claim, day, restarts) in steps {
            if restarts {
                restarted.restart(fresh());
            }
            let claim = [(claim, MIDNIGHT + day * DAY)];
            prop_assert_eq!(flags(&mut restarted, &claim), flags(&mut steady, &claim));
        }
    }

    #[test]
    fn dropping_keys_leaves_the_rest_in_any_order(
        members in prop::sample::subsequence(vec![r#""err":null"#, r#""actions":[]"#, r#" "displays" : [ ] "#, r#""a":"{""#, r#""b":{}"#], 0..=5)
            .prop_map(|chosen| [chosen, vec!["$", r#""page":{}"#]].concat())
            .prop_shuffle()
    ) {
        let record = log(&format!("{{{}}}", members.join(",")));
        let mut expected: Value = serde_json::from_str(&record).unwrap();
        expected.as_object_mut().unwrap().retain(|key, _| !["err", "actions", "displays"].contains(&&**key));
        prop_assert_eq!(serde_json::from_str::<Value>(&driver("").feed(&record)[0].1).unwrap(), expected);
    }
}
