//! A checked expression. Names are resolved and patterns compiled, so evaluation looks nothing up.

use std::cmp::Ordering;

use jiff::tz::TimeZone;
use regex_lite::Regex;

use super::Outcome;
use super::cast::Cast;
use super::compare::Comparison;
use super::date_format::DateFormat;
use super::pattern::{Like, Substitution};
use crate::value::{Kind, Value};

pub type Unary = for<'a> fn(Value<'a>, &TimeZone) -> Outcome<'a>;
pub type Binary = for<'a> fn(Value<'a>, Value<'a>) -> Outcome<'a>;
pub type Ternary = for<'a> fn(Value<'a>, Value<'a>, Value<'a>) -> Outcome<'a>;

#[derive(Clone, Debug)]
pub enum Node {
    Literal(Option<Value<'static>>),
    Column(usize),
    Test(Box<Test>),
    Unary(Unary, Box<Node>),
    Binary(Binary, Box<[Node; 2]>),
    Ternary(Ternary, Box<[Node; 3]>),
    Cast(Box<Node>, Cast),
    /// An arm's first node is a value to match with the subject or, with no subject, a condition.
    Case {
        subject: Option<Box<Node>>,
        arms: Vec<(Node, Node)>,
        otherwise: Box<Node>,
    },
    Coalesce(Vec<Node>),
    NullIf(Box<[Node; 2]>),
    /// `greatest` or `least`.
    Extreme(Ordering, Vec<Node>),
    Concat(Vec<Node>),
    ConcatSeparated(Box<Node>, Vec<Node>),
    Substitute(Box<Node>, Box<Substitution>),
    Format(Box<Node>, DateFormat),
}

/// A node that gives true, false or NULL.
#[derive(Clone, Debug)]
pub enum Test {
    Not(Node),
    And(Node, Node),
    Or(Node, Node),
    IsNull(Node),
    Is(Node, bool),
    /// `IS NOT DISTINCT FROM`.
    Same(Node, Node),
    Compare(Node, Comparison, Node),
    In(Node, Vec<Node>),
    Between(Node, Node, Node),
    Like(Node, Node, Like),
    Matches(Node, Regex),
}

impl From<Test> for Node {
    fn from(test: Test) -> Self {
        Self::Test(Box::new(test))
    }
}

impl Node {
    /// A column may be one: its kind is known only when a row arrives.
    pub fn may_be_condition(&self) -> bool {
        let is_branch = |node: &Self| matches!(node, Self::Literal(None)) || node.may_be_condition();
        match self {
            Self::Test(_) | Self::Column(_) | Self::Cast(_, Cast::To(Kind::Boolean)) => true,
            Self::Literal(Some(value)) => {
                matches!((value.kind, &*value.text), (Kind::Boolean, _) | (Kind::Integer, "0" | "1"))
            }
            Self::Case { arms, otherwise, .. } => arms.iter().all(|(_, then)| is_branch(then)) && is_branch(otherwise),
            Self::Coalesce(nodes) | Self::Extreme(_, nodes) => nodes.iter().all(is_branch),
            Self::NullIf(nodes) => nodes[0].may_be_condition(),
            _ => false,
        }
    }
}
