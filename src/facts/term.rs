//! Ties the names in a rule to the rows that give their values, once, at start.

use super::cells::Cells;
use super::selection::SourceTable;
use crate::changes::Change;
use crate::config::Fault;
use crate::expression::{Expression, Outcome};
use crate::value::{Kind, Value};

/// The qualifiers that every rule has.
pub const BUILT_IN: [&str; 3] = ["new", "old", "change"];
pub const TIME: &str = "ts";

pub enum Term {
    New(String),
    Old(String),
    Time,
    /// A cell of a joined or looked-up row.
    Other {
        row: usize,
        cell: usize,
        name: String,
    },
    Computed(Expression, Vec<Term>),
}

/// A joined or looked-up row, as expressions see it.
pub struct Alias {
    pub name: String,
    /// The columns to keep of such a row.
    pub kept: Vec<String>,
    /// All that it has, where that is known before a row arrives.
    pub offered: Option<Vec<String>>,
}

/// The joins, then the look-ups.
#[derive(Default)]
pub struct Scope(pub Vec<Alias>);

impl Alias {
    /// The error is the list of columns that there are.
    pub fn spelling<'a>(&'a self, column: &'a str) -> Result<&'a str, &'a [String]> {
        let Some(offered) = &self.offered else { return Ok(column) };
        let alike = || offered.iter().find(|known| known.eq_ignore_ascii_case(column));
        offered.iter().find(|known| *known == column).or_else(alike).map(String::as_str).ok_or(offered)
    }
}

impl Scope {
    pub fn qualifiers(&self) -> Vec<&str> {
        BUILT_IN.into_iter().chain(self.0.iter().map(|alias| &*alias.name)).collect()
    }

    fn column(&mut self, qualifier: Option<&str>, name: &str) -> Result<Term, Vec<String>> {
        let Some(row) = self.0.iter().position(|alias| Some(&*alias.name) == qualifier) else {
            return match qualifier {
                Some("old") => Ok(Term::Old(name.into())),
                Some("change") if name == TIME => Ok(Term::Time),
                Some("change") => Err(vec![TIME.into()]),
                _ => Ok(Term::New(name.into())),
            };
        };
        let alias = &mut self.0[row];
        let name = alias.spelling(name)?.to_owned();
        let cell = alias.kept.iter().position(|kept| *kept == name).unwrap_or_else(|| {
            alias.kept.push(name.clone());
            alias.kept.len() - 1
        });
        Ok(Term::Other { row, cell, name: format!("{}.{name}", alias.name) })
    }

    /// `price` or `orders.user_id`, and the name that it has in an output.
    pub fn pick<'n>(&mut self, listed: &'n str) -> Result<(&'n str, Term), Fault> {
        let Some((qualifier, name)) = listed.split_once('.') else { return Ok((listed, Term::New(listed.into()))) };
        if !self.qualifiers().contains(&qualifier) {
            return Err(Fault::new("", format!("{listed:?} has the unknown qualifier {qualifier:?}"))
                .remedy(format!("for a column with a dot in its name, write \"new.{listed}\""))
                .suggest(qualifier, self.qualifiers()));
        }
        self.column(Some(qualifier), name).map(|term| (name, term)).map_err(|offered| {
            Fault::new("", format!("{qualifier} has no column {name:?}"))
                .remedy(format!("it has {}", offered.join(", ")))
                .suggest(name, offered.iter().map(String::as_str))
        })
    }

    pub fn bind(&mut self, expression: Expression) -> Result<Term, String> {
        let mut terms = Vec::new();
        for (index, column) in expression.columns().iter().enumerate() {
            let term = self.column(column.qualifier.as_deref(), &column.name);
            terms.push(term.map_err(|offered| expression.unknown_column(index, &offered))?);
        }
        Ok(match terms.pop_if(|_| expression.is_column()) {
            Some(column) => column,
            None => Term::Computed(expression, terms),
        })
    }
}

/// What one output row is made from.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub table: &'a SourceTable,
    pub change: &'a Change<'a>,
    pub time: Option<i64>,
    /// In the order of the scope. `None` is an optional join or a look-up that found nothing.
    pub others: &'a [Option<&'a Cells>],
}

impl Term {
    pub fn value<'a>(&'a self, inputs: Inputs<'a>) -> Outcome<'a> {
        match self {
            Self::New(name) => inputs.table.value(inputs.change, name),
            Self::Old(name) => inputs.table.old_value(inputs.change, name),
            Self::Time => Ok(inputs.time.map(|time| Value::new(Kind::Integer, time.to_string()))),
            Self::Other { row, cell, name } => inputs.others[*row].map_or(Ok(None), |cells| cells.value(*cell, name)),
            Self::Computed(expression, terms) => {
                expression.evaluate(&inputs.table.zone, &mut |index| terms[index].value(inputs))
            }
        }
    }
}
