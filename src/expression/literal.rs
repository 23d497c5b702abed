//! Reads what an expression spells out: constants and type names. A bad one fails at start, not on the first row.

use jiff::tz::TimeZone;
use sqlparser::ast::{self, DataType, ExactNumberInfo, Expr, TypedString};

use super::fault::{Fault, unsupported};
use super::number::Number;
use super::tree::Node;
use super::{cast::Cast, compare};
use crate::value::{Kind, MAX_DIGITS, Value};

pub fn constant(syntax: &Expr, value: &ast::Value) -> Result<Node, Fault> {
    Ok(Node::Literal(match value {
        ast::Value::Null => None,
        ast::Value::Boolean(truth) => Some(compare::boolean(*truth)),
        ast::Value::SingleQuotedString(text) => Some(Value::new(Kind::Text, text.clone())),
        ast::Value::Number(digits, false) => Number::of(&Value::new(Kind::Text, digits))
            .and_then(Number::into_outcome)
            .map_err(|refusal| Fault::of(syntax, refusal.message))?,
        _ => return Err(unsupported(syntax)),
    }))
}

/// `DATE '2024-06-15'`. It stays a cast, since an offset in it needs the time zone of the evaluation.
pub fn typed(syntax: &Expr, typed: &TypedString) -> Result<Node, Fault> {
    let cast = cast_to(syntax, &typed.data_type)?;
    let text = constant(syntax, &typed.value.value)?;
    if let Node::Literal(Some(value)) = &text {
        cast.apply(value.borrowed(), &TimeZone::UTC).map_err(|refusal| Fault::of(syntax, refusal.message))?;
    }
    Ok(Node::Cast(Box::new(text), cast))
}

/// The text of an argument that is compiled once and so cannot come from a column.
pub fn quoted<'s>(syntax: &'s Expr, role: &str) -> Result<&'s str, Fault> {
    match syntax {
        Expr::Value(ast::ValueWithSpan { value: ast::Value::SingleQuotedString(text), .. }) => Ok(text),
        _ => Err(Fault::of(syntax, format!("the {role} must be text in single quotes"))),
    }
}

pub fn escape(syntax: &Expr) -> Result<char, Fault> {
    quoted(syntax, "escape")?.parse().map_err(|_| Fault::of(syntax, "the escape must be one character"))
}

pub fn cast_to(syntax: &Expr, target: &DataType) -> Result<Cast, Fault> {
    let (precision, scale) = match target {
        DataType::Decimal(size) | DataType::Numeric(size) => match *size {
            ExactNumberInfo::None => return Ok(Cast::To(Kind::Decimal)),
            ExactNumberInfo::Precision(precision) => (precision, 0),
            ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
        },
        DataType::Char(None) => return Ok(Cast::To(Kind::Text)),
        DataType::Signed => return Ok(Cast::To(Kind::Integer)),
        _ => {
            let name = target.to_string().to_lowercase();
            return Kind::named(&name).map(Cast::To).ok_or_else(|| {
                Fault::of(syntax, format!("cannot cast to {name:?}"))
                    .remedy(format!("the types are {}", Kind::names().collect::<Vec<_>>().join(", ")))
                    .suggest(&name, Kind::names())
            });
        }
    };
    if !(1..=MAX_DIGITS as u64).contains(&precision) || !(0..=precision as i64).contains(&scale) {
        let rule = format!("decimal(p, s) needs p from 1 to {MAX_DIGITS} and s from 0 to p");
        return Err(Fault::of(syntax, rule));
    }
    Ok(Cast::Decimal { precision, scale })
}
