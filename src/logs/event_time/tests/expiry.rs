//! A device is forgotten only when that is asked for, and only once it has truly been away.

use super::*;
use crate::pipeline::Pipeline;

const EXPIRING: &str = "logs.forget_devices_after = '30d'";

/// Says whether the device's claim to be new is believed.
fn claim(run: &mut Run, device: &str, day: i64) -> bool {
    let mut log = entry(device, day * DAY);
    log["common"]["is_new"] = "1".into();
    run.written.clear();
    run.feed_lane(0, Some(day * DAY + 1), &log);
    run.values(PAGES)[0]["common"]["is_new"] == "1"
}

/// Enough logs to show what day it is.
fn pass(run: &mut Run, day: i64) {
    (0..2000).for_each(|time| run.feed_lane(0, Some(day * DAY + time + 1), &page("regular", day * DAY + time)));
    run.driver.commit();
}

#[test]
fn devices_that_stay_away_are_forgotten_in_memory_and_in_the_state() {
    let mut run = Run::new(EXPIRING);
    (0..100).for_each(|device| assert!(claim(&mut run, &device.to_string(), 0)));
    assert!(!claim(run.restart(), "0", 20));
    pass(run.restart(), 30);
    assert_eq!(run.driver.pipeline.gauges().devices, Some(101));
    pass(&mut run, 31);
    assert_eq!(run.driver.pipeline.gauges().devices, Some(2));
    assert_eq!(run.driver.state.keys().filter(|key| key[0] == b'd').count(), 2);
    assert_eq!(["0", "1"].map(|device| claim(run.restart(), device, 31)), [false, true]);
}

#[test]
fn a_wrong_clock_expires_no_one() {
    let mut run = Run::new(EXPIRING);
    claim(&mut run, "A", 0);
    (0..999).for_each(|_| run.feed_lane(0, Some(400 * DAY), &page("wrong", DAY)));
    run.driver.commit();
    pass(&mut run, 1);
    assert!(!claim(&mut run, "A", 2));
}

#[test]
fn absence_counts_from_when_expiry_is_turned_on() {
    let mut run = Run::new("");
    assert_eq!(["A", "B"].map(|device| claim(&mut run, device, 0)), [true; 2]);
    pass(&mut run, 100);
    pass(run.restart_with(EXPIRING), 101);
    assert!(!claim(run.restart(), "A", 102));
    pass(&mut run, 132);
    assert_eq!(["A", "B"].map(|device| claim(&mut run, device, 132)), [false, true]);
}
