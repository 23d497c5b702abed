//! The sole right to write a shard's outputs and state. Taking it fences whoever had it, and settles what they left open.

use std::time::Duration;

use super::cluster::{Cluster, NewTopic, Shapes};
use super::sink::Sink;
use super::state::{Checkpoint, Restore, Restored, StateTopic};
use super::{hanging, inbox};
use crate::config::Settings;
use crate::fail_point::{self, Point};
use crate::failure::{Accepted, Failure};
use crate::outbox::Outbox;
use crate::pipeline::Pipeline;
use crate::shard::Shard;

pub struct Seat {
    pub sink: Sink,
    pub state: StateTopic,
    /// The outputs, the dead letters, then the state topic, as the sink numbers them.
    pub names: Vec<String>,
    /// Of those and of the inbox.
    pub shapes: Shapes,
}

impl Seat {
    /// `longest` is how long a transaction is meant to stay open.
    pub fn take<P: Pipeline>(
        (settings, cluster): (&Settings, &Cluster),
        pipeline: &P,
        shard: Shard,
        longest: Duration,
    ) -> Result<Self, Failure> {
        let mut names = pipeline.topics(settings);
        let state = StateTopic { name: settings.state_topic(P::NAME), index: names.len(), partition: shard.index };
        let retention = |index| {
            if index == state.index - 1 { settings.output.dead_letter_retention } else { settings.output.retention }
        };
        let topics = names.iter().enumerate().map(|(index, name)| NewTopic::keeping(name, retention(index), settings));
        let own = [state.description(shard.count), inbox::description(settings, P::NAME)];
        let shapes = cluster.ensure(&topics.chain(own).collect::<Vec<_>>())?;
        state.verify(cluster)?;
        if shapes[&state.name].partitions < shard.count {
            return Err(other_layout(shard.count));
        }
        names.push(state.name.clone());
        let id = shard.name(&settings.task_name(P::NAME));
        let sink = Sink::fence(settings, cluster, (&id, longest), &names, &shapes)?;
        fail_point::reach(Point::Fenced);
        hanging::abort(settings, &sink, &state, &names, &shapes)?;
        Ok(Self { sink, state, names, shapes })
    }

    /// Without the dead letters, which anyone may write.
    pub fn outputs(&self) -> &[String] {
        &self.names[..self.state.index - 1]
    }

    pub fn outbox(&self, checkpoint: &Checkpoint) -> Outbox {
        let mut outbox = Outbox::new(self.sink.destinations().take(self.state.index).collect());
        outbox.gate = checkpoint.gate.clone();
        outbox
    }

    pub fn restore(
        &self,
        (settings, cluster): (&Settings, &Cluster),
        reader: (&mut Restore, &dyn Fn() -> Result<(), Failure>),
        accepted: Accepted,
    ) -> Result<Restored, Failure> {
        let name = &self.state.name;
        let restored = self.state.restore((settings, cluster, &self.sink), &self.shapes[name], reader, accepted)?;
        match restored.checkpoint.as_ref().or(restored.claim.as_ref()) {
            Some(stored) if stored.environment != settings.environment && !accepted.environment => {
                Err(Failure::of_other_environment(&format!("topic {name}"), &stored.environment, "app_id"))
            }
            _ => Ok(restored),
        }
    }

    pub fn commit(&self) -> Result<(), Failure> {
        self.sink.drain()?;
        fail_point::reach(Point::CheckpointWritten);
        self.sink.commit()?;
        fail_point::reach(Point::Committed);
        Ok(())
    }
}

pub fn other_layout(shards: usize) -> Failure {
    Failure::NeedsPerson(format!(
        "the state is not laid out for shards = {shards}; stop every instance and run `terrace reshard`, or set shards back"
    ))
}
