//! What a rule makes of one record, and why. Each pipeline answers with the code that it runs, and with no state.

use serde::Serialize;

use crate::changes::{Change, Decoded, Decoder, Table};
use crate::record::Record;
use crate::refusal::Refusal;
use crate::value::Value;

#[derive(Debug, Serialize)]
pub struct Verdict {
    pub rule: String,
    pub outcome: Outcome,
    pub why: String,
    /// JSON values.
    #[serde(serialize_with = "as_json")]
    pub outputs: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Writes,
    Removes,
    /// It goes out once its joins and look-ups are settled.
    Waits,
    /// It is kept for other facts.
    Keeps,
    Skips,
    Refuses,
}

impl Verdict {
    pub fn new(rule: impl Into<String>, outcome: Outcome, why: impl Into<String>) -> Self {
        Self { rule: rule.into(), outcome, why: why.into(), outputs: Vec::new() }
    }

    pub fn refusal(rule: impl Into<String>, refusal: &Refusal) -> Self {
        Self::new(rule, Outcome::Refuses, format!("{}: {}", refusal.reason.code(), refusal.message))
    }

    pub fn with_outputs<'a>(self, outputs: impl IntoIterator<Item = &'a [u8]>) -> Self {
        Self { outputs: outputs.into_iter().map(|output| String::from_utf8_lossy(output).into()).collect(), ..self }
    }
}

fn as_json<S: serde::Serializer>(outputs: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(outputs.iter().map(|output| crate::json::Embedded::of(output.as_bytes())))
}

/// A record's table and changes, or the verdict of `pipeline` on a record that has none.
pub fn changes<'a>(record: &Record<'a>, pipeline: &str) -> Result<(Table<'a>, Vec<Change<'a>>), Verdict> {
    let mut table = None;
    let note = |found: &Table<'a>| table.replace(found.clone()).is_none();
    match (Decoder::default().decode(record.value, record.origin.implied_table(), note), table) {
        (Ok(Decoded::Changes(changes)), Some(table)) => Ok((table, changes)),
        (Err(refusal), _) => Err(Verdict::refusal(pipeline, &refusal)),
        (Ok(Decoded::Skipped(what)), _) => {
            Err(Verdict::new(pipeline, Outcome::Skips, format!("it is no change: {what}")))
        }
        _ => Err(Verdict::new(pipeline, Outcome::Skips, "it is no change")),
    }
}

pub fn unread(pipeline: &str, table: &Table) -> Verdict {
    let parts = [table.database.as_deref(), table.schema.as_deref(), Some(&*table.name)];
    let name = parts.into_iter().flatten().collect::<Vec<_>>().join(".");
    Verdict::new(pipeline, Outcome::Skips, format!("no rule reads the table {name}"))
}

/// Says that a filter does not hold, and what it read.
pub fn filtered<'a>(filter: &str, read: impl Iterator<Item = (String, Option<Value<'a>>)>) -> String {
    let mut values = b"{".to_vec();
    read.for_each(|(name, value)| crate::json::push_member(&mut values, &name, value.as_ref()));
    format!("the filter `{filter}` does not hold for {}}}", String::from_utf8_lossy(&values))
}
