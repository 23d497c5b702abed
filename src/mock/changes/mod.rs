//! Database changes: a snapshot of the dimensions, then stories that keep the tables consistent with each other.

mod basket;
mod catalog;
mod maxwell;
mod order;
mod row;
mod shop;
#[cfg(test)]
mod tests;

use self::maxwell::Database;
use self::order::Ending;
use self::shop::Shop;
use super::day::Day;
use super::{Mocked, Plan, timeline};

#[derive(Clone, Copy)]
enum Plot {
    Favor,
    Cart,
    Coupon,
    Registration,
    LevelChange,
    PriceChange,
    BrandTrial,
    Order(Ending),
}

/// Plots are dealt from a shuffled deck, not drawn one by one, so that a short run has them all.
const DECK: [(Plot, usize); 11] = [
    (Plot::Favor, 12),
    (Plot::Cart, 16),
    (Plot::Coupon, 5),
    (Plot::Registration, 6),
    (Plot::LevelChange, 6),
    (Plot::PriceChange, 2),
    (Plot::BrandTrial, 1),
    (Plot::Order(Ending::Cancelled), 2),
    (Plot::Order(Ending::Paid), 5),
    (Plot::Order(Ending::Reviewed), 3),
    (Plot::Order(Ending::Refunded), 2),
];

/// No story has more changes than this. With less room left, stories of one change fill the count.
const LONGEST_STORY: u64 = 40;

pub fn generate(plan: &Plan) -> impl Iterator<Item = Mocked> + use<> {
    let day = Day::new(plan.day, &plan.zone);
    let mut database = Database::new(plan, day);
    let mut shop = Shop::open(&mut database);
    let snapshot: Vec<_> = (0..plan.count).zip(database.story.drain(..)).map(|(_, (_, record))| record).collect();

    let mut deck = Vec::new();
    let live = timeline::interleave(day, plan.count - snapshot.len() as u64, move |now, room, story| {
        if deck.is_empty() {
            deck.extend(DECK.into_iter().flat_map(|(plot, copies)| std::iter::repeat_n(plot, copies)));
            database.rng.shuffle(&mut deck);
        }
        database.set_clock(now.div_euclid(1_000));
        match deck.pop().filter(|_| room >= LONGEST_STORY).unwrap_or(Plot::Favor) {
            Plot::Favor => shop.favor(&mut database),
            Plot::Cart => shop.fill_cart(&mut database),
            Plot::Coupon => shop.hand_out_coupon(&mut database),
            Plot::Registration => shop.register(&mut database),
            Plot::LevelChange => shop.change_level(&mut database),
            Plot::PriceChange => shop.change_price(&mut database),
            Plot::BrandTrial => shop.replace_trial_brand(&mut database),
            Plot::Order(ending) => order::tell(&mut database, &shop, ending),
        }
        database.commit();
        story.append(&mut database.story);
    });
    snapshot.into_iter().chain(live)
}
