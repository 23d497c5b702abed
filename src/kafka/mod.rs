//! The Kafka edge: reading input, writing outputs in transactions, and keeping a task's state in a topic.

mod client;
mod cluster;
mod native;
mod sink;
mod source;
mod state;
mod task;

pub use cluster::{Cluster, Inputs};
pub use sink::Feeder;
pub use source::Source;
pub use task::Task;
