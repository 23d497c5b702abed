//! Exact arithmetic: 64-bit integers while they suffice, decimals beyond that, and never a float.
//! A result depends on the digits of its operands and not on their kinds, which vary with the envelope.

use std::cmp::Ordering;

use bigdecimal::{BigDecimal, RoundingMode, Zero};
use jiff::tz::TimeZone;

use super::{Outcome, refuse};
use crate::refusal::{Refusal, excerpt};
use crate::value::{Kind, MAX_DIGITS, Value, decimal_text, parse_decimal};

const QUOTIENT_PLACES: i64 = 16;

pub enum Number {
    Integer(i64),
    Decimal(BigDecimal),
}

impl Number {
    pub fn read(value: &Value) -> Option<Self> {
        if value.kind == Kind::Boolean {
            return Some(Self::Integer((value.text == "true").into()));
        }
        let text = value.text.trim_ascii();
        text.parse().ok().map(Self::Integer).or_else(|| parse_decimal(text).map(Self::Decimal))
    }

    pub fn of(value: &Value) -> Result<Self, Refusal> {
        Self::read(value).ok_or_else(|| refuse(format!("{} is not a number", excerpt(&value.text))))
    }

    pub fn compare(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Integer(left), Self::Integer(right)) => left.cmp(&right),
            (left, right) => left.into_decimal().cmp(&right.into_decimal()),
        }
    }

    /// Halves go away from zero, as in SQL.
    pub fn rounded(self, places: i64) -> BigDecimal {
        self.into_decimal().with_scale_round(places, RoundingMode::HalfUp)
    }

    pub fn into_decimal(self) -> BigDecimal {
        match self {
            Self::Integer(number) => number.into(),
            Self::Decimal(number) => number,
        }
    }

    pub fn into_outcome(self) -> Outcome<'static> {
        match self {
            Self::Integer(number) => Ok(Some(integer(number))),
            Self::Decimal(number) => decimal(&number),
        }
    }
}

pub fn integer(number: i64) -> Value<'static> {
    Value::new(Kind::Integer, itoa::Buffer::new().format(number).to_owned())
}

/// An argument that counts something.
pub fn whole(value: &Value) -> Result<i64, Refusal> {
    let number = match Number::of(value)? {
        Number::Integer(number) => Some(number),
        Number::Decimal(number) => number.is_integer().then(|| bigdecimal::ToPrimitive::to_i64(&number)).flatten(),
    };
    number.ok_or_else(|| refuse(format!("{} is not a 64-bit integer", excerpt(&value.text))))
}

/// The narrowest kind, as for a number read from JSON.
fn decimal(number: &BigDecimal) -> Outcome<'static> {
    let text = decimal_text(number);
    if text.len() > MAX_DIGITS {
        return Err(refuse(format!("a result has over {MAX_DIGITS} digits")));
    }
    Ok(Some(Value::new(if text.parse::<i64>().is_ok() { Kind::Integer } else { Kind::Decimal }, text)))
}

fn places(number: &BigDecimal) -> i64 {
    number.fractional_digit_count().max(0)
}

/// `scale` gives the result's places from those of the operands. The library's own choice varies around 0 and 1.
fn arithmetic(
    operands: (Number, Number),
    small: fn(i64, i64) -> Option<i64>,
    large: fn(BigDecimal, BigDecimal) -> BigDecimal,
    scale: fn(i64, i64) -> i64,
) -> Outcome<'static> {
    if let (Number::Integer(left), Number::Integer(right)) = operands
        && let Some(result) = small(left, right)
    {
        return Ok(Some(integer(result)));
    }
    let (left, right) = (operands.0.into_decimal(), operands.1.into_decimal());
    let scale = scale(places(&left), places(&right));
    decimal(&large(left, right).with_scale(scale))
}

pub fn add<'a>(left: Value<'a>, right: Value<'a>) -> Outcome<'a> {
    arithmetic((Number::of(&left)?, Number::of(&right)?), i64::checked_add, |a, b| a + b, i64::max)
}

pub fn subtract<'a>(left: Value<'a>, right: Value<'a>) -> Outcome<'a> {
    arithmetic((Number::of(&left)?, Number::of(&right)?), i64::checked_sub, |a, b| a - b, i64::max)
}

pub fn multiply<'a>(left: Value<'a>, right: Value<'a>) -> Outcome<'a> {
    arithmetic((Number::of(&left)?, Number::of(&right)?), i64::checked_mul, |a, b| a * b, |a, b| a + b)
}

pub fn remainder<'a>(left: Value<'a>, right: Value<'a>) -> Outcome<'a> {
    arithmetic((Number::of(&left)?, divisor(&right)?), i64::checked_rem, |a, b| a % b, i64::max)
}

pub fn divide<'a>(left: Value<'a>, right: Value<'a>) -> Outcome<'a> {
    let dividend = Number::of(&left)?.into_decimal().normalized();
    let (divisor, divisor_scale) = divisor(&right)?.into_decimal().into_bigint_and_scale();
    let scale = places(&dividend).max(QUOTIENT_PLACES);
    // The quotient cut off one place further on is enough to round it rightly.
    let (digits, _) = dividend.with_scale(scale + 1 + divisor_scale).into_bigint_and_scale();
    decimal(&Number::Decimal(BigDecimal::new(digits / divisor, scale + 1)).rounded(scale).normalized())
}

fn divisor(value: &Value) -> Result<Number, Refusal> {
    let number = Number::of(value)?;
    let is_zero = match &number {
        Number::Integer(number) => *number == 0,
        Number::Decimal(number) => number.is_zero(),
    };
    if is_zero { Err(refuse("division by zero")) } else { Ok(number) }
}

pub fn abs<'a>(value: Value<'a>, _: &TimeZone) -> Outcome<'a> {
    match Number::of(&value)? {
        Number::Integer(number) if number != i64::MIN => Ok(Some(integer(number.abs()))),
        number => decimal(&number.into_decimal().abs()),
    }
}

pub fn round<'a>(value: Value<'a>, places: Value<'a>) -> Outcome<'a> {
    let places = whole(&places)?;
    if places.unsigned_abs() > MAX_DIGITS as u64 {
        return Err(refuse(format!("cannot round to {places} places: the limit is {MAX_DIGITS}")));
    }
    decimal(&Number::of(&value)?.rounded(places))
}

pub fn floor<'a>(value: Value<'a>, _: &TimeZone) -> Outcome<'a> {
    to_whole(&value, RoundingMode::Floor)
}

pub fn ceil<'a>(value: Value<'a>, _: &TimeZone) -> Outcome<'a> {
    to_whole(&value, RoundingMode::Ceiling)
}

fn to_whole(value: &Value, mode: RoundingMode) -> Outcome<'static> {
    match Number::of(value)? {
        Number::Decimal(number) => decimal(&number.with_scale_round(0, mode)),
        integer => integer.into_outcome(),
    }
}
