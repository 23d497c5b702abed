//! One change to one row. Missing, NULL and unavailable stay apart, and the old row means the same in every format.

use std::sync::Arc;

use super::Table;
use super::column_type::ColumnTypes;
use super::columns::Row;
use super::field::{self, Field, Reading};
use super::trace::{Trace, stable_hash};
use crate::refusal::Refusal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Insert,
    Update,
    Delete,
    Snapshot,
    Truncate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Maxwell,
    Canal,
    Debezium,
}

/// What the envelope says about its rows.
#[derive(Clone, Debug)]
pub(super) struct Origin<'a> {
    pub format: Format,
    pub table: Table<'a>,
    /// Unlike `Change::time`, never the producer's clock.
    pub source_time: Option<i64>,
    /// The raw transaction id.
    pub transaction: &'a str,
    /// The raw number of the row within its transaction or log event. Maxwell's last row has none.
    pub row_number: &'a str,
    pub types: Option<Arc<ColumnTypes>>,
}

#[derive(Clone, Debug)]
pub struct Change<'a> {
    pub operation: Operation,
    /// The source time in epoch milliseconds. A snapshot row that has none takes the producer's clock.
    pub time: Option<i64>,
    pub trace: Trace,
    pub(super) origin: Origin<'a>,
    pub(super) row: Row<'a>,
    /// Of an update: Debezium's whole old row, or the others' changed columns.
    pub(super) previous: Row<'a>,
    /// The old row holds only the key, so a null in it stands for a value that was not sent.
    pub(super) is_key_only: bool,
}

/// A column's name as the source spells it, and its raw value.
type Cell<'c, 'a> = Option<(&'c str, &'a str)>;

impl<'a> Change<'a> {
    /// The column after the change; for a delete, its last value.
    pub fn get(&self, column: &str, how: &Reading) -> Result<Field<'a>, Refusal> {
        self.read(self.new_cell(column), column, how)
    }

    /// The column before the change. Before an insert or a snapshot row, everything is NULL.
    pub fn old(&self, column: &str, how: &Reading) -> Result<Field<'a>, Refusal> {
        self.read(self.old_cell(column), column, how)
    }

    /// When this is false, `old` and `get` agree. It decodes nothing.
    pub fn may_have_changed(&self, column: &str) -> bool {
        self.old_cell(column).map(|(_, raw)| raw) != self.new_cell(column).map(|(_, raw)| raw)
    }

    /// The names in the row, in the source's order, and then those that Maxwell left out because they became NULL.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        let is_nulled = |name: &&str| self.origin.format == Format::Maxwell && self.row.columns.exact(name).is_none();
        let nulled = self.previous.columns.iter().map(|(name, _)| name).filter(is_nulled);
        self.row.columns.iter().map(|(name, _)| name).chain(nulled)
    }

    /// The same for a change and its resend, and different otherwise. It is stored, so its recipe never changes.
    pub fn fingerprint(&self) -> u64 {
        let Origin { format, table, source_time, transaction, row_number, .. } = &self.origin;
        let operation = match self.operation {
            Operation::Insert => b"i",
            Operation::Update => b"u",
            Operation::Delete => b"d",
            Operation::Snapshot => b"s",
            Operation::Truncate => b"t",
        };
        let (log, order) = match self.trace {
            Trace::Position { log, order } => (log, order),
            _ => (0, 0),
        };
        // Which old columns Canal lists for a row depends on the rows that were batched before it.
        let previous = if *format == Format::Canal { "" } else { self.previous.raw };
        stable_hash([
            table.database.as_deref().unwrap_or_default().as_bytes(),
            table.schema.as_deref().unwrap_or_default().as_bytes(),
            table.name.as_bytes(),
            operation,
            &source_time.unwrap_or(-1).to_le_bytes(),
            &log.to_le_bytes(),
            &order.to_le_bytes(),
            transaction.as_bytes(),
            row_number.as_bytes(),
            self.row.raw.as_bytes(),
            previous.as_bytes(),
        ])
    }

    fn read(&self, cell: Cell<'_, 'a>, column: &str, how: &Reading) -> Result<Field<'a>, Refusal> {
        let Some((name, raw)) = cell else { return Ok(Field::Missing) };
        let column_type = self.origin.types.as_ref().and_then(|types| types.find(name)).map(|(_, found)| found);
        field::read(raw, column_type, self.origin.format, how).map_err(|refusal| refusal.in_column(column))
    }

    fn new_cell(&self, column: &str) -> Cell<'_, 'a> {
        match self.row.columns.find(column) {
            Some((_, &"null")) if self.is_key_only && self.operation == Operation::Delete => None,
            Some((name, raw)) => Some((name, raw)),
            // With `output_nulls=false`, this is all that shows of a column that became NULL.
            None if self.origin.format == Format::Maxwell => self.dropped_cell(column).map(|(name, _)| (name, "null")),
            None => None,
        }
    }

    fn old_cell(&self, column: &str) -> Cell<'_, 'a> {
        match self.operation {
            Operation::Insert | Operation::Snapshot => return Some(("", "null")),
            Operation::Delete | Operation::Truncate => return self.new_cell(column),
            Operation::Update => {}
        }
        // The name is settled in the new row: the changed columns alone may hold another that differs only in case.
        let cell = match self.row.columns.find(column) {
            Some((name, new)) => {
                let unchanged = (self.origin.format != Format::Debezium).then_some(new);
                self.previous.columns.exact(name).or(unchanged).map(|raw| (name, *raw))
            }
            None => self.dropped_cell(column),
        };
        cell.filter(|(_, raw)| !(self.is_key_only && *raw == "null"))
    }

    /// The old value of a column that the new row lacks.
    fn dropped_cell(&self, column: &str) -> Cell<'_, 'a> {
        let (name, raw) = self.previous.columns.find(column)?;
        self.row.columns.exact(name).is_none().then_some((name, raw))
    }
}
