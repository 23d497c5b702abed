use jiff::tz::TimeZone;

use super::{Kind, Value};

fn converted(text: &str, kind: Kind, zone: &str) -> String {
    match Value::new(Kind::Text, text).convert(kind, &TimeZone::get(zone).unwrap()) {
        Ok(Some(value)) => value.text.into_owned(),
        Ok(None) => "NULL".to_owned(),
        Err(refusal) => refusal.reason.code().to_owned(),
    }
}

#[track_caller]
fn assert_converts(kind: Kind, zone: &str, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(converted(text, kind, zone), *expected, "{text}");
    }
}

#[test]
fn numbers_convert_exactly_or_not_at_all() {
    let integers = [("007", "7"), ("1e3", "1000"), ("2.0", "2"), ("2.5", "bad_value"), ("", "bad_value")];
    assert_converts(Kind::Integer, "UTC", &integers);
    assert_converts(Kind::Integer, "UTC", &[("9223372036854775808", "bad_value")]);
    assert_converts(Kind::Decimal, "UTC", &[("1.10", "1.10"), ("-1E-7", "-0.0000001"), ("NAN", "NaN")]);
    assert_converts(Kind::Decimal, "UTC", &[("1e999999999", "bad_value"), (".-5", "bad_value"), ("1_0", "bad_value")]);
    assert_converts(Kind::Float, "UTC", &[("1.0", "1"), ("1e999", "bad_value")]);
}

#[test]
fn only_dates_can_be_zero_dates() {
    assert_converts(Kind::Date, "UTC", &[("0000-00-00", "NULL"), ("2024-00-15 00:00:00.000", "NULL")]);
    assert_converts(Kind::Date, "UTC", &[("item-0042", "bad_value"), ("0000-abc", "bad_value")]);
}

#[test]
fn the_last_day_of_9999_is_a_time_like_any_other() {
    assert_converts(Kind::Instant, "Asia/Shanghai", &[("9999-12-31 23:59:59", "9999-12-31 15:59:59+00")]);
    assert_converts(Kind::Instant, "UTC", &[("9999-12-31T23:59:59Z", "9999-12-31 23:59:59+00")]);
    assert_converts(Kind::Timestamp, "Asia/Shanghai", &[("9999-12-31 15:59:59+00", "9999-12-31 23:59:59")]);
}

#[test]
fn wall_times_around_a_clock_change_take_the_earlier_offset() {
    let cases = [("2024-03-10 02:30:00", "2024-03-10 07:30:00+00"), ("2024-11-03 01:30:00", "2024-11-03 05:30:00+00")];
    assert_converts(Kind::Instant, "America/New_York", &cases);
}

#[test]
fn equal_times_have_equal_text() {
    let cases = [("2024-06-15T08:00:00.250", "2024-06-15 08:00:00.25"), ("2024-06-15", "2024-06-15 00:00:00")];
    assert_converts(Kind::Timestamp, "UTC", &cases);
    assert_converts(Kind::Date, "UTC", &[("2024-06-15Z", "2024-06-15"), ("2024-06-15 08:00:00", "bad_value")]);
}
