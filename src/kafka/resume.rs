//! Settles where a task goes on from: its checkpoint or, on a first run, its `start` setting. It refuses to go on where
//! that would spoil another's topics or mistake lost state for a first run.

use super::client::outage;
use super::cluster::{Cluster, Inputs};
use super::seat::{Seat, other_layout};
use super::start::{first_offsets, mute};
use super::state::{Checkpoint, Restored};
use super::view::{self, View};
use crate::config::{Settings, TopicChoice};
use crate::daemon::Control;
use crate::failure::Failure;
use crate::progress::InputTopic;
use crate::shard::Shard;

pub const AWAITING_CLAIM: &str = "shard 0 has yet to find the output topics free";

pub struct Resumed {
    pub checkpoint: Checkpoint,
    pub inputs: Inputs,
    /// The inputs, then the inbox.
    pub read: Vec<InputTopic>,
    /// Whether this is the first shard, and has found outputs free that the others wait for.
    pub has_claimed: bool,
}

pub fn resume(
    (settings, cluster): (&Settings, &Cluster),
    control: &Control,
    (seat, choices): (&Seat, &[TopicChoice]),
    Restored { checkpoint, claim }: Restored,
) -> Result<Resumed, Failure> {
    let (pipeline, shard) = (control.pipeline, control.shard);
    if checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.shards != shard.count) {
        return Err(other_layout(shard.count));
    }
    // Each shard's outputs would look like a stranger's to the others, so the first one checks for all.
    let claimed = |topic| [&checkpoint, &claim].into_iter().flatten().any(|known| known.outputs.contains(topic));
    let unclaimed: Vec<&String> = seat.outputs().iter().filter(|topic| !claimed(*topic)).collect();
    let is_first_run = checkpoint.is_none() && claim.is_none();
    let mut checkpoint = checkpoint.or(claim).unwrap_or_else(|| Checkpoint::first(settings, shard.count));
    let mut inputs = cluster.inputs(choices, |topic| checkpoint.inputs.0.contains_key(topic))?;
    check_partitions(&inputs.topics, shard.count)?;
    if shard.index > 0 && !unclaimed.is_empty() {
        return Err(Failure::Outage(AWAITING_CLAIM.into()));
    }
    if is_first_run {
        refuse_lost_state(settings, pipeline, &inputs.topics)?;
        checkpoint.inputs = first_offsets(settings, pipeline, &inputs.topics)?;
    }
    for topic in unclaimed.iter().filter(|_| !settings.output.take_over) {
        if cluster.holds_records(topic, &seat.shapes[*topic])? {
            return Err(Failure::NeedsPerson(format!(
                "topic {topic} holds records that this app_id did not write; for a trial set output.prefix, or stop the \
                 other writer and set start.emit and output.take_over = true"
            )));
        }
    }
    mute(settings, (pipeline, is_first_run), (seat.outputs(), &unclaimed), &inputs.topics, &mut checkpoint)?;
    checkpoint.outputs.extend(seat.outputs().iter().cloned());
    checkpoint.environment.clone_from(&settings.environment);
    inputs.topics.iter_mut().for_each(|topic| topic.shard = shard);
    let name = settings.inbox_topic(pipeline);
    let (id, held) = (seat.shapes[&name].id.clone(), cluster.held(&name, &seat.shapes[&name])?);
    let read = [&inputs.topics[..], &[InputTopic { name, id, held, shard: Shard::WHOLE }]].concat();
    Ok(Resumed { checkpoint, inputs, read, has_claimed: !unclaimed.is_empty() })
}

pub fn check_partitions(inputs: &[InputTopic], shards: usize) -> Result<(), Failure> {
    let Some(InputTopic { name, held, .. }) = inputs.iter().find(|topic| topic.held.len() % shards != 0) else {
        return Ok(());
    };
    Err(Failure::NeedsPerson(format!(
        "{name} has {} partitions, which {shards} shards cannot share by device; set shards to a number that divides \
         it, and run `terrace reshard`",
        held.len()
    )))
}

/// The group's offsets are the witness that there has been a run before.
fn refuse_lost_state(settings: &Settings, pipeline: &str, inputs: &[InputTopic]) -> Result<(), Failure> {
    let group = settings.task_name(pipeline);
    let partitions = view::partitions(inputs);
    let offsets = View::open(settings, &group, "read_committed").and_then(|view| view.group_offsets(&partitions));
    if offsets.map_err(outage("read the group's offsets"))?.iter().all(Option::is_none) {
        return Ok(());
    }
    Err(Failure::NeedsPerson(format!(
        "group {group} has offsets but {} has no checkpoint, so the state topic was lost; restore it, or build it \
         again from the input: set a new app_id, output.take_over = true and start.emit.{pipeline} = \"group {group}\", \
         and likewise for each pipeline that has this app_id",
        settings.state_topic(pipeline)
    )))
}
