//! Unique visitors, bounces and windows, by the logs' own time. Pages wait until the watermark passes them and are
//! then taken in order of time, so each result is final when it is written. A log that cannot count goes to the late
//! topic. All that waits is saved with each commit.

mod coverage;
mod dealing;
mod event;
mod guard;
mod journal;
mod pages;
mod results;
mod settings;
#[cfg(test)]
mod tests;
mod timeline;
mod visitors;
mod windows;

pub use coverage::{GAP_TAG, Gap};
use event::{Event, Kind, Parts};
use guard::{Guard, Timing};
use pages::Pages;
use results::Results;
pub use settings::Settings;
use visitors::Visitors;
use windows::Windows;

use super::Logs;
use super::devices::{Known, SharedDevices, VISIT_DAYS};
use super::layout::{Layout, Spans};
use crate::config::{self, Fault};
use crate::counts::Counter;
use crate::outbox::{Held, Outbox};
use crate::pipeline::{Pipeline, Put, Tick, UnreadableState};
use crate::record::{Origin, Record};
use crate::shard::Shard;
use crate::watermark::{self, Policy, Reading, Watermark};

/// The first bytes of its state keys. While it is off they are left as they are.
pub const TAGS: [u8; 5] = [watermark::TAG, coverage::TAG, journal::TAG, visitors::TAG, windows::TAG];

/// A log that has been split.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    /// With its flag repaired.
    pub text: &'a [u8],
    pub spans: &'a Spans,
    pub device: &'a [u8],
    pub clock: u32,
    pub time: i64,
    pub lane: usize,
    pub arrived: Option<i64>,
    pub is_muted: bool,
}

impl<'a> From<&Seen<'a>> for Parts<'a> {
    fn from(&Seen { text, device, is_muted, .. }: &Seen<'a>) -> Self {
        Self { device, log: text, is_muted, ..Self::default() }
    }
}

pub struct EventTime {
    pub watermark: Watermark,
    guard: Guard,
    pages: Pages,
    results: Results,
    late_topic: usize,
    /// The settings that decide what a window's rows mean.
    definition: String,
}

impl EventTime {
    pub fn new(
        all: &config::Settings,
        outputs: &[String],
        layout: &mut Layout,
        (shard, devices): (Shard, &SharedDevices),
    ) -> Result<Option<Self>, Fault> {
        let settings = &all.logs.event_time;
        let Some(late_topic) = outputs.iter().position(|topic| settings.enabled && *topic == *settings.late_topic)
        else {
            return Ok(None);
        };
        if settings.visitors.days.get() >= VISIT_DAYS {
            return Err(Fault::new("visitors.days", format!("at most {} days are kept", VISIT_DAYS - 1)));
        }
        let (pages, windows) = (Pages::new(&all.logs, layout)?, &settings.windows);
        let paths: Vec<&str> = windows.group_by.iter().map(|path| &*path.0).collect();
        let duration = windows.duration.as_ref().map(|path| &path.0);
        Ok(Some(Self {
            watermark: Watermark::new(Policy {
                disorder: settings.disorder.millis(),
                idle_after: settings.idle_after.millis(),
                runs_on: settings.run_on_when_idle,
            }),
            guard: Guard::new(settings),
            results: Results::new(
                all,
                outputs,
                Visitors::new(devices.clone()),
                Windows::new(windows, shard, &pages.others()),
            ),
            pages,
            late_topic,
            definition: serde_json::json!([windows.enabled, windows.size.millis(), paths, duration]).to_string(),
        }))
    }

    #[inline]
    pub fn take(&mut self, seen: &Seen, outbox: &mut Outbox) {
        let Seen { lane, clock, time, arrived, .. } = *seen;
        let (is_late, kind) = (time <= self.watermark.get(), self.pages.kind(seen));
        self.watermark.observe(Reading { lane, clock, time, arrived });
        self.results.coverage.check(time, self.guard.max_ahead);
        if is_late {
            self.write_late("behind", seen.into(), outbox);
            if kind == Kind::Entry {
                self.results.visit(time, &self.pages.parts(seen, kind, &mut outbox.counts), outbox);
            }
        } else {
            self.hold(seen, kind, outbox);
            self.expel_far_ahead(seen, outbox);
        }
        self.results.advance(self.watermark.get(), outbox);
        if self.guard.is_short(self.results.timeline.weight()) {
            self.hurry(outbox);
        }
    }

