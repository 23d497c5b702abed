//! Checked types for what a config names. Each is parsed once; holding one means that it is valid.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::{self, IntoDeserializer};
use serde::{Deserialize, Deserializer};

use crate::refusal::excerpt;

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "String")]
pub struct TopicName(String);

impl TryFrom<String> for TopicName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_legal = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        if is_legal && (1..=249).contains(&name.len()) && name != "." && name != ".." {
            return Ok(Self(name));
        }
        Err(format!("{} cannot name a Kafka topic: use 1 to 249 letters, digits, '.', '_' and '-'", excerpt(&name)))
    }
}

/// The name of a schema, table or column.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "String")]
pub struct Identifier(String);

impl TryFrom<String> for Identifier {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.len() {
            0 => Err("a name cannot be empty".into()),
            64.. => Err(format!("{} is longer than PostgreSQL's limit of 63 bytes", excerpt(&name))),
            _ if name.contains(char::is_control) => Err(format!("{} holds a control character", excerpt(&name))),
            _ => Ok(Self(name)),
        }
    }
}

macro_rules! reads_as_text {
    ($($name:ty),*) => {$(
        impl Deref for $name {
            type Target = str;
            fn deref(&self) -> &str {
                &self.0
            }
        }
        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    )*};
}
reads_as_text!(TopicName, Identifier);

/// A topic's name or, when it starts with `^`, a regular expression for whole names.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub enum TopicChoice {
    Name(TopicName),
    Pattern(regex_lite::Regex),
}

impl TryFrom<String> for TopicChoice {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if !text.starts_with('^') {
            return text.try_into().map(Self::Name).map_err(|fault| format!("{fault}; a pattern starts with '^'"));
        }
        regex_lite::Regex::new(&format!("(?:{text})$")).map(Self::Pattern).map_err(|error| error.to_string())
    }
}

impl TopicChoice {
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Name(name) => Some(name),
            Self::Pattern(_) => None,
        }
    }

    pub fn matches(&self, topic: &str) -> bool {
        match self {
            Self::Name(name) => **name == *topic,
            Self::Pattern(pattern) => pattern.is_match(topic),
        }
    }
}

/// A positive length of time with its unit, such as `500ms` or `7d`.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "String")]
pub struct Period(pub Duration);

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.match_indices('M').any(|(at, _)| !text[at + 1..].starts_with(char::is_alphabetic)) {
            return Err(format!(
                "{} could be minutes or months; write \"m\" for minutes, or count days",
                excerpt(&text)
            ));
        }
        let span = text.trim().to_lowercase().parse::<jiff::Span>().ok();
        span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok())
            .filter(|duration| duration.as_millis() > 0)
            .map(|duration| Self(duration.unsigned_abs()))
            .ok_or_else(|| format!("{} is not a length of time such as \"500ms\", \"10s\" or \"7d\"", excerpt(&text)))
    }
}

impl Period {
    pub fn millis(self) -> i64 {
        self.0.as_millis() as i64
    }
}

/// An array, or a string with commas, which is all that an environment variable can hold.
#[derive(Clone, Debug, JsonSchema, PartialEq)]
pub struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

/// Reads the name of a variant in any letter case.
pub fn any_case<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    T::deserialize(String::deserialize(deserializer)?.trim().to_lowercase().into_deserializer())
}

pub fn comma_separated(text: &str) -> impl Iterator<Item = &str> {
    text.split(',')
        .map(|item| item.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}'))
        .filter(|item| !item.is_empty())
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Items<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Items<T> {
            type Value = Vec<T>;
            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a list")
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
                comma_separated(text).map(|item| T::deserialize(item.into_deserializer())).collect()
            }
            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(items))
            }
        }
        deserializer.deserialize_any(Items(PhantomData)).map(Self)
    }
}
