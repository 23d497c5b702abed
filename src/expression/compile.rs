//! Turns parsed SQL into a [`Node`], and refuses whatever it would otherwise have to ignore or guess at.

use sqlparser::ast::{BinaryOperator, CaseWhen, DataType, Expr, Ident, InTarget, TrimWhereField, UnaryOperator};
use sqlparser::tokenizer::Location;

use super::compare::Comparison;
use super::fault::{Fault, unsupported};
use super::pattern::Like;
use super::tree::{Node, Test};
use super::{Column, literal, number};

pub struct Compiler<'q> {
    qualifiers: &'q [&'q str],
    columns: Vec<Column>,
    /// Where each column first appears.
    places: Vec<Location>,
}

impl<'q> Compiler<'q> {
    pub fn new(qualifiers: &'q [&'q str]) -> Self {
        Self { qualifiers, columns: Vec::new(), places: Vec::new() }
    }

    pub fn into_columns(self) -> (Vec<Column>, Vec<Location>) {
        (self.columns, self.places)
    }

    pub fn condition(&mut self, syntax: &Expr) -> Result<Node, Fault> {
        Some(self.value(syntax)?).filter(Node::may_be_condition).ok_or_else(|| {
            Fault::of(syntax, "expected a condition, found a value").remedy("compare it with something, as in x > 0")
        })
    }

    pub fn values<'s>(&mut self, list: impl IntoIterator<Item = &'s Expr>) -> Result<Vec<Node>, Fault> {
        list.into_iter().map(|syntax| self.value(syntax)).collect()
    }

    pub fn value(&mut self, syntax: &Expr) -> Result<Node, Fault> {
        match syntax {
            Expr::Nested(inner) => self.value(inner),
            Expr::CompoundIdentifier(parts) => self.column(syntax, parts),
            Expr::Value(value) => literal::constant(syntax, &value.value),
            Expr::TypedString(typed) => literal::typed(syntax, typed),
            Expr::BinaryOp { left, op, right } => self.binary(syntax, left, op, right),
            Expr::UnaryOp { op, expr } => self.unary(syntax, op, expr),
            Expr::Cast { expr, data_type, format: None, .. } => self.cast(expr, data_type),
            Expr::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Expr::Function(function) => self.function(syntax, function),
            Expr::Extract { field, expr, .. } => self.extract(syntax, &field.to_string(), expr),
            Expr::Substring { expr, substring_from, substring_for, .. } => {
                let bounds = substring_from.iter().chain(substring_for).map(Box::as_ref);
                if substring_from.is_none() {
                    return Err(Fault::of(syntax, "substring needs a start"));
                }
                self.call(syntax, "substring", &[&**expr].into_iter().chain(bounds).collect::<Vec<_>>())
            }
            Expr::Trim { expr, trim_where, trim_what, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                let characters = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                self.call(syntax, name, &[&**expr].into_iter().chain(characters).collect::<Vec<_>>())
            }
            _ => self.predicate(syntax),
        }
    }

    fn predicate(&mut self, syntax: &Expr) -> Result<Node, Fault> {
        let (test, negated) = match syntax {
            Expr::IsNull(inner) | Expr::IsNotNull(inner) => {
                (Test::IsNull(self.value(inner)?), matches!(syntax, Expr::IsNotNull(_)))
            }
            Expr::IsTrue(inner) | Expr::IsNotTrue(inner) => {
                (Test::Is(self.condition(inner)?, true), matches!(syntax, Expr::IsNotTrue(_)))
            }
            Expr::IsFalse(inner) | Expr::IsNotFalse(inner) => {
                (Test::Is(self.condition(inner)?, false), matches!(syntax, Expr::IsNotFalse(_)))
            }
            Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => {
                (Test::Same(self.value(left)?, self.value(right)?), matches!(syntax, Expr::IsDistinctFrom(..)))
            }
            Expr::In { expr, target: InTarget::List(list), negated, .. } => {
                (Test::In(self.value(expr)?, self.values(list)?), *negated)
            }
            Expr::Between { expr, negated, low, high } => {
                (Test::Between(self.comparand(expr)?, self.comparand(low)?, self.comparand(high)?), *negated)
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char }
            | Expr::ILike { negated, any: false, expr, pattern, escape_char } => {
                let escape = escape_char.as_deref().map_or(Ok('\\'), literal::escape)?;
                let like = Like { escape, ignores_case: matches!(syntax, Expr::ILike { .. }) };
                (Test::Like(self.value(expr)?, self.comparand(pattern)?, like), *negated)
            }
            _ => return Err(unsupported(syntax)),
        };
        Ok(if negated { Test::Not(test.into()).into() } else { test.into() })
    }

    fn column(&mut self, syntax: &Expr, parts: &[Ident]) -> Result<Node, Fault> {
        let column = match parts {
            [name] => Column { qualifier: None, name: name.value.clone() },
            [qualifier, name] => Column { qualifier: Some(self.qualifier(qualifier)?), name: name.value.clone() },
            _ => return Err(Fault::of(syntax, "a column has at most one qualifier")),
        };
        let index = self.columns.iter().position(|known| *known == column).unwrap_or(self.columns.len());
        if index == self.columns.len() {
            self.columns.push(column);
            self.places.extend(parts.last().map(|name| name.span.start));
        }
        Ok(Node::Column(index))
    }

    fn qualifier(&self, typed: &Ident) -> Result<String, Fault> {
        let lower = typed.value.to_lowercase();
        let exact = self.qualifiers.iter().find(|known| **known == typed.value);
        let known = exact.or_else(|| self.qualifiers.iter().find(|known| known.to_lowercase() == lower));
        known.map(|known| (*known).to_owned()).ok_or_else(|| {
            let remedy = match self.qualifiers {
                [] => "columns take no qualifier here".to_owned(),
                known => format!("the qualifiers here are {}", known.join(", ")),
            };
            Fault::at(typed.span.start, format!("unknown qualifier {:?}", typed.value))
                .remedy(remedy)
                .suggest(&typed.value, self.qualifiers.iter().copied())
        })
    }

    fn unary(&mut self, syntax: &Expr, operator: &UnaryOperator, operand: &Expr) -> Result<Node, Fault> {
        let zero = Node::Literal(Some(number::integer(0)));
        Ok(match operator {
            UnaryOperator::Not => Test::Not(self.condition(operand)?).into(),
            UnaryOperator::Plus => Node::Binary(number::add, Box::new([zero, self.value(operand)?])),
            UnaryOperator::Minus => Node::Binary(number::subtract, Box::new([zero, self.value(operand)?])),
            _ => return Err(unsupported(syntax)),
        })
    }

    fn binary(&mut self, syntax: &Expr, left: &Expr, operator: &BinaryOperator, right: &Expr) -> Result<Node, Fault> {
        if let Some(comparison) = comparison(operator) {
            return self.compare(left, comparison, right);
        }
        let apply = match operator {
            BinaryOperator::And | BinaryOperator::Or => return self.junction(left, operator, right),
            BinaryOperator::StringConcat => return self.values([left, right]).map(Node::Concat),
            BinaryOperator::Plus => number::add,
            BinaryOperator::Minus => number::subtract,
            BinaryOperator::Multiply => number::multiply,
            BinaryOperator::Divide => number::divide,
            BinaryOperator::Modulo => number::remainder,
            _ => return Err(unsupported(syntax)),
        };
        Ok(Node::Binary(apply, Box::new([self.value(left)?, self.value(right)?])))
    }

    fn junction(&mut self, left: &Expr, operator: &BinaryOperator, right: &Expr) -> Result<Node, Fault> {
        let join = if *operator == BinaryOperator::And { Test::And } else { Test::Or };
        Ok(join(self.condition(left)?, self.condition(right)?).into())
    }

    fn compare(&mut self, left: &Expr, how: Comparison, right: &Expr) -> Result<Node, Fault> {
        if matches!(left, Expr::BinaryOp { op, .. } if comparison(op).is_some()) {
            return Err(Fault::of(right, "comparisons cannot be chained").remedy("join them with AND"));
        }
        Ok(Test::Compare(self.comparand(left)?, how, self.comparand(right)?).into())
    }

    fn comparand(&mut self, syntax: &Expr) -> Result<Node, Fault> {
        match self.value(syntax)? {
            Node::Literal(None) => Err(Fault::of(syntax, "a comparison with NULL is never true")
                .remedy("did you mean IS NULL or IS NOT NULL?")),
            node => Ok(node),
        }
    }

    fn cast(&mut self, operand: &Expr, target: &DataType) -> Result<Node, Fault> {
        Ok(Node::Cast(Box::new(self.value(operand)?), literal::cast_to(operand, target)?))
    }

    fn case(&mut self, subject: Option<&Expr>, arms: &[CaseWhen], otherwise: Option<&Expr>) -> Result<Node, Fault> {
        let when = if subject.is_some() { Self::comparand } else { Self::condition };
        Ok(Node::Case {
            subject: subject.map(|subject| self.value(subject).map(Box::new)).transpose()?,
            arms: arms
                .iter()
                .map(|arm| Ok((when(self, &arm.condition)?, self.value(&arm.result)?)))
                .collect::<Result<_, Fault>>()?,
            otherwise: Box::new(otherwise.map_or(Ok(Node::Literal(None)), |otherwise| self.value(otherwise))?),
        })
    }
}

fn comparison(operator: &BinaryOperator) -> Option<Comparison> {
    Some(match operator {
        BinaryOperator::Eq => Comparison::Equal,
        BinaryOperator::NotEq => Comparison::Unequal,
        BinaryOperator::Lt => Comparison::Less,
        BinaryOperator::LtEq => Comparison::AtMost,
        BinaryOperator::Gt => Comparison::Greater,
        BinaryOperator::GtEq => Comparison::AtLeast,
        _ => return None,
    })
}
