//! The PostgreSQL edge. A rule's rows, dead letters and offsets commit in one transaction, which also checks that the
//! offsets it replaces are the ones this writer read. That fences a stale writer with no two-phase commit.

mod arrays;
mod catalogue;
mod chunks;
mod connect;
mod copy;
mod facts;
mod read;
mod rules;
mod statements;
mod targets;
mod transaction;

pub use connect::{Database, check_url, url};
pub use targets::{Reached, Status, Target};
