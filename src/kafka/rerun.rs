//! Runs a pipeline over a fixed stretch of its input, exactly once, and ends as a replay does. It has a state topic of
//! its own, so one that is killed goes on from its last commit. The live task's topics are only read.

use std::time::{Duration, Instant};

use super::client::PATIENCE;
use super::cluster::Cluster;
use super::scan::{self, Scan};
use super::seat::Seat;
use super::source::Source;
use super::state::Checkpoint;
use crate::config::Settings;
use crate::counts::Counts;
use crate::failure::{Accepted, Failure};
use crate::gate::Span;
use crate::merge::Stamp;
use crate::order::{Action, Order};
use crate::outbox::Outbox;
use crate::pipeline::{LaneStatus, Pace, Pipeline, Tick};
use crate::progress::{InputTopic, Progress, lane_names};
use crate::record::Record;
use crate::shard::Shard;

/// How many records to process between looks at the clock.
const STRIDE: usize = 1024;

pub struct Rerun<'a> {
    /// With the prefix and the `app_id` of this run.
    pub settings: &'a Settings,
    pub live_state: String,
    pub live_inbox: String,
    pub inputs: Vec<InputTopic>,
    /// Where reading begins, and for which records it writes. One that goes on keeps what it began with.
    pub first: Progress,
    pub span: Span,
}

