//! One fact rule: which changes it wants, and the row that it makes of each.

use jiff::tz::TimeZone;

use super::settings;
use crate::changes::{Change, Declared, Field, Operation, Reading};
use crate::config::Fault;
use crate::expression::{Column, Expression};
use crate::json;
use crate::refusal::{Reason, Refusal};
use crate::value::{Kind, Value};

const QUALIFIERS: [&str; 2] = ["new", "old"];
const TIME: &str = "ts";

pub struct Rule {
    pub topic: String,
    operations: Vec<Operation>,
    filter: Option<Expression>,
    columns: Option<Vec<String>>,
    computed: Vec<(String, Expression)>,
    key: Vec<String>,
    zone: TimeZone,
}

impl Rule {
    pub fn new(topic: &str, rule: &settings::Rule, zone: &TimeZone) -> Result<Self, Fault> {
        let filter = rule.filter.as_ref().map(|filter| Expression::parse_condition(filter, &QUALIFIERS));
        let compute = |(name, source): (&String, &String)| {
            let expression =
                Expression::parse(source, &QUALIFIERS).map_err(|fault| Fault::new(format!("compute.{name}"), fault))?;
            Ok((name.clone(), expression))
        };
        let columns = rule.columns.as_ref().map(|columns| columns.to_vec());
        if let Some(twice) =
            columns.iter().flat_map(|all| all.iter().enumerate().filter(|(at, name)| all[..*at].contains(name))).next()
        {
            return Err(Fault::new("columns", format!("column {:?} is listed twice", twice.1)));
        }
        if rule.operations.as_ref().is_some_and(|operations| operations.is_empty()) {
            return Err(
                Fault::new("operations", "the rule wants no operation").remedy("to turn it off, set enabled = false")
            );
        }
        Ok(Self {
            topic: topic.into(),
            operations: rule
                .operations
                .as_ref()
                .map_or(vec![Operation::Insert], |all| all.iter().map(|one| one.0).collect()),
            filter: filter.transpose().map_err(|fault| Fault::new("filter", fault))?,
            columns,
            computed: rule.compute.iter().map(compute).collect::<Result<_, Fault>>()?,
            key: rule.key.as_ref().filter(|key| !key.is_empty()).map_or(vec!["id".into()], |key| key.to_vec()),
            zone: zone.clone(),
        })
    }

    pub fn wants(&self, change: &Change) -> Result<bool, Refusal> {
        if !self.operations.contains(&change.operation) {
            return Ok(false);
        }
        let holds =
            |filter: &Expression| filter.holds(&self.zone, &mut |index| self.column(change, &filter.columns()[index]));
        self.filter.as_ref().map_or(Ok(true), holds)
    }

    /// The key's values as text, joined by colons.
    pub fn key(&self, change: &Change) -> Result<String, Refusal> {
        let part = |name: &String| {
            let absent = || Refusal::new(Reason::NoKey, "it is the rule's key, but is null or missing").in_column(name);
            self.value(change, name)?.map(|value| value.text).ok_or_else(absent)
        };
        Ok(self.key.iter().map(part).collect::<Result<Vec<_>, _>>()?.join(":"))
    }

    pub fn write(&self, change: &Change, time: Option<i64>, out: &mut Vec<u8>) -> Result<(), Refusal> {
        let is_computed = |name: &str| self.computed.iter().any(|(computed, _)| computed == name);
        out.push(b'{');
        let mut push = |name: &str, value: Option<Value>| json::push_member(out, name, value.as_ref());
        let listed = self.columns.iter().flatten().map(String::as_str);
        for name in listed.chain(change.columns().filter(|_| self.columns.is_none())).filter(|name| !is_computed(name))
        {
            push(if name == TIME { "row_ts" } else { name }, self.value(change, name)?);
        }
        for (name, expression) in &self.computed {
            let value = expression.evaluate(&self.zone, &mut |index| self.column(change, &expression.columns()[index]));
            push(name, value?);
        }
        if !is_computed(TIME) {
            push(TIME, time.map(|time| Value::new(Kind::Integer, time.to_string())));
        }
        out.push(b'}');
        Ok(())
    }

    fn reading(&self) -> Reading<'_> {
        Reading { declared: Declared::default(), zone: &self.zone }
    }

    fn column<'a>(&self, change: &Change<'a>, column: &Column) -> Result<Option<Value<'a>>, Refusal> {
        if column.qualifier.as_deref() != Some("old") {
            return self.value(change, &column.name);
        }
        match change.old(&column.name, &self.reading())? {
            Field::Missing => known(Field::Unavailable, &column.name),
            field => known(field, &column.name),
        }
    }

    fn value<'a>(&self, change: &Change<'a>, name: &str) -> Result<Option<Value<'a>>, Refusal> {
        known(change.get(name, &self.reading())?, name)
    }
}

fn known<'a>(field: Field<'a>, name: &str) -> Result<Option<Value<'a>>, Refusal> {
    match field {
        Field::Value(value) => Ok(Some(value)),
        Field::Null | Field::ZeroDate | Field::Missing => Ok(None),
        Field::Unavailable => Err(Refusal::not_carried(name)),
    }
}
