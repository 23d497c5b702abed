//! App logs: visits by a fixed population of devices, with a little dirt between them.

mod devices;
mod dirt;
#[cfg(test)]
mod tests;
mod visit;

use self::devices::Devices;
use self::dirt::Dirt;
use self::visit::Visit;
use super::day::Day;
use super::{Mocked, Plan, timeline};

/// How long a record can be on its way. It stays under the 2 s of disorder that the pipeline allows by default.
const MAX_DELAY_MS: i64 = 1_900;

pub fn generate(plan: &Plan) -> impl Iterator<Item = Mocked> + use<> {
    let day = Day::new(plan.day, &plan.zone);
    let mut rng = plan.rng();
    let mut devices = Devices::new(day, plan.count);
    let mut dirt = Dirt::new(&mut rng);
    timeline::interleave(day, plan.count, move |now, _, story| {
        let device = devices.arrive(&mut rng, now);
        let left_at = Visit { rng: &mut rng, device: &device, story, now, day }.tell();
        devices.leave(&device, left_at);
        if let Some(value) = dirt.after(&mut rng, story.len(), &device, now) {
            story.push((now, Mocked { key: device.id, value }));
        }
        for (due, _) in story {
            *due += rng.i64(0..MAX_DELAY_MS);
        }
    })
}
