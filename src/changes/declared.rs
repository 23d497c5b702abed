//! What a rule says about a column: its kind and, where a value alone cannot tell, how it is written.

use std::str::FromStr;

use super::encodings::MAX_SCALE;
use crate::refusal::excerpt;
use crate::suggest::hint;
use crate::value::Kind;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Declared {
    pub kind: Option<Kind>,
    pub encoding: Option<Encoding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// A decimal in a string is its unscaled integer in base64.
    Base64 { scale: i16 },
    /// A decimal in a string is in digits.
    Text,
    /// A time that is a number counts from 1970.
    Epoch(Unit),
    /// Bytes are in hexadecimal, not base64.
    Hex,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Seconds,
    Milliseconds,
    Microseconds,
    Nanoseconds,
}

impl Unit {
    const ALL: [Self; 4] = [Self::Seconds, Self::Milliseconds, Self::Microseconds, Self::Nanoseconds];

    pub fn name(self) -> &'static str {
        ["s", "ms", "us", "ns"][self as usize]
    }

    pub(super) fn nanoseconds(self, count: i64) -> i128 {
        i128::from(count) * [1_000_000_000, 1_000_000, 1_000, 1][self as usize]
    }
}

impl FromStr for Declared {
    type Err = String;

    fn from_str(spelling: &str) -> Result<Self, String> {
        parse(&spelling.trim().to_ascii_lowercase()).ok_or_else(|| unknown_type(spelling))
    }
}

fn parse(spelling: &str) -> Option<Declared> {
    let (name, arguments): (_, Vec<_>) = match spelling.split_once('(') {
        Some((name, rest)) => (name.trim_end(), rest.strip_suffix(')')?.split(',').map(str::trim).collect()),
        None => (spelling, Vec::new()),
    };
    let kind = Kind::named(name)?;
    let is_size = |argument: &str| argument.parse::<u32>().is_ok();
    let encoding = match (kind, &arguments[..]) {
        (_, []) => None,
        // SQL's lengths and precisions are accepted so that types can be pasted. They limit nothing.
        (_, [size]) if is_size(size) => None,
        (Kind::Decimal | Kind::Float, [precision, scale]) if is_size(precision) && is_size(scale) => None,
        (Kind::Decimal, ["text"]) => Some(Encoding::Text),
        (Kind::Decimal, ["base64", scale]) => {
            let scale = scale.parse().ok().filter(|scale: &i16| u64::from(scale.unsigned_abs()) <= MAX_SCALE)?;
            Some(Encoding::Base64 { scale })
        }
        (Kind::Timestamp | Kind::Instant, [unit]) => {
            Some(Encoding::Epoch(Unit::ALL.into_iter().find(|known| known.name() == *unit)?))
        }
        (Kind::Bytes, ["hex"]) => Some(Encoding::Hex),
        _ => return None,
    };
    Some(Declared { kind: Some(kind), encoding })
}

fn unknown_type(spelling: &str) -> String {
    let mut forms: Vec<_> = Kind::names().map(str::to_owned).collect();
    forms.extend(["decimal(text)", "decimal(base64, SCALE)", "bytes(hex)"].map(str::to_owned));
    for kind in [Kind::Timestamp, Kind::Instant] {
        forms.extend(Unit::ALL.map(|unit| format!("{}({})", kind.name(), unit.name())));
    }
    let known = || forms.iter().map(String::as_str);
    let (name, arguments) = spelling.split_once('(').unwrap_or((spelling, ""));
    let suggestion = if arguments.to_ascii_lowercase().contains("base64") {
        known().find(|form| form.contains("base64")).map(|form| hint(form, [form])).unwrap_or_default()
    } else {
        hint(if arguments.contains(char::is_alphabetic) { spelling } else { name }, known())
    };
    format!("{} is not a type; the types are {}{suggestion}", excerpt(spelling), forms.join(", "))
}
