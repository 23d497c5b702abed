//! Decides which of a table's dead letters can still be applied. A change is applied only if the table has taken no
//! later change of its key, so it overwrites nothing newer, and its version follows the last one in order.
//!
//! The input topic is the witness: it has the whole record, and all that came after it. The table was rejected for
//! that, since a deleted row and a row without history do not say when they last changed.

use std::collections::BTreeMap;
use std::ops::Range;

use hashbrown::HashMap;
use jiff::tz::TimeZone;

use super::OnDelete;
use super::batch::{Action, Batch, Description, Step};
use super::intake::source_hash;
use super::stage::{Arrival, Feed};
use crate::changes::{Change, Decoded, Decoder, Operation};
use crate::record::{Origin, Record};
use crate::refusal::Refusal;
use crate::sources::Router;

/// What a truncate touches. No key is empty.
const EVERY_KEY: &str = "";

/// A letter that has not been sent again.
#[derive(Clone)]
pub struct Open {
    pub id: i64,
    pub is_chosen: bool,
    pub description: Option<Description>,
}

/// By lane and offset.
pub type OpenLetters = BTreeMap<(usize, i64), Vec<Open>>;

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Applied,
    Superseded,
    RefusedAgain(Refusal),
    /// Its record is not in the topic, or is not one that the rule reads.
    Gone,
    /// Sending it again cannot help.
    Useless,
}

struct Candidate {
    id: i64,
    /// Among the records that were kept.
    record: usize,
    step: Step,
    seen: Seen,
    keys: Vec<String>,
}

/// A change of some key.
#[derive(Clone, Copy)]
struct Seen {
    lane: usize,
    /// The offset, and the number within the record.
    place: (i64, usize),
    time: i64,
    fingerprint: u64,
}

struct Kept {
    topic: String,
    partition: i32,
    timestamp: Option<i64>,
    value: Vec<u8>,
}

pub struct Resend<'l> {
    letters: &'l OpenLetters,
    feed: Feed,
    router: Router,
    decoder: Decoder,
    zone: TimeZone,
    records: Vec<Kept>,
    candidates: Vec<Candidate>,
    /// For the candidates' keys, the last change that the table has taken from each lane.
    taken: HashMap<String, Vec<Seen>>,
    outcomes: BTreeMap<i64, Outcome>,
}

impl Open {
    fn names(&self, number: usize) -> bool {
        self.description.is_none_or(|description| description.change as usize == number)
    }

    fn step(&self) -> Step {
        self.description.map_or(Step::Read, |description| description.step)
    }
}

impl<'l> Resend<'l> {
    pub fn new(feed: Feed, letters: &'l OpenLetters, zone: TimeZone) -> Self {
        let chosen = letters.values().flatten().filter(|letter| letter.is_chosen);
        Self {
            letters,
            router: Router::new([feed.rule.source.clone()]),
            feed,
            decoder: Decoder::default(),
            zone,
            records: Vec::new(),
            candidates: Vec::new(),
            taken: [(EVERY_KEY.into(), Vec::new())].into(),
            outcomes: chosen.map(|letter| (letter.id, Outcome::Gone)).collect(),
        }
    }

    /// For each lane, the offsets that hold the chosen letters' records.
    pub fn stretches(&self, lanes: usize) -> Vec<Range<i64>> {
        let stretch = |lane| {
            let all = self.letters.range((lane, 0)..(lane + 1, 0));
            let mut chosen = all.filter(|(_, letters)| letters.iter().any(|letter| letter.is_chosen));
            let first = chosen.next()?.0.1;
            Some(first..chosen.next_back().map_or(first, |((_, last), _)| *last) + 1)
        };
        (0..lanes).map(|lane| stretch(lane).unwrap_or(0..0)).collect()
    }

    /// The Kafka timestamp of the earliest record that was found.
    pub fn earliest(&self) -> Option<i64> {
        self.records.iter().map(|record| record.timestamp.unwrap_or(0)).min()
    }

