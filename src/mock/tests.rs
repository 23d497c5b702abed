use jiff::Timestamp;
use jiff::civil::{Date, date};
use jiff::tz::TimeZone;
use serde_json::Value;

use super::{Mocked, Plan, changes, logs};

pub fn plan(count: u64) -> Plan {
    Plan { seed: 1, day: date(2024, 6, 15), zone: TimeZone::get("Asia/Shanghai").unwrap(), count }
}

pub fn next_day(plan: &Plan) -> Plan {
    Plan { day: plan.day.tomorrow().unwrap(), ..plan.clone() }
}

/// The log, unless it is dirty.
pub fn clean(record: &Mocked) -> Option<Value> {
    serde_json::from_str(&record.value).ok().filter(|log: &Value| {
        log["common"]["mid"].is_string() && log["ts"].as_i64() > Some(1 << 39) && !log["displays"].is_string()
    })
}

fn both(plan: &Plan) -> [Vec<Mocked>; 2] {
    [logs(plan).collect(), changes(plan).collect()]
}

#[test]
fn same_plan_gives_same_bytes_and_another_seed_does_not() {
    let (first, other) = (both(&plan(2_000)), both(&Plan { seed: 2, ..plan(2_000) }));
    assert_eq!(first, both(&plan(2_000)));
    assert_ne!(first[0], other[0]);
    assert_ne!(first[1], other[1]);
}

#[test]
fn count_is_exact_and_each_record_is_one_line() {
    for count in [0, 1, 2, 9, 2_000, 10_007].into_iter().chain((290..400).step_by(7)) {
        for records in both(&plan(count)) {
            assert_eq!(records.len() as u64, count);
            assert!(records.iter().all(|record| !record.value.contains(['\n', '\r'])));
        }
    }
}

#[test]
fn times_fill_the_day_and_stay_in_it_also_when_clocks_change() {
    for (zone, day) in [
        ("Asia/Shanghai", date(2024, 6, 15)),
        ("America/New_York", date(2024, 3, 10)),
        ("Europe/Berlin", date(2024, 10, 27)),
    ] {
        let plan = Plan { day, zone: TimeZone::get(zone).unwrap(), ..plan(10_000) };
        let [logs, changes] = both(&plan);
        let log_times = logs.iter().filter_map(clean).map(|log| log["ts"].as_i64().unwrap());
        let change_times = changes
            .iter()
            .map(|change| serde_json::from_str::<Value>(&change.value).unwrap()["ts"].as_i64().unwrap() * 1_000);
        for times in [log_times.collect::<Vec<_>>(), change_times.collect()] {
            let mut hourly = [0; 24];
            for time in times {
                let local = plan.zone.to_datetime(Timestamp::from_millisecond(time).unwrap());
                assert_eq!(local.date(), day, "{zone}");
                hourly[local.hour() as usize] += 1;
            }
            assert!(hourly[0] > 0 && hourly[23] > 0 && hourly[20] > 5 * hourly[4], "{zone}: {hourly:?}");
        }
    }
}

#[test]
fn extreme_plans_still_give_records() {
    for day in [Date::MIN, Date::MAX, date(1969, 12, 31), date(2011, 12, 30)] {
        let plan = Plan { seed: u64::MAX, day, zone: TimeZone::get("Pacific/Apia").unwrap(), count: 1_000 };
        assert_eq!(both(&plan).map(|records| records.len()), [1_000, 1_000]);
    }
    assert_eq!(changes(&plan(u64::MAX)).take(1_000).count(), 1_000);
}
