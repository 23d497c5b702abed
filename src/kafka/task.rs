//! Runs a pipeline exactly once: outputs, changed state and input offsets commit in one transaction.
//!
//! Starting and recovering are the same: fence, restore, resume. Aborting and carrying on was rejected, because a
//! commit that timed out may still succeed, and an abort rewinds neither the consumer nor memory.

use std::time::{Duration, Instant};

use rdkafka::consumer::CommitMode;

use super::cluster::{Cluster, Inputs, NewTopic, Shapes};
use super::sink::Sink;
use super::source::Source;
use super::start::first_offsets;
use super::state::{Checkpoint, StateTopic};
use super::{hanging, inbox};
use crate::config::{Settings, TopicChoice};
use crate::daemon::{Control, Ending, SURVEY_INTERVAL};
use crate::failure::Failure;
use crate::merge::Stamp;
use crate::order::Order;
use crate::outbox::Outbox;
use crate::pipeline::{LaneStatus, Pace, Pipeline, Tick};
use crate::progress::{InputTopic, lanes};
use crate::record::Record;

/// An idle transactional id expires, and so do a group's offsets.
const HEARTBEAT: Duration = Duration::from_secs(60);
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
    state: StateTopic,
    inputs: Inputs,
    /// The inputs, then the inbox.
    read: Vec<InputTopic>,
    outputs: Shapes,
    /// An order has nothing parsed.
    source: Source<Option<P::Parsed>>,
    sink: Sink,
    cluster: Cluster<'a>,
    is_in_transaction: bool,
}

impl<'a, P: Pipeline> Task<'a, P> {
    pub fn start(
        settings: &'a Settings,
        control: &'a Control,
        choices: &'a [TopicChoice],
        mut pipeline: P,
    ) -> Result<Self, Failure> {
        let (cluster, name) = (Cluster::connect(settings)?, settings.task_name(P::NAME));
        let mut names = pipeline.topics(settings);
        let state = StateTopic { name: settings.state_topic(P::NAME), index: names.len() };
        let dead_letters = names.len() - 1;
        let retention = |index| {
            if index == dead_letters { settings.output.dead_letter_retention } else { settings.output.retention }
        };
        let topics = names.iter().enumerate().map(|(index, name)| NewTopic::keeping(name, retention(index), settings));
        let own = [state.description(), inbox::description(settings, P::NAME)];
        let outputs = cluster.ensure(&topics.chain(own).collect::<Vec<_>>())?;
        state.verify(&cluster)?;
        names.push(state.name.clone());

        let sink = Sink::fence(settings, &cluster, &name, &names, &outputs)?;
        hanging::abort(settings, &sink, &state, &names, &outputs)?;
        let restored =
            state.restore((settings, &cluster, &sink), &outputs[&state.name], &mut pipeline, control.accepted())?;
        let is_first_run = restored.is_none();
        let mut checkpoint = restored.unwrap_or_default();
        let inputs = cluster.inputs(choices, |topic| checkpoint.inputs.0.contains_key(topic))?;
        if is_first_run {
            checkpoint.inputs = first_offsets(settings, P::NAME, &inputs.topics)?;
        }
        let inbox = settings.inbox_topic(P::NAME);
        let inbox =
            InputTopic { id: outputs[&inbox].id.clone(), held: cluster.held(&inbox, &outputs[&inbox])?, name: inbox };
        let read = [&inputs.topics[..], &[inbox]].concat();
        checkpoint.inputs = checkpoint.inputs.resume(&read, control.accepted())?;
        let source = Source::open(&settings.kafka, &name, &read, &checkpoint.inputs.by_lane(&read))?;
        if is_first_run && source.has_published()? {
            return Err(Failure::NeedsPerson(format!(
                "group {name} has offsets but {} has no checkpoint, so the state topic was lost; restore it, or start afresh \
                 under a new app_id, which reads all input again",
                state.name
            )));
        }
        for topic in &names[..dead_letters] {
            let is_new = checkpoint.outputs.insert(topic.clone());
            if is_new
                && !settings.output.take_over
                && cluster.held(topic, &outputs[topic])?.iter().any(|held| !held.is_empty())
            {
                return Err(Failure::NeedsPerson(format!(
                    "topic {topic} holds records that this app_id did not write; for a trial set output.prefix, or stop the \
                     other writer and set output.take_over = true to add all of the input to it"
                )));
            }
        }
        let name = |(topic, partition): (&InputTopic, usize)| format!("{}:{partition}", topic.name);
        pipeline.open(&lanes(&inputs.topics).map(name).collect::<Vec<_>>());
        let outbox = Outbox::new(sink.destinations().take(state.index).collect());
        let is_in_transaction = false;
        Ok(Self {
            settings,
            control,
            choices,
            pipeline,
            outbox,
            checkpoint,
            state,
            inputs,
            read,
            outputs,
            source,
            sink,
            cluster,
            is_in_transaction,
        })
    }

