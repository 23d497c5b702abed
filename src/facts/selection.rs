//! Which changes a rule or a join wants, and how their columns are read.

use jiff::tz::TimeZone;

use super::settings::OperationName;
use crate::changes::{Change, Declared, Field, Operation, Reading};
use crate::config::{self, Fault, List};
use crate::expression::{Column, Expression, Outcome};
use crate::refusal::Refusal;
use crate::sources::SourcePattern;

/// A source table, and the types that the config declares for its columns.
pub struct SourceTable {
    pub pattern: SourcePattern,
    types: Vec<(String, Declared)>,
    pub zone: TimeZone,
}

impl SourceTable {
    pub fn new(source: &str, settings: &config::Settings) -> Result<Self, Fault> {
        let pattern = SourcePattern::try_from(source.to_owned()).map_err(|message| Fault::new("source", message))?;
        let under = |name| settings.facts.types.iter().filter(move |(table, _)| table.eq_ignore_ascii_case(name));
        let declared =
            under(source.trim()).chain(source.trim().rsplit_once('.').into_iter().flat_map(|(_, table)| under(table)));
        // `check_types` has refused those that do not parse.
        let types = declared
            .flat_map(|(_, types)| types)
            .filter_map(|(column, spelling)| Some((column.clone(), spelling.parse().ok()?)));
        Ok(Self { pattern, types: types.collect(), zone: settings.time_zone.clone() })
    }

    pub fn check_types(settings: &config::Settings) -> Result<(), Fault> {
        for (table, types) in &settings.facts.types {
            for (column, spelling) in types {
                spelling.parse::<Declared>().map_err(|fault| Fault::new(format!("types.{table}.{column}"), fault))?;
            }
        }
        Ok(())
    }

    pub fn reading(&self, column: &str) -> Reading<'_> {
        let declared = self.types.iter().find(|(name, _)| name.eq_ignore_ascii_case(column));
        Reading { declared: declared.map(|(_, declared)| *declared).unwrap_or_default(), zone: &self.zone }
    }

    pub fn value<'a>(&self, change: &Change<'a>, column: &str) -> Outcome<'a> {
        known(change.get(column, &self.reading(column))?, column)
    }

    /// An old value that was not sent is refused: taking it for NULL would make a condition false in silence.
    pub fn old_value<'a>(&self, change: &Change<'a>, column: &str) -> Outcome<'a> {
        match change.old(column, &self.reading(column))? {
            Field::Missing => Err(Refusal::not_carried(column)),
            field => known(field, column),
        }
    }
}

fn known<'a>(field: Field<'a>, column: &str) -> Outcome<'a> {
    match field {
        Field::Value(value) => Ok(Some(value)),
        Field::Null | Field::ZeroDate | Field::Missing => Ok(None),
        Field::Unavailable => Err(Refusal::not_carried(column)),
    }
}

pub struct Selection {
    pub table: SourceTable,
    operations: Vec<Operation>,
    filter: Option<Expression>,
}

impl Selection {
    pub fn new(
        source: &str,
        operations: Option<&List<OperationName>>,
        filter: Option<&str>,
        settings: &config::Settings,
    ) -> Result<Self, Fault> {
        if operations.is_some_and(|operations| operations.is_empty()) {
            return Err(
                Fault::new("operations", "the rule wants no operation").remedy("to turn it off, set enabled = false")
            );
        }
        let filter = filter.map(|filter| Expression::parse_condition(filter, &["new", "old"]));
        Ok(Self {
            table: SourceTable::new(source, settings)?,
            operations: operations.map_or(vec![Operation::Insert], |all| all.iter().map(|one| one.0).collect()),
            filter: filter.transpose().map_err(|fault| Fault::new("filter", fault))?,
        })
    }

    pub fn wants(&self, change: &Change) -> Result<bool, Refusal> {
        if !self.operations.contains(&change.operation) {
            return Ok(false);
        }
        let Some(filter) = &self.filter else { return Ok(true) };
        filter.holds(&self.table.zone, &mut |index| self.read(change, &filter.columns()[index]))
    }

    fn read<'a>(&self, change: &Change<'a>, column: &Column) -> Outcome<'a> {
        match column.qualifier.as_deref() {
            Some("old") => self.table.old_value(change, &column.name),
            _ => self.table.value(change, &column.name),
        }
    }

    /// For a change that it does not want.
    pub fn why_not(&self, change: &Change) -> String {
        let Some(filter) = self.filter.as_ref().filter(|_| self.operations.contains(&change.operation)) else {
            let wanted: Vec<_> = self.operations.iter().map(|operation| format!("{operation:?}")).collect();
            return format!("the operation is {:?}, and it takes {}", change.operation, wanted.join(", "))
                .to_lowercase();
        };
        let read = filter.columns().iter().filter_map(|column| {
            let qualifier = column.qualifier.as_ref().map(|qualifier| format!("{qualifier}.")).unwrap_or_default();
            Some((qualifier + &column.name, self.read(change, column).ok()?))
        });
        crate::explanation::filtered(filter.source(), read)
    }
}
