//! Walks JSON once and hands out slices of it, so that what terrace does not change keeps its bytes.
//! Building a tree was rejected: it costs more than all the work that follows, and it rewrites numbers.

use std::borrow::Cow;
use std::ops::Range;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};
use serde::Deserializer as _;
use serde::de::IgnoredAny;

use crate::refusal::{Reason, Refusal};
use crate::value::Value;

/// Checks a record's encoding, and drops a byte order mark and surrounding white space.
pub fn utf8(bytes: &[u8]) -> Result<&str, Refusal> {
    let text = simdutf8::compat::from_utf8(bytes).map_err(|error| {
        Refusal::new(Reason::NotUtf8, format!("the record is not UTF-8 from byte {}", error.valid_up_to()))
    })?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text).trim_ascii())
}

/// Read as it is, a file that starts with UTF-16's mark would give nothing but puzzling errors.
pub fn refuse_utf16(head: &[u8]) -> Result<(), &'static str> {
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = head { Err("it is UTF-16; save it as UTF-8") } else { Ok(()) }
}

/// A position in a JSON text. Everything that it passes is validated.
pub struct Cursor<'a> {
    text: &'a str,
    base: usize,
    parser: Jiter<'a>,
    /// Found out at the first key: one search of the whole text is quicker than one of each key.
    has_escape: Option<bool>,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, base: 0, parser: Jiter::new(text.as_bytes()), has_escape: None }
    }

    #[inline]
    pub fn position(&self) -> usize {
        self.base + self.parser.current_index()
    }

    /// Moves to the next value and returns its first byte.
    #[inline]
    pub fn peek(&mut self) -> Result<u8, Refusal> {
        let base = self.base;
        self.parser.peek().map(Peek::into_inner).map_err(|error| malformed(&error, base))
    }

    /// Enters an object and returns its first key.
    #[inline]
    pub fn first_key(&mut self) -> Result<Option<Cow<'a, str>>, Refusal> {
        let (text, base) = (self.text, self.base);
        self.has_escape.get_or_insert_with(|| memchr::memchr(b'\\', text.as_bytes()).is_some());
        let key = self.parser.next_object_bytes().map_err(|error| malformed(&error, base))?;
        Ok(key.map(|key| key_text(text, key, self.has_escape != Some(false))))
    }

    #[inline(always)]
    pub fn next_key(&mut self) -> Result<Option<Cow<'a, str>>, Refusal> {
        let (text, base) = (self.text, self.base);
        let key = self.parser.next_key_bytes().map_err(|error| malformed(&error, base))?;
        Ok(key.map(|key| key_text(text, key, self.has_escape != Some(false))))
    }

    /// Enters an array and says whether it has an element.
    #[inline]
    pub fn first_element(&mut self) -> Result<bool, Refusal> {
        Ok(self.parser.next_array().map_err(|error| malformed(&error, self.base))?.is_some())
    }

    #[inline]
    pub fn next_element(&mut self) -> Result<bool, Refusal> {
        Ok(self.parser.array_step().map_err(|error| malformed(&error, self.base))?.is_some())
    }

    /// Passes over the next value and returns where it lies.
    #[inline]
    pub fn skip(&mut self) -> Result<Range<usize>, Refusal> {
        let first = self.parser.peek().map_err(|error| malformed(&error, self.base))?;
        let start = self.position();
        if let Err(error) = self.parser.known_skip(first) {
            self.skip_cut_characters(start, &error)?;
        }
        Ok(start..self.position())
    }

    /// Passes over the next value and returns its text.
    #[inline]
    pub fn raw(&mut self) -> Result<&'a str, Refusal> {
        Ok(&self.text[self.skip()?])
    }

    pub fn finish(&mut self) -> Result<(), Refusal> {
        self.parser.finish().map_err(|error| malformed(&error, self.base))
    }

    /// An app that cuts text in the middle of an emoji writes half a surrogate pair. JSON allows that; jiter does not.
    #[cold]
    fn skip_cut_characters(&mut self, start: usize, error: &JiterError) -> Result<(), Refusal> {
        use JsonErrorType::{LoneLeadingSurrogateInHexEscape, UnexpectedEndOfHexEscape};
        let mut values = serde_json::Deserializer::from_str(&self.text[start..]).into_iter::<IgnoredAny>();
        let JiterErrorType::JsonError(LoneLeadingSurrogateInHexEscape | UnexpectedEndOfHexEscape) = error.error_type
        else {
            return Err(malformed(error, self.base));
        };
        if !matches!(values.next(), Some(Ok(_))) {
            return Err(malformed(error, self.base));
        }
        self.base = start + values.byte_offset();
        self.parser = Jiter::new(&self.text.as_bytes()[self.base..]);
        Ok(())
    }
}

