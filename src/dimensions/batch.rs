//! One rule's changes since its last commit, in the order in which they arrived, cut down to the rule's columns.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hashbrown::HashSet;
use serde::Deserialize;

use super::Rule;
use super::memory::Mark;
use super::rows::{Cell, Row, Rows};
use crate::counts::{Counter, Counts};
use crate::erasure::{Subject, key_hash};
use crate::json;
use crate::record::Origin;
use crate::refusal::{Reason, Refusal};
use crate::value::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// The row is now so. Cells that are not known keep their values.
    Put,
    /// As `Put`, for a row that is new in the source.
    Insert,
    /// As `Put`, but a key's first version holds from the beginning of time.
    Snapshot,
    /// As `Put`, under a new key. Cells that are not known come from the row with this key.
    Move(Row),
    /// As `Put`, but only if the row is there: the change does not say whether it passes the filter.
    Patch,
    /// As `Snapshot`, but only for a key that the table has never had.
    Import,
    /// Sets the known cells of the current row, and opens no version.
    Fill,
    Remove,
    Truncate,
    /// Decided against: sent before, or a dead letter.
    Nothing,
}

#[derive(Clone, Copy, Debug)]
pub struct Staged {
    pub action: Action,
    pub row: Row,
    /// Source time in epoch milliseconds.
    pub time: i64,
    pub mark: Option<Mark>,
    /// A hash of the source table's name.
    pub source: u32,
    pub lane: u32,
    /// Which of its record's changes it is.
    pub number: u32,
    /// An offset or a line.
    pub offset: i64,
}

/// A topic's partition, or a file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    pub name: String,
    pub partition: Option<i32>,
}

impl Place {
    /// With the record's offset or line.
    pub fn of(origin: Origin) -> (Self, i64) {
        match origin {
            Origin::Kafka { topic, partition, offset } => {
                (Self { name: topic.into(), partition: Some(partition) }, offset)
            }
            Origin::File { file, line } => (Self { name: file.into(), partition: None }, line as i64),
        }
    }
}

#[derive(Debug)]
pub struct Letter {
    pub refusal: Refusal,
    pub place: Place,
    pub offset: i64,
    pub original: Option<String>,
    /// Instead, for bytes that a text column cannot hold.
    pub original_base64: Option<String>,
}

impl Letter {
    pub fn text(&self) -> String {
        let bytes = crate::dead_letter::original(self.original.clone(), self.original_base64.clone());
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into()
    }
}

#[derive(Debug)]
pub struct Batch {
    pub changes: Vec<Staged>,
    pub rows: Rows,
    /// By lane, for the lanes that the changes came from.
    pub places: Vec<Place>,
    pub letters: Vec<Letter>,
    pub counts: Counts,
    /// Whether it holds rows of a snapshot that was read from its start.
    pub has_whole_snapshot: bool,
    letter_bytes: usize,
}

impl Batch {
    pub fn new(rule: &Rule) -> Self {
        let (rows, counts) = (Rows::new(rule.columns.len()), Counts::default());
        Self {
            changes: Vec::new(),
            rows,
            places: Vec::new(),
            letters: Vec::new(),
            counts,
            has_whole_snapshot: false,
            letter_bytes: 0,
        }
    }

    pub fn with_same_room(&self, rule: &Rule) -> Self {
        Self {
            changes: Vec::with_capacity(self.changes.len() * 9 / 8),
            rows: self.rows.with_same_room(),
            ..Self::new(rule)
        }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.letters.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.rows.bytes() + size_of_val(&self.changes[..]) + self.letter_bytes
    }

    pub fn dead_letter(&mut self, refusal: Refusal, (place, offset): (Place, i64), original: Vec<u8>) {
        self.counts.one(Counter::DeadLetters, refusal.reason.code());
        self.letter_bytes += original.len() + refusal.message.len() + size_of::<Letter>();
        let (original, original_base64) = match std::str::from_utf8(&original) {
            Ok(text) if !text.contains('\0') => (Some(text.into()), None),
            _ => (None, Some(STANDARD.encode(original))),
        };
        self.letters.push(Letter { refusal, place, offset, original, original_base64 });
    }

    /// Writes a dead letter for a staged change, and leaves the change as it is.
    pub fn report(&mut self, index: usize, rule: &Rule, refusal: Refusal) {
        self.write_letter(index, rule, refusal, Step::Stored);
    }

