//! Comparisons that agree across envelopes. Text takes on the kind of the other side. Two texts are equal only letter
//! for letter, so that the code `'0705'` is not `'705'`, but they are ordered as numbers or times when both read so:
//! Canal's `"10"` must be greater than its `"9"`.

use std::cmp::Ordering;

use jiff::tz::TimeZone;

use super::cast::convert;
use super::number::Number;
use super::refuse;
use crate::refusal::{Refusal, excerpt};
use crate::value::{Kind, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

/// None when one side is a MySQL zero date, which stands for NULL.
type Order = Option<Ordering>;

impl Comparison {
    pub fn test(self, left: &Value, right: &Value, zone: &TimeZone) -> Result<Option<bool>, Refusal> {
        let accepts = match self {
            Self::Equal => return Ok(equal(left, right, zone)),
            Self::Unequal => return Ok(equal(left, right, zone).map(|equal| !equal)),
            Self::Less => Ordering::is_lt,
            Self::AtMost => Ordering::is_le,
            Self::Greater => Ordering::is_gt,
            Self::AtLeast => Ordering::is_ge,
        };
        Ok(order(left, right, zone)?.map(accepts))
    }
}

pub fn boolean(truth: bool) -> Value<'static> {
    Value::new(Kind::Boolean, if truth { "true" } else { "false" })
}

pub fn truth(value: Value, zone: &TimeZone) -> Result<Option<bool>, Refusal> {
    Ok(convert(value, Kind::Boolean, zone)?.map(|value| value.text == "true"))
}

/// Values with no common kind are simply unequal, as they would be had both come as text.
fn equal(left: &Value, right: &Value, zone: &TimeZone) -> Option<bool> {
    if left.text == right.text {
        return Some(true);
    }
    if is_untyped(left) && is_untyped(right) {
        return Some(false);
    }
    typed_order(left, right, zone).map_or(Some(false), |order| order.map(Ordering::is_eq))
}

pub fn order(left: &Value, right: &Value, zone: &TimeZone) -> Result<Order, Refusal> {
    if is_untyped(left) && is_untyped(right) {
        let is_dated = |value: &Value| value.text.as_bytes().get(4) == Some(&b'-');
        let typed =
            if is_dated(left) && is_dated(right) { as_times(left, right, zone) } else { as_numbers(left, right) };
        return Ok(typed.unwrap_or_else(|| Some(left.text.cmp(&right.text))));
    }
    typed_order(left, right, zone).ok_or_else(|| {
        let describe = |value: &Value| format!("the {} {}", value.kind.name(), excerpt(&value.text));
        refuse(format!("cannot compare {} with {}", describe(left), describe(right)))
    })
}

fn is_untyped(value: &Value) -> bool {
    matches!(value.kind, Kind::Text | Kind::Json | Kind::Bytes)
}

/// None when the two have no common kind.
fn typed_order(left: &Value, right: &Value, zone: &TimeZone) -> Option<Order> {
    let kinds = [left.kind, right.kind];
    if kinds.iter().any(|kind| kind.is_number()) {
        as_numbers(left, right)
    } else if kinds.contains(&Kind::Boolean) {
        as_kind(Kind::Boolean, left, right, zone)
    } else {
        as_times(left, right, zone)
    }
}

fn as_numbers(left: &Value, right: &Value) -> Option<Order> {
    Some(Some(Number::read(left)?.compare(Number::read(right)?)))
}

/// Instants keep apart the hour that a clock repeats. They end just short of `9999-12-31`, hence the fallback.
fn as_times(left: &Value, right: &Value, zone: &TimeZone) -> Option<Order> {
    let has_instant = left.kind == Kind::Instant || right.kind == Kind::Instant;
    let as_instants = has_instant.then(|| as_kind(Kind::Instant, left, right, zone)).flatten();
    as_instants.or_else(|| as_kind(Kind::Timestamp, left, right, zone))
}

/// For kinds whose canonical text sorts as their values do.
fn as_kind(kind: Kind, left: &Value, right: &Value, zone: &TimeZone) -> Option<Order> {
    let left = left.borrowed().convert(kind, zone).ok()?;
    let right = right.borrowed().convert(kind, zone).ok()?;
    Some(left.zip(right).map(|(left, right)| left.text.cmp(&right.text)))
}
