//! Makes users' text safe to print.

use std::borrow::Cow;

/// Escapes what a terminal would obey or use to reorder text. Line breaks and tabs stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_obeyed = |c: char| {
        c.is_control() && !matches!(c, '\n' | '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_obeyed) {
        return text.into();
    }
    // Spelled as in JSON, so that JSON stays valid and means the same.
    let spell = |c: char| if is_obeyed(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    text.chars().map(spell).collect::<String>().into()
}

#[test]
fn control_characters_are_spelled_out() {
    assert_eq!(printable("a\u{1b}[2J\r\u{9b}\u{202e}用户\n"), "a\\u001b[2J\\u000d\\u009b\\u202e用户\n");
}
