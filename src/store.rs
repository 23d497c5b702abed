//! Applies one rule's batch inside one database transaction. A database only carries out what is decided here and in
//! `dimensions`, so PostgreSQL and SQLite cannot come to differ.

use std::ops::Range;

use jiff::tz::TimeZone;

use crate::config::{Period, Settings};
use crate::counts::Counter;
use crate::dimensions::batch::{Action, Batch, Letter};
use crate::dimensions::memory::{Page, Recall};
use crate::dimensions::plan::{Plan, Version, Writes};
use crate::dimensions::rows::{Row, Rows};
use crate::dimensions::shape::{Alteration, Column, Shape, alterations};
use crate::dimensions::state::State;
use crate::dimensions::{Rule, fit};
use crate::failure::Failure;
use crate::refusal::{Reason, Refusal};

#[derive(Debug)]
pub enum StoreError {
    /// The database objects to the values of some row, or the rows are too many to hold. Fewer at a time will tell.
    BadRow(String),
    Failure(Failure),
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        Self::Failure(failure)
    }
}

impl From<StoreError> for Failure {
    /// Where no row was being written, no row is to blame.
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::BadRow(cause) => Self::NeedsPerson(cause),
            StoreError::Failure(failure) => failure,
        }
    }
}

/// A table that suits its rule.
pub struct Table<'a> {
    pub rule: &'a Rule,
    /// One for each of the rule's columns.
    pub columns: Vec<Column>,
    pub shape: Shape,
}

/// An open transaction on one rule's table.
pub(crate) trait Store {
    async fn execute(&mut self, sql: &'static str) -> Result<(), StoreError>;
    async fn shape(&mut self, rule: &Rule) -> Result<Option<Shape>, StoreError>;
    async fn alter(&mut self, rule: &Rule, alterations: &[Alteration]) -> Result<(), StoreError>;
    /// Takes what is about erased keys out of the batch.
    async fn drop_erased(&mut self, rule: &Rule, batch: &mut Batch) -> Result<(), StoreError>;
    /// Feeds `recall` the stream's pages that reach `from`, oldest first.
    async fn recall(&mut self, rule: &Rule, stream: u64, from: &[u8], recall: &mut Recall) -> Result<(), StoreError>;
    /// Adds pages, and may drop those that lie `span` behind them. Returns the latest time that it dropped.
    async fn remember(&mut self, rule: &Rule, pages: &[Page], span: Period) -> Result<Option<i64>, StoreError>;
    /// The latest version of each key that has one, after the key's place in `keys`. Their values are added to `rows`.
    async fn read(&mut self, table: &Table, rows: &mut Rows, keys: &[Row])
    -> Result<Vec<(usize, Version)>, StoreError>;
    async fn write(&mut self, table: &Table, rows: &Rows, writes: &Writes) -> Result<(), StoreError>;
    /// Removes, marks or closes every current row, as a delete at `time` would.
    async fn truncate(&mut self, table: &Table, time: i64) -> Result<(), StoreError>;
    async fn dead_letters(&mut self, rule: &Rule, letters: &[Letter]) -> Result<(), StoreError>;
}

#[derive(Clone)]
pub struct Applier {
    zone: TimeZone,
    remember: Period,
}

impl Applier {
    pub fn new(settings: &Settings) -> Self {
        Self { zone: settings.time_zone.clone(), remember: settings.dimensions.remember }
    }

