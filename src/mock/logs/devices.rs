//! The devices, and what each claims about being new. A device's id and traits depend on neither seed nor day.

use fastrand::Rng;

use super::MAX_DELAY_MS;
use crate::mock::day::Day;
use crate::mock::object::Object;
use crate::mock::{chance, goods, pick};

const LOGS_PER_DEVICE: u64 = 10;
const MAX_DEVICES: u64 = 1 << 24;

/// A claim changes only after this much silence, so that no order of arrival can change what the right flag is.
const REST_MS: i64 = 2 * MAX_DELAY_MS + 1_000;

/// Brand, model, system and the store that the app came from.
const PHONES: [(&str, &str, &str, &str); 6] = [
    ("iPhone", "iPhone 13", "iOS 15.3.1", "Appstore"),
    ("iPhone", "iPhone 15", "iOS 17.4", "Appstore"),
    ("Xiaomi", "Xiaomi 13", "Android 13.0", "xiaomi"),
    ("Huawei", "Huawei Mate 30", "Android 10.0", "huawei"),
    ("OPPO", "OPPO Reno8", "Android 12.0", "oppo"),
    ("vivo", "vivo x90", "Android 13.0", "wandoujia"),
];
const VERSIONS: [&str; 6] = ["v2.1.134", "v2.1.134", "v2.1.134", "v2.1.132", "v2.1.111", "v2.0.1"];

/// A device during one visit.
pub struct Device {
    number: usize,
    pub id: String,
    /// The `common` object of its logs.
    pub common: String,
}

#[derive(Clone, Copy, Default)]
struct History {
    /// Milliseconds into the day; zero until the first visit.
    rested_at: u32,
    says_new: bool,
}

pub struct Devices {
    day: Day,
    histories: Vec<History>,
}

impl Devices {
    pub fn new(day: Day, logs: u64) -> Self {
        Self { day, histories: vec![History::default(); (logs / LOGS_PER_DEVICE).clamp(1, MAX_DEVICES) as usize] }
    }

    pub fn arrive(&mut self, rng: &mut Rng, now: i64) -> Device {
        let is_rested = |history: &History| self.day.start + i64::from(history.rested_at) <= now;
        let mut draws = std::iter::repeat_with(|| rng.u32(..self.histories.len() as u32) as usize).take(16);
        let number = draws.find(|number| is_rested(&self.histories[*number])).unwrap_or(0);
        let history = &mut self.histories[number];
        if history.rested_at == 0 {
            history.says_new = chance(rng, 20);
        } else if is_rested(history) {
            // A cleared cache: the claim that the pipeline has to repair.
            history.says_new |= chance(rng, 12);
        }
        Device::new(number, history.says_new, rng.u128(..))
    }

    pub fn leave(&mut self, device: &Device, at: i64) {
        let history = &mut self.histories[device.number];
        history.rested_at = history.rested_at.max((at + REST_MS - self.day.start) as u32);
    }
}

impl Device {
    fn new(number: usize, says_new: bool, session: u128) -> Self {
        let id = format!("mid_{}", number + 1);
        let mut traits = Rng::with_seed(number as u64);
        let (brand, model, system, channel) = pick(&mut traits, &PHONES);
        let user = traits.i64(1..=goods::USERS);
        let common = Object::render(200, |common| {
            common.digits("ar", goods::province_of(user)).text("ba", brand).text("ch", channel);
            common.digits("is_new", says_new.into()).text("md", model).text("mid", &id).text("os", system);
            common.text("sid", &format!("{session:032x}"));
            if chance(&mut traits, 85) {
                common.digits("uid", user);
            }
            common.text("vc", pick(&mut traits, &VERSIONS));
        });
        Self { number, id, common }
    }
}
