//! Decodes each record once, and offers it to the rules that want its table and have not had it yet.

use jiff::tz::TimeZone;

use super::batch::{Batch, Place};
use super::stage::{Arrival, Feed};
use crate::changes::{Decoded, Decoder, Operation, Table};
use crate::counts::{Counter, Counts};
use crate::record::Record;
use crate::sources::Router;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The database's work for each row falls steeply with the size of a sorted batch. This holds some 200,000 rows.
const BATCH_BYTES: usize = 48 << 20;

pub struct Intake {
    feeds: Vec<Feed>,
    router: Router,
    decoder: Decoder,
    zone: TimeZone,
    bytes: usize,
    /// The time of the last change that had one, for files whose changes have none.
    last_time: i64,
    /// Whether snapshots from here on are seen from their start.
    pub sees_whole_snapshots: bool,
    pub counts: Counts,
}

impl Intake {
    pub fn new(feeds: Vec<Feed>, zone: TimeZone) -> Self {
        let router = Router::new(feeds.iter().map(|feed| feed.rule.source.clone()));
        let (decoder, counts) = (Decoder::default(), Counts::default());
        Self { feeds, router, decoder, zone, bytes: 0, last_time: 0, sees_whole_snapshots: false, counts }
    }

    /// Returns the source time that the record shows the stream to have reached.
    pub fn take(&mut self, record: &Record) -> Option<i64> {
        let offset = record.origin.offset();
        let is_new = |feed: &Feed| feed.start.get(record.lane).is_none_or(|&start| offset >= start);
        self.counts.one(Counter::Read, "");
        let (mut routed, mut source) = (None, 0);
        let wanted = |table: &Table| {
            source = source_hash(table);
            routed.insert(self.router.route(table)).iter().any(|&index| is_new(&self.feeds[index]))
        };
        let decoded = self.decoder.decode(record.value, record.origin.implied_table(), wanted);
        let routed = routed.as_deref().unwrap_or_default();
        match decoded {
            Ok(Decoded::Changes(changes)) => {
                for (number, change) in changes.iter().enumerate() {
                    self.last_time = change.time.or(record.timestamp).unwrap_or(self.last_time);
                    let arrival = Arrival { change, number, record, source, time: self.last_time, zone: &self.zone };
                    for &index in routed {
                        let Some(feed) = Some(&mut self.feeds[index]).filter(|feed| is_new(feed)) else { continue };
                        let before = feed.batch.bytes();
                        feed.stage(&arrival);
                        feed.batch.has_whole_snapshot |=
                            self.sees_whole_snapshots && change.operation == Operation::Snapshot;
                        self.bytes += feed.batch.bytes() - before;
                    }
                }
                return changes.last().filter(|change| change.operation != Operation::Snapshot)?.time;
            }
            Ok(Decoded::OtherTable { time }) => {
                self.counts.one(Counter::Skipped, "other_table");
                return time;
            }
            Ok(Decoded::Skipped(what)) => {
                self.sees_whole_snapshots |= what == "marker";
                self.counts.one(Counter::Skipped, what);
            }
            Err(refusal) => {
                for (index, feed) in self.feeds.iter_mut().enumerate() {
                    let is_owner =
                        if routed.is_empty() { feed.rule.is_for_unreadable() } else { routed.contains(&index) };
                    if is_owner && is_new(feed) && !feed.is_filling(record.lane, offset) {
                        let before = feed.batch.bytes();
                        feed.batch.dead_letter(
                            refusal.clone(),
                            Place::of(record.origin),
                            record.value.unwrap_or_default().into(),
                        );
                        self.bytes += feed.batch.bytes() - before;
                    }
                }
            }
        }
        None
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= BATCH_BYTES
    }

    /// Hands over the batches, in the order of the feeds.
    pub fn cut(&mut self) -> Vec<Batch> {
        // After a full batch comes another like it, and growing into that would copy it and double its room.
        let is_backlog = self.is_full();
        self.bytes = 0;
        let cut = |feed: &mut Feed| {
            let next = if is_backlog { feed.batch.with_same_room(&feed.rule) } else { Batch::new(&feed.rule) };
            std::mem::replace(&mut feed.batch, next)
        };
        self.feeds.iter_mut().map(cut).collect()
    }

    /// Stops feeding a rule, and drops what was staged for it.
    pub fn remove(&mut self, index: usize) {
        self.feeds.remove(index);
        self.router = Router::new(self.feeds.iter().map(|feed| feed.rule.source.clone()));
    }
}

pub(super) fn source_hash(table: &Table) -> u32 {
    let parts = [table.database.as_deref(), table.schema.as_deref(), Some(&*table.name)];
    parts.iter().flatten().fold(0, |seed, part| xxh3_64_with_seed(part.as_bytes(), seed)) as u32
}
