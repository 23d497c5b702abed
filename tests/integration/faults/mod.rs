//! Whatever fails, and whenever, readers find exactly what an undisturbed run gives.

mod load;
mod outages;
mod results;
mod stops;
mod storm;

use storm::Fault::{self, *};
use storm::{CODECS, PIPELINES, STEPS, Storm};

use crate::harness::Site;

#[test]
fn kills_at_every_step_lose_and_double_nothing() {
    let others = [Kill, KillWhileStarting, DeleteGroupOffsets, ForeignTransaction, Kill, Terminate, RestoreBackup];
    let faults = STEPS.map(DieAt).into_iter().chain(CODECS.map(AbortedInput)).chain(others);
    Storm::new(Site::new(""), 1).endure(faults);
}

#[test]
fn standbys_take_over_and_shards_are_dealt_anew_under_load() {
    Storm::new(Site::new(""), 2).endure([RollingRestart, Reshard, RollingRestart, Reshard]);
}

/// With `TERRACE_FAULTS`, this is the long form that `scripts/faults` runs.
#[test]
fn failing_servers_are_waited_out() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let seed = number("TERRACE_FAULT_SEED").unwrap_or(3);
    let quick = [CutKafkaCommit, CutPostgresCommit, FreezeOwner, ChangePassword, FillPostgres, CrashCoordinator];
    let faults = number("TERRACE_FAULTS").map_or(quick.into(), |count| drawn(seed, count as usize));
    Storm::new(Site::alone(""), seed).behind_proxies().endure(faults);
}

/// Deals from a shuffled deck of 125. Faults that take long to pass are few, and even and odd seeds share the slowest.
fn drawn(seed: u64, count: usize) -> Vec<Fault> {
    let slowest = [
        [KillOwner, FreezeBroker, CrashLeader, FillPostgres],
        [RollingRestart, FreezeOwner, CrashCoordinator, CrashPostgres],
    ];
    let mut deck = Vec::new();
    for (copies, faults) in [
        (8, &STEPS.map(DieAt)[..]),
        (10, &PIPELINES.map(KillPipeline)),
        (9, &[KillWhileStarting]),
        (2, &[Kill, CutKafkaCommit, CutPostgresCommit, Reshard]),
        (1, &CODECS.map(AbortedInput)),
        (1, &[Terminate, ForeignTransaction, DeleteGroupOffsets, RestoreBackup, ChangePassword]),
        (1, &slowest[seed as usize % 2]),
    ] {
        deck.extend(faults.repeat(copies));
    }
    let mut random = fastrand::Rng::with_seed(seed);
    let shuffled = || {
        random.shuffle(&mut deck);
        deck.clone()
    };
    std::iter::repeat_with(shuffled).flatten().take(count).collect()
}
