//! Compiles function calls. Names, argument counts and patterns are all checked before the first row.

use std::ops::RangeInclusive;

use regex_lite::Regex;
use sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::compile::Compiler;
use super::date_format::DateFormat;
use super::fault::{Fault, unsupported};
use super::function::{Function, TIME_FIELDS, UNREPEATABLE};
use super::literal::quoted;
use super::pattern::Substitution;
use super::tree::{Node, Test};
use crate::value::{Kind, Value};

impl Compiler<'_> {
    pub(super) fn function(&mut self, syntax: &Expr, function: &ast::Function) -> Result<Node, Fault> {
        let name = function.name.to_string().to_lowercase();
        let arguments = plain_arguments(function);
        let reads_clock = name == "unix_timestamp" && arguments.as_ref().is_some_and(Vec::is_empty);
        if reads_clock || UNREPEATABLE.contains(&&*name) {
            let message = format!("{name}() is not available: results must be the same when a change is replayed");
            return Err(Fault::of(syntax, message).remedy("use a column of the row"));
        }
        self.call(syntax, &name, &arguments.ok_or_else(|| unsupported(syntax))?)
    }

    pub(super) fn extract(&mut self, syntax: &Expr, field: &str, time: &Expr) -> Result<Node, Fault> {
        let field = field.to_lowercase();
        if !TIME_FIELDS.contains(&&*field) {
            let remedy = format!("the fields are {}", TIME_FIELDS.join(", "));
            return Err(Fault::of(syntax, format!("cannot extract {field:?}")).remedy(remedy));
        }
        self.call(syntax, &field, &[time])
    }

    pub(super) fn call(&mut self, syntax: &Expr, name: &str, arguments: &[&Expr]) -> Result<Node, Fault> {
        let unknown = || Fault::of(syntax, format!("unknown function {name:?}")).suggest(name, Function::names());
        let function = Function::named(name).ok_or_else(unknown)?;
        let miscounted =
            || Fault::of(syntax, format!("{name} takes {}, not {}", describe(function.arity()), arguments.len()));
        if !function.arity().contains(&arguments.len()) {
            return Err(miscounted());
        }
        let default = |text: &'static str| Node::Literal(Some(Value::new(Kind::Text, text)));
        Ok(match (function, arguments) {
            (Function::Unary(apply) | Function::FromUnix(apply), [a]) => Node::Unary(apply, self.boxed(a)?),
            (Function::Binary(apply, _), [a, b]) => Node::Binary(apply, Box::new([self.value(a)?, self.value(b)?])),
            (Function::Binary(apply, Some(b)), [a]) => Node::Binary(apply, Box::new([self.value(a)?, default(b)])),
            (Function::Ternary(apply, _), [a, b, c]) => {
                Node::Ternary(apply, Box::new([self.value(a)?, self.value(b)?, self.value(c)?]))
            }
            (Function::Ternary(apply, Some(c)), [a, b]) => {
                Node::Ternary(apply, Box::new([self.value(a)?, self.value(b)?, default(c)]))
            }
            (Function::Coalesce, all) => Node::Coalesce(self.values(all.iter().copied())?),
            (Function::Extreme(side), all) => Node::Extreme(side, self.values(all.iter().copied())?),
            (Function::Concat, all) => Node::Concat(self.values(all.iter().copied())?),
            (Function::ConcatSeparated, [separator, parts @ ..]) => {
                Node::ConcatSeparated(self.boxed(separator)?, self.values(parts.iter().copied())?)
            }
            (Function::NullIf, [a, b]) => Node::NullIf(Box::new([self.value(a)?, self.value(b)?])),
            (Function::If, [when, then, otherwise]) => Node::Case {
                subject: None,
                arms: vec![(self.condition(when)?, self.value(then)?)],
                otherwise: self.boxed(otherwise)?,
            },
            (Function::RegexpLike, [text, pattern]) => Test::Matches(self.value(text)?, regex(pattern)?).into(),
            (Function::RegexpReplace, [text, pattern, replacement]) => {
                let substitution = Substitution::new(regex(pattern)?, quoted(replacement, "replacement")?)
                    .map_err(|message| Fault::of(replacement, message))?;
                Node::Substitute(self.boxed(text)?, Box::new(substitution))
            }
            (Function::DateFormat, [time, pattern]) => Node::Format(self.boxed(time)?, date_format(pattern)?),
            (Function::FromUnix(apply), [count, pattern]) => {
                Node::Format(Box::new(Node::Unary(apply, self.boxed(count)?)), date_format(pattern)?)
            }
            _ => return Err(miscounted()),
        })
    }

    fn boxed(&mut self, syntax: &Expr) -> Result<Box<Node>, Fault> {
        self.value(syntax).map(Box::new)
    }
}

/// None when the call has anything beyond a list of values, such as `DISTINCT`, `*` or `OVER`.
fn plain_arguments(function: &ast::Function) -> Option<Vec<&Expr>> {
    let FunctionArguments::List(list) = &function.args else { return None };
    let is_plain = list.duplicate_treatment.is_none()
        && list.clauses.is_empty()
        && function.parameters == FunctionArguments::None
        && function.within_group.is_empty()
        && function.filter.is_none()
        && function.null_treatment.is_none()
        && function.over.is_none();
    let values = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    });
    is_plain.then(|| values.collect())?
}

fn describe(arity: RangeInclusive<usize>) -> String {
    match arity.into_inner() {
        (1, 1) => "1 argument".to_owned(),
        (least, usize::MAX) => format!("{least} or more arguments"),
        (least, most) if least == most => format!("{least} arguments"),
        (least, most) => format!("{least} or {most} arguments"),
    }
}

fn regex(pattern: &Expr) -> Result<Regex, Fault> {
    Regex::new(quoted(pattern, "pattern")?)
        .map_err(|error| Fault::of(pattern, format!("invalid regular expression: {error}")))
}

fn date_format(pattern: &Expr) -> Result<DateFormat, Fault> {
    DateFormat::new(quoted(pattern, "pattern")?).map_err(|message| {
        Fault::of(pattern, message).remedy("patterns look like 'yyyy-MM-dd HH:mm:ss.SSS' or '%Y-%m-%d %H:%i:%s'")
    })
}
