//! The versions of one looked-up row, in source time, however they arrived.

use serde::{Deserialize, Serialize};

use super::cells::Cells;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Provenance {
    Live,
    Snapshot,
    Fill,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Version {
    pub from: i64,
    pub by: Provenance,
    /// `None` while the row is deleted.
    pub cells: Option<Cells>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct History {
    pub versions: Vec<Version>,
    /// Whether there were versions before the first.
    is_cut: bool,
}

/// The version of that time is no longer kept.
pub struct Forgotten;

impl History {
    fn count_until(&self, time: i64) -> usize {
        self.versions.partition_point(|version| version.from <= time)
    }

    pub fn at(&self, time: i64) -> Result<Option<&Cells>, Forgotten> {
        match self.count_until(time).checked_sub(1) {
            Some(index) => Ok(self.versions[index].cells.as_ref()),
            None if self.is_cut => Err(Forgotten),
            None => Ok(None),
        }
    }

    /// Of two versions with one time, the later to arrive holds.
    pub fn add(&mut self, mut version: Version) {
        if version.by == Provenance::Live {
            // A snapshot is stamped with the producer's clock, and a change that follows it may be stamped earlier.
            while self.versions.pop_if(|last| last.by == Provenance::Snapshot && last.from > version.from).is_some() {}
        } else if self.versions.is_empty() {
            version.from = i64::MIN;
        }
        let index = self.count_until(version.from);
        match index.checked_sub(1).map(|before| &self.versions[before]) {
            Some(before) if version.by == Provenance::Snapshot && before.cells == version.cells => {}
            Some(before) if before.from == version.from => self.versions[index - 1] = version,
            _ => self.versions.insert(index, version),
        }
    }

    /// When it next has something to forget.
    pub fn superseded_at(&self) -> Option<i64> {
        self.versions.get(1).map(|version| version.from)
    }

    /// Drops the versions that no fact from `time` on can see.
    pub fn forget_before(&mut self, time: i64) {
        self.is_cut |= self.versions.drain(..self.count_until(time).saturating_sub(1)).count() > 0;
    }

    pub fn bytes(&self) -> usize {
        let bytes = |version: &Version| 2 * size_of::<Version>() + version.cells.as_ref().map_or(0, Cells::bytes);
        self.versions.iter().map(bytes).sum()
    }
}
