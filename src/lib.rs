//! terrace turns the raw layer of a real-time warehouse into its detail and dimension layers, exactly once.
//!
//! `logs`, `facts` and `dimensions` are the pure middle: records in, effects out. `daemon` runs them between `kafka`
//! and `postgres`; `replay` runs the same code between files and `sqlite`.

mod admin;
mod changes;
pub mod cli;
pub mod config;
mod counts;
mod daemon;
mod dead_letter;
mod diff;
pub mod dimensions;
mod erasure;
mod error;
mod explanation;
mod export;
mod expression;
mod facts;
mod fail_point;
pub mod failure;
mod fill_files;
#[cfg(test)]
mod fuzz;
mod gate;
mod json;
mod kafka;
mod logs;
mod merge;
pub mod mock;
mod order;
mod outbox;
mod pipeline;
pub mod postgres;
pub mod progress;
pub mod record;
mod refusal;
mod replay;
pub mod shard;
mod sources;
pub mod sqlite;
pub mod store;
mod suggest;
mod tolerance;
mod value;
mod versioned;
mod watermark;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
