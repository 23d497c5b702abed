//! Decides whether a log belongs in a topic, and splices its outputs from the log's own bytes.

use std::ops::Range;

use super::layout::{Field, Layout, Spans};
use super::settings::{self, Path};
use crate::config::Fault;
use crate::json;
use crate::outbox::{Draft, Held};
use crate::refusal::{Reason, Refusal};

pub struct Route {
    /// Its index among the outputs. A route that is turned off has none, yet still tells a known log from a bad one.
    topic: Option<usize>,
    has: Vec<Field>,
    lacks: Vec<Field>,
    equals: Vec<(Field, Vec<String>)>,
    shape: Shape,
}

enum Shape {
    Whole { dropped: Vec<Field> },
    Each { array: Field, path: String, element_key: Option<Key>, with: Vec<(Key, Field)> },
}

pub struct Key {
    name: String,
    /// `"name":`
    pub json: Vec<u8>,
}

impl Key {
    pub fn new(name: &str) -> Self {
        let mut json = Vec::new();
        json::push_string(&mut json, name);
        json.push(b':');
        Self { name: name.into(), json }
    }
}

impl Route {
    pub fn new(route: &settings::Route, topic: Option<usize>, layout: &mut Layout) -> Result<Self, Fault> {
        let mut fields = |paths: &[Path]| paths.iter().map(|path| layout.field(path)).collect::<Vec<_>>();
        let (has, lacks, dropped, with) =
            (fields(&route.has), fields(&route.lacks), fields(&route.drop), fields(&route.with));
        let shape = match &route.each {
            None if !with.is_empty() || !route.element_key.is_empty() => {
                return Err(Fault::new("each", "`as` and `with` shape the elements of an array")
                    .remedy("name the array in `each`"));
            }
            None => Shape::Whole { dropped },
            Some(_) if !dropped.is_empty() => {
                return Err(
                    Fault::new("drop", "a route with `each` has nothing to drop").remedy("list what to keep in `with`")
                );
            }
            Some(array) => {
                let names: Vec<&str> = route.with.iter().map(Path::name).collect();
                let is_taken =
                    |(index, name): &(usize, &&str)| names[..*index].contains(name) || **name == route.element_key;
                if let Some((_, name)) = names.iter().enumerate().find(is_taken) {
                    return Err(Fault::new("with", format!("the output would have the key {name:?} twice")));
                }
                Shape::Each {
                    array: layout.array(array),
                    path: array.0.clone(),
                    element_key: Some(&route.element_key).filter(|key| !key.is_empty()).map(|key| Key::new(key)),
                    with: names.into_iter().map(Key::new).zip(with).collect(),
                }
            }
        };
        let equals = route.equals.iter().map(|(path, values)| (layout.field(path), values.to_vec())).collect();
        Ok(Self { topic, has, lacks, equals, shape })
    }

    #[inline]
    pub fn matches(&self, text: &[u8], spans: &Spans) -> bool {
        self.has.iter().all(|&field| spans.value(field, text).is_some())
            && self.lacks.iter().all(|&field| spans.value(field, text).is_none())
            && self
                .equals
                .iter()
                .all(|(field, wanted)| spans.value(*field, text).is_some_and(|value| is_one_of(value, wanted)))
    }

    /// The first condition that the log fails.
    pub fn why_not(&self, text: &[u8], spans: &Spans, layout: &Layout) -> Option<String> {
        let is_there = |field: &&Field| spans.value(**field, text).is_some();
        let lacking = self.has.iter().find(|field| !is_there(field));
        let unwanted = || Some(format!("the log has {}", layout.path(*self.lacks.iter().find(is_there)?)));
        let unequal = |(field, wanted): &(Field, Vec<String>)| {
            let is_equal = spans.value(*field, text).is_some_and(|value| is_one_of(value, wanted));
            (!is_equal).then(|| format!("{} is not one of {wanted:?}", layout.path(*field)))
        };
        let lacking = lacking.map(|field| format!("the log has no {}", layout.path(*field)));
        lacking.or_else(unwanted).or_else(|| self.equals.iter().find_map(unequal))
    }