    /// The changes that the rule reads, after the hash of their table.
    fn decode<'a>(&mut self, record: &Record<'a>) -> Result<(u32, Vec<Change<'a>>), Refusal> {
        let mut source = 0;
        let wanted = |table: &_| {
            source = source_hash(table);
            !self.router.route(table).is_empty()
        };
        match self.decoder.decode(record.value, record.origin.implied_table(), wanted)? {
            Decoded::Changes(changes) => Ok((source, changes)),
            _ => Ok((source, Vec::new())),
        }
    }

    fn look_at(&self, record: &Record, number: usize, change: &Change) -> (Seen, Vec<String>) {
        let time = change.time.or(record.timestamp).unwrap_or(0);
        let keys = match change.operation {
            Operation::Truncate => vec![EVERY_KEY.into()],
            _ => self.feed.keys(&Arrival { change, number, record, source: 0, time, zone: &self.zone }),
        };
        (
            Seen {
                lane: record.lane,
                place: (record.origin.offset(), number),
                time,
                fingerprint: change.fingerprint(),
            },
            keys,
        )
    }

    /// The first reading, of `stretches`, finds the letters' records.
    pub fn find(&mut self, record: &Record) {
        let Origin::Kafka { topic, partition, offset } = record.origin else { return };
        let mut is_kept = false;
        for letter in self.letters.get(&(record.lane, offset)).into_iter().flatten().filter(|letter| letter.is_chosen) {
            let Ok((_, changes)) = self.decode(record) else {
                self.outcomes.insert(letter.id, Outcome::Useless);
                continue;
            };
            for (number, change) in changes.iter().enumerate().filter(|(number, _)| letter.names(*number)) {
                let (seen, keys) = self.look_at(record, number, change);
                if letter.description.is_some_and(|description| description.ts != seen.time) {
                    // The topic has been created again, and this is some other record.
                } else if letter.step() == Step::Stored || change.operation == Operation::Truncate {
                    self.outcomes.insert(letter.id, Outcome::Useless);
                } else {
                    self.taken.extend(keys.iter().map(|key| (key.clone(), Vec::new())));
                    let (id, record, step) = (letter.id, self.records.len(), letter.step());
                    self.candidates.push(Candidate { id, record, step, seen, keys });
                    is_kept = true;
                }
            }
        }
        if is_kept {
            let value = record.value.unwrap_or_default().into();
            self.records.push(Kept { topic: topic.into(), partition, timestamp: record.timestamp, value });
        }
    }

    /// The second reading, from the letters up to the table's offsets, finds what the table has taken since.
    pub fn witness(&mut self, record: &Record) {
        let letters = self.letters.get(&(record.lane, record.origin.offset())).map_or(&[][..], Vec::as_slice);
        for (number, change) in self.decode(record).unwrap_or_default().1.iter().enumerate() {
            let is_refused = |letter: &Open| letter.names(number) && matches!(letter.step(), Step::Read | Step::Write);
            let is_removal = matches!(change.operation, Operation::Delete | Operation::Truncate);
            if letters.iter().any(is_refused) || is_removal && self.feed.rule.on_delete == OnDelete::Ignore {
                continue;
            }
            let (seen, keys) = self.look_at(record, number, change);
            for key in keys {
                if let Some(lanes) = self.taken.get_mut(&key) {
                    lanes.retain(|last| last.lane != seen.lane);
                    lanes.push(seen);
                }
            }
        }
    }

    /// A producer's copy of the change itself is nothing newer.
    fn is_superseded(&self, Candidate { seen, keys, .. }: &Candidate) -> bool {
        let is_later =
            |last: &Seen| if last.lane == seen.lane { last.place > seen.place } else { last.time >= seen.time };
        let mut taken = keys.iter().map(String::as_str).chain([EVERY_KEY]).flat_map(|key| &self.taken[key]);
        taken.any(|last| is_later(last) && last.fingerprint != seen.fingerprint)
    }

    /// The changes that still stand, in their order.
    pub fn stage(&mut self) -> Batch {
        let (records, candidates) = (std::mem::take(&mut self.records), std::mem::take(&mut self.candidates));
        for candidate in &candidates {
            self.outcomes.insert(candidate.id, Outcome::Superseded);
        }
        let standing: Vec<_> = candidates.into_iter().filter(|candidate| !self.is_superseded(candidate)).collect();
        for Candidate { record, step, seen, .. } in &standing {
            let (Kept { topic, partition, timestamp, value }, (offset, number)) = (&records[*record], seen.place);
            let origin = Origin::Kafka { topic, partition: *partition, offset };
            let record = &Record { origin, lane: seen.lane, timestamp: *timestamp, value: Some(value) };
            let ((source, changes), first) = (self.decode(record).unwrap_or_default(), self.feed.batch.changes.len());
            let arrival =
                Arrival { change: &changes[number], number, record, source, time: seen.time, zone: &self.zone };
            self.feed.stage(&arrival);
            for staged in self.feed.batch.changes[first..].iter_mut().filter(|_| *step != Step::Read) {
                // It is remembered already, and would be taken for a producer's resend.
                staged.mark = None;
                if *step == Step::Fill {
                    staged.action = if staged.action == Action::Remove { Action::Nothing } else { Action::Fill };
                }
            }
        }
        self.candidates = standing;
        let empty = Batch::new(&self.feed.rule);
        std::mem::replace(&mut self.feed.batch, empty)
    }

    /// What became of each chosen letter, once the batch has been applied.
    pub fn outcomes(mut self, batch: &Batch) -> BTreeMap<i64, Outcome> {
        let applied = batch.changes.iter().filter(|staged| staged.action != Action::Nothing);
        let applied = applied.map(|staged| ((staged.lane as usize, staged.offset, staged.number), Outcome::Applied));
        let refused = batch.letters.iter().filter_map(|letter| {
            let lane = batch.places.iter().position(|place| *place == letter.place)?;
            let number = Description::of(letter.original.as_deref()?)?.change;
            Some(((lane, letter.offset, number), Outcome::RefusedAgain(letter.refusal.clone())))
        });
        let by_change: HashMap<_, _> = applied.chain(refused).collect();
        for Candidate { id, seen, .. } in &self.candidates {
            let outcome = by_change.get(&(seen.lane, seen.place.0, seen.place.1 as u32));
            self.outcomes.extend(outcome.map(|outcome| (*id, outcome.clone())));
        }
        self.outcomes
    }
}
