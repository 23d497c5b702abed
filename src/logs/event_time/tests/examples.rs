//! The rules, one example at a time.

use super::*;

#[test]
fn an_entry_bounces_unless_a_page_follows_in_time_and_before_the_next_entry() {
    let (e, p) = (|time| entry("A", time), |time| page("A", time));
    for (logs, bounces) in [
        (vec![e(0)], &["A@0"][..]),
        (vec![e(0), p(0)], &[]),
        (vec![p(0), e(0)], &[]),
        (vec![e(0), p(9999)], &[]),
        (vec![e(0), p(10_000)], &["A@0"]),
        (vec![e(0), e(3000), p(4000)], &["A@0"]),
        (vec![e(0), e(3000)], &["A@0", "A@3000"]),
        (vec![e(0), p(3000), e(3000)], &["A@0"]),
        (vec![e(0), e(0)], &["A@0", "A@0"]),
        (vec![e(0), page("B", 1000)], &["A@0"]),
    ] {
        assert_eq!(Run::new("").feed(logs.clone()).finish().names(BOUNCES), bounces, "{logs:?}");
    }
}

#[test]
fn a_bounce_is_written_when_the_watermark_reaches_its_timeout_or_the_next_entry() {
    for restarts in [false, true] {
        let mut run = Run::new("");
        for (device, second, bounces) in [
            ("A", 0, &[][..]),
            ("A", 23, &["A@0"]),
            ("B", 38, &["A@23000"]),
            ("B", 40, &[]),
            ("B", 41, &[]),
            ("B", 42, &[]),
            ("B", 43, &["B@38000"]),
        ] {
            run.written.clear();
            assert_eq!(run.feed([entry(device, second * 1000)]).names(BOUNCES), bounces, "{device}@{second}");
            if restarts {
                run.restart();
            }
        }
    }
}

#[test]
fn the_visitor_is_the_earliest_entry_of_each_day_also_around_midnight() {
    let logs = [entry("A", 500), entry("A", -200), entry("A", 100), entry("A", -900), page("B", 0), entry("A", 9000)];
    assert_eq!(Run::new("").feed(logs).finish().names(VISITORS), ["A@-900", "A@100"]);
}

#[test]
fn of_entries_that_tie_the_first_to_arrive_is_the_visitor_as_it_went_to_the_page_topic() {
    let (mut first, mut second) = (entry("A", 0), entry("A", 0));
    (first["err"], first["page"]["last_page_id"], second["page"]["last_page_id"]) = (1.into(), "".into(), Value::Null);
    let mut run = Run::new("");
    run.feed([first]).restart().feed([second]).finish();
    assert_eq!(run.values(VISITORS), run.values(PAGES)[..1]);
    assert_eq!(run.total("sv_ct"), 2);
}

#[test]
fn a_late_log_is_split_and_counted_and_can_be_a_visitor_but_changes_nothing_else() {
    let mut run = Run::new("");
    run.feed([entry("A", 0), page("B", 60_000)]).restart();
    run.feed([page("A", 1), entry("A", 5), entry("C", 57_999), entry("D", 58_000)]);
    run.feed([entry("E", -6 * DAY), entry("E", -6 * DAY + 1), entry("F", -6 * DAY - 1)]).finish();
    assert_eq!((run.values(PAGES).len(), run.values(LATE).len(), run.count(Counter::Late, "behind")), (9, 6, 6));
    assert_eq!(run.names(VISITORS), ["A@0", "C@57999", "E@-518400000", "D@58000"]);
    assert_eq!(run.names(BOUNCES), ["A@0", "D@58000"]);
    assert_eq!(run.measure("pv_ct"), [(0, 1), (50_000, 1), (60_000, 1)]);
}

#[test]
fn a_window_has_one_row_a_group_once_its_bounces_are_known() {
    let mut run = Run::new("");
    run.feed([entry("A", 0), page("A", 100), entry("B", 9999), page("C", 10_000), page("C", 21_999)]);
    assert!(run.values(WINDOWS).is_empty());
    let row = json!({"window_start": MIDNIGHT, "window_end": MIDNIGHT + 10_000, "vc": null, "ch": "web", "ar": null,
        "is_new": null, "pv_ct": 3, "sv_ct": 2, "uv_ct": 2, "uj_ct": 1, "dur_sum": 21});
    assert_eq!(run.restart().feed([page("C", 22_000)]).values(WINDOWS)[0], row);
}

#[test]
fn two_spellings_are_one_group_and_a_duration_is_read_as_meant() {
    let mut run = Run::new("");
    for (channel, duration) in [("web", "\"5\""), ("w\\u0065b", "1.6e1"), ("web", "\"long\""), ("web", "null")] {
        let page = format!(r#""page":{{"during_time":{duration}}}"#);
        run.driver.feed(&format!(r#"{{"common":{{"mid":"A","ch":"{channel}"}},{page},"ts":{MIDNIGHT}}}"#));
    }
    assert_eq!(run.finish().measure("dur_sum"), [(0, 21)]);
    assert_eq!(run.count(Counter::EventTime, "duration_not_a_number"), 1);
}

#[test]
fn an_outsize_entry_survives_a_restart_in_small_state_records() {
    let mut large = entry("A", 0);
    large["extra"] = "x".repeat(90_000).into();
    let mut run = Run::new("");
    run.feed([large.clone()]).restart();
    assert!(run.driver.state.values().all(|value| value.len() <= 64 << 10));
    assert_eq!(run.finish().values(BOUNCES), [large]);
}

#[test]
fn a_late_log_too_large_for_its_topic_is_kept_as_a_dead_letter() {
    let mut large = page("A", 0);
    large["displays"] = json!(["x".repeat(60_000), "y".repeat(60_000)]);
    let mut run = Run::new("");
    run.feed([page("A", 0), page("A", 60_000), large]);
    assert_eq!((run.values(PAGES).len(), run.count(Counter::DeadLetters, "output_too_large")), (3, 1));
}
