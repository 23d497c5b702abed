//! Reads a join's condition as the pairs of values that must be equal, so that rows can be found by a key.

use sqlparser::ast::{BinaryOperator, Expr};

use super::compile::Compiler;
use super::fault::Fault;
use super::{Expression, syntax};

impl Expression {
    /// Reads `other.a = x AND y = other.b` as pairs whose first is over `other` alone, and whose second is over
    /// `qualifiers`. The error is ready to print.
    pub fn parse_equalities(source: &str, other: &str, qualifiers: &[&str]) -> Result<Vec<(Self, Self)>, String> {
        let (qualifiers, mut pairs) = ([qualifiers, &[other]].concat(), Vec::new());
        let split = syntax::parse(source).and_then(|syntax| split(&syntax, source, other, &qualifiers, &mut pairs));
        split.map(|()| pairs).map_err(|fault| fault.render(source))
    }
}

fn split(
    syntax: &Expr,
    source: &str,
    other: &str,
    qualifiers: &[&str],
    pairs: &mut Vec<(Expression, Expression)>,
) -> Result<(), Fault> {
    let fault = |message: String| Fault::of(syntax, message).remedy(format!("write {other}.a = x AND {other}.b = y"));
    let compile = |side: &Expr| {
        let mut compiler = Compiler::new(qualifiers);
        let expression = Expression::compiled(source, compiler.value(side)?, compiler);
        let others = expression.columns.iter().filter(|column| column.qualifier.as_deref() == Some(other)).count();
        Ok::<_, Fault>((others, expression))
    };
    match syntax {
        Expr::Nested(inner) => split(inner, source, other, qualifiers, pairs),
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
            [left, right].into_iter().try_for_each(|part| split(part, source, other, qualifiers, pairs))
        }
        Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => match (compile(left)?, compile(right)?) {
            ((count @ 1.., side), (0, own)) | ((0, own), (count @ 1.., side)) if count == side.columns.len() => {
                pairs.push((side, own));
                Ok(())
            }
            _ => Err(fault(format!("one side must have only columns of {other}, and the other side none"))),
        },
        _ => Err(fault("expected equalities joined by AND".into())),
    }
}
