//! Named steps at which a debug build dies on request, as if killed: `TERRACE_FAIL_AT=state_written:3` dies the third
//! time that any task gets there. A release build has none.

use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Point {
    /// Earlier producers are fenced.
    Fenced,
    /// The restore's barrier is committed.
    Barrier,
    /// The state is read, and nothing has been written since.
    Restored,
    /// A transaction has its first record.
    Begun,
    /// Outputs and state are acknowledged, but not the checkpoint.
    StateWritten,
    /// The checkpoint is acknowledged, but not committed.
    CheckpointWritten,
    /// The transaction is committed, but the group's offsets are not.
    Committed,
    /// A dimension's batch is committed, and its reader does not know yet.
    TableCommitted,
}

pub fn reach(point: Point) {
    static REACHED: AtomicU64 = AtomicU64::new(0);
    let Some(asked) = cfg!(debug_assertions).then(|| std::env::var("TERRACE_FAIL_AT").ok()).flatten() else { return };
    let (name, nth) = asked.split_once(':').unwrap_or((&asked, "1"));
    if clap::ValueEnum::from_str(name, true) == Ok(point)
        && nth.parse() == Ok(REACHED.fetch_add(1, Ordering::Relaxed) + 1)
    {
        crate::kafka::exit_at_once(137);
    }
}
