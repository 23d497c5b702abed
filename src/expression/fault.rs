//! Every error in an expression gives the fault, points at its place and, where it can, offers a remedy.

use sqlparser::ast::{Expr, Spanned};
use sqlparser::parser::ParserError;
use sqlparser::tokenizer::Location;

use crate::suggest::question;

/// How many characters of a long line are shown on each side of the caret.
const CONTEXT: usize = 80;

pub struct Fault {
    message: String,
    /// Empty for the end of the source.
    place: Location,
    remedy: Option<String>,
}

impl Fault {
    pub fn at(place: Location, message: impl Into<String>) -> Self {
        Self { message: message.into(), place, remedy: None }
    }

    pub fn of(syntax: &Expr, message: impl Into<String>) -> Self {
        Self::at(start(syntax), message)
    }

    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    /// Offers the nearest known name, if one is near, in place of any other remedy.
    pub fn suggest<'a>(self, typed: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        match question(typed, known) {
            Some(question) => self.remedy(question),
            None => self,
        }
    }

    pub fn render(self, source: &str) -> String {
        let placed = (self.place.line as usize).checked_sub(1).and_then(|index| source.lines().nth(index));
        let line = placed.or_else(|| source.trim_end().lines().last()).unwrap_or_default();
        let line: Vec<char> = line.chars().map(|letter| if letter.is_control() { ' ' } else { letter }).collect();
        let caret = placed.map_or(line.len(), |_| (self.place.column as usize).saturating_sub(1).min(line.len()));
        let first = caret.saturating_sub(CONTEXT);
        let shown: String = line[first..].iter().take(2 * CONTEXT).collect();
        let indent = " ".repeat(line[first..caret].iter().copied().map(width).sum());
        let remedy = self.remedy.map(|remedy| format!("\n  {remedy}")).unwrap_or_default();
        format!("{}\n  {shown}\n  {indent}^{remedy}", self.message)
    }
}

impl From<ParserError> for Fault {
    fn from(error: ParserError) -> Self {
        let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else {
            let limit = super::syntax::MAX_NESTING;
            return Self::at(Location::new(1, 1), format!("the expression is nested more than {limit} levels deep"));
        };
        // The parser gives the place only as the tail of its message.
        let placed = text.rsplit_once(" at Line: ").and_then(|(message, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            Some((message, Location::new(line.parse().ok()?, column.parse().ok()?)))
        });
        let (message, place) = placed.unwrap_or((&text, Location::empty()));
        let message = message.replacen("Expected:", "expected", 1).replacen("found:", "found", 1);
        Self::at(place, message.replace("found EOF", "found the end"))
    }
}

pub fn unsupported(syntax: &Expr) -> Fault {
    let what = match syntax {
        Expr::Interval(_) => "INTERVAL",
        Expr::Subquery(_) | Expr::Exists { .. } | Expr::In { .. } => "a subquery",
        Expr::RLike { .. } => return Fault::of(syntax, "this operator is not supported").remedy("use regexp_like"),
        _ => "this SQL syntax",
    };
    Fault::of(syntax, format!("{what} is not supported"))
}

/// Walks down operator chains in a loop, where [`Spanned`] would spend a large stack frame on each link.
fn start(mut syntax: &Expr) -> Location {
    loop {
        syntax = match syntax {
            Expr::BinaryOp { left: expr, .. }
            | Expr::UnaryOp { expr, .. }
            | Expr::Nested(expr)
            | Expr::Cast { expr, .. }
            | Expr::In { expr, .. }
            | Expr::Like { expr, .. }
            | Expr::ILike { expr, .. } => expr,
            Expr::Function(function) => return function.name.span().start,
            _ => return syntax.span().start,
        }
    }
}

/// Chinese, Japanese and Korean characters take two cells of a terminal.
fn width(letter: char) -> usize {
    1 + usize::from(matches!(letter, '\u{2e80}'..='\u{d7a3}' | '\u{f900}'..='\u{faff}' | '\u{ff01}'..='\u{ff60}'))
}
