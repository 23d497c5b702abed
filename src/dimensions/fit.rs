//! Fits values to the columns that will hold them. What a column cannot hold is a dead letter, found without asking
//! the database.

use std::borrow::Cow;

use bigdecimal::RoundingMode;
use jiff::tz::TimeZone;

use super::Rule;
use super::batch::{Action, Batch};
use super::rows::Cell;
use super::shape::{Column, Limit};
use crate::refusal::{Reason, Refusal, excerpt};
use crate::value::{Kind, Value, decimal_text, parse_decimal};

/// Rewrites each value as its column will hold it, so that it compares with what is stored.
pub fn fit(rule: &Rule, columns: &[Column], batch: &mut Batch, zone: &TimeZone) {
    let mut rewritten = Vec::new();
    for index in 0..batch.changes.len() {
        let row = batch.changes[index].row;
        if batch.changes[index].action == Action::Nothing {
            continue;
        }
        let fitted = columns.iter().enumerate().try_for_each(|(at, column)| {
            let cell = batch.rows.cells(row)[at];
            let value = match (cell, &column.limit) {
                (Cell::Value { kind, .. }, Limit::None) if kind == column.kind => return Ok(()),
                (Cell::Value { .. }, _) => batch.rows.value(row, at).map_or(Ok(None), |value| column.fit(value, zone)),
                (Cell::Null, _) => Ok(None),
                _ => return Ok(()),
            };
            match value.map_err(|refusal: Refusal| refusal.in_column(&column.name))? {
                None if column.is_not_null || at < rule.key_len => {
                    return Err(
                        Refusal::new(Reason::BadValue, "it is NOT NULL, but the value is null").in_column(&column.name)
                    );
                }
                value if value.as_deref() != batch.rows.text(row, at) => {
                    rewritten.push((at, value.map(Cow::into_owned)))
                }
                _ => {}
            }
            Ok(())
        });
        if let Err(refusal) = fitted {
            rewritten.clear();
            batch.refuse(index, rule, refusal);
        }
        for (at, text) in rewritten.drain(..) {
            let cell = text.map_or(Cell::Null, |text: String| batch.rows.hold(columns[at].kind, &text));
            batch.rows.set(row, at, cell);
        }
    }
}

impl Column {
    fn fit<'a>(&self, value: Value<'a>, zone: &TimeZone) -> Result<Option<Cow<'a, str>>, Refusal> {
        let hint = |refusal: Refusal| match self.is_pinned {
            true => Refusal::new(
                refusal.reason,
                format!("{}, and a view keeps the column from being widened", refusal.message),
            ),
            false => refusal,
        };
        let Some(Value { text, .. }) = value.convert(self.kind, zone).map_err(hint)? else { return Ok(None) };
        let fitted = match &self.limit {
            Limit::None => Some(text.clone()),
            Limit::Range(range) => text.parse().is_ok_and(|number| range.contains(&number)).then(|| text.clone()),
            Limit::Characters { most, is_padded } => {
                let text: Cow<str> =
                    if *is_padded { text.trim_end_matches(' ').to_owned().into() } else { text.clone() };
                (text.len() <= *most || text.chars().count() <= *most).then_some(text)
            }
            Limit::Digits { precision, scale } => match parse_decimal(&text) {
                Some(number) => Some(number.with_scale_round(*scale, RoundingMode::HalfUp))
                    .filter(|number| number.digits() as i64 <= *precision)
                    .map(|number| decimal_text(&number).into()),
                None => (text == "NaN").then(|| text.clone()),
            },
            Limit::SinglePrecision => {
                text.parse::<f32>().ok().filter(|number| number.is_finite()).map(|number| number.to_string().into())
            }
            Limit::SecondDigits(digits) => Some(cut_fraction(&text, *digits as usize).map_or(text.clone(), Cow::Owned)),
        };
        let too_big =
            || Refusal::new(Reason::BadValue, format!("{} does not fit the table's {}", excerpt(&text), self.sql_type));
        fitted.ok_or_else(too_big).map(Some)
    }

    /// Whether two texts are one value, however the database spells it.
    pub fn is_same(&self, one: Option<&str>, other: Option<&str>) -> bool {
        let (Some(one), Some(other)) = (one, other) else { return one == other };
        one == other
            || match self.kind {
                Kind::Float if matches!(self.limit, Limit::SinglePrecision) => {
                    one.parse::<f32>().is_ok_and(|one| Ok(one) == other.parse())
                }
                Kind::Float => one.parse::<f64>().is_ok_and(|one| Ok(one) == other.parse()),
                Kind::Text if self.sql_type == "time without time zone" => {
                    cut_fraction(one, 6).as_deref().unwrap_or(one) == cut_fraction(other, 6).as_deref().unwrap_or(other)
                }
                Kind::Decimal => parse_decimal(one).is_some_and(|one| Some(one) == parse_decimal(other)),
                Kind::Json => is_same_json(one, other),
                _ => self.sql_type == "uuid" && one.eq_ignore_ascii_case(other),
            }
    }
}

/// Drops the digits of a second that the column cannot hold.
fn cut_fraction(time: &str, digits: usize) -> Option<String> {
    let (whole, rest) = time.split_once('.')?;
    let (fraction, zone) = rest.split_at(rest.find('+').unwrap_or(rest.len()));
    let fraction = fraction[..digits.min(fraction.len())].trim_end_matches('0');
    Some(format!("{whole}{}{fraction}{zone}", if fraction.is_empty() { "" } else { "." }))
}

/// As `jsonb` sees it: spacing, the order of keys and the spelling of strings and numbers do not count.
fn is_same_json(one: &str, other: &str) -> bool {
    use crate::json::{elements, members, string};
    let (one, other) = (one.trim_ascii(), other.trim_ascii());
    let sorted = |object| members(object).ok().map(std::collections::BTreeMap::from_iter);
    match one.as_bytes().first() {
        Some(b'{') => sorted(one).zip(sorted(other)).is_some_and(|(one, other)| {
            one.keys().eq(other.keys()) && one.values().zip(other.values()).all(|(one, other)| is_same_json(one, other))
        }),
        Some(b'[') => elements(one).ok().zip(elements(other).ok()).is_some_and(|(one, other)| {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| is_same_json(one, other))
        }),
        Some(b'"') => string(one) == string(other),
        _ => one == other || parse_decimal(one).is_some_and(|one| Some(one) == parse_decimal(other)),
    }
}
