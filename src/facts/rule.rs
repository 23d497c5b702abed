//! One checked fact rule: the changes that drive it, what it joins and looks up, and the rows that it makes.

use super::output::Output;
use super::selection::Selection;
use super::settings;
use super::term::{Alias, BUILT_IN, Scope, Term};
use crate::config::{self, Fault, Period};
use crate::expression::Expression;

pub struct Rule {
    pub topic: String,
    /// Its place among the outputs. A rule that is turned off has none, and runs for the sake of those that join it.
    pub written_to: Option<usize>,
    pub selection: Selection,
    pub joins: Vec<Join>,
    pub lookups: Vec<Lookup>,
    pub output: Output,
    /// How far past a driving change the watermark must be before all that it can join has arrived.
    pub delay: i64,
}

pub struct Join {
    pub name: String,
    pub side: Side,
    /// Of the driving change.
    pub own_key: Vec<Term>,
    /// Of the joined row.
    pub side_key: Vec<Expression>,
    pub kept: Vec<String>,
    /// How many milliseconds the joined row may precede and follow the driving change.
    pub before: i64,
    pub after: i64,
    pub is_optional: bool,
    pub reports_unused: bool,
}

pub enum Side {
    Table(Box<Selection>),
    /// The index of an earlier rule.
    Fact(usize),
}

pub struct Lookup {
    /// Among the enabled look-up tables.
    pub table: usize,
    pub key: Vec<Term>,
}

impl Rule {
    /// `earlier` holds the rules whose facts it joins.
    pub fn new(
        topic: &str,
        rule: &settings::Rule,
        earlier: &[Self],
        settings: &config::Settings,
    ) -> Result<Self, Fault> {
        let selection = Selection::new(&rule.source, rule.operations.as_ref(), rule.filter.as_deref(), settings)?;
        let (mut scope, mut joins, mut lookups) = (Scope::default(), Vec::new(), Vec::new());
        for (name, join) in &rule.join {
            let join = Join::new(name, join, &mut scope, earlier, settings);
            joins.push(join.map_err(|fault| fault.under(&format!("join.{name}")))?);
        }
        for (name, lookup) in &rule.lookup {
            let lookup = Lookup::new(name, lookup, &mut scope, &settings.facts);
            lookups.push(lookup.map_err(|fault| fault.under(&format!("lookup.{name}")))?);
        }
        let output = Output::new(rule, &mut scope)?;
        joins.iter_mut().zip(scope.0).for_each(|(join, alias)| join.kept = alias.kept);
        let delay = |join: &Join| match join.side {
            Side::Table(_) => join.after,
            Side::Fact(index) => join.after.saturating_add(earlier[index].delay),
        };
        let delay = joins.iter().map(delay).max().unwrap_or(0);
        let written_to = rule.enabled.then(|| earlier.iter().filter(|rule| rule.written_to.is_some()).count());
        Ok(Self { topic: topic.into(), written_to, selection, joins, lookups, output, delay })
    }

    /// Whether its rows wait for the watermark.
    pub fn waits(&self) -> bool {
        !self.joins.is_empty() || !self.lookups.is_empty()
    }
}

