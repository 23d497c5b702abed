//! However the same changes reach the facts, the same facts come out.

use std::collections::{BTreeSet, VecDeque};

use fastrand::Rng;

use super::shop::Shop;
use crate::mock::{self, Plan};
use crate::pipeline::LaneStatus;

/// Mock changes with log positions.
fn changes(seed: u64, count: u64) -> Vec<String> {
    let plan = Plan { seed, day: jiff::civil::date(2024, 6, 14), zone: jiff::tz::TimeZone::UTC, count };
    let positioned = |(change, offset): (mock::Mocked, u32)| {
        change.value.replacen(r#","xid""#, &format!(r#","position":"mysql-bin.000001:{offset}","xid""#), 1)
    };
    mock::changes(&plan).zip(4..).map(positioned).collect()
}

fn facts(mut shop: Shop) -> Vec<(String, String)> {
    shop.finish();
    let mut facts = shop.take_all();
    facts.sort();
    facts
}

fn undisturbed(changes: &[String]) -> Vec<(String, String)> {
    let mut shop = Shop::new("");
    changes.iter().for_each(|change| shop.send(0, change));
    let facts = facts(shop);
    let topics: BTreeSet<_> = facts.iter().map(|(topic, _)| &**topic).collect();
    assert!(topics.len() == 12 && !topics.contains("terrace_dead_letters"), "{topics:?}");
    facts
}

#[test]
fn partitioning_batch_cuts_restarts_and_resends_alter_no_fact() {
    for seed in 0..12 {
        let (changes, mut random) = (changes(seed, 2_500), Rng::with_seed(seed));
        let mut lanes = vec![VecDeque::new(); random.usize(1..6)];
        let by_table = |change: &str| change.split('"').nth(7).unwrap().bytes().map(usize::from).sum::<usize>();
        let (count, mut next) = (lanes.len(), 0);
        while let Some(change) = changes.get(next) {
            lanes[if seed % 2 == 0 { by_table(change) % count } else { random.usize(..count) }].push_back(change);
            next = if random.u32(..200) == 0 { next.saturating_sub(random.usize(..80)) } else { next + 1 };
        }
        let mut shop = Shop::with("", count, Vec::new(), Default::default());
        while lanes.iter().any(|lane| !lane.is_empty()) {
            let (lane, burst) = (random.usize(..count), if random.u32(..30) == 0 { 500 } else { random.usize(..40) });
            (0..burst).map_while(|_| lanes[lane].pop_front()).for_each(|change| shop.send(lane, change));
            let status = |lane: &VecDeque<_>| if lane.is_empty() { LaneStatus::CaughtUp } else { LaneStatus::Behind };
            match random.u32(..8) {
                0 => shop.restart(),
                1 | 2 => shop.driver.commit(),
                3 => shop.tick(&lanes.iter().map(status).collect::<Vec<_>>()),
                _ => {}
            }
        }
        assert!(facts(shop) == undisturbed(&changes), "seed {seed}");
    }
}

#[test]
fn silence_between_transactions_alters_no_fact() {
    for seed in 0..6 {
        let (changes, mut random, mut shop) = (changes(seed, 2_500), Rng::with_seed(seed), Shop::new(""));
        for change in &changes {
            shop.send(0, change);
            if change.contains(r#""commit":true"#) && random.bool() {
                shop.fall_silent();
            }
            if random.u32(..100) == 0 {
                shop.restart();
            }
        }
        assert!(facts(shop) == undisturbed(&changes), "seed {seed}");
    }
}

#[test]
fn state_does_not_grow_with_the_input() {
    let (mut shop, mut sizes) = (Shop::new("facts.remember_changes = 200"), Vec::new());
    for slice in changes(1, 20_000).chunks(200) {
        slice.iter().for_each(|change| shop.send(0, change));
        shop.driver.commit();
        sizes.push(shop.driver.state.values().map(Vec::len).sum::<usize>());
    }
    let largest = |sizes: &[usize]| sizes.iter().copied().max().unwrap();
    assert!(largest(&sizes[20..]) < 2 * largest(&sizes[..20]), "{sizes:?}");
}
