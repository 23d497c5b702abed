//! The Kafka edge: reading input, writing outputs in transactions, and keeping a task's state in a topic.

mod access;
mod cadence;
mod client;
mod cluster;
mod fetcher;
mod hanging;
pub mod inbox;
mod inspect;
pub mod lease;
mod native;
mod rerun;
mod reshard;
mod resume;
pub mod scan;
mod seat;
mod sink;
mod source;
mod start;
mod state;
mod task;
mod view;

pub use access::{check_access, security_settings};
pub use cluster::{Cluster, Inputs};
pub use inspect::{Found, Inspector};
pub use native::exit_at_once;
pub use rerun::Rerun;
pub use reshard::Reshard;
pub use resume::AWAITING_CLAIM;
pub use sink::Feeder;
pub use source::Source;
pub use start::{first_offsets, locate};
pub use task::Task;

use crate::config::Settings;
use crate::shard::{Partitioner, Shard};

/// The first of the logs' shards.
pub fn log_shards(settings: &Settings) -> Shard {
    let place = match settings.logs.partitioner {
        Partitioner::Murmur2 => native::java_partition,
        Partitioner::Crc32 => native::crc32_partition,
    };
    Shard { index: 0, count: settings.shards(), place }
}
