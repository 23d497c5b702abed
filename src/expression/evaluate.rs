//! Evaluates a tree with SQL's three-valued logic, from left to right, and stops as soon as the result is settled.
//! So a guard works: `n <> 0 AND total / n > 1` never divides by zero.

use std::cmp::Ordering;

use jiff::tz::TimeZone;

use super::compare::{self, Comparison};
use super::tree::{Node, Test};
use super::{Outcome, text, time};
use crate::refusal::Refusal;
use crate::value::{Kind, Value};

/// None is NULL.
type Truth = Result<Option<bool>, Refusal>;

pub struct Row<'r, 'a> {
    pub zone: &'r TimeZone,
    pub read: &'r mut dyn FnMut(usize) -> Outcome<'a>,
}

impl<'a> Row<'_, 'a> {
    pub fn value(&mut self, node: &'a Node) -> Outcome<'a> {
        let zone = self.zone;
        match node {
            Node::Literal(value) => Ok(value.as_ref().map(Value::borrowed)),
            Node::Column(index) => (self.read)(*index),
            Node::Test(test) => self.test(test).map(|truth| truth.map(compare::boolean)),
            Node::Unary(apply, a) => self.with([a], |[a]| apply(a, zone)),
            Node::Binary(apply, nodes) => self.with(nodes.each_ref(), |[a, b]| apply(a, b)),
            Node::Ternary(apply, nodes) => self.with(nodes.each_ref(), |[a, b, c]| apply(a, b, c)),
            Node::Cast(a, cast) => self.with([a], |[a]| cast.apply(a, zone)),
            Node::Substitute(a, substitution) => self.with([a], |[a]| substitution.apply(&a.text)),
            Node::Format(a, format) => self
                .with([a], |[a]| Ok(time::wall_clock(a, zone)?.map(|wall| Value::new(Kind::Text, format.apply(wall))))),
            Node::Case { subject, arms, otherwise } => self.case(subject.as_deref(), arms, otherwise),
            Node::Coalesce(nodes) => nodes.iter().find_map(|node| self.value(node).transpose()).transpose(),
            Node::NullIf(nodes) => self.null_if(nodes),
            Node::Extreme(side, nodes) => self.extreme(*side, nodes),
            Node::Concat(parts) => self.concat(parts),
            Node::ConcatSeparated(separator, parts) => self.concat_separated(separator, parts),
        }
    }

    pub fn truth(&mut self, node: &'a Node) -> Truth {
        let zone = self.zone;
        match node {
            Node::Test(test) => self.test(test),
            _ => self.with([node], |[value]| compare::truth(value, zone)),
        }
    }

    fn test(&mut self, test: &'a Test) -> Truth {
        let zone = self.zone;
        match test {
            Test::Not(a) => Ok(self.truth(a)?.map(|truth| !truth)),
            Test::And(a, b) => settled_by(false, [a, b], |node| self.truth(node)),
            Test::Or(a, b) => settled_by(true, [a, b], |node| self.truth(node)),
            Test::IsNull(a) => Ok(Some(self.value(a)?.is_none())),
            Test::Is(a, wanted) => Ok(Some(self.truth(a)? == Some(*wanted))),
            Test::Same(a, b) => Ok(Some(match (self.value(a)?, self.value(b)?) {
                (Some(a), Some(b)) => Comparison::Equal.test(&a, &b, zone)? == Some(true),
                (a, b) => a.is_none() && b.is_none(),
            })),
            Test::Compare(a, comparison, b) => self.with([a, b], |[a, b]| comparison.test(&a, &b, zone)),
            Test::In(a, list) => {
                let a = self.value(a)?;
                settled_by(true, list, |item| self.compare(a.as_ref(), Comparison::Equal, item))
            }
            Test::Between(a, low, high) => {
                let a = self.value(a)?;
                let bounds = [(Comparison::AtLeast, low), (Comparison::AtMost, high)];
                settled_by(false, bounds, |(comparison, bound)| self.compare(a.as_ref(), comparison, bound))
            }
            Test::Like(a, pattern, like) => self.with([a, pattern], |[a, b]| Ok(Some(like.matches(&a.text, &b.text)))),
            Test::Matches(a, regex) => self.with([a], |[a]| Ok(Some(regex.is_match(&a.text)))),
        }
    }

    /// Hands over the values of `nodes`, or gives NULL at the first that is NULL.
    fn with<const N: usize, T>(
        &mut self,
        nodes: [&'a Node; N],
        apply: impl FnOnce([Value<'a>; N]) -> Result<Option<T>, Refusal>,
    ) -> Result<Option<T>, Refusal> {
        let mut values = std::array::from_fn(|_| Value::new(Kind::Text, ""));
        for (slot, node) in values.iter_mut().zip(nodes) {
            let Some(value) = self.value(node)? else { return Ok(None) };
            *slot = value;
        }
        apply(values)
    }

    fn compare(&mut self, left: Option<&Value>, comparison: Comparison, right: &'a Node) -> Truth {
        let (Some(left), zone) = (left, self.zone) else { return Ok(None) };
        self.with([right], |[right]| comparison.test(left, &right, zone))
    }

    fn case(&mut self, subject: Option<&'a Node>, arms: &'a [(Node, Node)], otherwise: &'a Node) -> Outcome<'a> {
        let subject = subject.map(|subject| self.value(subject)).transpose()?;
        for (when, then) in arms {
            let truth = match &subject {
                Some(subject) => self.compare(subject.as_ref(), Comparison::Equal, when)?,
                None => self.truth(when)?,
            };
            if truth == Some(true) {
                return self.value(then);
            }
        }
        self.value(otherwise)
    }

    fn null_if(&mut self, [value, unwanted]: &'a [Node; 2]) -> Outcome<'a> {
        let value = self.value(value)?;
        let is_unwanted = self.compare(value.as_ref(), Comparison::Equal, unwanted)? == Some(true);
        Ok(value.filter(|_| !is_unwanted))
    }

    fn extreme(&mut self, side: Ordering, nodes: &'a [Node]) -> Outcome<'a> {
        let mut best = None;
        for node in nodes {
            let Some(value) = self.value(node)? else { return Ok(None) };
            match best.as_ref().map_or(Ok(Some(side)), |best| compare::order(&value, best, self.zone))? {
                None => return Ok(None),
                Some(order) if order == side => best = Some(value),
                Some(_) => {}
            }
        }
        Ok(best)
    }

    fn concat(&mut self, parts: &'a [Node]) -> Outcome<'a> {
        let mut joined = String::new();
        for part in parts {
            let Some(part) = self.value(part)? else { return Ok(None) };
            text::append(&mut joined, &part.text)?;
        }
        text::outcome(joined)
    }

    fn concat_separated(&mut self, separator: &'a Node, parts: &'a [Node]) -> Outcome<'a> {
        let Some(separator) = self.value(separator)? else { return Ok(None) };
        let mut joined = String::new();
        for (index, part) in parts.iter().filter_map(|part| self.value(part).transpose()).enumerate() {
            text::append(&mut joined, if index == 0 { "" } else { &separator.text })?;
            text::append(&mut joined, &part?.text)?;
        }
        text::outcome(joined)
    }
}

/// OR is settled by a true and AND by a false. Failing that, one NULL makes the whole NULL.
fn settled_by<T>(decisive: bool, items: impl IntoIterator<Item = T>, mut test: impl FnMut(T) -> Truth) -> Truth {
    let mut result = Some(!decisive);
    for item in items {
        match test(item)? {
            Some(truth) if truth == decisive => return Ok(Some(decisive)),
            Some(_) => {}
            None => result = None,
        }
    }
    Ok(result)
}
