//! Deals the logs' state out to another number of shards. All of it moves in one transaction, so a reshard that is
//! killed has changed nothing, and can be run again.

use std::time::Duration;

use super::cluster::Cluster;
use super::seat::Seat;
use super::state::Checkpoint;
use super::{lease, log_shards};
use crate::config::Settings;
use crate::failure::{Accepted, Failure};
use crate::logs::Logs;
use crate::pipeline::Pipeline;
use crate::progress::Progress;
use crate::shard::Shard;

/// Under the 15 minutes that brokers allow a transaction by default.
const LONGEST: Duration = Duration::from_secs(14 * 60);

/// The state as it is, with every task that could change it fenced.
pub struct Reshard<'a> {
    settings: &'a Settings,
    /// One for each partition of the state topic.
    seats: Vec<Seat>,
    old: Vec<Stored>,
}

struct Stored {
    logs: Logs,
    checkpoint: Checkpoint,
    /// Every key that was read, each after its length in four bytes.
    keys: Vec<u8>,
}

fn logs(settings: &Settings, shard: Shard) -> Result<Logs, Failure> {
    Logs::for_shard(settings, shard).map_err(|fault| Failure::NeedsPerson(fault.to_string()))
}

impl<'a> Reshard<'a> {
    /// `None` when there is nothing to move.
    pub fn read(settings: &'a Settings) -> Result<Option<Self>, Failure> {
        let (cluster, layout) = (Cluster::connect(settings)?, log_shards(settings));
        let (site, topic) = ((settings, &cluster), settings.state_topic(Logs::NAME));
        let Some(mut shape) = cluster.shapes(&[&topic])?.remove(&topic) else { return Ok(None) };
        if let Some(holder) = lease::holders(settings, &cluster, Logs::NAME)?.first() {
            return Err(Failure::NeedsPerson(format!("{holder} is running the logs; stop every instance first")));
        }
        let inputs = cluster.inputs(&settings.logs.topics, |_| true)?;
        super::resume::check_partitions(&inputs.topics, layout.count)?;
        if shape.partitions < layout.count {
            shape = cluster.grow(&topic, layout.count)?;
        }
        let (mut seats, mut old) = (Vec::new(), Vec::<Stored>::new());
        for index in 0..shape.partitions {
            let (mut logs, mut keys) = (logs(settings, Shard::WHOLE)?, Vec::new());
            // The first seat writes for all, so a daemon that starts ends a killed reshard's transaction.
            let longest = if index == 0 { LONGEST } else { Duration::ZERO };
            let seat = Seat::take(site, &logs, Shard { index, count: shape.partitions, ..layout }, longest)?;
            if old.first().is_none_or(|first| index < first.checkpoint.shards) {
                let mut restore = |key: &[u8], value: Option<&[u8]>| {
                    keys.extend((key.len() as u32).to_ne_bytes().iter().chain(key));
                    logs.restore(key, value)
                };
                let restored = seat.restore(site, (&mut restore, &|| Ok(())), Accepted::default())?;
                let checkpoint = restored.checkpoint.or(restored.claim);
                let is_to_move = |checkpoint: &Checkpoint| checkpoint.shards != layout.count;
                let Some(checkpoint) = checkpoint.filter(is_to_move) else { return Ok(None) };
                logs.open(&[]);
                old.push(Stored { logs, checkpoint, keys });
            }
            seats.push(seat);
        }
        Ok(Some(Self { settings, seats, old }))
    }

    pub fn shards(&self) -> usize {
        self.old.len()
    }

    /// One checkpoint for all new shards. Each takes its own partitions' offsets from it.
    fn checkpoint(&self) -> Result<Checkpoint, Failure> {
        let (first, inbox) = (&self.old[0].checkpoint, self.settings.inbox_topic(Logs::NAME));
        let mut joined = first.clone();
        (joined.shards, joined.inputs) = (self.settings.shards(), Progress::default());
        let differ = |topic: String| {
            Failure::NeedsPerson(format!(
                "the shards are not agreed on {topic}; first run `terrace run --only logs --until-caught-up` with shards = {}",
                self.old.len()
            ))
        };
        let orders_obeyed = |checkpoint: &Checkpoint| checkpoint.inputs.0.get(&inbox).map_or(0, |read| read.offsets[0]);
        for Stored { checkpoint, .. } in &self.old {
            if orders_obeyed(checkpoint) != orders_obeyed(first) {
                return Err(differ(inbox));
            }
            joined.inputs.join(checkpoint.inputs.clone()).map_err(differ)?;
        }
        Ok(joined)
    }

    pub fn write(self) -> Result<(), Failure> {
        let (checkpoint, layout) = (self.checkpoint()?, log_shards(self.settings));
        let mut new: Vec<Logs> =
            (0..layout.count).map(|index| logs(self.settings, layout.with_index(index))).collect::<Result<_, _>>()?;
        let (old, keys): (Vec<_>, Vec<_>) = self.old.into_iter().map(|stored| (stored.logs, stored.keys)).unzip();
        Logs::deal(old, &mut new);
        let (first, sink) = (&self.seats[0], &self.seats[0].sink);
        if sink.may_have_stray_commit() {
            return Err(Failure::Outage("the connection to the transaction coordinator was lost; try again".into()));
        }
        sink.begin()?;
        self.seats.iter().try_for_each(|seat| seat.state.mark_as_moving(sink))?;
        sink.drain()?;
        // A task that starts from now on waits for this transaction. One that started before has fenced its seat.
        self.seats[1..].iter().try_for_each(|seat| seat.state.barrier(&seat.sink).map(drop))?;
        for (index, Seat { state, .. }) in self.seats.iter().enumerate() {
            state.write(sink, |put| {
                let mut keys = keys.get(index).map_or(&[][..], Vec::as_slice);
                while let Some((length, rest)) = keys.split_first_chunk() {
                    let (key, rest) = rest.split_at(u32::from_ne_bytes(*length) as usize);
                    put(key, None);
                    keys = rest;
                }
                new.get_mut(index).into_iter().for_each(|logs| logs.save(put));
            })?;
            let mut checkpoint = checkpoint.clone();
            state.number(sink, &mut checkpoint)?;
            state.close(sink, &checkpoint)?;
        }
        first.commit()
    }
}