    #[inline]
    fn hold(&mut self, seen: &Seen, kind: Kind, outbox: &mut Outbox) {
        let log = match self.guard.timing(seen, &self.watermark) {
            Timing::FarAhead => return self.write_late("ahead", seen.into(), outbox),
            Timing::Believable if kind == Kind::Other => return,
            Timing::Believable => &[],
            Timing::InDoubt => seen.text,
        };
        let event = Event::new(Parts { log, lane: seen.lane, ..self.pages.parts(seen, kind, &mut outbox.counts) });
        if !self.guard.has_room(seen, event.weight(), self.results.timeline.weight(), &self.watermark) {
            return self.write_late("no_room", seen.into(), outbox);
        }
        let turn = self.results.timeline.hold(seen.time, kind, event);
        if !log.is_empty() {
            self.guard.accuse(turn, seen.lane, self.watermark.get());
        }
    }

    #[inline]
    fn expel_far_ahead(&mut self, seen: &Seen, outbox: &mut Outbox) {
        for turn in self.guard.hear(seen, &self.watermark) {
            let Some(event) = self.results.timeline.withdraw(turn) else { continue };
            self.write_late("ahead", event.parts(), outbox);
            self.results.timeline.let_go(event);
        }
    }

    /// Frees memory by not waiting for the slowest partition, as far as the devices that were heard have come.
    #[cold]
    fn hurry(&mut self, outbox: &mut Outbox) {
        let present = self.watermark.vouched();
        while self.guard.is_short(self.results.timeline.weight())
            && let Some(due) = self.results.next_due().filter(|due| (self.watermark.get() + 1..=present).contains(due))
        {
            outbox.counts.one(Counter::EventTime, "watermark_hurried");
            self.watermark.advance_to(due);
            self.results.advance(due, outbox);
        }
    }

    fn write_late(&self, cause: &'static str, Parts { device, log, is_muted, .. }: Parts, outbox: &mut Outbox) {
        if !is_muted {
            outbox.counts.one(Counter::Late, cause);
            write(self.late_topic, device, log, outbox);
        }
    }

    /// `gap` is the highest time of the logs that went by while event time was off.
    pub fn open(&mut self, lanes: &[String], gap: Option<i64>) {
        self.watermark.open(lanes);
        self.guard.open(lanes.len());
        let (watermark, Results { timeline, coverage, .. }) = (self.watermark.get(), &mut self.results);
        timeline.open(watermark).into_iter().for_each(|(turn, lane)| self.guard.accuse(turn, lane, watermark));
        coverage.open(&self.definition, gap, timeline.last_waiting().unwrap_or(watermark));
        self.results.resume(watermark);
    }

    pub fn tick(&mut self, tick: Tick, outbox: &mut Outbox) -> bool {
        let has_moved = self.watermark.tick(tick);
        self.results.advance(self.watermark.get(), outbox);
        has_moved
    }

    pub fn finish(&mut self, outbox: &mut Outbox) {
        self.watermark.finish();
        self.results.advance(self.watermark.get(), outbox);
    }

    /// Roughly the memory of the logs that wait.
    pub fn bytes(&self) -> usize {
        self.results.timeline.weight()
    }

    /// Takes a device that is no longer known out of the stored visitors. `known` is what was known of it.
    pub fn forget_visits(&mut self, known: Known) {
        visitors::visits(known).for_each(|day| self.results.visitors.list_again(day));
    }

    /// The first day that has visitors.
    pub fn first_day(&self) -> Option<i32> {
        self.results.visitors.first_day()
    }

    /// Says whether a day of visitors has been let go.
    pub fn save(&mut self, put: &mut Put) -> bool {
        self.watermark.save(put);
        self.results.coverage.save(put);
        self.results.timeline.save(put);
        self.results.windows.save(put);
        self.results.visitors.save(put)
    }

    pub fn restore(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), UnreadableState> {
        match key {
            [watermark::TAG, name @ ..] => self.watermark.restore(name, value),
            [coverage::TAG] => self.results.coverage.restore(value),
            [journal::TAG, key @ ..] => self.results.timeline.journal.restore(key, value),
            [visitors::TAG, key @ ..] => self.results.visitors.restore(key, value),
            [windows::TAG, key @ ..] => self.results.windows.restore(key, value),
            _ => Err(UnreadableState),
        }
    }
}

/// An output that its topic would refuse becomes a dead letter, which holds it whole.
fn write(topic: usize, key: &[u8], value: &[u8], outbox: &mut Outbox) {
    let written = outbox.all_or_nothing(|draft| {
        let key = draft.hold(key);
        draft.write(topic, &key, &Held::default(), |out| {
            out.extend_from_slice(value);
            Ok(())
        })
    });
    if let Err(refusal) = written {
        let name = outbox.topics()[topic].name.clone();
        let origin = Origin::Kafka { topic: &name, partition: -1, offset: -1 };
        outbox.dead_letter(&Record { origin, lane: 0, timestamp: None, value: Some(value) }, Logs::NAME, &refusal);
    }
}
