//! Gathers the tasks' reports, and remembers enough of them to give rates and the lag of the last minutes.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::status::{Flow, Letter, Output, PipelineStatus, Status, TaskReport};
use crate::config::Settings;
use crate::counts::{Counter, Counts};
use crate::daemon::Control;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(2);
/// Five minutes of lag.
pub const LAG_SAMPLES: usize = 150;
/// Rates are taken over ten seconds.
const RATE_SAMPLES: usize = 6;

pub struct Board(Mutex<Shown>);

#[derive(Default)]
struct Shown {
    environment: String,
    app_id: String,
    shows_records: bool,
    refused_config: Option<String>,
    controls: Vec<Arc<Control>>,
    histories: BTreeMap<&'static str, History>,
}

#[derive(Default)]
struct History {
    totals: VecDeque<(Instant, Counts)>,
    lags: VecDeque<i64>,
}

impl History {
    fn add(&mut self, totals: &Counts, lag: i64) {
        if self.totals.back().is_none_or(|(at, _)| at.elapsed() >= SAMPLE_INTERVAL) {
            self.totals.push_back((Instant::now(), totals.clone()));
            self.totals.drain(..self.totals.len().saturating_sub(RATE_SAMPLES));
            self.lags.push_back(lag);
            self.lags.drain(..self.lags.len().saturating_sub(LAG_SAMPLES));
        }
    }

    fn flow(&self, totals: &Counts, counter: Counter, label: &str) -> Flow {
        let total = totals.get(counter, label);
        let since = |(at, before): &(Instant, Counts)| {
            total.saturating_sub(before.get(counter, label)) as f64 / at.elapsed().as_secs_f64().max(1.0)
        };
        Flow { total, per_second: self.totals.front().map_or(0.0, since) }
    }
}

impl Board {
    pub fn new(settings: &Settings) -> Self {
        let board = Self(Mutex::default());
        board.show(settings, Vec::new());
        board
    }

    fn shown(&self) -> MutexGuard<'_, Shown> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The tasks of one pipeline must be next to each other.
    pub fn show(&self, settings: &Settings, controls: Vec<Arc<Control>>) {
        let (environment, app_id) = (settings.environment.clone(), settings.app_id.to_string());
        *self.shown() =
            Shown { environment, app_id, shows_records: settings.admin.show_records, controls, ..Shown::default() };
    }

    pub fn refuse_config(&self, cause: String) {
        self.shown().refused_config = Some(cause);
    }

    pub fn reports(&self) -> Vec<TaskReport> {
        self.shown().controls.iter().map(|control| control.report()).collect()
    }

    /// The status now. It also adds to the history when that is due.
    pub fn sample(&self) -> Status {
        let (reports, mut shown) = (self.reports(), self.shown());
        let Shown { environment, app_id, shows_records, refused_config, histories, .. } = &mut *shown;
        let pipeline =
            |tasks: &[TaskReport]| pipeline(tasks, histories.entry(tasks[0].pipeline).or_default(), *shows_records);
        Status {
            pipelines: reports.chunk_by(|one, next| one.pipeline == next.pipeline).map(pipeline).collect(),
            version: env!("CARGO_PKG_VERSION").into(),
            environment: environment.clone(),
            app_id: app_id.clone(),
            at: Timestamp::now(),
            refused_config: refused_config.clone(),
        }
    }
}

fn pipeline(tasks: &[TaskReport], history: &mut History, shows_records: bool) -> PipelineStatus {
    let (mut totals, mut outputs) = (Counts::default(), BTreeMap::<&str, Output>::new());
    let observations = || tasks.iter().map(|task| &task.observation);
    tasks.iter().for_each(|task| totals.absorb(task.totals.clone()));
    // Every shard of the dimensions reads every partition, so the one that is furthest behind counts.
    let mut lags: Vec<_> = observations().flat_map(|observation| observation.lags.clone()).collect();
    lags.sort_by(|one, other| {
        (&one.topic, one.partition, other.records).cmp(&(&other.topic, other.partition, one.records))
    });
    lags.dedup_by(|next, kept| (&next.topic, next.partition) == (&kept.topic, kept.partition));
    history.add(&totals, lags.iter().map(|lag| lag.records).sum());
    for output in observations().flat_map(|observation| &observation.outputs) {
        let written = history.flow(&totals, Counter::Written, &output.name);
        let known = outputs.entry(&output.name).or_insert(Output { written, ..output.clone() });
        known.health = known.health.clone().max(output.health.clone());
    }
    let mut letters: Vec<Letter> = tasks.iter().flat_map(|task| task.letters.clone()).collect();
    letters.sort_by_key(|letter| std::cmp::Reverse(letter.at));
    letters.truncate(Letter::KEPT);
    letters.iter_mut().filter(|_| !shows_records).for_each(|letter| (letter.message, letter.original) = (None, None));
    let by_reason = |(reason, _): (&str, u64)| (reason.into(), history.flow(&totals, Counter::DeadLetters, reason));
    let watermark = observations().filter_map(|observation| observation.gauges.watermark).min();
    PipelineStatus {
        name: tasks[0].pipeline.into(),
        tasks: tasks.iter().map(|task| task.health.clone()).collect(),
        read: history.flow(&totals, Counter::Read, ""),
        lags,
        lag_history: history.lags.iter().copied().collect(),
        watermark: watermark.and_then(|time| Timestamp::from_millisecond(time).ok()),
        committed_at: tasks.iter().filter_map(|task| task.committed_at).min(),
        state_bytes: observations().map(|observation| observation.gauges.state_bytes).sum(),
        outputs: outputs.into_values().collect(),
        dead_letters: totals.labelled(Counter::DeadLetters).into_iter().map(by_reason).collect(),
        recent_dead_letters: letters,
    }
}
