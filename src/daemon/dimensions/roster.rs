//! Keeps every dimension rule running. Each table has its own offsets, so a table that is new, changed or failing
//! leaves its reader, catches up with a reader of its own while the others go on, and then joins them again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::CommitMode;

use super::Context;
use super::reader::Reader;
use crate::admin::status::{Observation, Output};
use crate::daemon::{Ending, SURVEY_INTERVAL, release_memory};
use crate::dimensions::{Rule, RuleRow};
use crate::failure::{Backoff, Failure};
use crate::kafka::{Cluster, Inputs};
use crate::pipeline::Gauges;
use crate::postgres::{FirstRun, Status, Target};
use crate::progress::{Progress, lanes};

const RULES_INTERVAL: Duration = Duration::from_millis(250);
const EXPIRY_INTERVAL: Duration = Duration::from_secs(600);
/// Each reader has its own queues and batches.
const MAX_READERS: usize = 4;
/// Tables this many records apart are not worth two readers.
const NEARBY: i64 = 100_000;

pub struct Roster<'a> {
    context: &'a Context<'a>,
    cluster: Cluster<'a>,
    inputs: Inputs,
    /// The rows that `rules` was made from, and the tables that were paused then.
    rows: Option<(Vec<RuleRow>, Vec<String>)>,
    first: FirstRun,
    /// Those of this shard.
    rules: BTreeMap<String, Arc<Rule>>,
    /// The rows that give no rule, and why.
    refused: Vec<(String, String)>,
    readers: Vec<Reader<'a>>,
    /// Tables that have failed, until they commit again.
    troubled: BTreeMap<String, Trouble>,
}

struct Trouble {
    failure: Failure,
    backoff: Backoff,
    /// `None` waits for a change of rule or config.
    retry_at: Option<Instant>,
}

impl<'a> Roster<'a> {
    pub fn new(context: &'a Context<'a>, cluster: Cluster<'a>, inputs: Inputs, first: FirstRun) -> Self {
        let (rows, rules, refused, readers, troubled) = Default::default();
        Self { context, cluster, inputs, rows, first, rules, refused, readers, troubled }
    }

    pub fn run(mut self) -> Result<Ending, Failure> {
        let Context { control, settings, .. } = self.context;
        let (mut rules_due, mut survey_due) = (Instant::now(), Instant::now() + SURVEY_INTERVAL);
        let mut expiry_due = Instant::now();
        loop {
            if Instant::now() >= expiry_due {
                let has_more =
                    self.wait(self.context.database.expire_letters(settings.output.dead_letter_retention))?;
                expiry_due = Instant::now() + if has_more { RULES_INTERVAL } else { EXPIRY_INTERVAL };
            }
            if Instant::now() >= rules_due {
                control.beat();
                self.follow_rules()?;
                self.enlist()?;
                self.report_health();
                rules_due = Instant::now() + RULES_INTERVAL;
            }
            if Instant::now() >= survey_due {
                if self.cluster.has_changed(&settings.changes.topics, &self.inputs)? {
                    return Ok(Ending::Reopen("topics or partitions have changed"));
                }
                self.readers.iter().for_each(Reader::serve_events);
                release_memory();
                survey_due = Instant::now() + SURVEY_INTERVAL;
            }
            self.settle(false)?;
            if control.is_stopping() || control.until_caught_up() && self.has_caught_up() {
                return self.finish();
            }
            if self.readers.len() > 1 && self.readers.iter().all(|reader| reader.is_live) {
                self.unite()?;
            }
            let (mut is_busy, mut wake_at) = (false, rules_due);
            for reader in &mut self.readers {
                is_busy |= reader.read()?;
                match reader.due() {
                    Some(due) if due <= Instant::now() => reader.start_writing(),
                    due => wake_at = due.map_or(wake_at, |due| due.min(wake_at)),
                }
            }
            if !is_busy {
                std::thread::park_timeout(wake_at.saturating_duration_since(Instant::now()));
            }
        }
    }

    fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.context.runtime.block_on(work)
    }

    /// Takes tables whose rule has changed out of their readers.
    fn follow_rules(&mut self) -> Result<(), Failure> {
        let Context { database, settings, control, .. } = self.context;
        let rows = (self.wait(database.dimension_rules())?, self.wait(database.paused())?);
        if self.rows.as_ref() == Some(&rows) {
            return Ok(());
        }
        self.settle(true)?;
        let mut book = settings.dimensions.with_rows(&rows.0);
        let paused: Vec<&String> = rows.1.iter().filter(|table| book.rules.remove(*table).is_some()).collect();
        let unreadable = Rule::for_unreadable();
        let rules = book.rules.into_iter().chain([(unreadable.target.clone(), unreadable)]);
        let mut rules: BTreeMap<String, Arc<Rule>> = rules.map(|(table, rule)| (table, Arc::new(rule))).collect();
        for (table, _) in self.rules.iter().filter(|(table, rule)| rules.get(*table) != Some(rule)) {
            tracing::info!(table, "a rule has been changed or removed");
            self.readers.iter_mut().for_each(|reader| reader.remove(table));
            self.troubled.remove(table);
        }
        self.readers.retain(|reader| !reader.targets().is_empty());
        // A refused row stands beside the config's rule for its table, which goes on.
        let shown = |table: &String| {
            if rules.contains_key(table) { format!("{table} (row of table_process)") } else { table.clone() }
        };
        let broken: Vec<(String, &String)> = book.broken.iter().map(|(table, cause)| (shown(table), cause)).collect();
        for (table, cause) in &broken {
            tracing::error!(table, cause, "a row of terrace.table_process is refused");
            self.wait(database.set_status(table, Status::Broken, cause))?;
        }
        for table in &paused {
            self.wait(database.set_status(table, Status::Paused, "see `terrace resume`"))?;
        }
        let named: Vec<&str> =
            rules.keys().chain(paused).chain(broken.iter().map(|(table, _)| table)).map(String::as_str).collect();
        self.wait(database.stop_all_but(&named))?;
        let is_own = |table: &str| control.shard.owns(table.as_bytes());
        self.refused = broken
            .into_iter()
            .filter(|(table, _)| is_own(table))
            .map(|(table, cause)| (table, cause.clone()))
            .collect();
        rules.retain(|table, _| is_own(table));
        (self.rules, self.rows) = (rules, Some(rows));
        Ok(())
    }

    fn is_read(&self, table: &str) -> bool {
        self.readers.iter().flat_map(Reader::targets).any(|target| target.rule.target == table)
    }

    fn resume(&mut self, rules: &[Arc<Rule>]) -> Result<Vec<Result<Target, Failure>>, Failure> {
        self.cluster.measure(&mut self.inputs)?;
        let Context { database, control, .. } = self.context;
        let (FirstRun { tables, offsets }, earliest) = (&self.first, Progress::default());
        let first = |rule: &Rule| if tables.contains(&rule.target) { offsets } else { &earliest };
        let resumed = rules
            .iter()
            .map(|rule| database.resume(rule.clone(), first(rule), &self.inputs.topics, control.accepted()));
        Ok(self.wait(futures_util::future::join_all(resumed)))
    }

    /// Gives a reader to each table that has none and is not resting after a failure.
    fn enlist(&mut self) -> Result<(), Failure> {
        let is_rested = |table: &str| {
            self.troubled.get(table).is_none_or(|trouble| trouble.retry_at.is_some_and(|at| at <= Instant::now()))
        };
        let rules: Vec<Arc<Rule>> = self
            .rules
            .values()
            .filter(|rule| !self.is_read(&rule.target) && is_rested(&rule.target))
            .cloned()
            .collect();
        if rules.is_empty() {
            return Ok(());
        }
        let mut resumed = self.resume(&rules)?;
        // Another instance may have read on since the input was measured, which looks as if the input had lost its end.
        if resumed.iter().any(|resumed| matches!(resumed, Err(Failure::NeedsPerson(_)))) {
            self.context.control.go_on()?;
            resumed = self.resume(&rules)?;
        }
        let mut targets = Vec::new();
        for (rule, resumed) in rules.iter().zip(resumed) {
            match resumed {
                Ok(target) => targets.push(target),
                Err(failure) => self.note_failure(&rule.target, failure)?,
            }
        }
        self.first.tables.retain(|table| targets.iter().all(|target| target.rule.target != *table));
        if !targets.is_empty() && self.readers.len() + 2 > MAX_READERS {
            self.settle(true)?;
            targets
                .extend(self.readers.drain(self.readers.len().min(MAX_READERS - 2)..).flat_map(Reader::into_targets));
        }
        let inputs = &self.inputs.topics;
        let lag = |target: &Target| -> i64 {
            lanes(inputs)
                .zip(target.state.inputs.by_lane(inputs))
                .map(|((topic, partition), next)| topic.held[partition].end - next)
                .sum()
        };
        let least = targets.iter().map(lag).min().unwrap_or(0);
        let (near, far): (Vec<_>, Vec<_>) = targets.into_iter().partition(|target| lag(target) <= least + NEARBY);
        for targets in [near, far].into_iter().filter(|targets| !targets.is_empty()) {
            self.readers.push(Reader::open(self.context, inputs, targets)?);
        }
        Ok(())
    }

    /// Once all have caught up, one reader serves them.
    fn unite(&mut self) -> Result<(), Failure> {
        self.settle(true)?;
        self.cluster.measure(&mut self.inputs)?;
        let targets = self.readers.drain(..).flat_map(Reader::into_targets).collect();
        self.readers.push(Reader::open(self.context, &self.inputs.topics, targets)?);
        Ok(())
    }

    /// Collects the writes that are over or, with `wait`, all of them.
    fn settle(&mut self, wait: bool) -> Result<(), Failure> {
        let is_alone = self.readers.len() == 1 && self.troubled.is_empty();
        let (mut failed, mut flooded) = (Vec::new(), Vec::new());
        for reader in self.readers.iter_mut().filter(|reader| reader.is_writing()) {
            failed.extend(reader.finish_writing(wait));
            flooded.append(&mut reader.flooded);
            if reader.is_writing() {
                continue;
            }
            for target in reader.targets().iter().filter(|target| self.troubled.remove(&target.rule.target).is_some()) {
                tracing::info!(table = target.rule.target, "a table is being written again");
            }
            if is_alone && failed.is_empty() {
                reader.publish(CommitMode::Async);
            }
        }
        self.readers.retain(|reader| !reader.targets().is_empty());
        for (table, failure) in flooded {
            self.note_failure(&table, failure)?;
            self.troubled.entry(table).and_modify(|trouble| trouble.retry_at = None);
        }
        failed.into_iter().try_for_each(|(table, failure)| self.note_failure(&table, failure))
    }

    /// A table that needs a person is tried again too, since the remedy is usually in the database.
    fn note_failure(&mut self, table: &str, failure: Failure) -> Result<(), Failure> {
        let status = if matches!(failure, Failure::Outage(_)) { Status::Waiting } else { Status::Broken };
        let cause = failure.to_string();
        // When even this fails, the outage is the whole database's.
        self.wait(self.context.database.set_status(table, status, &cause))?;
        let before = self.troubled.remove(table);
        match status {
            _ if before.as_ref().is_some_and(|before| before.failure.to_string() == cause) => {}
            Status::Waiting => tracing::warn!(table, cause, "a table waits, then resumes from its last commit"),
            _ => tracing::error!(table, cause, "a table has stopped"),
        }
        let mut backoff = before.map(|before| before.backoff).unwrap_or_default();
        let retry_at = Some(Instant::now() + backoff.next_pause());
        self.troubled.insert(table.into(), Trouble { failure, backoff, retry_at });
        Ok(())
    }

    fn report_health(&self) {
        let trouble = |table: &str| self.troubled.get(table).map(|trouble| trouble.failure.clone());
        let shown = self.rules.iter().filter(|(table, rule)| !rule.is_for_unreadable() || trouble(table).is_some());
        let refused =
            self.refused.iter().map(|(table, cause)| Output::new(table, Some(Failure::NeedsPerson(cause.clone()))));
        self.context.control.observe(Observation {
            lags: self
                .readers
                .iter()
                .map(Reader::lags)
                .max_by_key(|lags| lags.iter().map(|lag| lag.records).sum::<i64>())
                .unwrap_or_default(),
            gauges: Gauges {
                watermark: self.readers.iter().filter_map(Reader::source_time).min(),
                ..Gauges::default()
            },
            outputs: shown.map(|(table, _)| Output::new(table, trouble(table))).chain(refused).collect(),
        });
        match self.troubled.first_key_value() {
            Some((table, trouble)) => self.context.control.waiting(&format!("{table}: {}", trouble.failure)),
            None => self.context.control.ready(),
        }
    }

    fn has_caught_up(&self) -> bool {
        let is_broken = |table: &str| {
            self.troubled.get(table).is_some_and(|trouble| matches!(trouble.failure, Failure::NeedsPerson(_)))
        };
        self.readers.iter().all(|reader| reader.has_written_backlog)
            && self.rules.keys().all(|table| self.is_read(table) || is_broken(table))
    }

    fn finish(mut self) -> Result<Ending, Failure> {
        self.settle(true)?;
        self.readers.iter_mut().filter(|reader| reader.due().is_some()).for_each(Reader::start_writing);
        self.settle(true)?;
        if let ([reader], true) = (&self.readers[..], self.troubled.is_empty()) {
            reader.publish(CommitMode::Sync);
        }
        match self.troubled.into_iter().find(|(_, trouble)| {
            self.context.control.until_caught_up() && matches!(trouble.failure, Failure::NeedsPerson(_))
        }) {
            Some((table, trouble)) => Err(Failure::NeedsPerson(format!("{table}: {}", trouble.failure))),
            None => Ok(Ending::Done),
        }
    }
}
