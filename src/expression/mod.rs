//! SQL expressions for filters and fact rules. One is checked once, at start, and then gives the same exact result
//! for the same row, on every replay and whether the envelope sent numbers as numbers or as strings.

mod call;
mod cast;
mod compare;
mod compile;
mod date_format;
mod equalities;
mod evaluate;
mod fault;
mod function;
mod literal;
mod number;
mod pattern;
mod syntax;
#[cfg(test)]
mod tests;
mod text;
mod time;
mod tree;

use jiff::tz::TimeZone;
use sqlparser::ast::Expr;
use sqlparser::tokenizer::Location;

use self::compile::Compiler;
use self::evaluate::Row;
use self::fault::Fault;
use self::tree::Node;
use crate::refusal::{Reason, Refusal};
use crate::value::Value;

#[derive(Clone, Debug)]
pub struct Expression {
    source: Box<str>,
    columns: Vec<Column>,
    places: Vec<Location>,
    root: Node,
}

/// `old.sku_num` or `price`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub qualifier: Option<String>,
    pub name: String,
}

/// A value, NULL, or the reason why there is neither.
pub type Outcome<'a> = Result<Option<Value<'a>>, Refusal>;

impl Expression {
    /// `qualifiers` are those allowed here. They match in any case and come back as this list spells them.
    /// The error is ready to print.
    pub fn parse(source: &str, qualifiers: &[&str]) -> Result<Self, String> {
        Self::build(source, qualifiers, |compiler, syntax| compiler.value(syntax))
    }

    /// Like [`Self::parse`], and also refuses what plainly cannot be true or false.
    pub fn parse_condition(source: &str, qualifiers: &[&str]) -> Result<Self, String> {
        Self::build(source, qualifiers, |compiler, syntax| compiler.condition(syntax))
    }

    fn build(
        source: &str,
        qualifiers: &[&str],
        compile: fn(&mut Compiler, &Expr) -> Result<Node, Fault>,
    ) -> Result<Self, String> {
        let mut compiler = Compiler::new(qualifiers);
        let root = syntax::parse(source).and_then(|syntax| compile(&mut compiler, &syntax));
        Ok(Self::compiled(source, root.map_err(|fault| fault.render(source))?, compiler))
    }

    fn compiled(source: &str, root: Node, compiler: Compiler) -> Self {
        let (columns, places) = compiler.into_columns();
        Self { source: source.into(), columns, places, root }
    }

    /// Whether it is nothing but a column.
    pub fn is_column(&self) -> bool {
        matches!(self.root, Node::Column(_))
    }

    /// The error for one of [`Self::columns`] that its row does not have, ready to print.
    pub fn unknown_column(&self, index: usize, known: &[String]) -> String {
        let name = &self.columns[index].name;
        Fault::at(self.places[index], format!("unknown column {name:?}"))
            .remedy(format!("the columns here are {}", known.join(", ")))
            .suggest(name, known.iter().map(String::as_str))
            .render(&self.source)
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// The distinct columns that it reads, in order of first appearance.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// `read` is given an index into [`Self::columns`], and only for the columns that the result depends on.
    pub fn evaluate<'a>(
        &'a self,
        zone: &TimeZone,
        read: &mut dyn FnMut(usize) -> Result<Option<Value<'a>>, Refusal>,
    ) -> Result<Option<Value<'a>>, Refusal> {
        Row { zone, read }.value(&self.root)
    }

    /// True only when the result is true: NULL is not. 0 and 1 count as booleans, since MySQL sends them so.
    pub fn holds<'a>(
        &'a self,
        zone: &TimeZone,
        read: &mut dyn FnMut(usize) -> Result<Option<Value<'a>>, Refusal>,
    ) -> Result<bool, Refusal> {
        Ok(Row { zone, read }.truth(&self.root)? == Some(true))
    }
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl Eq for Expression {}

fn refuse(message: impl Into<Box<str>>) -> Refusal {
    Refusal::new(Reason::BadExpression, message)
}
