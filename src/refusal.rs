//! Why a record cannot be used. The codes are stored in dead letters, so they never change.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
// With padding after it, every `Result` of a scan would be copied in odd pieces, which stalls the processor.
#[repr(usize)]
pub enum Reason {
    NotUtf8,
    NotJson,
    NotAnObject,
    TooDeep,
    TooLarge,
    DuplicateKey,
    NoDevice,
    NoTime,
    BadTime,
    NoContent,
    NotAnArray,
    TooManyElements,
    OutputTooLarge,
    UnknownEnvelope,
    BadEnvelope,
    NoKey,
    BadValue,
    AmbiguousValue,
    AmbiguousTruncate,
    MissingValue,
    BadExpression,
    RefusedByDatabase,
    Unmatched,
    TooLate,
    EmptyLookup,
    BadRule,
}

impl Reason {
    pub fn code(self) -> &'static str {
        match self {
            Self::NotUtf8 => "not_utf8",
            Self::NotJson => "not_json",
            Self::NotAnObject => "not_an_object",
            Self::TooDeep => "too_deep",
            Self::TooLarge => "too_large",
            Self::DuplicateKey => "duplicate_key",
            Self::NoDevice => "no_device",
            Self::NoTime => "no_time",
            Self::BadTime => "bad_time",
            Self::NoContent => "no_content",
            Self::NotAnArray => "not_an_array",
            Self::TooManyElements => "too_many_elements",
            Self::OutputTooLarge => "output_too_large",
            Self::UnknownEnvelope => "unknown_envelope",
            Self::BadEnvelope => "bad_envelope",
            Self::NoKey => "no_key",
            Self::BadValue => "bad_value",
            Self::AmbiguousValue => "ambiguous_value",
            Self::AmbiguousTruncate => "ambiguous_truncate",
            Self::MissingValue => "missing_value",
            Self::BadExpression => "bad_expression",
            Self::RefusedByDatabase => "refused_by_database",
            Self::Unmatched => "unmatched",
            Self::TooLate => "too_late",
            Self::EmptyLookup => "empty_lookup",
            Self::BadRule => "bad_rule",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub reason: Reason,
    /// A sentence for people.
    pub message: Box<str>,
}

impl Refusal {
    #[cold]
    pub fn new(reason: Reason, message: impl Into<Box<str>>) -> Self {
        Self { reason, message: message.into() }
    }

    #[cold]
    pub fn not_carried(column: &str) -> Self {
        let remedy = "set REPLICA IDENTITY FULL on the source table (PostgreSQL) or binlog_row_image=FULL (MySQL)";
        Self::new(Reason::MissingValue, format!("the change does not carry its value; {remedy}")).in_column(column)
    }

    #[cold]
    pub fn in_column(self, column: &str) -> Self {
        Self::new(self.reason, format!("column {}: {}", excerpt(column), self.message))
    }
}

/// Quotes the start of a user's text for a message.
pub fn excerpt(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(80)];
    format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
}
