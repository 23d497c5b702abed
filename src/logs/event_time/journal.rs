//! Stores the events that still wait at a commit. They are written once, up to 128 to a batch, beside a small mask of
//! those that are left: a state record and a deletion for each event would cost as much as two more outputs a log.

use std::collections::{BTreeMap, BTreeSet};

use super::event::{Event, Turn, take};
use crate::pipeline::{Put, UnreadableState};

/// A key is this byte, the batch's number and a piece's number. Piece 0 is the mask, the others hold the events.
pub const TAG: u8 = b'h';
/// Well under any broker's limit for a record. Only a batch with an outsize event has more than one piece.
const PIECE_BYTES: usize = 64 << 10;
/// An event's time, rank and length.
const EVENT_HEAD: usize = 8 + 8 + 4;

#[derive(Clone, Copy)]
pub struct Place {
    batch: u64,
    index: u8,
}

#[derive(Default)]
pub struct Journal {
    batches: BTreeMap<u64, Batch>,
    changed: BTreeSet<u64>,
    next: u64,
    restored: BTreeMap<u64, Restored>,
}

#[derive(Default)]
struct Batch {
    /// A bit for each event that still waits.
    mask: u128,
    pieces: u16,
}

#[derive(Default)]
struct Restored {
    batch: Batch,
    bytes: Vec<u8>,
    events: Vec<(Turn, Event)>,
}

fn key(batch: u64, piece: u16) -> Vec<u8> {
    [&[TAG][..], &batch.to_be_bytes(), &piece.to_be_bytes()].concat()
}

impl Journal {
    #[inline]
    pub fn forget(&mut self, event: &Event) {
        if let Some(Place { batch: number, index }) = event.place
            && let Some(batch) = self.batches.get_mut(&number)
        {
            batch.mask &= !(1 << index);
            self.changed.insert(number);
        }
    }

    /// Adds an event to the batch that is being built in `bytes`. `save` writes the last one.
    pub fn append(&mut self, turn: Turn, event: &mut Event, bytes: &mut Vec<u8>, put: &mut Put) {
        let is_full = self.batches.get(&self.next).is_some_and(|batch| batch.mask == u128::MAX);
        if is_full || bytes.len() + EVENT_HEAD + event.bytes.len() > PIECE_BYTES {
            self.seal(bytes, put);
        }
        let batch = self.batches.entry(self.next).or_default();
        event.place = Some(Place { batch: self.next, index: batch.mask.count_ones() as u8 });
        batch.mask = batch.mask << 1 | 1;
        let length = (event.bytes.len() as u32).to_be_bytes();
        for part in [&turn.time.to_be_bytes()[..], &turn.rank.to_be_bytes(), &length, &event.bytes] {
            bytes.extend_from_slice(part);
        }
    }

    fn seal(&mut self, bytes: &mut Vec<u8>, put: &mut Put) {
        let Some(batch) = self.batches.get_mut(&self.next) else { return };
        for piece in bytes.chunks(PIECE_BYTES) {
            batch.pieces += 1;
            put(&key(self.next, batch.pieces), Some(piece));
        }
        self.changed.insert(self.next);
        self.next += 1;
        bytes.clear();
    }

    pub fn save(&mut self, mut bytes: Vec<u8>, put: &mut Put) {
        self.seal(&mut bytes, put);
        for number in std::mem::take(&mut self.changed) {
            match self.batches[&number] {
                Batch { mask: 0, pieces } => {
                    (0..=pieces).for_each(|piece| put(&key(number, piece), None));
                    self.batches.remove(&number);
                }
                Batch { mask, .. } => put(&key(number, 0), Some(&mask.to_be_bytes())),
            }
        }
    }

    pub fn restore(&mut self, mut key: &[u8], value: Option<&[u8]>) -> Result<(), UnreadableState> {
        let number = u64::from_be_bytes(take(&mut key).ok_or(UnreadableState)?);
        let piece = u16::from_be_bytes(key.try_into().map_err(|_| UnreadableState)?);
        self.next = self.next.max(number.checked_add(1).ok_or(UnreadableState)?);
        let Some(value) = value else {
            self.restored.remove(&number);
            return Ok(());
        };
        let Restored { batch, bytes, events } = self.restored.entry(number).or_default();
        if piece == 0 {
            batch.mask = u128::from_be_bytes(value.try_into().map_err(|_| UnreadableState)?);
        } else if piece - 1 == batch.pieces {
            // With an earlier piece compacted away, the batch's deletion is still to come.
            batch.pieces = piece;
            bytes.extend_from_slice(value);
            let mut rest = &bytes[..];
            while let Some((turn, event)) = next_event(&mut rest) {
                let index = u8::try_from(events.len()).ok().filter(|index| *index < 128).ok_or(UnreadableState)?;
                events.push((turn, Event::stored(event, Place { batch: number, index }).ok_or(UnreadableState)?));
            }
            *bytes = rest.to_vec();
        }
        Ok(())
    }

    /// The events that were restored and still wait.
    pub fn open(&mut self) -> Vec<(Turn, Event)> {
        let mut waiting = Vec::new();
        for (number, Restored { batch, events, .. }) in std::mem::take(&mut self.restored) {
            let left = events.into_iter().enumerate().filter(|(index, _)| batch.mask >> index & 1 == 1);
            waiting.extend(left.map(|(_, event)| event));
            self.batches.insert(number, batch);
        }
        waiting
    }
}

/// Cuts an event off the front, if all of it is there.
fn next_event<'a>(bytes: &mut &'a [u8]) -> Option<(Turn, &'a [u8])> {
    let mut rest = *bytes;
    let turn = Turn { time: i64::from_be_bytes(take(&mut rest)?), rank: u64::from_be_bytes(take(&mut rest)?) };
    let length = u32::from_be_bytes(take(&mut rest)?);
    let event = rest.split_off(..length as usize)?;
    *bytes = rest;
    Some((turn, event))
}
