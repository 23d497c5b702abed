//! Validates app logs, repairs their new-user flag and splits them. Each log is read once, and ends as its outputs
//! or as one dead letter.

mod dealing;
mod devices;
mod erased;
mod event_time;
mod explain;
mod first_days;
mod layout;
mod orders;
mod route;
mod settings;
#[cfg(test)]
mod tests;
mod time;
mod validate;

use devices::{Devices, SharedDevices};
pub use devices::{MAX_DEVICE_BYTES, hash_of as device_hash};
use event_time::{EventTime, Gap, Seen};
use first_days::FirstDays;
use layout::{Field, Layout};
use route::Route;
pub use settings::Settings;
use settings::{Path, TimeUnit};
pub use time::Calendar;
use validate::Log;

use crate::config::{self, Fault};
use crate::counts::Counter;
use crate::merge::Stamp;
use crate::order::Order;
use crate::outbox::Outbox;
use crate::pipeline::{Gauges, Pace, Pipeline, Put, Tick, UnreadableState};
use crate::record::Record;
use crate::refusal::Refusal;
use crate::shard::Shard;

pub struct Logs {
    layout: Layout,
    device: Field,
    time: Field,
    time_unit: TimeUnit,
    is_new: Option<Field>,
    routes: Vec<Route>,
    outputs: Vec<String>,
    calendar: Calendar,
    shard: Shard,
    /// What shows that logs are not in their devices' partitions.
    misplaced: Option<String>,
    devices: SharedDevices,
    first_days: FirstDays,
    /// The devices that were erased since the last save.
    newly_erased: Vec<u64>,
    repaired: Vec<u8>,
    event_time: Option<EventTime>,
    gap: Gap,
}

impl Logs {
    pub fn new(settings: &config::Settings) -> Result<Self, Fault> {
        Self::for_shard(settings, Shard::WHOLE)
    }

    pub fn for_shard(settings: &config::Settings, shard: Shard) -> Result<Self, Fault> {
        let Settings { fields, routes, forget_devices_after, .. } = &settings.logs;
        if forget_devices_after.is_some_and(|period| period.0 < std::time::Duration::from_hours(30 * 24)) {
            return Err(Fault::new("forget_devices_after", "a device that is forgotten can claim to be new again")
                .remedy("use 30d or more"));
        }
        let devices = SharedDevices::default();
        let mut layout = Layout::new();
        let mut needed = |path: &Option<Path>, key: &str| match path {
            Some(path) => Ok(layout.field(path)),
            // With no routes nothing reads logs, so no layout is needed.
            None if routes.is_empty() => Ok(layout.field(&Path(key.into()))),
            None => Err(Fault::new(
                format!("fields.{key}"),
                format!("without the preset, terrace must be told where a log's {key} is"),
            )),
        };
        let (device, time) = (needed(&fields.device, "device")?, needed(&fields.time, "time")?);
        let is_new = fields.is_new.as_ref().map(|path| layout.field(path));
        let mut outputs: Vec<String> = settings.logs.outputs().map(|(_, topic)| topic.to_string()).collect();
        outputs.sort_unstable();
        outputs.dedup();
        let route = |(name, route): (&String, &settings::Route)| {
            let topic = outputs.iter().position(|topic| route.enabled && *topic == *route.topic);
            Route::new(route, topic, &mut layout).map_err(|fault| fault.under(&format!("routes.{name}")))
        };
        let routes = routes.iter().map(route).collect::<Result<_, _>>()?;
        let event_time = EventTime::new(settings, &outputs, &mut layout, (shard, &devices))
            .map_err(|fault| fault.under("event_time"))?;
        Ok(Self {
            layout,
            device,
            time,
            time_unit: fields.time_unit,
            is_new,
            routes,
            outputs,
            calendar: Calendar::new(settings.time_zone.clone()),
            shard,
            misplaced: None,
            first_days: FirstDays::new(devices.clone(), *forget_devices_after),
            devices,
            newly_erased: Vec::new(),
            repaired: Vec::new(),
            event_time,
            gap: Gap::default(),
        })
    }

