use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::mock::tests::{clean, next_day, plan};
use crate::mock::{Plan, logs};

fn clean_logs(plan: &Plan) -> Vec<Value> {
    logs(plan).filter_map(|record| clean(&record)).collect()
}

/// For each device, when it logged and whether it claimed to be new, in order of time.
fn claims(plan: &Plan) -> BTreeMap<String, Vec<(i64, bool)>> {
    let mut claims = BTreeMap::<_, Vec<_>>::new();
    for log in clean_logs(plan) {
        let claim = (log["ts"].as_i64().unwrap(), log["common"]["is_new"] == "1");
        claims.entry(log["common"]["mid"].as_str().unwrap().to_owned()).or_default().push(claim);
    }
    claims.values_mut().for_each(|claims| claims.sort_unstable());
    claims
}

#[test]
fn logs_have_every_part_in_its_usual_share() {
    let logs = clean_logs(&plan(20_000));
    let percent = |part: &str| logs.iter().filter(|log| log.get(part).is_some()).count() * 100 / logs.len();
    for (part, usual) in [("start", 8..16), ("page", 84..92), ("displays", 45..70), ("actions", 12..30), ("err", 2..4)]
    {
        assert!(usual.contains(&percent(part)), "{part}: {}%", percent(part));
    }
    assert!(logs.iter().any(|log| log["page"]["item"] == "电视 55\""));
}

#[test]
fn one_in_a_thousand_is_dirty_and_the_rest_are_keyed_by_device() {
    let (mut not_json, mut unusable) = (0, 0);
    for record in logs(&plan(20_000)) {
        match clean(&record) {
            Some(log) => assert_eq!(log["common"]["mid"], record.key),
            None if serde_json::from_str::<Value>(&record.value).is_ok() => unusable += 1,
            None => not_json += 1,
        }
    }
    assert!((15..=25).contains(&(not_json + unusable)) && not_json >= 4 && unusable >= 10, "{not_json} + {unusable}");
}

#[test]
fn logs_are_out_of_order_by_under_two_seconds() {
    let (mut highest, mut worst) = (0, 0);
    for log in clean_logs(&plan(20_000)) {
        let time = log["ts"].as_i64().unwrap();
        highest = time.max(highest);
        worst = worst.max(highest - time);
    }
    assert!((1_000..2_000).contains(&worst), "{worst} ms");
}

#[test]
fn one_day_has_flags_to_repair_but_none_within_four_seconds_of_another_claim() {
    let mut cleared = 0;
    for claims in claims(&plan(20_000)).values() {
        for pair in claims.windows(2).filter(|pair| pair[0].1 != pair[1].1) {
            assert!(pair[1].1 && pair[1].0 - pair[0].0 > 4_000, "{pair:?}");
            cleared += 1;
        }
    }
    assert!(cleared > 100, "{cleared}");
}

#[test]
fn devices_come_back_on_another_day_and_some_claim_to_be_new_again() {
    let today: BTreeSet<_> = claims(&plan(2_000)).into_keys().collect();
    let mut tomorrow = claims(&Plan { seed: 9, ..next_day(&plan(2_000)) });
    tomorrow.retain(|device, _| today.contains(device));
    assert!(tomorrow.len() > today.len() * 2 / 3);
    assert!(tomorrow.values().filter(|claims| claims[0].1).count() > 10);
}
