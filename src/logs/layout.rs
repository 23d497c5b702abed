//! Finds every configured field of a log in one validating pass, whatever the site's layout.

use std::ops::Range;

use super::settings::Path;
use crate::json::{self, Cursor};
use crate::refusal::{Reason, Refusal};

const MAX_ELEMENTS: usize = 10_000;

/// A configured field, as an index into a layout.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Field(usize);

/// The configured paths as a tree. Node 0 is the record.
pub struct Layout {
    nodes: Vec<Node>,
}

#[derive(Default)]
struct Node {
    path: String,
    children: Vec<(Box<str>, usize)>,
    /// The `mark` of each child, which rules out most other keys at once.
    marks: u64,
    lists_elements: bool,
}

#[inline]
fn mark(key: &str) -> u64 {
    let (first, last) = (key.bytes().next().unwrap_or(0), key.bytes().next_back().unwrap_or(0));
    1 << ((usize::from(first) * 5 + usize::from(last) * 3 + key.len()) % 64)
}

#[derive(Clone, Copy, Default)]
struct Span {
    start: u32,
    end: u32,
    /// Where the member before it ends or, for the first, just after the brace.
    after: u32,
    /// For an array whose elements are listed: their spans' indexes.
    elements: (u32, u32),
}

/// Where the fields of one record lie: a span for each node, then one for each listed element.
pub struct Spans(Vec<Span>);

impl Layout {
    pub fn new() -> Self {
        Self { nodes: vec![Node::default()] }
    }

    pub fn field(&mut self, path: &Path) -> Field {
        let mut node = 0;
        for key in path.0.split('.') {
            node = self.child(node, key).unwrap_or_else(|| {
                let child = self.nodes.len();
                let path = if node == 0 { key.into() } else { format!("{}.{key}", self.nodes[node].path) };
                self.nodes[node].children.push((key.into(), child));
                self.nodes[node].marks |= mark(key);
                self.nodes.push(Node { path, ..Node::default() });
                child
            });
        }
        Field(node)
    }

    pub fn array(&mut self, path: &Path) -> Field {
        let field = self.field(path);
        self.nodes[field.0].lists_elements = true;
        field
    }

    pub fn path(&self, field: Field) -> &str {
        &self.nodes[field.0].path
    }

    #[inline]
    fn child(&self, node: usize, key: &str) -> Option<usize> {
        if self.nodes[node].marks & mark(key) == 0 {
            return None;
        }
        let is_key = |name: &str| name.len() == key.len() && name.as_bytes()[0] == key.as_bytes()[0] && name == key;
        self.nodes[node].children.iter().find(|(name, _)| is_key(name)).map(|(_, child)| *child)
    }

    pub fn scan(&self, text: &str) -> Result<Spans, Refusal> {
        let mut spans = Vec::with_capacity(self.nodes.len() + 12);
        spans.resize(self.nodes.len(), Span::default());
        let mut cursor = Cursor::new(text);
        let first = cursor.peek()?;
        if first != b'{' {
            cursor.skip().and_then(|_| cursor.finish())?;
            return Err(Refusal::new(
                Reason::NotAnObject,
                format!("the record is {}, not an object", json::kind_of(first)),
            ));
        }
        self.scan_object(0, &mut cursor, &mut spans)?;
        cursor.finish()?;
        Ok(Spans(spans))
    }

    fn scan_object(&self, node: usize, cursor: &mut Cursor, spans: &mut Vec<Span>) -> Result<(), Refusal> {
        let mut after = cursor.position() + 1;
        let mut key = cursor.first_key()?;
        while let Some(name) = key {
            match self.child(node, &name) {
                Some(child) => self.scan_field(child, after, cursor, spans)?,
                None => _ = cursor.skip()?,
            }
            after = cursor.position();
            key = cursor.next_key()?;
        }
        Ok(())
    }

    fn scan_field(&self, node: usize, after: usize, cursor: &mut Cursor, spans: &mut Vec<Span>) -> Result<(), Refusal> {
        let Node { path, children, lists_elements, .. } = &self.nodes[node];
        if spans[node].end != 0 {
            return Err(Refusal::new(
                Reason::DuplicateKey,
                format!("{path} appears twice, and readers differ on which counts"),
            ));
        }
        let first = cursor.peek()?;
        let start = cursor.position();
        let mut elements = (0, 0);
        match first {
            b'{' if !children.is_empty() => self.scan_object(node, cursor, spans)?,
            b'[' if *lists_elements => {
                let listed = spans.len();
                let mut more = cursor.first_element()?;
                while more {
                    if spans.len() - listed == MAX_ELEMENTS {
                        return Err(Refusal::new(
                            Reason::TooManyElements,
                            format!("{path} has over {MAX_ELEMENTS} elements"),
                        ));
                    }
                    let element = cursor.skip()?;
                    spans.push(Span { start: element.start as u32, end: element.end as u32, ..Span::default() });
                    more = cursor.next_element()?;
                }
                elements = (listed as u32, spans.len() as u32);
            }
            _ => _ = cursor.skip()?,
        }
        spans[node] = Span { start: start as u32, end: cursor.position() as u32, after: after as u32, elements };
        Ok(())
    }
}

impl Spans {
    /// Where a field's value lies, even a null one.
    #[inline]
    pub fn range(&self, field: Field) -> Option<Range<usize>> {
        let span = self.0[field.0];
        (span.end != 0).then_some(span.start as usize..span.end as usize)
    }

    /// A field's JSON, unless it is absent, null or an empty array.
    #[inline]
    pub fn value<'a>(&self, field: Field, text: &'a [u8]) -> Option<&'a [u8]> {
        let value = &text[self.range(field)?];
        let is_nothing = value[0] == b'n' || value[0] == b'[' && value[1..].trim_ascii_start() == b"]";
        (!is_nothing).then_some(value)
    }

    /// What to cut to remove a field: its key and value, and the comma before them if there is one.
    pub fn member(&self, field: Field) -> Option<Range<usize>> {
        self.range(field).map(|value| self.0[field.0].after as usize..value.end)
    }

    pub fn elements<'a>(&self, field: Field, text: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let (first, end) = self.0[field.0].elements;
        self.0[first as usize..end as usize].iter().map(|span| &text[span.start as usize..span.end as usize])
    }

    /// Follows a change in the length of the value that ended at `end`.
    pub fn shift(&mut self, end: usize, growth: i32) {
        let places = self.0.iter_mut().flat_map(|span| [&mut span.start, &mut span.end, &mut span.after]);
        places.filter(|place| **place as usize >= end).for_each(|place| *place = place.wrapping_add_signed(growth));
    }
}
