//! `CAST` loses nothing, except where its type asks for that: `date` drops the time and `decimal(p, s)` rounds.

use jiff::tz::TimeZone;

use super::number::Number;
use super::{Outcome, refuse, time};
use crate::refusal::excerpt;
use crate::value::{Kind, Value, decimal_text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cast {
    To(Kind),
    Decimal { precision: u64, scale: i64 },
}

impl Cast {
    pub fn apply<'a>(self, value: Value<'a>, zone: &TimeZone) -> Outcome<'a> {
        match self {
            Self::To(Kind::Date) => time::date(value, zone),
            Self::To(kind) => convert(value, kind, zone),
            Self::Decimal { precision, scale } => {
                let rounded = Number::of(&value)?.rounded(scale);
                if rounded.digits() > precision {
                    let value = excerpt(&value.text);
                    return Err(refuse(format!("{value} does not fit decimal({precision}, {scale})")));
                }
                Ok(Some(Value::new(Kind::Decimal, decimal_text(&rounded))))
            }
        }
    }
}

/// [`Value::convert`], with a failure counted as the expression's.
pub fn convert<'a>(value: Value<'a>, kind: Kind, zone: &TimeZone) -> Outcome<'a> {
    value.convert(kind, zone).map_err(|refusal| refuse(refusal.message))
}
