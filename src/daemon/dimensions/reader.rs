//! Reads the change topics for a group of tables that are at about the same place, and writes their batches side by
//! side. The next batch is read while the last is written, and grows for as long as there is a backlog.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use rdkafka::consumer::CommitMode;
use tokio::task::JoinSet;

use super::Context;
use crate::admin::status::{Lag, Letter};
use crate::counts::{Counter, Counts};
use crate::dimensions::Rule;
use crate::dimensions::batch::Batch;
use crate::dimensions::intake::Intake;
use crate::dimensions::state::State;
use crate::fail_point::{self, Point};
use crate::failure::Failure;
use crate::kafka::Source;
use crate::merge::Stamp;
use crate::postgres::{Reached, Target};
use crate::progress::{InputTopic, lanes};
use crate::tolerance::Tolerance;

/// How many records to read between looks at the clock.
const STRIDE: usize = 2048;
/// A change dated more milliseconds than this after it reached Kafka says nothing of how complete a table is.
const CLOCK_SKEW: i64 = 60_000;

pub struct Reader<'a> {
    context: &'a Context<'a>,
    inputs: Vec<InputTopic>,
    source: Source<()>,
    /// In the order of the intake's feeds.
    targets: Vec<Target>,
    intake: Intake,
    /// By lane, the latest source time read.
    times: Vec<Option<i64>>,
    writing: Option<Writing>,
    /// The offsets of the last batch that was cut.
    cut: Option<Vec<i64>>,
    cut_at: Instant,
    committed: Vec<i64>,
    tolerances: BTreeMap<String, Tolerance>,
    /// Tables that have left because they refuse nearly every change.
    pub flooded: Vec<(String, Failure)>,
    /// Whether a batch has been committed that held the end of the backlog, and whether the last one left nothing unread.
    pub has_written_backlog: bool,
    pub is_live: bool,
}

struct Writing {
    tasks: JoinSet<Vec<Written>>,
    written: Vec<Written>,
    counts: Counts,
    has_read_backlog: bool,
    is_caught_up: bool,
}

type Written = (String, Result<(State, Counts, Vec<Letter>), Failure>);

impl<'a> Reader<'a> {
    pub fn open(context: &'a Context<'a>, inputs: &[InputTopic], targets: Vec<Target>) -> Result<Self, Failure> {
        let feeds: Vec<_> = targets.iter().map(|target| target.state.feed(&target.rule, inputs)).collect();
        let earliest = |lane| feeds.iter().map(|feed| feed.start[lane]).min().unwrap_or(0);
        let offsets: Vec<i64> = (0..lanes(inputs).count()).map(earliest).collect();
        let settings = context.settings;
        Ok(Self {
            source: Source::open(
                &settings.kafka,
                &context.control.shard.name(&settings.task_name(super::NAME)),
                inputs,
                &offsets,
            )?,
            intake: Intake::new(feeds, settings.time_zone.clone()),
            times: vec![None; offsets.len()],
            inputs: inputs.to_vec(),
            context,
            targets,
            writing: None,
            cut: None,
            cut_at: Instant::now(),
            committed: offsets,
            tolerances: BTreeMap::new(),
            flooded: Vec::new(),
            has_written_backlog: false,
            is_live: false,
        })
    }

    pub fn targets(&self) -> &[Target] {
        &self.targets
    }

    pub fn into_targets(self) -> Vec<Target> {
        self.targets
    }

    pub fn is_writing(&self) -> bool {
        self.writing.is_some()
    }

    /// Stops feeding a table. Call it between writes.
    pub fn remove(&mut self, table: &str) {
        if let Some(index) = self.targets.iter().position(|target| target.rule.target == table) {
            self.targets.remove(index);
            self.intake.remove(index);
        }
    }

    /// Reads what is at hand, and says whether there was anything.
    pub fn read(&mut self) -> Result<bool, Failure> {
        let Self { source, intake, times, .. } = self;
        if intake.is_full() {
            return Ok(false);
        }
        let has_news = source.fill(|record| (Stamp::of_arrival(record.timestamp), ()))?;
        let mut take = |record: &crate::record::Record, _: Option<&[u8]>, ()| {
            let is_credible = |time: &i64| record.timestamp.is_none_or(|arrived| *time <= arrived + CLOCK_SKEW);
            times[record.lane] = times[record.lane].max(intake.take(record).filter(is_credible));
            !intake.is_full()
        };
        let taken = (0..STRIDE).take_while(|_| source.take(&mut take) == Some(true)).count();
        intake.sees_whole_snapshots |= source.has_read_backlog();
        Ok(has_news || taken > 0)
    }

    /// When the batch should be cut, if there is one.
    pub fn due(&self) -> Option<Instant> {
        let has_news = self.cut.as_ref().is_none_or(|cut| *cut != self.source.offsets());
        let is_first_end = !self.has_written_backlog && self.source.has_read_backlog();
        // A backlog is worth waiting for, but not for ever: the partition that is behind may have lost its leader.
        let patience = if self.source.is_caught_up() { 1 } else { 4 };
        match self.writing {
            Some(_) => None,
            None if is_first_end || self.intake.is_full() => Some(self.cut_at),
            None => has_news.then(|| self.cut_at + patience * self.context.settings.commit_interval.0),
        }
    }