impl Join {
    fn new(
        name: &str,
        join: &settings::Join,
        scope: &mut Scope,
        earlier: &[Rule],
        settings: &config::Settings,
    ) -> Result<Self, Fault> {
        let (side, offered) = match (&join.source, &join.fact) {
            (Some(source), None) => {
                let selection = Selection::new(source, join.operations.as_ref(), join.filter.as_deref(), settings)?;
                (Side::Table(selection.into()), None)
            }
            (None, Some(_)) if join.operations.is_some() || join.filter.is_some() => {
                return Err(Fault::new("fact", "a joined fact takes no operations or filter: its own rule has them"));
            }
            (None, Some(fact)) => {
                let index = earlier.iter().position(|rule| rule.topic == *fact).ok_or_else(|| {
                    Fault::new("fact", format!("no rule writes {fact:?}"))
                        .remedy("name the topic of a rule under [facts.rules]")
                        .suggest(fact, settings.facts.outputs().map(|topic| &**topic).filter(|topic| topic != fact))
                })?;
                (Side::Fact(index), earlier[index].output.names())
            }
            _ => return Err(Fault::new("", "a join needs either source, a table, or fact, another rule's topic")),
        };
        if join.within.or(join.before).or(join.after).is_none() {
            return Err(Fault::new("", "a join needs an interval").remedy("set within, or before and after"));
        }
        let alias = Alias { name: name.into(), kept: Vec::new(), offered };
        check_name(name, scope)?;
        let (side_key, own_key) = equalities(&join.on, &alias, &mut Scope::default())?.into_iter().unzip();
        scope.0.push(alias);
        let span = |own: Option<Period>| own.or(join.within).map_or(0, Period::millis);
        Ok(Self {
            name: name.into(),
            side,
            own_key,
            side_key,
            kept: Vec::new(),
            before: span(join.before),
            after: span(join.after),
            is_optional: join.optional,
            reports_unused: join.report_unused.unwrap_or(join.optional),
        })
    }
}

impl Lookup {
    fn new(
        name: &str,
        lookup: &settings::Lookup,
        scope: &mut Scope,
        facts: &settings::Settings,
    ) -> Result<Self, Fault> {
        let mut tables = facts.enabled_lookups().enumerate();
        let (index, (_, table)) = tables.find(|(_, (name, _))| **name == lookup.table).ok_or_else(|| {
            Fault::new("table", format!("there is no enabled look-up table {:?}", lookup.table))
                .remedy(format!("describe it under [facts.lookups.{}]", lookup.table))
                .suggest(&lookup.table, facts.enabled_lookups().map(|(name, _)| &**name))
        })?;
        check_name(name, scope)?;
        let key_columns = table.key_columns();
        let alias = Alias { name: name.into(), kept: table.columns.to_vec(), offered: Some(key_columns.clone()) };
        let mut pairs = equalities(&lookup.on, &alias, scope)?;
        let mut take = |column: &String| {
            let is_it = |side: &Expression| side.is_column() && side.columns()[0].name.eq_ignore_ascii_case(column);
            Some(pairs.remove(pairs.iter().position(|(side, _)| is_it(side))?).1)
        };
        let key = key_columns.iter().map(&mut take).collect::<Option<_>>().filter(|_| pairs.is_empty());
        let key = key.ok_or_else(|| {
            let wanted: Vec<_> = key_columns.iter().map(|column| format!("{name}.{column} = …")).collect();
            Fault::new("on", "a look-up goes by the whole key of its table")
                .remedy(format!("write {}", wanted.join(" AND ")))
        })?;
        scope.0.push(Alias { offered: Some(alias.kept.clone()), ..alias });
        Ok(Self { table: index, key })
    }
}

fn check_name(name: &str, scope: &Scope) -> Result<(), Fault> {
    if name.contains(['.', '/']) || scope.qualifiers().iter().any(|taken| taken.eq_ignore_ascii_case(name)) {
        return Err(Fault::new("", format!("{name:?} cannot name a join or a look-up"))
            .remedy(format!("give each a plain name of its own, other than {}", BUILT_IN.join(", "))));
    }
    Ok(())
}

/// Reads `on` as pairs of an expression over the other row and one over what `scope` has.
fn equalities(on: &str, other: &Alias, scope: &mut Scope) -> Result<Vec<(Expression, Term)>, Fault> {
    let pairs = Expression::parse_equalities(on, &other.name, &scope.qualifiers());
    let bind = |(side, own): (Expression, Expression)| {
        for (index, column) in side.columns().iter().enumerate() {
            other.spelling(&column.name).map_err(|offered| side.unknown_column(index, offered))?;
        }
        Ok((side, scope.bind(own)?))
    };
    pairs.and_then(|pairs| pairs.into_iter().map(bind).collect()).map_err(|fault| Fault::new("on", fault))
}
