//! What is kept of a log while it waits for the watermark: one allocation, in the form in which it is also stored.

use super::journal::Place;
use crate::logs::devices::MAX_DEVICE_BYTES;

/// The most that a page's group may take as JSON.
pub const MAX_GROUP_BYTES: usize = 1024;
/// The duration, then the lengths of the device, the group and the page, all big-endian.
const HEAD: usize = 8 + 2 + 2 + 4;
/// What the maps that hold an event add to it, roughly.
const OVERHEAD: usize = 112;
/// A bit of the device's length.
const MUTED: u16 = 1 << 15;
const KIND_SHIFT: u32 = 62;

/// In the order in which logs of one instant take their turn, so that a tie's arrival order decides no bounce.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Entry,
    Page,
    /// No page view. It is held only while its time is in doubt.
    Other,
    /// An entry that a shard further on in time had summed, but not decided, when the state was dealt out anew.
    Summed,
}

/// Orders events by time, then kind, then arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub time: i64,
    pub rank: u64,
}

impl Turn {
    pub fn new(time: i64, kind: Kind, arrival: u64) -> Self {
        Self { time, rank: (kind as u64) << KIND_SHIFT | arrival }
    }

    pub fn kind(self) -> Kind {
        match self.rank >> KIND_SHIFT {
            0 => Kind::Entry,
            1 => Kind::Page,
            2 => Kind::Other,
            _ => Kind::Summed,
        }
    }

    pub fn arrival(self) -> u64 {
        self.rank & ((1 << KIND_SHIFT) - 1)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Parts<'a> {
    pub duration: i64,
    pub device: &'a [u8],
    /// The members of its window's row that name the group, each with a comma after it. Empty for one too long.
    pub group: &'a [u8],
    /// An entry as it went to the page topic.
    pub page: &'a [u8],
    /// The whole log, if it may yet turn out to be from the far future.
    pub log: &'a [u8],
    /// Where it was read. It is kept only with the log, in four bytes before it.
    pub lane: usize,
    /// It counts towards the state, but towards no result.
    pub is_muted: bool,
}

pub struct Event {
    pub bytes: Box<[u8]>,
    /// Where the journal has it, once it has been saved.
    pub place: Option<Place>,
}

impl Event {
    #[inline]
    pub fn new(Parts { duration, device, group, page, log, lane, is_muted }: Parts) -> Self {
        let lane = &(lane as u32).to_be_bytes()[..if log.is_empty() { 0 } else { 4 }];
        let mut bytes = Vec::with_capacity(HEAD + device.len() + group.len() + page.len() + lane.len() + log.len());
        bytes.extend_from_slice(&duration.to_be_bytes());
        bytes.extend_from_slice(&(device.len() as u16 | if is_muted { MUTED } else { 0 }).to_be_bytes());
        bytes.extend_from_slice(&(group.len() as u16).to_be_bytes());
        bytes.extend_from_slice(&(page.len() as u32).to_be_bytes());
        for part in [device, group, page, lane, log] {
            bytes.extend_from_slice(part);
        }
        Self { bytes: bytes.into(), place: None }
    }

    pub fn stored(bytes: &[u8], place: Place) -> Option<Self> {
        let parts = read(bytes)?;
        (parts.device.len() <= MAX_DEVICE_BYTES).then(|| Self { bytes: bytes.into(), place: Some(place) })
    }

    #[inline]
    pub fn parts(&self) -> Parts<'_> {
        read(&self.bytes).unwrap_or_default()
    }

    pub fn weight(&self) -> usize {
        self.bytes.len() + OVERHEAD
    }
}

#[inline]
fn read(mut bytes: &[u8]) -> Option<Parts<'_>> {
    let duration = i64::from_be_bytes(take(&mut bytes)?);
    let (device, group) = (u16::from_be_bytes(take(&mut bytes)?), u16::from_be_bytes(take(&mut bytes)?));
    let page = u32::from_be_bytes(take(&mut bytes)?);
    Some(Parts {
        duration,
        device: bytes.split_off(..usize::from(device & !MUTED))?,
        group: bytes.split_off(..usize::from(group))?,
        page: bytes.split_off(..page as usize)?,
        lane: take(&mut bytes).map_or(0, u32::from_be_bytes) as usize,
        log: bytes,
        is_muted: device & MUTED != 0,
    })
}

/// Cuts a number's bytes off the front.
#[inline]
pub fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
