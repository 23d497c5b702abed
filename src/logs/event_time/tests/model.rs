//! Seeded traffic, and the rules as a slow batch program to check the pipeline against.

use std::collections::BTreeMap;

use super::*;

/// Logs in the order of their arrival, which is under 2 s after their time. They cross a midnight, and many tie.
pub fn traffic(random: &mut fastrand::Rng, devices: usize, count: usize, step: i64) -> Vec<(i64, Value)> {
    let mut now = -(count as i64) * step / 4;
    let log = |_| {
        now += random.i64(0..=step);
        let (device, time) = (random.usize(..devices), now - now.rem_euclid(100));
        let mut log = if random.bool() { entry } else { page }(&format!("d{device}"), time);
        log["common"]["ch"] = (device % 3).into();
        (time + random.i64(0..1900), log)
    };
    let mut logs: Vec<_> = (0..count).map(log).collect();
    logs.sort_by_key(|(arrived, _)| *arrived);
    logs
}

fn sorted(values: impl IntoIterator<Item = Value>) -> Vec<String> {
    let mut texts: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
    texts.sort();
    texts
}

/// Visitors, bounces and window rows.
pub fn actual(run: &Run) -> [Vec<String>; 3] {
    [VISITORS, BOUNCES, WINDOWS].map(|topic| sorted(run.values(topic)))
}

pub fn expected(logs: &[(i64, Value)]) -> [Vec<String>; 3] {
    let mut by_device: BTreeMap<&str, Vec<(i64, bool, &Value)>> = BTreeMap::new();
    for (_, log) in logs {
        let is_entry = log["page"]["last_page_id"].is_null();
        by_device.entry(log["common"]["mid"].as_str().unwrap()).or_default().push((time_of(log), is_entry, log));
    }
    let (mut visitors, mut bounces, mut rows) = (Vec::new(), Vec::new(), BTreeMap::new());
    for own in by_device.values() {
        let entries = || own.iter().enumerate().filter(|(_, log)| log.1).map(|(index, log)| (log.0, index));
        for (index, &(time, is_entry, log)) in own.iter().enumerate() {
            let today = entries().filter(|(other, _)| other.div_euclid(DAY) == time.div_euclid(DAY));
            let is_visitor = today.min() == Some((time, index));
            let end = entries().map(|(other, _)| other).filter(|other| *other > time).fold(time + 10_000, i64::min);
            let is_bounce = is_entry && !own.iter().any(|other| !other.1 && (time..end).contains(&other.0));
            visitors.extend(is_visitor.then(|| log.clone()));
            bounces.extend(is_bounce.then(|| log.clone()));
            let start = MIDNIGHT + time - time.rem_euclid(10_000);
            let sums = rows.entry((start, log["common"]["ch"].as_i64())).or_insert([0; 4]);
            sums.iter_mut().zip([true, is_entry, is_visitor, is_bounce]).for_each(|(sum, is)| *sum += i64::from(is));
        }
    }
    let rows = rows.into_iter().map(|((start, channel), [pages, entries, visitors, bounces])| {
        json!({"window_start": start, "window_end": start + 10_000, "vc": null, "ch": channel, "ar": null,
            "is_new": null, "pv_ct": pages, "sv_ct": entries, "uv_ct": visitors, "uj_ct": bounces, "dur_sum": 7 * pages})
    });
    [sorted(visitors), sorted(bounces), sorted(rows)]
}
