//! Bad input stays within its bounds, is counted, and is not lost.

use super::*;

const SMALL: &str = "logs.event_time.memory_mib = 1";

/// A hundred devices, one page each tenth of a second.
fn crowd(steps: std::ops::Range<i64>) -> impl Iterator<Item = Value> {
    steps.map(|step| page(&format!("d{}", step % 100), step * 100))
}

#[test]
fn a_log_far_ahead_of_its_arrival_goes_to_the_late_topic_at_once() {
    let mut run = Run::new("");
    run.feed_lane(0, Some(0), &entry("A", 3_600_001));
    assert_eq!((run.names(PAGES), run.held_bytes()), (run.names(LATE), 0));
    assert_eq!(run.count(Counter::Late, "ahead"), 1);
}

#[test]
fn an_old_log_far_ahead_of_the_crowd_is_held_only_until_the_crowd_has_spoken() {
    let start = json!({"common": {"mid": "B"}, "start": {}, "ts": MIDNIGHT + 900 * DAY});
    let mut run = Run::new("");
    run.feed(crowd(0..200)).feed([entry("A", DAY), start.clone()]).restart().feed(crowd(200..260));
    assert_eq!(run.values(LATE), [entry("A", DAY), start]);
    assert_eq!(run.finish().total("pv_ct"), 260);
}

#[test]
fn old_logs_are_not_taken_for_wrong_clocks_when_their_partition_comes_first() {
    let device = |step: i64| page(&format!("d{step}"), step * 60_000);
    for restarts in [false, true] {
        let mut run = Run::with_lanes("", 2);
        (0..200).for_each(|step| run.feed_lane(step as usize % 2, None, &device(step)));
        run.feed_lane(1, None, &device(400));
        if restarts {
            run.restart();
        }
        (200..400).for_each(|step| run.feed_lane(0, None, &device(step)));
        assert_eq!((run.finish().names(LATE), run.total("pv_ct")), (Vec::new(), 401));
    }
}

#[test]
fn a_device_that_floods_fills_only_its_share_of_memory() {
    for lead in [0, 600_000, 400 * DAY] {
        let mut run = Run::new(SMALL);
        run.feed(crowd(0..200));
        for _ in 0..6000 {
            assert!(run.feed([entry("flood", 20_000 + lead)]).held_bytes() <= 1 << 20);
        }
        run.feed(crowd(200..400)).finish();
        let late = run.names(LATE);
        assert!(late.iter().all(|name| name.starts_with("flood")) && run.count(Counter::Late, "no_room") > 3000);
        assert_eq!(run.total("pv_ct") + late.len() as i64, 6400);
    }
}

#[test]
fn a_backlog_beside_an_empty_partition_stays_within_memory_and_loses_nothing() {
    let mut run = Run::with_lanes(SMALL, 2);
    for log in crowd(0..8000) {
        assert!(run.feed([log]).held_bytes() <= 1 << 19);
    }
    assert!(run.count(Counter::EventTime, "watermark_hurried") > 0);
    assert_eq!(run.finish().total("pv_ct"), 8000);
}

#[test]
fn groups_past_the_limit_or_too_long_share_one_row() {
    let with_channel = |channel: String| {
        let mut log = entry("A", 0);
        log["common"]["ch"] = channel.into();
        log
    };
    let mut run = Run::new("logs.event_time.windows.max_groups = 10");
    run.feed((0..500).map(|channel| channel.to_string()).chain(["x".repeat(2000)]).map(with_channel)).finish();
    let rows = run.values(WINDOWS);
    assert_eq!((rows.len(), run.total("pv_ct"), run.total("uj_ct")), (11, 501, 501));
    assert_eq!(rows.iter().find(|row| row["ch"] == "__other__").unwrap()["pv_ct"], 491);
    assert_eq!(run.count(Counter::EventTime, "pages_in_other_group"), 491);
}

#[test]
fn state_stays_level_over_thirty_days_of_the_same_devices() {
    let mut run = Run::new("");
    let day = |day: i64| {
        for step in 0..400 {
            run.feed([entry(&format!("d{}", step % 200), day * DAY + step * 500)]);
            if step % 50 == 49 {
                run.driver.commit();
            }
        }
        if day % 4 == 0 {
            run.restart();
        }
        (run.driver.state.len(), run.held_bytes())
    };
    let sizes: Vec<_> = (0..30).map(day).collect();
    assert!(sizes[8..].iter().all(|size| *size == sizes[7]), "{sizes:?}");
    assert_eq!(run.finish().values(VISITORS).len(), 30 * 200);
}

#[test]
fn damaged_state_is_refused_or_read_but_never_panics() {
    use crate::pipeline::Pipeline;
    let (mut run, settings) = (Run::new(""), Settings::from_toml(""));
    run.feed((0..40).map(|step| entry(&format!("d{step}"), step * 500))).restart();
    let (mut random, mut refused) = (fastrand::Rng::with_seed(1), 0);
    for (key, value) in run.driver.state.iter().filter(|(key, _)| key[0] != b'd').cycle().take(300) {
        let (mut logs, mut value) = (Logs::new(&settings).unwrap(), value.clone());
        let place = random.usize(..value.len());
        value[place] = random.u8(..);
        value.truncate(random.usize(..2 * value.len()));
        refused += usize::from(logs.restore(key, Some(&value)).is_err());
        logs.open(&run.driver.lanes);
        logs.finish(&mut run.driver.outbox);
    }
    assert!(refused > 50, "{refused}");
}
