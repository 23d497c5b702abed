//! Ends transactions that the broker has left open on some partitions.
//!
//! A coordinator that ends a transaction while a partition has no leader writes no marker there (seen with Kafka 4.4
//! after a broker crash). The next transaction of the same id would then commit the aborted records with its own. So
//! after fencing, and before anything is committed, those partitions get an abort marker from a transaction of their own.

use rdkafka::Offset;
use rdkafka::error::KafkaError;

use super::client::outage;
use super::cluster::{Shapes, settle};
use super::native::Batch;
use super::sink::Sink;
use super::state::{StateTopic, closes_transaction};
use super::view::View;
use crate::config::Settings;
use crate::failure::Failure;

/// `names` are the sink's topics, with the state topic last.
pub fn abort(
    settings: &Settings,
    sink: &Sink,
    state: &StateTopic,
    names: &[String],
    shapes: &Shapes,
) -> Result<(), Failure> {
    let of_topic =
        |(index, name): (usize, &String)| (0..shapes[name].partitions).map(move |partition| (index, partition));
    let places: Vec<(usize, usize)> = names.iter().enumerate().flat_map(of_topic).collect();
    let partitions: Vec<_> = places.iter().map(|&(index, partition)| (&*names[index], partition as i32)).collect();
    let find = || -> Result<Vec<(usize, usize)>, KafkaError> {
        let view = |isolation| View::open(settings, &state.name, isolation);
        let (all, committed) = (view("read_uncommitted")?, view("read_committed")?);
        let (ends, stable_ends) =
            (all.offsets_at(&partitions, Offset::End)?, committed.offsets_at(&partitions, Offset::End)?);
        let open: Vec<_> = (0..places.len()).filter(|&at| stable_ends[at] < ends[at]).map(|at| places[at]).collect();
        let (own, named) = ((state.index, state.partition), (&*state.name, state.partition as i32));
        let state_end = places.iter().position(|&place| place == own).and_then(|at| ends[at]).unwrap_or(0);
        if open.is_empty() || state_end == 0 {
            return Ok(Vec::new());
        }
        // A transaction with its checkpoint is whole. If no marker has undone it, the commits to come make it good.
        let last = all.last_record(named, state_end)?;
        let is_whole = last.as_ref().is_none_or(|(_, key)| closes_transaction(key));
        let stands = is_whole && (open.contains(&own) || committed.last_record(named, state_end)? == last);
        Ok(if stands { Vec::new() } else { open })
    };
    let open = settle(|| find().map_err(outage("look for transactions that were left open")))?;
    if open.is_empty() {
        return Ok(());
    }
    tracing::debug!(partitions = open.len(), "aborting what may have been left open");
    sink.begin()?;
    for (topic, partition) in open {
        // Only a record brings a partition into a transaction.
        let mut batch = Batch::default();
        batch.push(b"_abort", None);
        sink.send_batch(topic, partition, batch)?;
    }
    sink.abort()
}
