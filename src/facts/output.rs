//! The columns and the key of a rule's rows.

use std::collections::BTreeMap;

use super::settings;
use super::term::{Inputs, Scope, TIME, Term};
use crate::config::Fault;
use crate::expression::Expression;
use crate::refusal::{Reason, Refusal};
use crate::value::Value;

/// What a source column called `ts` is written as, while `ts` is the change's time.
const DISPLACED_TIME: &str = "row_ts";

pub type Row<'a> = Vec<(&'a str, Option<Value<'a>>)>;

pub struct Output {
    /// Whether every column of the change comes first, but for those that `columns` replaces.
    takes_all: bool,
    rename: BTreeMap<String, String>,
    columns: Vec<(String, Term)>,
    key: Vec<(String, Term)>,
}

impl Output {
    pub fn new(rule: &settings::Rule, scope: &mut Scope) -> Result<Self, Fault> {
        let listed = rule.columns.as_deref().unwrap_or_default();
        let is_listed = |name: &&String| rule.columns.is_none() && !name.contains('.') || listed.contains(name);
        if let Some(name) = rule.rename.keys().find(|name| !is_listed(name) && *name != TIME) {
            return Err(Fault::new("rename", format!("{name:?} is renamed, but is not among the columns"))
                .suggest(name, listed.iter().map(String::as_str)));
        }
        let mut output =
            Self { takes_all: rule.columns.is_none(), rename: rule.rename.clone(), columns: vec![], key: vec![] };
        for listed in listed {
            let (name, term) = scope.pick(listed).map_err(|fault| fault.under("columns"))?;
            let name = output.written_as(listed, name).to_owned();
            if !rule.compute.contains_key(&name) {
                output.columns.push((name, term));
            }
        }
        for (name, source) in &rule.compute {
            let term = computed(source, scope).map_err(|fault| Fault::new(format!("compute.{name}"), fault))?;
            output.columns.push((name.clone(), term));
        }
        let time = rule.rename.get(TIME).map_or(TIME, String::as_str);
        if !rule.compute.contains_key(time) {
            output.columns.push((time.into(), Term::Time));
        }
        let renamed = rule.rename.iter().filter(|(name, _)| output.takes_all && *name != TIME).map(|(_, name)| name);
        let names: Vec<&String> = output.columns.iter().map(|(name, _)| name).chain(renamed).collect();
        if let Some((_, twice)) = names.iter().enumerate().find(|(at, name)| names[..*at].contains(name)) {
            return Err(Fault::new("columns", format!("column {twice:?} is listed twice")).remedy("drop or rename one"));
        }
        for name in rule.key.as_deref().unwrap_or_default() {
            let original = rule.rename.iter().find(|(_, new)| *new == name).map_or(name, |(old, _)| old);
            let term = match rule.compute.get(name) {
                Some(source) => computed(source, scope).map_err(|fault| Fault::new("key", fault))?,
                None if name == time => Term::Time,
                None => scope.pick(original).map_err(|fault| fault.under("key"))?.1,
            };
            output.key.push((name.clone(), term));
        }
        if output.key.is_empty() {
            output.key.push(("id".into(), Term::New("id".into())));
        }
        Ok(output)
    }

    fn written_as<'a>(&'a self, listed: &str, name: &'a str) -> &'a str {
        match self.rename.get(listed).filter(|_| listed != TIME) {
            Some(renamed) => renamed,
            None if name == TIME && !self.rename.contains_key(TIME) => DISPLACED_TIME,
            None => name,
        }
    }

    /// `None` when they depend on the change.
    pub fn names(&self) -> Option<Vec<String>> {
        (!self.takes_all).then(|| self.columns.iter().map(|(name, _)| name.clone()).collect())
    }

    /// The columns of the driving row that the key is made of.
    pub fn key_columns(&self) -> impl Iterator<Item = &str> {
        self.key.iter().filter_map(|(_, term)| if let Term::New(name) = term { Some(&**name) } else { None })
    }

    /// The key's values as text, joined by colons.
    pub fn key(&self, inputs: Inputs) -> Result<String, Refusal> {
        let mut key = String::new();
        for (index, (name, term)) in self.key.iter().enumerate() {
            let absent = || Refusal::new(Reason::NoKey, "it is the rule's key, but is null or missing").in_column(name);
            key.extend([if index == 0 { "" } else { ":" }, &term.value(inputs)?.ok_or_else(absent)?.text]);
        }
        Ok(key)
    }

    pub fn row<'a>(&'a self, inputs: Inputs<'a>) -> Result<Row<'a>, Refusal> {
        let mut row = Row::with_capacity(self.columns.len() + 16);
        for column in self.takes_all.then(|| inputs.change.columns()).into_iter().flatten() {
            let name = self.written_as(column, column);
            let is_taken = name == column && self.rename.iter().any(|(old, new)| new == name && old != column);
            if !is_taken && self.columns.iter().all(|(own, _)| own != name) {
                row.push((name, inputs.table.value(inputs.change, column)?));
            }
        }
        for (name, term) in &self.columns {
            row.push((name, term.value(inputs)?));
        }
        Ok(row)
    }
}

pub fn write(row: &Row, out: &mut Vec<u8>) {
    out.push(b'{');
    row.iter().for_each(|(name, value)| crate::json::push_member(out, name, value.as_ref()));
    out.push(b'}');
}

fn computed(source: &str, scope: &mut Scope) -> Result<Term, String> {
    let expression = Expression::parse(source, &scope.qualifiers())?;
    scope.bind(expression)
}