    /// The source time before which no partition has anything more to tell.
    pub fn source_time(&self) -> Option<i64> {
        let behind =
            (0..self.times.len()).filter(|&lane| !self.source.is_drained(lane)).map(|lane| self.times[lane]).min();
        behind.unwrap_or_else(|| self.times.iter().copied().max().flatten())
    }

    pub fn lags(&self) -> Vec<Lag> {
        self.source.lags(&self.committed)
    }

    pub fn start_writing(&mut self) {
        let reached = Arc::new(Reached {
            inputs: self.inputs.clone(),
            offsets: self.source.offsets(),
            source_time: self.source_time(),
        });
        let (Context { database, applier, runtime, .. }, mut tasks) = (self.context, JoinSet::new());
        let (mut idle, mut counts) = (Vec::new(), std::mem::take(&mut self.intake.counts));
        for (target, mut batch) in self.targets.iter().cloned().zip(self.intake.cut()) {
            if batch.is_empty() {
                counts.absorb(batch.counts);
                idle.push(target);
                continue;
            }
            let (database, applier, reached) = (database.clone(), applier.clone(), reached.clone());
            let write = async move {
                let state = database.commit(&applier, &target, &mut batch, &reached).await;
                fail_point::reach(Point::TableCommitted);
                let letters = latest_letters(&target.rule.target, &batch);
                vec![(target.rule.target.clone(), state.map(|state| (state, batch.counts, letters)))]
            };
            tasks.spawn_on(waking(write), runtime);
        }
        (self.cut, self.cut_at) = (Some(reached.offsets.clone()), Instant::now());
        let database = database.clone();
        let pass = async move {
            let states = database
                .pass(&idle.iter().collect::<Vec<_>>(), &reached)
                .await
                .unwrap_or_else(|failure| vec![Err(failure); idle.len()]);
            idle.iter()
                .zip(states)
                .map(|(target, state)| {
                    (target.rule.target.clone(), state.map(|state| (state, Counts::default(), Vec::new())))
                })
                .collect()
        };
        tasks.spawn_on(waking(pass), runtime);
        let (has_read_backlog, is_caught_up) = (self.source.has_read_backlog(), self.source.is_caught_up());
        self.writing = Some(Writing { tasks, written: Vec::new(), counts, has_read_backlog, is_caught_up });
    }

    /// Ends the write if it is over, or when it is if `wait` says so. Tables that failed leave, and are returned with the cause.
    pub fn finish_writing(&mut self, wait: bool) -> Vec<(String, Failure)> {
        let Some(writing) = &mut self.writing else { return Vec::new() };
        let runtime = self.context.runtime;
        while let Some(task) =
            if wait { runtime.block_on(writing.tasks.join_next()) } else { writing.tasks.try_join_next() }
        {
            self.context.control.beat();
            writing.written.extend(task.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic())));
        }
        let Some(mut writing) = self.writing.take_if(|writing| writing.tasks.is_empty()) else { return Vec::new() };
        let (mut failed, mut letters) = (Vec::new(), Vec::new());
        for (table, outcome) in writing.written {
            match outcome {
                Ok((state, counts, latest)) => {
                    self.targets
                        .iter_mut()
                        .filter(|target| target.rule.target == table)
                        .for_each(|target| target.state = state.clone());
                    // What is unreadable is all that its table ever gets, so that is judged against all that was read.
                    let judged = match table == Rule::for_unreadable().target {
                        true => writing.counts.total(Counter::Read),
                        false => counts.total(Counter::Written) + counts.total(Counter::DeadLetters),
                    };
                    let tolerance = self.tolerances.entry(table.clone()).or_default();
                    if let Err(failure) = tolerance.note(judged, &counts, self.context.settings) {
                        self.remove(&table);
                        self.flooded.push((table, failure));
                    }
                    writing.counts.absorb(counts);
                    letters.extend(latest);
                }
                Err(failure) => {
                    self.remove(&table);
                    failed.push((table, failure));
                }
            }
        }
        self.context.control.committed(writing.counts, letters, self.cut_at.elapsed());
        self.cut.iter().for_each(|cut| self.committed.clone_from(cut));
        self.has_written_backlog |= writing.has_read_backlog;
        self.is_live = writing.is_caught_up;
        failed
    }

    /// Shows lag tools how far these tables are.
    pub fn publish(&self, mode: CommitMode) {
        self.cut.iter().for_each(|offsets| self.source.publish(offsets, mode));
    }

    pub fn serve_events(&self) {
        self.source.serve_events();
    }
}

fn latest_letters(table: &str, batch: &Batch) -> Vec<Letter> {
    let latest = batch.letters[batch.letters.len().saturating_sub(Letter::KEPT)..].iter().map(|letter| {
        let source = format!("{}:{}:{}", letter.place.name, letter.place.partition.unwrap_or(0), letter.offset);
        Letter::new([table, letter.refusal.reason.code()], source, &letter.refusal.message, letter.original.as_deref())
    });
    latest.collect()
}

/// Unparks the calling thread once the work's result can be collected.
fn waking<T: Send + 'static>(work: impl Future<Output = T>) -> impl Future<Output = T> {
    let thread = std::thread::current();
    async move {
        let result = work.await;
        // A task of its own runs after this one has been marked as finished.
        tokio::spawn(async move { thread.unpark() });
        result
    }
}
