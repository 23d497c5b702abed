//! Feeds each parser that is our own with seeded mutations of good input. None may panic, and what one accepts must
//! still make sense. `TERRACE_FUZZ=200 cargo test --lib fuzz` tries 200 times as many.

mod records;
mod stored;
mod typed;

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

use crate::mock::Plan;

/// What parsers are known to trip over, between bars.
const TOKENS: &str = "\"|'|\\|\\u0000|\\ud800|\\\"|{|}|[|]|(|)|,|:|.|-|+|%|_|*|/|@|=|\n|\0| |é|😀|\u{feff}|null|true|{}|[]|\"\"|0|-1|\
    0.0|1e400|1e-400|1e999999999|2147483648|-2147483648|4294967296|9223372036854775807|-9223372036854775808|\
    18446744073709551615|99999999999999999999999999999999999999999|NaN|Infinity|0000-00-00|9999-12-31|-009999";

fn mutate(bytes: &mut Vec<u8>, other: &[u8], random: &mut Rng) {
    let stretch = |bytes: &[u8], random: &mut Rng| {
        let start = random.usize(..=bytes.len());
        start..bytes.len().min(start + random.usize(..12))
    };
    let place = stretch(bytes, random);
    let token = random.choice(Vec::from_iter(TOKENS.split('|'))).unwrap().as_bytes();
    // Replacing a whole word or number keeps the syntax, and so reaches further in.
    let is_edge = |byte: &u8| !byte.is_ascii_alphanumeric();
    let word = bytes[..place.start].iter().rposition(is_edge).map_or(0, |edge| edge + 1)
        ..bytes[place.start..].iter().position(is_edge).map_or(bytes.len(), |edge| place.start + edge);
    let (place, new) = match random.u8(..12) {
        0 => (place, Vec::new()),
        1 => (place.start..bytes.len(), Vec::new()),
        2 => (place.start..place.end.min(place.start + 1), vec![random.u8(..)]),
        3 => (place, other[stretch(other, random)].to_vec()),
        4 => (place.clone(), bytes[place].repeat(random.usize(2..300))),
        5 | 6 => (place.start..place.start, token.to_vec()),
        7 | 8 => (word, random.choice(Vec::from_iter(other.split(is_edge))).unwrap().to_vec()),
        _ => (word, token.to_vec()),
    };
    bytes.splice(place, new);
}

/// `check` gets a seed's index and a mutation of it, and says whether that was accepted.
fn fuzz(cases: usize, seeds: &[impl AsRef<[u8]>], mut check: impl FnMut(usize, &[u8]) -> bool) {
    let cases = cases * std::env::var("TERRACE_FUZZ").map_or(1, |factor| factor.parse().expect("TERRACE_FUZZ"));
    let (mut random, mut accepted) = (Rng::with_seed(1), 0);
    for index in (0..seeds.len()).cycle().take(cases) {
        let mut input = seeds[index].as_ref().to_vec();
        for _ in 0..random.usize(1..4) {
            mutate(&mut input, seeds[random.usize(..seeds.len())].as_ref(), &mut random);
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| check(index, &input)));
        accepted += usize::from(outcome.unwrap_or_else(|_| panic!("on {}", input.escape_ascii())));
    }
    println!("{accepted} of {cases} mutations were accepted");
    assert!(0 < accepted && accepted < cases);
}

fn fuzz_text(cases: usize, seeds: &[impl AsRef<[u8]>], mut check: impl FnMut(&str) -> bool) {
    fuzz(cases, seeds, |_, bytes| check(&String::from_utf8_lossy(bytes)));
}

#[track_caller]
fn assert_is_json(bytes: &[u8]) {
    let read = serde_json::from_slice::<serde::de::IgnoredAny>(bytes);
    assert!(read.is_ok(), "{read:?}: {}", bytes.escape_ascii());
}

fn plan(count: u64) -> Plan {
    Plan { seed: 1, day: jiff::civil::date(2024, 6, 15), zone: jiff::tz::TimeZone::UTC, count }
}
