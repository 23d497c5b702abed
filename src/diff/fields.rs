//! A record as the values at its leaves, each spelt in one way, so that equal JSON values have equal fields.

use std::collections::BTreeMap;
use std::hash::Hash;

use crate::json;
use crate::value::{decimal_text, parse_decimal};

#[derive(Default)]
pub struct Reading {
    /// Paths, each with all that lies under it.
    pub ignored: Vec<String>,
    /// Whether null equals absence, and a number its digits in a string.
    pub is_loose: bool,
}

/// By path, such as `displays.item`, and by the places in the arrays on the way.
#[derive(Default)]
pub struct Fields(BTreeMap<(String, Vec<usize>), String>);

impl Reading {
    /// What is not JSON is one field with no name.
    pub fn fields(&self, text: &str) -> Fields {
        let (mut fields, mut cursor) = (Fields::default(), json::Cursor::new(text));
        match cursor.raw().and_then(|raw| cursor.finish().map(|()| raw)) {
            Ok(raw) => self.add(&mut fields, ("", &mut Vec::new()), raw),
            Err(_) => drop(fields.0.insert(Default::default(), text.into())),
        }
        fields
    }

    fn add(&self, fields: &mut Fields, (path, places): (&str, &mut Vec<usize>), raw: &str) {
        if self.ignored.iter().any(|ignored| ignored == path) || self.is_loose && raw == "null" {
            return;
        }
        let number = |text: &str| parse_decimal(text).map(|number| decimal_text(&number.normalized()));
        let value = match raw.as_bytes()[0] {
            b'{' => {
                for (name, raw) in json::members(raw).unwrap_or_default() {
                    let name = name.replace('\\', r"\\").replace('.', r"\.");
                    self.add(fields, (&if path.is_empty() { name } else { format!("{path}.{name}") }, places), raw);
                }
                // Its members say that it is there, unless it has none.
                if path.is_empty() || raw[1..].trim_start() != "}" {
                    return;
                }
                "{}".into()
            }
            b'[' => {
                let elements = json::elements(raw).unwrap_or_default();
                for (place, raw) in elements.iter().enumerate() {
                    places.push(place);
                    self.add(fields, (path, places), raw);
                    places.pop();
                }
                if !elements.is_empty() {
                    return;
                }
                "[]".into()
            }
            b'"' => {
                let text = json::text(raw);
                let as_number = self.is_loose.then(|| number(&text)).flatten();
                as_number.unwrap_or_else(|| serde_json::Value::from(text).to_string())
            }
            b'1'..=b'9' if raw.bytes().all(|byte| byte.is_ascii_digit()) => raw.into(),
            _ => number(raw).unwrap_or_else(|| raw.into()),
        };
        fields.0.insert((path.into(), places.clone()), value);
    }
}

impl Fields {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, path: &str) -> Option<&str> {
        self.0.get(&(path.into(), Vec::new())).map(String::as_str)
    }

    pub fn hash(&self) -> u128 {
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        self.0.hash(&mut hasher);
        hasher.digest128()
    }

    pub fn key(&self, paths: &[String]) -> String {
        let parts = paths.iter().filter_map(|path| Some(format!("{path}={}", self.get(path)?)));
        parts.collect::<Vec<_>>().join(" ")
    }

    /// Each path where the two differ, with their values.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a str, [Option<&'a str>; 2])> {
        let places = self.0.keys().chain(other.0.keys().filter(|place| !self.0.contains_key(place)));
        let values =
            places.map(move |place| (&*place.0, [self, other].map(|side| side.0.get(place).map(String::as_str))));
        values.filter(|(_, [one, other])| one != other)
    }
}
