//! The watermark's state records, as JSON. Lanes are stored by name, since their numbers change when partitions are
//! added. Idleness is not stored: each life must see it for itself.

use serde::Serialize;

use super::{Ballot, Stream, Watermark};
use crate::pipeline::{Put, UnreadableState};

/// The stream's key is this byte alone. A lane's key goes on with its name.
pub const TAG: u8 = b'w';

impl Watermark {
    pub fn save(&mut self, put: &mut Put) {
        let key = |name: &str| [&[TAG], name.as_bytes()].concat();
        if std::mem::take(&mut self.is_unsaved) {
            put(&[TAG], Some(&encode(&self.stream)));
        }
        for lane in &mut self.lanes {
            if std::mem::take(&mut lane.is_unsaved) {
                put(&key(&lane.name), Some(&encode(&lane.ballot)));
            }
        }
        std::mem::take(&mut self.unclaimed).keys().for_each(|name| put(&key(name), None));
    }

    /// `name` is the key after `TAG`.
    pub fn restore(&mut self, name: &[u8], value: Option<&[u8]>) -> Result<(), UnreadableState> {
        match (std::str::from_utf8(name).map_err(|_| UnreadableState)?, value) {
            ("", Some(value)) => {
                let stream = serde_json::from_slice::<Stream>(value).ok();
                self.stream = stream.filter(|stream| stream.ballot.is_sound()).ok_or(UnreadableState)?;
            }
            ("", None) => self.stream = Stream::new(),
            (name, Some(value)) => {
                let ballot = serde_json::from_slice(value).ok().filter(Ballot::is_sound);
                self.unclaimed.insert(name.into(), ballot.ok_or(UnreadableState)?);
            }
            (name, None) => drop(self.unclaimed.remove(name)),
        }
        Ok(())
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it holds only numbers")
}
