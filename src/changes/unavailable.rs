//! Recognises what Debezium sends in place of a large value that an update left alone, for each type of column.

use crate::json;

const TEXT: &str = "__debezium_unavailable_value";
const BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
const HEX: &str = "5f5f646562657a69756d5f756e617661696c61626c655f76616c7565";
/// The version 3 UUID of the text's bytes.
const UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";

/// Longer than any form, however it is indented.
const MAX_BYTES: usize = 1024;

pub fn is_placeholder(raw: &str) -> bool {
    if !(TEXT.len()..=MAX_BYTES).contains(&raw.len()) {
        return false;
    }
    if raw.starts_with('[') {
        return json::elements(raw).is_ok_and(|elements| match elements[..] {
            [only] => matches!(&*json::text(only), TEXT | BASE64 | HEX | UUID),
            _ => elements.iter().map(|element| element.parse().ok()).eq(TEXT.bytes().map(Some)),
        });
    }
    let text = json::text(raw);
    matches!(&*text, TEXT | BASE64 | HEX) || is_hstore_placeholder(&text)
}

fn is_hstore_placeholder(text: &str) -> bool {
    text.starts_with('{')
        && text.contains(TEXT)
        && json::members(text)
            .is_ok_and(|members| matches!(&members[..], [(key, value)] if key == TEXT && json::text(value) == TEXT))
}
