//! The list of functions: every name, how many arguments it takes, and what does the work.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use super::tree::{Binary, Ternary, Unary};
use super::{number, text, time};

/// The first three give NULL for any NULL argument. Their text is the default for the last argument, if it has one.
#[derive(Clone, Copy)]
pub enum Function {
    Unary(Unary),
    Binary(Binary, Option<&'static str>),
    Ternary(Ternary, Option<&'static str>),
    Coalesce,
    NullIf,
    If,
    Extreme(Ordering),
    Concat,
    ConcatSeparated,
    RegexpLike,
    RegexpReplace,
    DateFormat,
    FromUnix(Unary),
}

/// A length that no text reaches.
const TO_THE_END: &str = "4294967295";

/// Those that `EXTRACT` can name too.
pub const TIME_FIELDS: [&str; 6] = ["year", "month", "day", "hour", "minute", "second"];

/// Known from other databases, and refused with the reason.
pub const UNREPEATABLE: &[&str] = &[
    "now",
    "sysdate",
    "curdate",
    "curtime",
    "proctime",
    "current_date",
    "current_time",
    "current_timestamp",
    "localtime",
    "localtimestamp",
    "rand",
    "random",
    "uuid",
    "gen_random_uuid",
];

const FUNCTIONS: &[(&[&str], Function)] = &[
    (&["coalesce", "ifnull"], Function::Coalesce),
    (&["nullif"], Function::NullIf),
    (&["if"], Function::If),
    (&["greatest"], Function::Extreme(Ordering::Greater)),
    (&["least"], Function::Extreme(Ordering::Less)),
    (&["abs"], Function::Unary(number::abs)),
    (&["round"], Function::Binary(number::round, Some("0"))),
    (&["floor"], Function::Unary(number::floor)),
    (&["ceil", "ceiling"], Function::Unary(number::ceil)),
    (&["lower"], Function::Unary(text::lower)),
    (&["upper"], Function::Unary(text::upper)),
    (&["trim"], Function::Binary(text::trim, Some(" "))),
    (&["ltrim"], Function::Binary(text::trim_start, Some(" "))),
    (&["rtrim"], Function::Binary(text::trim_end, Some(" "))),
    (&["length", "char_length"], Function::Unary(text::length)),
    (&["substring", "substr"], Function::Ternary(text::substring, Some(TO_THE_END))),
    (&["left"], Function::Binary(text::left, None)),
    (&["right"], Function::Binary(text::right, None)),
    (&["concat"], Function::Concat),
    (&["concat_ws"], Function::ConcatSeparated),
    (&["replace"], Function::Ternary(text::replace, None)),
    (&["split_part"], Function::Ternary(text::split_part, None)),
    (&["lpad"], Function::Ternary(text::pad_start, Some(" "))),
    (&["rpad"], Function::Ternary(text::pad_end, Some(" "))),
    (&["mask"], Function::Ternary(text::mask, None)),
    (&["sha256"], Function::Unary(text::sha256)),
    (&["regexp_like"], Function::RegexpLike),
    (&["regexp_replace"], Function::RegexpReplace),
    (&["date"], Function::Unary(time::date)),
    (&["date_format"], Function::DateFormat),
    (&["year"], Function::Unary(|value, zone| time::field(value, zone, |wall| wall.year().into()))),
    (&["month"], Function::Unary(|value, zone| time::field(value, zone, |wall| wall.month().into()))),
    (&["day"], Function::Unary(|value, zone| time::field(value, zone, |wall| wall.day().into()))),
    (&["hour"], Function::Unary(|value, zone| time::field(value, zone, |wall| wall.hour().into()))),
    (&["minute"], Function::Unary(|value, zone| time::field(value, zone, |wall| wall.minute().into()))),
    (&["second"], Function::Unary(|value, zone| time::field(value, zone, |wall| wall.second().into()))),
    (&["unix_timestamp"], Function::Unary(|value, zone| time::to_unix(value, zone, time::SECOND))),
    (&["unix_millis"], Function::Unary(|value, zone| time::to_unix(value, zone, time::MILLISECOND))),
    (&["from_unixtime"], Function::FromUnix(|value, zone| time::from_unix(value, zone, time::SECOND))),
    (&["from_unix_millis"], Function::FromUnix(|value, zone| time::from_unix(value, zone, time::MILLISECOND))),
];

impl Function {
    pub fn named(name: &str) -> Option<Self> {
        FUNCTIONS.iter().find(|(names, _)| names.contains(&name)).map(|(_, function)| *function)
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        FUNCTIONS.iter().flat_map(|(names, _)| names.iter().copied())
    }

    pub fn arity(self) -> RangeInclusive<usize> {
        match self {
            Self::Unary(_) => 1..=1,
            Self::Binary(_, Some(_)) | Self::FromUnix(_) => 1..=2,
            Self::Binary(_, None) | Self::NullIf | Self::RegexpLike | Self::DateFormat => 2..=2,
            Self::Ternary(_, Some(_)) => 2..=3,
            Self::Ternary(_, None) | Self::If | Self::RegexpReplace => 3..=3,
            Self::Coalesce | Self::Concat => 1..=usize::MAX,
            Self::Extreme(_) | Self::ConcatSeparated => 2..=usize::MAX,
        }
    }
}