    pub fn run(mut self) -> Result<Ending, Failure> {
        // The claim on the outputs comes first, or a crash would leave our own records looking like another's.
        let mut committed = self.commit()?;
        self.control.ready();
        let (mut committed_at, mut surveyed_at) = (Instant::now(), Instant::now());
        let began = Instant::now();
        loop {
            if !self.is_in_transaction && self.sink.may_have_stray_commit() {
                return Ok(Ending::Reopen("the connection to the transaction coordinator was lost"));
            }
            if !self.is_in_transaction && self.control.take_new_rules() {
                return Ok(Ending::Reopen("the rules have changed"));
            }
            let is_busy = self.work()?;
            let is_done =
                self.control.is_stopping() || self.control.until_caught_up() && self.source.has_read_backlog();
            let has_work = self.is_in_transaction || self.source.offsets() != committed;
            let pause = if has_work { self.settings.commit_interval.0 } else { HEARTBEAT }
                .saturating_sub(committed_at.elapsed());
            let is_due = pause.is_zero() || is_done && has_work;
            // Before a commit, so that records of a recreated topic are not adopted.
            if (is_due || !has_work) && surveyed_at.elapsed() >= SURVEY_INTERVAL {
                if self.has_cluster_changed()? {
                    return Ok(Ending::Reopen("topics or partitions have changed"));
                }
                self.tick(began)?;
                surveyed_at = Instant::now();
            } else if is_due && self.pipeline.keeps_time() && self.cluster.has_changed(self.choices, &self.inputs)? {
                // Time that moved on without a new partition would make its first records late.
                return Ok(Ending::Reopen("topics or partitions have changed"));
            }
            if is_due {
                committed_at = Instant::now();
                committed = self.commit()?;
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
        match self.pipeline.pace() {
            Pace::Go => {}
            Pace::Pause => return Ok(false),
            Pace::Stop(cause) => return Err(Failure::NeedsPerson(cause)),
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
        self.send()?;
        Ok(has_news || taken > 0)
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
            self.sink.send(self.outbox.outputs())?;
            self.outbox.clear();
        }
        Ok(())
    }

    fn begin(&mut self) -> Result<(), Failure> {
        if !std::mem::replace(&mut self.is_in_transaction, true) {
            self.state.begin(&self.sink, &mut self.checkpoint)?;
        }
        Ok(())
    }

    /// Returns the offsets that it committed.
    fn commit(&mut self) -> Result<Vec<i64>, Failure> {
        self.begin()?;
        let offsets = self.source.offsets();
        self.checkpoint.inputs.advance(&self.read, &offsets);
        self.state.commit(&self.sink, &mut self.pipeline, &self.checkpoint)?;
        self.is_in_transaction = false;
        self.control.publish(std::mem::take(&mut self.outbox.counts));
        self.source.publish(&offsets, CommitMode::Async);
        Ok(offsets)
    }

    fn has_cluster_changed(&self) -> Result<bool, Failure> {
        self.source.serve_events();
        let names: Vec<&String> = self.outputs.keys().collect();
        Ok(self.cluster.has_changed(self.choices, &self.inputs)? || self.cluster.shapes(&names)? != self.outputs)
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