#[cold]
fn malformed(error: &JiterError, base: usize) -> Refusal {
    match &error.error_type {
        JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) => {
            Refusal::new(Reason::TooDeep, "a value is nested more than 200 levels deep")
        }
        fault => {
            Refusal::new(Reason::NotJson, format!("the record is not JSON: {fault} at byte {}", base + error.index))
        }
    }
}

#[inline(always)]
fn key_text<'a>(text: &'a str, key: &[u8], has_escape: bool) -> Cow<'a, str> {
    let start = key.as_ptr().addr() - text.as_ptr().addr();
    let end = start + key.len();
    if has_escape && key.contains(&b'\\') { unescape(&text[start - 1..=end]) } else { Cow::Borrowed(&text[start..end]) }
}

/// The content of a valid JSON string, or `None` for any other value.
#[inline]
pub fn string(raw: &str) -> Option<Cow<'_, str>> {
    let content = raw.strip_prefix('"')?.strip_suffix('"')?;
    Some(if content.as_bytes().contains(&b'\\') { unescape(raw) } else { Cow::Borrowed(content) })
}

/// The content of a string, or the text of any other value.
#[inline]
pub fn text(raw: &str) -> Cow<'_, str> {
    string(raw).unwrap_or(Cow::Borrowed(raw))
}

#[cold]
fn unescape(quoted: &str) -> Cow<'_, str> {
    /// Read as bytes, half a surrogate pair is no error.
    struct Lossy;
    impl serde::de::Visitor<'_> for Lossy {
        type Value = String;
        fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
            formatter.write_str("a string")
        }
        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(String::from_utf8_lossy(bytes).into_owned())
        }
    }
    serde_json::Deserializer::from_str(quoted).deserialize_bytes(Lossy).map_or(Cow::Borrowed(quoted), Cow::Owned)
}

/// The keys and raw values of an object.
pub fn members(object: &str) -> Result<Vec<(Cow<'_, str>, &str)>, Refusal> {
    let mut cursor = Cursor::new(object);
    let mut members = Vec::with_capacity(16);
    let mut key = cursor.first_key()?;
    while let Some(name) = key {
        members.push((name, cursor.raw()?));
        key = cursor.next_key()?;
    }
    Ok(members)
}

/// The raw elements of an array.
pub fn elements(array: &str) -> Result<Vec<&str>, Refusal> {
    let mut cursor = Cursor::new(array);
    let mut elements = Vec::new();
    let mut more = cursor.first_element()?;
    while more {
        elements.push(cursor.raw()?);
        more = cursor.next_element()?;
    }
    Ok(elements)
}

/// Appends `text` as a JSON string.
pub fn push_string(out: &mut Vec<u8>, text: &str) {
    serde_json::to_writer(out, text).expect("a string can always be written to memory");
}

/// Appends a member to the object that `out` has open.
pub fn push_member(out: &mut Vec<u8>, name: &str, value: Option<&Value>) {
    if out.last() != Some(&b'{') {
        out.push(b',');
    }
    push_string(out, name);
    out.push(b':');
    match value {
        Some(value) => value.push_json(out),
        None => out.extend_from_slice(b"null"),
    }
}

/// What to call a value in a message, by its first byte.
pub fn kind_of(first_byte: u8) -> &'static str {
    match first_byte {
        b'{' => "an object",
        b'[' => "an array",
        b'"' => "a string",
        b't' | b'f' => "a boolean",
        b'n' => "null",
        _ => "a number",
    }
}

/// Bytes inside other JSON: as they are if they are JSON on one line, else as a string.
#[derive(serde::Serialize)]
#[serde(untagged)]
pub enum Embedded<'a> {
    Json(&'a serde_json::value::RawValue),
    Text(Cow<'a, str>),
}

impl<'a> Embedded<'a> {
    pub fn of(bytes: &'a [u8]) -> Self {
        let json = serde_json::from_slice(bytes).ok().filter(|_| memchr::memchr3(b'\n', b'\r', b'\t', bytes).is_none());
        json.map_or_else(|| Self::Text(String::from_utf8_lossy(bytes)), Self::Json)
    }
}
