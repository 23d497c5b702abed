//! Runs a pipeline exactly once: outputs, changed state and input offsets commit in one transaction.
//!
//! Starting and recovering are the same: fence, restore, resume. Aborting and carrying on was rejected, because a
//! commit that timed out may still succeed, and an abort rewinds neither the consumer nor memory.

use std::time::Instant;

use rdkafka::consumer::CommitMode;

use super::cadence::Cadence;
use super::cluster::{Cluster, Inputs};
use super::resume::{Resumed, resume};
use super::seat::Seat;
use super::source::Source;
use super::state::Checkpoint;
use crate::admin::status::{Letter, Observation, Output};
use crate::config::{Settings, TopicChoice};
use crate::counts::Counter;
use crate::daemon::{Control, Ending, SURVEY_INTERVAL, release_memory};
use crate::failure::Failure;
use crate::merge::Stamp;
use crate::order::Order;
use crate::outbox::Outbox;
use crate::pipeline::{LaneStatus, Pace, Pipeline, Tick};
use crate::progress::{InputTopic, lane_names, lanes};
use crate::record::Record;
use crate::tolerance::Tolerance;

/// How many records to process between looks at the clock.
const STRIDE: usize = 1024;

/// One life of a task, from a restore to the next failure or to its end.
pub struct Task<'a, P: Pipeline> {
    settings: &'a Settings,
    control: &'a Control,
    choices: &'a [TopicChoice],
    pipeline: P,
    outbox: Outbox,
    checkpoint: Checkpoint,
    inputs: Inputs,
    /// The inputs, then the inbox.
    read: Vec<InputTopic>,
    /// An order has nothing parsed.
    source: Source<Option<P::Parsed>>,
    seat: Seat,
    cluster: Cluster<'a>,
    tolerance: Tolerance,
    /// The first few dead letters of the open transaction.
    letters: Vec<Letter>,
    is_in_transaction: bool,
}

impl<'a, P: Pipeline> Task<'a, P> {
    pub fn start(
        settings: &'a Settings,
        control: &'a Control,
        choices: &'a [TopicChoice],
        mut pipeline: P,
    ) -> Result<Self, Failure> {
        let cluster = Cluster::connect(settings)?;
        let site = (settings, &cluster);
        let seat = Seat::take(site, &pipeline, control.shard, settings.commit_interval.0)?;
        let mut restore = |key: &[u8], value: Option<&[u8]>| pipeline.restore(key, value);
        let restored = seat.restore(site, (&mut restore, &|| control.go_on()), control.accepted())?;
        let Resumed { mut checkpoint, inputs, read, has_claimed } = resume(site, control, (&seat, choices), restored)?;
        let claim = has_claimed.then(|| checkpoint.clone());
        checkpoint.inputs = checkpoint.inputs.resume(&read, control.accepted())?;
        let source =
            Source::open(&settings.kafka, &settings.task_name(P::NAME), &read, &checkpoint.inputs.by_lane(&read))?;
        pipeline.open(&lane_names(&inputs.topics));
        let outbox = seat.outbox(&checkpoint);
        let mut task = Self {
            settings,
            control,
            choices,
            pipeline,
            outbox,
            checkpoint,
            inputs,
            read,
            source,
            seat,
            cluster,
            tolerance: Tolerance::default(),
            letters: Vec::new(),
            is_in_transaction: false,
        };
        if let Some(claim) = claim {
            task.begin()?;
            (1..control.shard.count)
                .try_for_each(|other| task.seat.state.of_shard(other).claim(&task.seat.sink, &claim))?;
        }
        Ok(task)
    }

    pub fn run(mut self) -> Result<Ending, Failure> {
        // The claim on the outputs comes first, or a crash would leave our own records looking like another's.
        let mut committed = self.commit()?;
        self.control.ready();
        let began = Instant::now();
        let (mut cadence, mut surveyed_at) = (Cadence::new(self.settings.commit_interval.0, began), began);
        loop {
            self.control.beat();
            if !self.is_in_transaction && self.seat.sink.may_have_stray_commit() {
                return Ok(Ending::Reopen("the connection to the transaction coordinator was lost"));
            }
            if !self.is_in_transaction && self.control.take_new_rules() {
                return Ok(Ending::Reopen("the rules have changed"));
            }
            let is_busy = self.work()?;
            let is_done =
                self.control.is_stopping() || self.control.until_caught_up() && self.source.has_read_backlog();
            let has_work = self.is_in_transaction || self.source.offsets() != committed;
            let pause = cadence.due(has_work, self.source.is_caught_up()).saturating_duration_since(Instant::now());
            let is_due = pause.is_zero() || is_done && has_work;
            // Before a commit, so that records of a recreated topic are not adopted.
            if (is_due || !has_work) && surveyed_at.elapsed() >= SURVEY_INTERVAL {
                if self.has_cluster_changed()? {
                    return Ok(Ending::Reopen("topics or partitions have changed"));
                }
                self.tick(began)?;
                self.observe(&committed);
                release_memory();
                surveyed_at = Instant::now();
            } else if is_due && self.pipeline.keeps_time() && self.cluster.has_changed(self.choices, &self.inputs)? {
                // Time that moved on without a new partition would make its first records late.
                return Ok(Ending::Reopen("topics or partitions have changed"));
            }
            if is_due {
                let commit_began = Instant::now();
                committed = self.commit()?;
                cadence.note_commit(commit_began, Instant::now());
            } else if !is_busy && !is_done && (has_work || !self.is_in_transaction) {
                std::thread::park_timeout(pause.min(SURVEY_INTERVAL));
            }
            if is_done && !self.is_in_transaction {
                self.source.publish(&committed, CommitMode::Sync);
                return Ok(Ending::Done);
            }
        }
    }