    /// Brings the table and `state` up to date, and says whether the table changed. The counts are left in the batch.
    pub(crate) async fn apply(
        &self,
        store: &mut impl Store,
        rule: &Rule,
        state: &mut State,
        batch: &mut Batch,
    ) -> Result<bool, Failure> {
        store.drop_erased(rule, batch).await?;
        let (mut recall, wanted) = Recall::new(batch, &state.highs, state.forgotten_to);
        for (stream, from) in wanted {
            store.recall(rule, stream, &from, &mut recall).await?;
        }
        let pages = recall.screen(batch, &mut state.highs);
        batch.refuse_partial_truncates(rule, &mut state.sources);
        let mut has_changed = false;
        if !rule.is_for_unreadable()
            && let Some(table) = suit(store, rule, state, batch).await?
        {
            fit::fit(rule, &table.columns, batch, &self.zone);
            has_changed = write(store, &table, batch).await?;
        }
        state.is_partial &= !batch.has_whole_snapshot;
        if !pages.is_empty() {
            state.forgotten_to = state.forgotten_to.max(store.remember(rule, &pages, self.remember).await?);
        }
        if !batch.letters.is_empty() {
            store.dead_letters(rule, &batch.letters).await?;
        }
        Ok(has_changed)
    }
}

/// Reads the catalogue for every batch, so that a table which someone has altered is simply taken as it is now.
async fn suit<'a>(
    store: &mut impl Store,
    rule: &'a Rule,
    state: &mut State,
    batch: &Batch,
) -> Result<Option<Table<'a>>, Failure> {
    let altered =
        || Failure::Outage(format!("table {} has been altered or dropped, and is looked at afresh", rule.target));
    let mut shape = store.shape(rule).await?;
    if state.is_outdated_by(shape.as_ref()) {
        return Err(altered());
    }
    shape.iter().try_for_each(|shape| shape.check(rule)).map_err(Failure::NeedsPerson)?;
    let needed = alterations(rule, shape.as_ref(), batch, state);
    if !needed.is_empty() {
        store.alter(rule, &needed).await?;
        shape = store.shape(rule).await?;
    }
    let Some(shape) = shape else { return Ok(None) };
    state.keep_columns_of(rule);
    let columns = rule
        .columns
        .iter()
        .map(|column| shape.column(&column.name).cloned())
        .collect::<Option<_>>()
        .ok_or_else(altered)?;
    Ok(Some(Table { rule, columns, shape }))
}

/// Writes the runs between truncates. A run that the database refuses is halved until the row to blame stands alone.
async fn write(store: &mut impl Store, table: &Table<'_>, batch: &mut Batch) -> Result<bool, Failure> {
    let (mut start, mut has_changed) = (0, false);
    while start < batch.changes.len() {
        let truncate = batch.changes[start..].iter().position(|change| change.action == Action::Truncate);
        let end = truncate.map_or(batch.changes.len(), |length| start + length);
        let mut runs = Vec::from_iter(std::iter::once(start..end));
        store.execute("SAVEPOINT run").await?;
        while let Some(run) = runs.pop() {
            if batch.changes[run.clone()].iter().all(|change| change.action == Action::Nothing) {
                continue;
            }
            let staged = batch.rows.extent();
            let written = write_run(store, table, batch, run.clone()).await;
            batch.rows.shrink_to(staged);
            match written {
                Ok(count) => {
                    has_changed |= count > 0;
                    if !runs.is_empty() {
                        store.execute("RELEASE run; SAVEPOINT run").await?;
                    }
                }
                Err(StoreError::Failure(failure)) => return Err(failure),
                Err(StoreError::BadRow(cause)) => {
                    store.execute("ROLLBACK TO run").await?;
                    let middle = run.start.midpoint(run.end);
                    match run.len() {
                        1 => batch.refuse(run.start, table.rule, Refusal::new(Reason::RefusedByDatabase, cause)),
                        _ => runs.extend([middle..run.end, run.start..middle]),
                    }
                }
            }
        }
        store.execute("RELEASE run").await?;
        if let Some(truncate) = batch.changes.get(end) {
            store.truncate(table, truncate.time).await?;
            has_changed = true;
        }
        start = end + 1;
    }
    let applied = batch.changes.iter().filter(|change| change.action != Action::Nothing).count();
    batch.counts.add(Counter::Written, table.rule.target.clone(), applied as u64);
    Ok(has_changed)
}

async fn write_run(
    store: &mut impl Store,
    table: &Table<'_>,
    batch: &mut Batch,
    run: Range<usize>,
) -> Result<usize, StoreError> {
    let plan = Plan::new(table.rule, &table.columns, batch, run);
    let keys = plan.keys_to_read();
    let stored = if keys.is_empty() { Vec::new() } else { store.read(table, &mut batch.rows, &keys).await? };
    let writes = plan.decide(table.rule, &table.columns, batch, stored);
    store.write(table, &batch.rows, &writes).await?;
    for &(change, column) in &writes.incomplete {
        let Refusal { reason, message } = Refusal::not_carried(&table.columns[column].name);
        batch.report(change, table.rule, Refusal::new(reason, format!("the row was stored with NULL in {message}")));
    }
    Ok(writes.count())
}

/// An identifier as SQL, whatever it holds.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// `piece` for each item and its index, joined by `separator`.
pub fn joined<T>(items: &[T], separator: &str, piece: impl Fn(usize, &T) -> String) -> String {
    items.iter().enumerate().map(|(index, item)| piece(index, item)).collect::<Vec<_>>().join(separator)
}
