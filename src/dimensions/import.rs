//! Stages exported rows for a table. They go through the same fitting and writing as changes do.

use std::sync::Arc;

use hashbrown::HashMap;
use jiff::tz::TimeZone;

use super::Rule;
use super::batch::{Action, Batch, Place, Staged};
use super::rows::Cell;
use super::stage::storable;
use crate::counts::Counter;
use crate::export::{Field, Wanted};
use crate::refusal::{Reason, Refusal};
use crate::value::Kind;

/// The daemon's next batch for the table waits while one of these is written.
const BATCH_BYTES: usize = 16 << 20;

pub struct Import {
    rule: Arc<Rule>,
    /// For each of the rule's columns.
    kinds: Vec<Option<Kind>>,
    zone: TimeZone,
    batch: Batch,
    /// The line of each key in the batch.
    lines: HashMap<u64, u64>,
}

impl Import {
    pub fn new(rule: Arc<Rule>, kinds: Vec<Option<Kind>>, zone: TimeZone) -> Self {
        Self { batch: Batch::new(&rule), rule, kinds, zone, lines: HashMap::new() }
    }

    /// The rule's columns, then those of its filter. A CSV may lack the latter, and those in `without`.
    pub fn wanted(&self, without: &[String]) -> Vec<Wanted> {
        let own = self.rule.columns.iter().map(|column| {
            let names = vec![column.source.clone(), column.name.to_string()];
            let is_needed = !without.iter().any(|name| names.iter().any(|own| own.eq_ignore_ascii_case(name)));
            Wanted { names, is_needed }
        });
        let filtered = self.rule.filter.iter().flat_map(|(filter, _)| filter.columns());
        own.chain(filtered.map(|column| Wanted { names: vec![column.name.clone()], is_needed: false })).collect()
    }

    /// An export that has none of the filter's columns is taken to be filtered already.
    fn passes(&self, fields: &[Field]) -> Result<bool, Refusal> {
        let Some((filter, declared)) = &self.rule.filter else { return Ok(true) };
        let mut read = |index: usize| fields[index].value(declared[index].kind, &self.zone);
        Ok(fields.iter().all(|field| *field == Field::Absent) || filter.holds(&self.zone, &mut read)?)
    }

    /// Says whether the batch is full.
    pub fn take(&mut self, line: u64, fields: &[Field]) -> Result<bool, Refusal> {
        let (rule, row) = (&*self.rule, self.batch.rows.next_row());
        self.batch.counts.one(Counter::Read, "");
        if !self.passes(&fields[rule.columns.len()..])? {
            self.batch.counts.one(Counter::Skipped, "filtered");
            return Ok(false);
        }
        for ((column, kind), field) in rule.columns.iter().zip(&self.kinds).zip(fields) {
            let value = field.value(*kind, &self.zone).map_err(|refusal| refusal.in_column(&column.source))?;
            let cell = value.map_or(Cell::Null, |value| storable(value, &mut self.batch));
            self.batch.rows.push(cell);
        }
        let no_key = || Refusal::new(Reason::NoKey, "its key is null or missing");
        if let Some(first) = self.lines.insert(self.batch.hash_of(row, 0..rule.key_len).ok_or_else(no_key)?, line) {
            let message = format!("it has the key of line {first}; export only each key's current row");
            return Err(Refusal::new(Reason::DuplicateKey, message));
        }
        let (action, offset) = (Action::Import, line as i64);
        self.batch.changes.push(Staged { action, row, time: 0, mark: None, source: 0, lane: 0, number: 0, offset });
        Ok(self.batch.bytes() >= BATCH_BYTES)
    }

    pub fn cut(&mut self) -> Batch {
        self.lines.clear();
        let next = self.batch.with_same_room(&self.rule);
        self.batch.places = vec![Place { name: "import".into(), partition: Some(-1) }];
        std::mem::replace(&mut self.batch, next)
    }
}