    /// Processes what is at hand, and says whether there was anything.
    fn work(&mut self) -> Result<bool, Failure> {
        if !self.may_go()? {
            return Ok(false);
        }
        let input_lanes = lanes(&self.inputs.topics).count();
        let Self { source, pipeline, outbox, .. } = self;
        let has_news = source.fill(|record| {
            if record.lane >= input_lanes {
                return (Stamp::NONE, None);
            }
            let (stamp, parsed) = pipeline.parse(record);
            (stamp, Some(parsed))
        })?;
        let mut taken = 0;
        while taken < STRIDE && !outbox.is_full() {
            let Some(outcome) = source.take(|record, _, parsed| take(pipeline, record, parsed, outbox)) else { break };
            outcome?;
            taken += 1;
        }
        self.may_go()?;
        self.send()?;
        Ok(has_news || taken > 0)
    }

    fn may_go(&self) -> Result<bool, Failure> {
        match self.pipeline.pace() {
            Pace::Stop(cause) => Err(Failure::NeedsPerson(cause)),
            pace => Ok(pace == Pace::Go),
        }
    }

    /// A lane is caught up only on its leader's fresh word: in an outage the consumer just hears nothing.
    fn tick(&mut self, began: Instant) -> Result<(), Failure> {
        if !self.pipeline.keeps_time() {
            return Ok(());
        }
        let offsets = self.source.offsets();
        let mut statuses = vec![LaneStatus::Behind; lanes(&self.inputs.topics).count()];
        if (0..statuses.len()).any(|lane| self.source.is_drained(lane)) {
            self.cluster.measure(&mut self.inputs)?;
            for (lane, (topic, partition)) in lanes(&self.inputs.topics).enumerate() {
                if offsets[lane] >= topic.held[partition].end {
                    statuses[lane] = LaneStatus::CaughtUp;
                }
            }
        }
        if self.pipeline.tick(Tick { now: began.elapsed().as_millis() as i64, lanes: &statuses }, &mut self.outbox) {
            self.begin()?;
        }
        self.send()
    }

    fn send(&mut self) -> Result<(), Failure> {
        if !self.outbox.is_empty() {
            self.begin()?;
            self.seat.sink.send(self.outbox.outputs())?;
            let letters = self.outbox.outputs().filter(|output| output.topic == self.seat.state.index - 1);
            let room = Letter::KEPT.saturating_sub(self.letters.len());
            self.letters.extend(letters.take(room).filter_map(|letter| Letter::read(letter.value)));
            self.outbox.clear();
        }
        Ok(())
    }

    fn begin(&mut self) -> Result<(), Failure> {
        if !std::mem::replace(&mut self.is_in_transaction, true) {
            self.seat.state.begin(&self.seat.sink, &mut self.checkpoint)?;
        }
        Ok(())
    }

    /// Returns the offsets that it committed.
    fn commit(&mut self) -> Result<Vec<i64>, Failure> {
        let (began, counts) = (Instant::now(), std::mem::take(&mut self.outbox.counts));
        let judged = counts.total(Counter::Read).saturating_sub(counts.total(Counter::Skipped));
        self.tolerance.note(judged, &counts, self.settings)?;
        self.begin()?;
        let (offsets, Seat { state, sink, .. }) = (self.source.offsets(), &self.seat);
        self.checkpoint.inputs.advance(&self.read, &offsets);
        state.write(sink, |put| self.pipeline.save(put))?;
        state.close(sink, &self.checkpoint)?;
        self.seat.commit()?;
        self.is_in_transaction = false;
        self.control.committed(counts, std::mem::take(&mut self.letters), began.elapsed());
        self.source.publish(&offsets, CommitMode::Async);
        self.observe(&offsets);
        Ok(offsets)
    }

    fn observe(&self, committed: &[i64]) {
        let (gauges, mut lags) = (self.pipeline.gauges(), self.source.lags(committed));
        // The inbox is last.
        lags.pop();
        gauges.slowest_lane.into_iter().for_each(|lane| lags[lane].holds_time_back = true);
        let running = self.seat.outputs().iter().map(|topic| Output::new(topic, None));
        let refused = self
            .pipeline
            .refused_rules()
            .into_iter()
            .map(|(rule, cause)| Output::new(rule, Some(Failure::NeedsPerson(cause.into()))));
        self.control.observe(Observation { lags, gauges, outputs: running.chain(refused).collect() });
    }

    fn has_cluster_changed(&self) -> Result<bool, Failure> {
        self.source.serve_events();
        let (shapes, names) = (&self.seat.shapes, Vec::from_iter(self.seat.shapes.keys()));
        Ok(self.cluster.has_changed(self.choices, &self.inputs)? || self.cluster.shapes(&names)? != *shapes)
    }
}

#[inline]
fn take<P: Pipeline>(
    pipeline: &mut P,
    record: &Record,
    parsed: Option<P::Parsed>,
    outbox: &mut Outbox,
) -> Result<(), Failure> {
    match parsed {
        Some(parsed) => pipeline.process(record, parsed, outbox),
        None => {
            let unreadable =
                |cause| Failure::NeedsPerson(format!("cannot read the order at {}: {cause}", record.origin));
            pipeline.obey(&Order::decode(record.value.unwrap_or_default()).map_err(unreadable)?, outbox);
        }
    }
    Ok(())
}
