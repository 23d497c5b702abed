//! The Kafka edge: reading input, writing outputs in transactions, and keeping a task's state in a topic.

mod access;
mod client;
mod cluster;
mod hanging;
mod inbox;
mod inspect;
mod native;
mod sink;
mod source;
mod start;
mod state;
mod task;
mod view;

pub use access::{check_access, security_settings};
pub use cluster::{Cluster, Inputs};
pub use inspect::{Found, Inspector};
pub use sink::Feeder;
pub use source::Source;
pub use start::first_offsets;
pub use task::Task;
