//! Turns events, taken in order of time, into visitors, bounces and window rows.

use super::coverage::Coverage;
use super::event::{Event, Kind, Parts, Turn};
use super::timeline::Timeline;
use super::visitors::Visitors;
use super::windows::{Sums, Windows};
use super::{Settings, write};
use crate::config;
use crate::counts::Counter;
use crate::logs::time::{Calendar, PLAUSIBLE};
use crate::outbox::Outbox;

pub struct Results {
    pub timeline: Timeline,
    pub visitors: Visitors,
    pub windows: Windows,
    pub coverage: Coverage,
    /// Indexes among the outputs, for those that are on.
    visitor_topic: Option<usize>,
    bounce_topic: Option<usize>,
    window_topic: Option<usize>,
    timeout: i64,
    days: i32,
    calendar: Calendar,
    /// The watermark up to which all is done.
    reached: i64,
}

impl Results {
    pub fn new(all: &config::Settings, outputs: &[String], visitors_known: Visitors, windows_open: Windows) -> Self {
        let Settings { visitors, bounces, windows, .. } = &all.logs.event_time;
        let topic = |is_on: bool, name: &str| outputs.iter().position(|topic| is_on && topic == name);
        Self {
            timeline: Timeline::default(),
            visitors: visitors_known,
            windows: windows_open,
            coverage: Coverage::default(),
            visitor_topic: topic(visitors.enabled, &visitors.topic),
            bounce_topic: topic(bounces.enabled, &bounces.topic),
            window_topic: topic(windows.enabled, &windows.topic),
            timeout: bounces.timeout.millis(),
            days: visitors.days.get().try_into().unwrap_or(i32::MAX),
            calendar: Calendar::new(all.time_zone.clone()),
            reached: i64::MIN,
        }
    }

    /// When the next event is due, or the next entry times out.
    #[inline]
    pub fn next_due(&self) -> Option<i64> {
        self.timeline.first_waiting().into_iter().chain(self.next_timeout()).min()
    }

    #[inline]
    fn next_timeout(&self) -> Option<i64> {
        self.timeline.first_undecided().map(|time| time.saturating_add(self.timeout))
    }

    /// Writes all that the watermark makes final.
    #[inline]
    pub fn advance(&mut self, watermark: i64, outbox: &mut Outbox) {
        if watermark <= self.reached {
            return;
        }
        while let Some(due) = self.next_due().filter(|due| *due <= watermark) {
            self.close_windows(due - 1, outbox);
            if self.next_timeout() == Some(due) {
                self.timeline.decide_oldest().into_iter().for_each(|entry| self.bounce(entry, outbox));
            } else if let Some((turn, event)) = self.timeline.next_waiting() {
                self.take(turn, event, outbox);
            }
        }
        self.close_windows(watermark, outbox);
        self.resume(watermark);
    }

    /// Notes that all is done up to the watermark, and lets go of the days that are too long before it.
    pub fn resume(&mut self, watermark: i64) {
        self.reached = watermark;
        let today = self.calendar.day(watermark.clamp(PLAUSIBLE.start, PLAUSIBLE.end));
        let oldest = today.saturating_sub(self.days - 1);
        self.coverage.forget_days_before(oldest);
        self.visitors.expire_before(oldest);
    }

    #[inline]
    fn take(&mut self, turn: Turn, event: Event, outbox: &mut Outbox) {
        let parts = event.parts();
        let page = Sums { pages: 1, duration: parts.duration, ..Sums::default() };
        match turn.kind() {
            Kind::Entry => {
                self.timeline.decide(parts.device, turn.time).into_iter().for_each(|entry| self.bounce(entry, outbox));
                let visitors = self.visit(turn.time, &parts, outbox).into();
                self.sum(turn.time, &parts, Sums { entries: 1, visitors, ..page }, outbox);
                return self.timeline.leave_undecided(turn, event);
            }
            Kind::Page => {
                let followed = self.timeline.decide(parts.device, i64::MAX);
                followed.into_iter().for_each(|(_, entry)| self.timeline.let_go(entry));
                self.sum(turn.time, &parts, page, outbox);
            }
            Kind::Other => {}
            Kind::Summed => return self.timeline.leave_undecided(turn, event),
        }
        self.timeline.let_go(event);
    }

    /// Writes an entry if it is its device's first of a day that is still known, and says whether it was.
    pub fn visit(&mut self, time: i64, entry: &Parts, outbox: &mut Outbox) -> bool {
        let day = self.calendar.day(time);
        let is_first = self.coverage.has_day(day) && self.visitors.admit(day, entry.device);
        if let Some(topic) = self.visitor_topic.filter(|_| is_first && !entry.is_muted) {
            write(topic, entry.device, entry.page, outbox);
        }
        is_first
    }

    fn bounce(&mut self, (turn, entry): (Turn, Event), outbox: &mut Outbox) {
        let parts = entry.parts();
        self.sum(turn.time, &parts, Sums { bounces: 1, ..Sums::default() }, outbox);
        match self.bounce_topic.filter(|_| !parts.is_muted) {
            Some(topic) if self.coverage.has_bounce_at(turn.time) => write(topic, parts.device, parts.page, outbox),
            Some(_) => outbox.counts.one(Counter::EventTime, "bounces_withheld"),
            None => {}
        }
        self.timeline.let_go(entry);
    }

    #[inline]
    fn sum(&mut self, time: i64, page: &Parts, sums: Sums, outbox: &mut Outbox) {
        if self.window_topic.is_some() && !page.is_muted && !self.windows.add(time, page.group, sums) {
            outbox.counts.add(Counter::EventTime, "pages_in_other_group", sums.pages as u64);
        }
    }

    /// `done` is the time up to which every event has been taken. A window also waits for its entries to be decided.
    #[inline]
    fn close_windows(&mut self, done: i64, outbox: &mut Outbox) {
        let until = self.timeline.first_undecided().unwrap_or(done.saturating_add(1));
        self.windows.close(until, self.coverage.parted_until(), |window, key, row| match self.window_topic {
            Some(topic) if self.coverage.has_window_from(window.start) => write(topic, key, row, outbox),
            _ => outbox.counts.one(Counter::EventTime, "window_rows_withheld"),
        });
    }
}