    /// Checks what the route would take apart, whether or not it matches.
    #[inline]
    pub fn validate(&self, text: &[u8], spans: &Spans) -> Result<(), Refusal> {
        let (Shape::Each { array, path, .. }, Some(_)) = (&self.shape, self.topic) else { return Ok(()) };
        match spans.value(*array, text) {
            Some(&[first, ..]) if first != b'[' => {
                Err(Refusal::new(Reason::NotAnArray, format!("{path} is {}, not an array", json::kind_of(first))))
            }
            _ => Ok(()),
        }
    }

    /// The fields that it needs, for a message.
    pub fn needs(&self) -> impl Iterator<Item = Field> {
        self.has.iter().copied().chain(self.equals.iter().map(|(field, _)| *field))
    }

    /// The value that a route without `each` writes.
    pub fn copy_whole(&self, text: &[u8], spans: &Spans, out: &mut Vec<u8>) {
        if let Shape::Whole { dropped } = &self.shape {
            copy_without(text, spans, dropped, out);
        }
    }

    pub fn write(&self, text: &[u8], spans: &Spans, key: &Held, draft: &mut Draft) -> Result<(), Refusal> {
        let Some(topic) = self.topic else { return Ok(()) };
        match &self.shape {
            Shape::Whole { dropped } => draft.write(topic, key, &Held::default(), |out| {
                copy_without(text, spans, dropped, out);
                Ok(())
            }),
            Shape::Each { array, path, element_key, with } => {
                let beside = || with.iter().filter_map(|(key, field)| Some((key, &text[spans.range(*field)?])));
                // All outputs under an element key begin alike, so that part is spliced once and then copied.
                let mut head: Option<Range<usize>> = None;
                spans.elements(*array, text).try_for_each(|element| {
                    draft.write(topic, key, &Held::default(), |out| {
                        let start = out.len();
                        match (element_key, head.clone()) {
                            (Some(_), Some(head)) => out.extend_from_within(head),
                            (Some(key), None) => {
                                out.push(b'{');
                                beside().for_each(|(key, value)| push_member(out, &key.json, value));
                                out.extend_from_slice(&key.json);
                                head = Some(start..out.len());
                            }
                            (None, _) => return flatten(element, beside(), path, out),
                        }
                        out.extend_from_slice(element);
                        out.push(b'}');
                        Ok(())
                    })
                })
            }
        }
    }
}

#[inline]
fn is_one_of(value: &[u8], wanted: &[String]) -> bool {
    std::str::from_utf8(value).map(json::text).is_ok_and(|value| wanted.iter().any(|wanted| *wanted == value))
}

#[inline]
pub fn push_member(out: &mut Vec<u8>, key: &[u8], value: &[u8]) {
    out.extend_from_slice(key);
    out.extend_from_slice(value);
    out.push(b',');
}

/// An element's own key wins over the record's: an action has a `ts` of its own.
fn flatten<'a>(
    element: &[u8],
    beside: impl Iterator<Item = (&'a Key, &'a [u8])>,
    path: &str,
    out: &mut Vec<u8>,
) -> Result<(), Refusal> {
    if element[0] != b'{' {
        let message = format!("an element of {path} is {}, so it has no keys to flatten", json::kind_of(element[0]));
        return Err(Refusal::new(Reason::NotAnObject, message));
    }
    let own = json::members(json::utf8(element)?)?;
    out.push(b'{');
    if !own.is_empty() {
        push_member(out, b"", &element[1..element.len() - 1]);
    }
    beside
        .filter(|(key, _)| own.iter().all(|(name, _)| *name != key.name))
        .for_each(|(key, value)| push_member(out, &key.json, value));
    out.pop_if(|last| *last == b',');
    out.push(b'}');
    Ok(())
}

fn copy_without(text: &[u8], spans: &Spans, dropped: &[Field], out: &mut Vec<u8>) {
    let next_cut = |from: usize| -> Option<Range<usize>> {
        dropped
            .iter()
            .filter_map(|&field| spans.member(field))
            .filter(|cut| cut.start >= from)
            .min_by_key(|cut| cut.start)
    };
    let mut from = 0;
    loop {
        let cut = next_cut(from);
        let mut kept = &text[from..cut.as_ref().map_or(text.len(), |cut| cut.start)];
        // When an object's first member went, the comma before its next one goes too.
        if from > 0 && out.last() == Some(&b'{') {
            kept = kept.trim_ascii_start().strip_prefix(b",").unwrap_or(kept);
        }
        out.extend_from_slice(kept);
        let Some(cut) = cut else { return };
        from = cut.end;
    }
}
