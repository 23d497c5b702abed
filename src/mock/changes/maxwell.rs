//! The database as Maxwell reports it: a clock, the next ids, and each change as one message.

use std::ops::{Range, RangeInclusive};

use fastrand::Rng;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::row::{Column, Row};
use crate::mock::day::{self, Day};
use crate::mock::object::Object;
use crate::mock::timeline::Story;
use crate::mock::{Mocked, Plan};

const DATABASE: &str = "gmall";

/// A day's ids are a block of their own, and within it a hundred seeds have a part each.
const IDS_PER_SEED: i64 = 1_000_000_000;
const SEEDS_PER_DAY: i64 = 100;

pub struct Database {
    pub rng: Rng,
    pub story: Story,
    zone: TimeZone,
    last_second: i64,
    second: i64,
    datetime: String,
    last_id: i64,
    xid: i64,
    xoffset: i64,
    /// Where the newest message has its `xoffset`, which gives way to `commit` if it stays the newest.
    xoffset_bytes: Range<usize>,
}

impl Database {
    pub fn new(plan: &Plan, day: Day) -> Self {
        let mut rng = plan.rng();
        let block = day::number(plan.day) * SEEDS_PER_DAY + (plan.seed % SEEDS_PER_DAY as u64) as i64;
        let mut database = Self {
            // Far apart for any two plans, yet exact in a reader that takes numbers as doubles.
            xid: rng.i64(1..1 << 52),
            rng,
            story: Story::new(),
            zone: plan.zone.clone(),
            last_second: day.end / 1_000 - 1,
            second: i64::MIN,
            datetime: String::new(),
            last_id: block * IDS_PER_SEED + 1_000,
            xoffset: 0,
            xoffset_bytes: 0..0,
        };
        database.set_clock(day.start.div_euclid(1_000));
        database
    }

    pub fn set_clock(&mut self, second: i64) {
        if std::mem::replace(&mut self.second, second) != second {
            let time = self.zone.to_datetime(Timestamp::from_second(second).unwrap_or_default());
            self.datetime = time.to_string().replace('T', " ");
        }
    }

    /// The clock as a DATETIME.
    pub fn now(&self) -> String {
        self.datetime.clone()
    }

    /// Commits, and lets time pass. Close to midnight it hurries, so that every story ends within the day.
    pub fn wait(&mut self, seconds: RangeInclusive<i64>) {
        self.commit();
        let pause = self.rng.i64(seconds).min((self.last_second - self.second) / 2);
        self.set_clock(self.second + pause);
    }

    pub fn next_id(&mut self) -> i64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn insert(&mut self, row: Row) -> Row {
        self.change("insert", &row, &[]);
        row
    }

    /// Like MySQL, logs nothing when nothing changes.
    pub fn update(&mut self, row: &mut Row, new: impl IntoIterator<Item = Column>) {
        let old = row.set(new);
        if !old.is_empty() {
            self.change("update", row, &old);
        }
    }

    pub fn delete(&mut self, row: Row) {
        self.change("delete", &row, &[]);
    }

    pub fn commit(&mut self) {
        if let Some((_, last)) = self.story.last_mut().filter(|_| self.xoffset > 0) {
            last.value.replace_range(self.xoffset_bytes.clone(), r#","commit":true"#);
            self.xid += 1;
            self.xoffset = 0;
        }
    }

    /// Snapshots one table.
    pub fn bootstrap<'a>(&mut self, rows: impl IntoIterator<Item = &'a Row>) {
        let mut rows = rows.into_iter().peekable();
        let Some(table) = rows.peek().map(|row| row.table) else { return };
        self.send("bootstrap-start", table, &[], &[], |_| ());
        rows.for_each(|row| self.send("bootstrap-insert", table, &row.columns, &[], |_| ()));
        self.send("bootstrap-complete", table, &[], &[], |_| ());
    }

    fn change(&mut self, kind: &str, row: &Row, old: &[Column]) {
        let (xid, xoffset, mut bytes) = (self.xid, self.xoffset, 0..0);
        self.send(kind, row.table, &row.columns, old, |message| {
            let start = message.integer("xid", xid).position();
            bytes = start..message.integer("xoffset", xoffset).position();
        });
        self.xoffset += 1;
        self.xoffset_bytes = bytes;
    }

    fn send(&mut self, kind: &str, table: &str, data: &[Column], old: &[Column], place: impl FnOnce(&mut Object)) {
        let key = Object::render(80, |key| {
            key.text("database", DATABASE).text("table", table);
            if let Some((name, value)) = data.first() {
                value.write(key, &["pk.", name].concat());
            }
        });
        let value = Object::render(192 + 32 * (data.len() + old.len()), |message| {
            place(
                message.text("database", DATABASE).text("table", table).text("type", kind).integer("ts", self.second),
            );
            write_columns(message, "data", data);
            if !old.is_empty() {
                write_columns(message, "old", old);
            }
        });
        self.story.push((self.second * 1_000, Mocked { key, value }));
    }
}

fn write_columns(message: &mut Object, key: &str, columns: &[Column]) {
    message.object(key, |object| columns.iter().for_each(|(name, value)| value.write(object, name)));
}
