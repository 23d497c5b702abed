//! A day of a made-up shop: its app logs and its database changes. The same plan gives the same bytes.
//! Records are made as they are asked for, so only the visits and orders that are under way are held in memory.

mod changes;
mod day;
mod goods;
mod logs;
mod object;
#[cfg(test)]
mod tests;
mod timeline;

#[derive(Clone, Debug)]
pub struct Plan {
    pub seed: u64,
    pub day: jiff::civil::Date,
    pub zone: jiff::tz::TimeZone,
    pub count: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mocked {
    /// The Kafka key.
    pub key: String,
    /// One line of JSON, or for a dirty log one line of something else.
    pub value: String,
}

/// Exactly `plan.count` app logs, keyed by device and out of order by under 2 s. One in a thousand is dirty.
pub fn logs(plan: &Plan) -> impl Iterator<Item = Mocked> + use<> {
    logs::generate(plan)
}

/// Exactly `plan.count` Maxwell changes: a bootstrap of every dimension, then live traffic with whole orders only.
pub fn changes(plan: &Plan) -> impl Iterator<Item = Mocked> + use<> {
    changes::generate(plan)
}

impl Plan {
    /// Takes the day into account, so that one seed does not give every day the same traffic.
    fn rng(&self) -> fastrand::Rng {
        fastrand::Rng::with_seed(fastrand::Rng::with_seed(self.seed).u64(..) ^ day::number(self.day).cast_unsigned())
    }
}

/// One of a list of constants, which is never empty.
fn pick<T: Copy, const N: usize>(rng: &mut fastrand::Rng, choices: &[T; N]) -> T {
    choices[rng.u32(..N as u32) as usize]
}

fn chance(rng: &mut fastrand::Rng, percent: u32) -> bool {
    rng.u32(..100) < percent
}
