//! Turning event time on and off, changing it, and using it on another layout.

use super::*;
use crate::config::Layers;

const OFF: &str = "logs.event_time.enabled = false";

/// One page a second.
fn seconds(seconds: std::ops::Range<i64>) -> impl Iterator<Item = Value> {
    seconds.map(|second| page("A", second * 1000))
}

#[test]
fn when_it_is_off_there_are_no_topics_for_it_and_one_state_record() {
    let mut run = Run::new(OFF);
    run.feed(seconds(0..30)).feed([entry("A", 0)]).restart().finish();
    assert_eq!((run.driver.outbox.topics().len(), run.written.len()), (6, 31));
    assert_eq!(Vec::from_iter(run.driver.state.keys()), [&b"dA"[..], b"g"]);
}

#[test]
fn turning_it_on_publishes_no_window_that_lacks_records() {
    let mut run = Run::new(OFF);
    run.feed(seconds(0..15)).restart_with("").feed(seconds(15..17)).restart().feed(seconds(17..45));
    run.restart_with(OFF).feed(seconds(45..55)).restart_with("").feed(seconds(55..70)).finish();
    assert_eq!(run.measure("pv_ct"), [(20_000, 10), (30_000, 10), (60_000, 10)]);
    assert_eq!(run.count(Counter::EventTime, "window_rows_withheld"), 3);
}

#[test]
fn a_pause_makes_no_false_bounce_and_no_second_visitor() {
    let mut run = Run::new("");
    run.feed([entry("A", 0), page("B", 5000)]).restart_with(OFF).feed([page("A", 6000)]).restart_with("");
    run.feed([entry("A", 30_000)]).finish();
    assert_eq!([run.names(VISITORS), run.names(BOUNCES)], [["A@0"], ["A@30000"]]);
}

#[test]
fn a_wrong_clock_from_before_it_was_on_withholds_windows_for_an_hour_at_most() {
    let mut run = Run::new(OFF);
    run.feed([page("B", 365 * DAY)]).restart_with("").feed(seconds(0..40)).feed(seconds(3700..3710)).finish();
    assert_eq!(run.measure("pv_ct"), [(3_700_000, 10)]);
}

#[test]
fn a_new_window_size_begins_with_a_whole_window() {
    let mut run = Run::new("");
    run.feed(seconds(0..25)).restart_with("logs.event_time.windows.size = '20s'").feed(seconds(25..60)).finish();
    assert_eq!(run.measure("pv_ct"), [(0, 10), (10_000, 10), (40_000, 20)]);
}

#[test]
fn keeping_more_days_makes_no_second_visitor_on_a_day_that_was_let_go() {
    let mut run = Run::new("logs.event_time.visitors.days = 1");
    run.feed([entry("A", 0), page("B", 2 * DAY)]).restart_with("").feed([entry("A", 5)]).finish();
    assert_eq!(run.names(VISITORS), ["A@0"]);
}

#[test]
fn each_output_can_be_turned_off_and_windows_still_count_it() {
    let mut run = Run::new("[logs.event_time]\nvisitors.enabled = false\nbounces.enabled = false");
    run.feed([entry("A", 0)]).finish();
    assert_eq!((run.written.len(), run.total("uv_ct"), run.total("uj_ct")), (2, 1, 1));
}

#[test]
fn a_fault_names_its_setting() {
    let own = "preset = false\nfields = { device = 'id', time = 'ts' }\nroutes.page.topic = 'pages'";
    for (config, said) in [
        ("event_time.route = 'pages'", "logs.event_time.route\n  did you mean \"page\"?"),
        ("event_time.route = 'action'", "name a route without `each`"),
        ("event_time.windows.group_by = ['a.id', 'b.id']", "the key \"id\" twice"),
        ("event_time.memory_mib = 0", "logs.event_time.memory_mib"),
        (&format!("{own}\nevent_time.enabled = true"), "logs.event_time.previous_page"),
    ] {
        let error = Layers::from_toml("test.toml", &format!("[logs]\n{config}")).unwrap().settings().unwrap_err();
        assert!(error.contains(said), "{error}");
    }
    assert!(!Settings::from_toml(&format!("[logs]\n{own}")).logs.event_time.enabled);
}

#[test]
fn the_segment_example_needs_no_code() {
    let event = |device: &str, kind: &str, second: u32, properties: Value| {
        let timestamp = format!("2024-06-15T08:00:{second:02}.250+08:00");
        json!({"anonymousId": device, "type": kind, "timestamp": timestamp, "properties": properties,
            "context": {"locale": "en-GB"}})
    };
    let events = [
        event("a", "page", 0, json!({"referrer": ""})),
        event("b", "page", 1, json!({})),
        event("a", "page", 20, json!({"referrer": "/"})),
        event("a", "track", 21, json!({"products": [{"sku": 1}, {"sku": 2}]})),
        event("a", "identify", 22, json!({})),
    ];
    let mut run = Run::new(include_str!("../../../../config/examples/segment.toml"));
    run.feed(events.clone()).finish();
    assert_eq!(["pages", "tracks", "products", "identities"].map(|topic| run.values(topic).len()), [3, 1, 2, 1]);
    assert_eq!([run.values("daily_visitors"), run.values("bounces")], [&events[..2], &events[1..2]]);
    let row = json!({"window_start": 1_718_409_600_000_i64, "window_end": 1_718_409_660_000_i64, "locale": "en-GB",
        "source": null, "pv_ct": 3, "sv_ct": 2, "uv_ct": 2, "uj_ct": 1, "dur_sum": 0});
    assert_eq!(run.values("page_views_by_minute"), [row]);
}