    /// Turns a staged change into a dead letter.
    pub fn refuse(&mut self, index: usize, rule: &Rule, refusal: Refusal) {
        let step = if self.changes[index].action == Action::Fill { Step::Fill } else { Step::Write };
        self.write_letter(index, rule, refusal, step);
        self.changes[index].action = Action::Nothing;
    }

    fn write_letter(&mut self, index: usize, rule: &Rule, refusal: Refusal, step: Step) {
        let Staged { action, row, time, lane, number, offset, .. } = self.changes[index];
        let known = rule.columns.iter().enumerate().filter(|(column, _)| self.rows.cells(row)[*column].is_known());
        let values = known.map(|(column, kept)| (&*kept.source, self.rows.value(row, column)));
        let original = Description { ts: time, change: number, step }.with_row(action, values);
        self.dead_letter(refusal, (self.places[lane as usize].clone(), offset), original);
    }

    /// Rows do not say which shard they came from, so one shard's truncate cannot be carried out.
    pub fn refuse_partial_truncates(&mut self, rule: &Rule, sources: &mut Vec<u32>) {
        for index in 0..self.changes.len() {
            let Staged { action, source, .. } = self.changes[index];
            if action == Action::Truncate && sources.iter().any(|other| *other != source) {
                let message =
                    "other source tables feed this dimension too, so delete the truncated table's rows by hand";
                self.refuse(index, rule, Refusal::new(Reason::AmbiguousTruncate, message));
            } else if !matches!(action, Action::Truncate | Action::Import | Action::Nothing)
                && sources.len() < 2
                && !sources.contains(&source)
            {
                sources.push(source);
            }
        }
    }

    /// The hash of some of a row's values, if it has them all.
    pub fn hash_of(&self, row: Row, columns: impl Iterator<Item = usize> + Clone) -> Option<u64> {
        let parts = columns.map(|column| self.rows.text(row, column));
        parts.clone().all(|part| part.is_some()).then(|| key_hash(parts.flatten()))
    }

    /// Drops the changes and letters of erased keys. `places` are the subject's columns among the rule's.
    pub fn drop_erased(&mut self, subject: &Subject, places: &[usize], erased: &HashSet<u64>) {
        for index in 0..self.changes.len() {
            if self.hash_of(self.changes[index].row, places.iter().copied()).is_some_and(|key| erased.contains(&key)) {
                (self.changes[index].action, self.changes[index].mark) = (Action::Nothing, None);
                self.counts.one(Counter::Skipped, "erased");
            }
        }
        self.letters.retain(|letter| !subject.keys_in(&letter.text()).iter().any(|key| erased.contains(key)));
    }

    /// The first column that a row says has a value, without saying which.
    pub fn unavailable_column(&self, row: Row) -> Option<usize> {
        self.rows.cells(row).iter().position(|cell| matches!(cell, Cell::Unavailable))
    }
}

/// How far a change had come when it became a dead letter.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    /// Its values could not be read, and it is not remembered.
    #[default]
    Read,
    /// The table refused it. It is remembered as applied.
    Write,
    /// It was applied long before, and was read again for the sake of a new column.
    Fill,
    /// It was applied, and the letter only tells of a value that it lacked.
    Stored,
}

/// What a dead letter keeps of a change that could be decoded.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Description {
    pub ts: i64,
    /// Which of its record's changes it is.
    #[serde(default)]
    pub change: u32,
    #[serde(default)]
    pub step: Step,
}

impl Description {
    /// `None` for the letter of a record that could not be decoded, which holds that record.
    pub fn of(original: &str) -> Option<Self> {
        original.starts_with(r#"{"operation":""#).then(|| serde_json::from_str(original).ok())?
    }

    /// Only its rule's columns leave the source.
    pub fn with_row<'a>(self, action: Action, values: impl Iterator<Item = (&'a str, Option<Value<'a>>)>) -> Vec<u8> {
        let operation = match action {
            Action::Remove => "delete",
            Action::Truncate => "truncate",
            _ => "upsert",
        };
        let Self { ts, change, step } = self;
        let change = if change == 0 { String::new() } else { format!(r#""change":{change},"#) };
        let step = if step == Step::Read { String::new() } else { format!(r#""step":"{step:?}","#).to_lowercase() };
        let mut out = format!(r#"{{"operation":"{operation}","ts":{ts},{change}{step}"row":{{"#).into_bytes();
        for (name, value) in values {
            json::push_member(&mut out, name, value.as_ref());
        }
        out.extend_from_slice(b"}}");
        out
    }
}
