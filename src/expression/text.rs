//! Text functions. They count characters, not bytes, borrow where they can, and never build text without bound.

use std::borrow::Cow;
use std::ops::Range;

use jiff::tz::TimeZone;
use sha2::{Digest, Sha256};

use super::number::{integer, whole};
use super::{Outcome, refuse};
use crate::refusal::Refusal;
use crate::value::{Kind, Value};

/// Nested replacements multiply a text's length.
const MAX_BYTES: usize = 16 * 1024 * 1024;
/// A width may come from a column.
const MAX_PADDED: usize = 10_000;

pub fn outcome<'a>(text: impl Into<Cow<'a, str>>) -> Outcome<'a> {
    Ok(Some(Value::new(Kind::Text, text)))
}

pub fn append(text: &mut String, more: &str) -> Result<(), Refusal> {
    if text.len() + more.len() > MAX_BYTES {
        return Err(refuse(format!("a text result is longer than {MAX_BYTES} bytes")));
    }
    text.push_str(more);
    Ok(())
}

/// Keeps the part of the value that `pick` chooses.
fn narrow<'a>(value: Value<'a>, pick: impl FnOnce(&str) -> &str) -> Outcome<'a> {
    match value.text {
        Cow::Borrowed(text) => outcome(pick(text)),
        Cow::Owned(text) => outcome(pick(&text).to_owned()),
    }
}

fn characters(text: &str, range: Range<usize>) -> &str {
    let offset = |text: &str, count| text.char_indices().nth(count).map_or(text.len(), |(offset, _)| offset);
    let rest = &text[offset(text, range.start)..];
    &rest[..offset(rest, range.len())]
}

/// A negative count is none.
fn count(value: &Value) -> Result<usize, Refusal> {
    Ok(magnitude(whole(value)?.max(0)))
}

fn magnitude(number: i64) -> usize {
    usize::try_from(number.unsigned_abs()).unwrap_or(usize::MAX)
}

pub fn lower<'a>(value: Value<'a>, _: &TimeZone) -> Outcome<'a> {
    outcome(value.text.to_lowercase())
}

pub fn upper<'a>(value: Value<'a>, _: &TimeZone) -> Outcome<'a> {
    outcome(value.text.to_uppercase())
}

pub fn length<'a>(value: Value<'a>, _: &TimeZone) -> Outcome<'a> {
    Ok(Some(integer(value.text.chars().count() as i64)))
}

pub fn trim<'a>(value: Value<'a>, unwanted: Value<'a>) -> Outcome<'a> {
    narrow(value, |text| text.trim_matches(|letter| unwanted.text.contains(letter)))
}

pub fn trim_start<'a>(value: Value<'a>, unwanted: Value<'a>) -> Outcome<'a> {
    narrow(value, |text| text.trim_start_matches(|letter| unwanted.text.contains(letter)))
}

pub fn trim_end<'a>(value: Value<'a>, unwanted: Value<'a>) -> Outcome<'a> {
    narrow(value, |text| text.trim_end_matches(|letter| unwanted.text.contains(letter)))
}

/// As in Hive: a start of 0 is taken for 1, and a negative one counts from the end.
pub fn substring<'a>(value: Value<'a>, start: Value<'a>, length: Value<'a>) -> Outcome<'a> {
    let (start, length) = (whole(&start)?, count(&length)?);
    let skipped = match start {
        0.. => Some(magnitude(start).saturating_sub(1)),
        _ => value.text.chars().count().checked_sub(magnitude(start)),
    };
    narrow(value, |text| skipped.map_or("", |skipped| characters(text, skipped..skipped.saturating_add(length))))
}

pub fn left<'a>(value: Value<'a>, length: Value<'a>) -> Outcome<'a> {
    let length = count(&length)?;
    narrow(value, |text| characters(text, 0..length))
}

pub fn right<'a>(value: Value<'a>, length: Value<'a>) -> Outcome<'a> {
    let (length, all) = (count(&length)?, value.text.chars().count());
    narrow(value, |text| characters(text, all.saturating_sub(length)..all))
}

pub fn replace<'a>(value: Value<'a>, from: Value<'a>, to: Value<'a>) -> Outcome<'a> {
    if from.text.is_empty() || !value.text.contains(&*from.text) {
        return outcome(value.text);
    }
    let mut replaced = String::new();
    for (index, kept) in value.text.split(&*from.text).enumerate() {
        append(&mut replaced, if index == 0 { "" } else { &to.text })?;
        append(&mut replaced, kept)?;
    }
    outcome(replaced)
}

pub fn split_part<'a>(value: Value<'a>, separator: Value<'a>, position: Value<'a>) -> Outcome<'a> {
    let position = whole(&position)?;
    let skipped = magnitude(position).checked_sub(1).ok_or_else(|| refuse("split_part counts from 1, not from 0"))?;
    narrow(value, |text| {
        let part = match &*separator.text {
            "" => (skipped == 0).then_some(text),
            separator if position > 0 => text.split(separator).nth(skipped),
            separator => text.rsplit(separator).nth(skipped),
        };
        part.unwrap_or_default()
    })
}

pub fn pad_start<'a>(value: Value<'a>, width: Value<'a>, fill: Value<'a>) -> Outcome<'a> {
    let (kept, padding) = padded(&value.text, &width, &fill.text)?;
    outcome(padding.chain(kept.chars()).collect::<String>())
}

pub fn pad_end<'a>(value: Value<'a>, width: Value<'a>, fill: Value<'a>) -> Outcome<'a> {
    let (kept, padding) = padded(&value.text, &width, &fill.text)?;
    outcome(kept.chars().chain(padding).collect::<String>())
}

/// As much of the text as fits the width, and the padding that makes up the rest.
fn padded<'t>(
    text: &'t str,
    width: &Value,
    fill: &'t str,
) -> Result<(&'t str, impl Iterator<Item = char> + use<'t>), Refusal> {
    let width = count(width)?;
    if width > MAX_PADDED {
        return Err(refuse(format!("cannot pad to {width} characters: the limit is {MAX_PADDED}")));
    }
    let kept = characters(text, 0..width);
    Ok((kept, fill.chars().cycle().take(width - kept.chars().count())))
}

/// Text so short that nothing would be hidden is hidden whole.
pub fn mask<'a>(value: Value<'a>, keep_start: Value<'a>, keep_end: Value<'a>) -> Outcome<'a> {
    let hidden = count(&keep_start)?..value.text.chars().count().saturating_sub(count(&keep_end)?);
    let show = |(index, letter)| if hidden.is_empty() || hidden.contains(&index) { '*' } else { letter };
    outcome(value.text.chars().enumerate().map(show).collect::<String>())
}

pub fn sha256<'a>(value: Value<'a>, _: &TimeZone) -> Outcome<'a> {
    narrow(Value::bytes(&Sha256::digest(value.text.as_bytes())), |hex| hex.trim_start_matches("\\x"))
}
