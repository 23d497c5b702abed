//! The PostgreSQL edge. A rule's rows, dead letters and offsets commit in one transaction, which also checks that the
//! offsets it replaces are the ones this writer read. That fences a stale writer with no two-phase commit.

mod address;
mod arrays;
mod catalogue;
mod chunks;
mod connect;
mod copy;
mod erase;
mod errors;
mod facts;
mod import;
mod letters;
mod migrate;
mod owner;
mod read;
mod rebuild;
mod rights;
mod rules;
mod snapshot;
mod statements;
mod targets;
mod transaction;

pub use address::Address;
pub use connect::{Database, url};
pub use import::QueryRows;
pub use owner::FirstRun;
pub use snapshot::Snapshot;
pub use targets::{Reached, Status, Target};
pub(crate) use transaction::Transaction;