impl Rerun<'_> {
    /// Returns what it did, and whether it went on from an earlier run. `report` is told how many offsets are left.
    pub fn run<P: Pipeline>(self, mut pipeline: P, report: impl Fn(u64)) -> Result<(Counts, bool), Failure> {
        let (settings, cluster) = (self.settings, Cluster::connect(self.settings)?);
        self.inherit_state(&cluster, &mut pipeline)?;
        let seat = Seat::take((settings, &cluster), &pipeline, Shard::WHOLE, settings.commit_interval.0)?;
        let mut restore = |key: &[u8], value: Option<&[u8]>| pipeline.restore(key, value);
        let restored = seat.restore((settings, &cluster), (&mut restore, &|| Ok(())), Accepted::default())?;
        let goes_on = restored.checkpoint.is_some();
        let mut checkpoint = restored.checkpoint.map_or_else(|| self.begin(&cluster, &seat), Ok)?;
        checkpoint.inputs = checkpoint.inputs.resume(&self.inputs, Accepted::default()).map_err(|_| {
            Failure::NeedsPerson("the input has lost records that this run had yet to read; use another prefix".into())
        })?;
        pipeline.open(&lane_names(&self.inputs));
        let mut outbox = seat.outbox(&checkpoint);
        self.inherit_orders(&cluster, &mut pipeline, &mut outbox)?;
        self.read(pipeline, (&seat, checkpoint), outbox, report).map(|counts| (counts, goes_on))
    }

    fn each(
        &self,
        cluster: &Cluster,
        topic: &str,
        mut visit: impl FnMut(&InputTopic, &[u8], &Record) -> Option<()>,
    ) -> Result<(), Failure> {
        let Some(topics) = cluster.topic(topic)?.map(|topic| [topic]) else { return Ok(()) };
        Scan::open(self.settings, &topics, scan::held(&topics))?.run(|record, key| {
            let unreadable = || Failure::NeedsPerson(format!("cannot read the record at {}", record.origin));
            visit(&topics[0], key.unwrap_or_default(), record).ok_or_else(unreadable)
        })
    }

    fn inherit_state<P: Pipeline>(&self, cluster: &Cluster, pipeline: &mut P) -> Result<(), Failure> {
        self.each(cluster, &self.live_state, |topic, key, record| {
            // Among shards, a deletion may only mean that the key has moved to another.
            let is_moved = record.value.is_none() && topic.held.len() > 1;
            if P::is_lasting(key) && !is_moved { pipeline.restore(key, record.value).ok() } else { Some(()) }
        })
    }

    /// The live task may have yet to carry out an import or an erasure.
    fn inherit_orders(
        &self,
        cluster: &Cluster,
        pipeline: &mut impl Pipeline,
        outbox: &mut Outbox,
    ) -> Result<(), Failure> {
        self.each(cluster, &self.live_inbox, |_, _, record| {
            let order = Order::decode(record.value?).ok()?;
            if !matches!(order.action, Action::Resend(_) | Action::Pause { .. }) {
                pipeline.obey(&order, outbox);
            }
            Some(())
        })
    }

    fn begin(&self, cluster: &Cluster, seat: &Seat) -> Result<Checkpoint, Failure> {
        for topic in seat.outputs() {
            if cluster.holds_records(topic, &seat.shapes[topic])? {
                return Err(Failure::NeedsPerson(format!("topic {topic} holds records already; use another prefix")));
            }
        }
        let mut checkpoint = Checkpoint::first(self.settings, 1);
        let mut until = Progress::default().resume(&self.inputs, Accepted::default())?;
        until.advance(&self.inputs, &scan::held(&self.inputs).iter().map(|held| held.end).collect::<Vec<_>>());
        (checkpoint.inputs, checkpoint.gate.all, checkpoint.until) =
            (self.first.clone(), self.span.clone(), Some(until));
        // Before any output, or a kill would leave our own records looking like another's.
        seat.state.begin(&seat.sink, &mut checkpoint)?;
        seat.state.close(&seat.sink, &checkpoint)?;
        seat.commit().map(|()| checkpoint)
    }

    fn read<P: Pipeline>(
        &self,
        mut pipeline: P,
        (seat, mut checkpoint): (&Seat, Checkpoint),
        mut outbox: Outbox,
        report: impl Fn(u64),
    ) -> Result<Counts, Failure> {
        let (settings, inputs) = (self.settings, &self.inputs);
        let ends = checkpoint.until.clone().unwrap_or_default().by_lane(inputs);
        let mut source =
            Source::open(&settings.kafka, &settings.task_name(P::NAME), inputs, &checkpoint.inputs.by_lane(inputs))?;
        let (mut statuses, mut last_news) = (vec![LaneStatus::Behind; ends.len()], Instant::now());
        while statuses.contains(&LaneStatus::Behind) {
            if seat.sink.may_have_stray_commit() {
                return Err(Failure::Outage("the transaction coordinator was lost; run this again".into()));
            }
            seat.state.begin(&seat.sink, &mut checkpoint)?;
            let began = Instant::now();
            loop {
                if step(&mut source, &mut pipeline, &ends, &mut outbox)? {
                    last_news = Instant::now();
                } else if last_news.elapsed() > 20 * PATIENCE {
                    return Err(Failure::Outage("the brokers have stopped sending records; run this again".into()));
                } else {
                    source.serve_events();
                    std::thread::park_timeout(Duration::from_millis(20));
                }
                let left: Vec<i64> = ends.iter().zip(source.offsets()).map(|(end, next)| (end - next).max(0)).collect();
                let now = left.iter().map(|left| if *left == 0 { LaneStatus::Ended } else { LaneStatus::Behind });
                if !now.clone().eq(statuses.iter().copied()) {
                    statuses = now.collect();
                    pipeline.tick(Tick { now: 0, lanes: &statuses }, &mut outbox);
                }
                let is_done = !statuses.contains(&LaneStatus::Behind);
                if is_done {
                    pipeline.finish(&mut outbox);
                }
                seat.sink.send(outbox.outputs())?;
                outbox.clear();
                report(left.iter().sum::<i64>() as u64);
                if is_done || began.elapsed() >= settings.commit_interval.0 {
                    break;
                }
            }
            checkpoint.inputs.advance(inputs, &source.offsets());
            seat.state.write(&seat.sink, |put| pipeline.save(put))?;
            seat.state.close(&seat.sink, &checkpoint)?;
            seat.commit()?;
        }
        Ok(outbox.counts)
    }
}

/// Processes what is at hand and lies before `ends`, and says whether there was anything.
fn step<P: Pipeline>(
    source: &mut Source<Option<P::Parsed>>,
    pipeline: &mut P,
    ends: &[i64],
    outbox: &mut Outbox,
) -> Result<bool, Failure> {
    if let Pace::Stop(cause) = pipeline.pace() {
        return Err(Failure::NeedsPerson(cause));
    }
    let has_news = source.fill(|record| {
        let parsed = (record.origin.offset() < ends[record.lane]).then(|| pipeline.parse(record));
        parsed.map_or((Stamp::NONE, None), |(stamp, parsed)| (stamp, Some(parsed)))
    })?;
    let mut process = |record: &Record, _: Option<&[u8]>, parsed: Option<P::Parsed>| {
        parsed.into_iter().for_each(|parsed| pipeline.process(record, parsed, outbox));
        !outbox.is_full()
    };
    let taken = (0..STRIDE).map_while(|_| source.take(&mut process)).take_while(|has_room| *has_room).count();
    Ok(has_news || taken > 0 || outbox.is_full())
}