    fn split(&mut self, record: &Record, mut log: Log, outbox: &mut Outbox) {
        let bytes = record.value.unwrap_or_default();
        let device = log.device.id(bytes);
        if self.devices.borrow().is_erased(device) {
            self.event_time.iter_mut().for_each(|event_time| event_time.watermark.pass_over(log.clock));
            return outbox.counts.one(Counter::Skipped, "erased");
        }
        let mut text = &bytes[log.json.clone()];
        let mut is_repaired = false;
        if let Some(is_new) = self.is_new
            && self.first_days.is_false_claim(
                device,
                self.calendar.day(log.time),
                record.timestamp,
                log.denial.is_some(),
            )
            && let (Some(denial), Some(flag)) = (log.denial, log.spans.range(is_new))
        {
            self.repaired.clear();
            [&text[..flag.start], denial.as_bytes(), &text[flag.end..]]
                .iter()
                .for_each(|part| self.repaired.extend_from_slice(part));
            log.spans.shift(flag.end, denial.len() as i32 - flag.len() as i32);
            (text, is_repaired) = (&self.repaired, true);
        }
        let is_muted = !outbox.gate.phase(Self::NAME, record.origin).is_within();
        let written = outbox.all_or_nothing(|draft| {
            let key = draft.hold(device);
            let mut routes = self.routes.iter().filter(|route| !is_muted && route.matches(text, &log.spans));
            routes.try_for_each(|route| route.write(text, &log.spans, &key, draft))
        });
        match written {
            Ok(()) if is_muted => outbox.counts.one(Counter::Skipped, "muted"),
            Ok(()) if is_repaired => outbox.counts.one(Counter::Repaired, "is_new"),
            Ok(()) => {}
            Err(refusal) => {
                self.event_time.iter_mut().for_each(|event_time| event_time.watermark.pass_over(log.clock));
                return outbox.dead_letter(record, Self::NAME, &refusal);
            }
        }
        let (Log { spans, clock, time, .. }, lane, arrived) = (&log, record.lane, record.timestamp);
        match &mut self.event_time {
            Some(on) => {
                on.take(&Seen { text, spans, device, clock: *clock, time: *time, lane, arrived, is_muted }, outbox)
            }
            None => self.gap.extend_to(*time),
        }
    }
}

impl Pipeline for Logs {
    const NAME: &str = "logs";
    type Parsed = Result<Option<Log>, Refusal>;

    fn outputs(&self) -> Vec<&str> {
        self.outputs.iter().map(String::as_str).collect()
    }

    fn parse(&mut self, record: &Record) -> (Stamp, Self::Parsed) {
        let bytes = record.value.unwrap_or_default();
        let parsed = self.validate(bytes);
        let Ok(Some(log)) = &parsed else { return (Stamp::NONE, parsed) };
        if !self.shard.owns(log.device.id(bytes)) {
            self.misplaced
                .get_or_insert_with(|| format!("the log at {} is not in its device's partition", record.origin));
        }
        self.event_time.iter_mut().for_each(|event_time| event_time.watermark.foresee(log.clock));
        (Stamp::new(log.time, log.clock.into(), record.timestamp), parsed)
    }

    fn process(&mut self, record: &Record, parsed: Self::Parsed, outbox: &mut Outbox) {
        outbox.counts.one(Counter::Read, "");
        match parsed {
            Ok(Some(log)) => self.split(record, log, outbox),
            Ok(None) => outbox.counts.one(Counter::Skipped, "blank"),
            Err(refusal) => outbox.dead_letter(record, Self::NAME, &refusal),
        }
    }

    fn obey(&mut self, order: &Order, outbox: &mut Outbox) {
        self.carry_out(order, outbox);
    }

    fn keeps_time(&self) -> bool {
        self.event_time.is_some()
    }

    fn open(&mut self, lanes: &[String]) {
        // Until the state topic is compacted, its older records still name them.
        self.clear_erased();
        self.event_time.iter_mut().for_each(|event_time| event_time.open(lanes, self.gap.take()));
        self.free_devices();
        if self.has_foreign_devices() {
            self.misplaced = Some("the state was laid out for another logs.partitioner".into());
        }
    }

    fn pace(&self) -> Pace {
        match &self.misplaced {
            Some(sign) => Pace::Stop(format!(
                "{sign}, so shards would give wrong flags; check logs.partitioner, or set shards = 1 and run \
                 `terrace reshard`"
            )),
            None if self.devices.borrow().bytes() > Devices::MAX_BYTES => Pace::Stop(
                "one shard's devices take 15 GiB, which is its limit; raise shards and run `terrace reshard`".into(),
            ),
            None => Pace::Go,
        }
    }

    fn gauges(&self) -> Gauges {
        let (devices, event_time) = (self.devices.borrow(), self.event_time.as_ref());
        Gauges {
            state_bytes: devices.bytes() + event_time.map_or(0, EventTime::bytes),
            devices: Some(devices.len()),
            ..event_time.map(|event_time| event_time.watermark.gauges()).unwrap_or_default()
        }
    }

    fn tick(&mut self, tick: Tick, outbox: &mut Outbox) -> bool {
        self.event_time.as_mut().is_some_and(|event_time| event_time.tick(tick, outbox))
    }

    fn finish(&mut self, outbox: &mut Outbox) {
        self.event_time.iter_mut().for_each(|event_time| event_time.finish(outbox));
    }

    fn save(&mut self, put: &mut Put) {
        self.save_erased(put);
        self.gap.save(put);
        let has_expired = self.event_time.as_mut().is_some_and(|event_time| event_time.save(put));
        if self.first_days.save(put) || has_expired {
            self.free_devices();
        }
    }

    fn is_lasting(key: &[u8]) -> bool {
        matches!(key, [first_days::TAG | erased::TAG, ..])
    }

    fn restore(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), UnreadableState> {
        match key {
            [first_days::TAG, device @ ..] => self.first_days.restore(device, value),
            [erased::TAG, hash @ ..] => self.restore_erased(hash, value),
            [event_time::GAP_TAG] => self.gap.restore(value),
            [tag, ..] if event_time::TAGS.contains(tag) => {
                self.event_time.as_mut().map_or(Ok(()), |event_time| event_time.restore(key, value))
            }
            _ => Err(UnreadableState),
        }
    }
}
