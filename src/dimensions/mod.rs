//! Decides what changes do to dimension tables, once, for every database. The result does not depend on where
//! batches are cut.
//!
//! `intake` stages changes in a `batch` for each rule; `memory` drops those that were sent before; `shape` grows
//! the table and `fit` suits the values to it; `plan` turns what is left into set-based writes.

pub mod batch;
pub(crate) mod explain;
pub mod fit;
pub(crate) mod import;
pub mod intake;
pub mod memory;
pub mod plan;
pub(crate) mod resend;
pub mod rows;
mod rule;
mod rulebook;
pub mod shape;
pub mod stage;
pub mod state;

pub use rule::{OnDelete, Rule};
pub use rulebook::{RuleRow, Settings};
