//! Judges an input's producer by its latest records. Findings name reasons and tables, never a record's values.

use std::collections::{BTreeMap, BTreeSet};

use rdkafka::Message;
use rdkafka::message::OwnedMessage;

use super::report::{Level, Report};
use crate::changes::{Change, Decoded, Decoder, Field, Operation, Reading, Trace};
use crate::config::Settings;
use crate::logs::Logs;
use crate::pipeline::Pipeline;
use crate::record::{Origin, Record};
use crate::refusal::{Reason, Refusal};

fn record(message: &OwnedMessage) -> Record<'_> {
    let origin = Origin::Kafka { topic: message.topic(), partition: message.partition(), offset: message.offset() };
    Record { origin, lane: 0, timestamp: message.timestamp().to_millis(), value: message.payload() }
}

pub fn logs(settings: &Settings, topic: &str, records: &[OwnedMessage], report: &mut Report) {
    let Ok(mut logs) = Logs::new(settings) else { return };
    let refused: Vec<_> = records.iter().filter_map(|message| logs.parse(&record(message)).1.err()).collect();
    note_refused(topic, records.len(), &refused, report);
}

/// Some dirt is normal, and is what dead letters are for.
fn note_refused(topic: &str, sampled: usize, refused: &[Refusal], report: &mut Report) {
    let reasons: BTreeSet<_> = refused.iter().map(|refusal| refusal.reason.code()).collect();
    let mut said = format!("{} of its latest {sampled} records can be read", sampled - refused.len());
    if !refused.is_empty() {
        said += &format!("; the others are refused as {}", Vec::from_iter(reasons).join(", "));
    }
    // These messages quote nothing, and name the producer's setting.
    if let Some(unknown) = refused.iter().find(|refusal| refusal.reason == Reason::UnknownEnvelope) {
        said += &format!("; {}", unknown.message);
    }
    report.note(if refused.len() * 20 > sampled { Level::Warning } else { Level::Ok }, topic, said);
}

pub fn changes(topic: &str, records: &[OwnedMessage], report: &mut Report) {
    let (mut decoder, mut refused) = (Decoder::default(), Vec::new());
    let (mut weaknesses, mut partitions) = (BTreeMap::<_, BTreeSet<String>>::new(), BTreeMap::new());
    // By table, how many columns its last whole row had.
    let mut widths = BTreeMap::new();
    for message in records {
        let mut table = String::new();
        let decoded = decoder.decode(message.payload(), record(message).origin.implied_table(), |named| {
            table = named.name.to_string();
            true
        });
        let changes = match decoded {
            Ok(Decoded::Changes(changes)) => changes,
            other => {
                refused.extend(other.err());
                continue;
            }
        };
        let partition = message.key().map(|key| *partitions.entry((table.clone(), key)).or_insert(message.partition()));
        let mut found =
            Vec::from_iter(partition.is_some_and(|first| first != message.partition()).then_some(SCATTERED));
        for change in &changes {
            let width = change.columns().count();
            match change.operation {
                Operation::Insert | Operation::Snapshot => drop(widths.insert(table.clone(), width)),
                Operation::Update => {
                    found.extend(widths.get(&table).is_some_and(|whole| width < *whole).then_some(PARTIAL));
                    found.extend(lacks_old_values(change).then_some(NO_OLD_VALUES));
                }
                Operation::Delete | Operation::Truncate => {}
            }
            found.extend(weak_trace(change.trace));
        }
        for weakness in found {
            weaknesses.entry(weakness).or_default().insert(table.clone());
        }
    }
    note_refused(topic, records.len(), &refused, report);
    for (weakness, tables) in weaknesses {
        report.note_all(Level::Warning, topic, &Vec::from_iter(tables), weakness);
    }
}

const SCATTERED: &str =
    "one row's changes are in several partitions, so their order is lost; partition by table or by primary key";
const PARTIAL: &str =
    "updates carry fewer columns than inserts; set binlog_row_image=FULL, and Maxwell's output_nulls=true";
const NO_OLD_VALUES: &str =
    "updates carry no old values, which facts need to tell what changed; on PostgreSQL set REPLICA IDENTITY FULL";

fn lacks_old_values(change: &Change) -> bool {
    let reading = Reading { declared: Default::default(), zone: &jiff::tz::TimeZone::UTC };
    change.columns().any(|column| matches!(change.old(column, &reading), Ok(Field::Missing)))
}

fn weak_trace(trace: Trace) -> Option<&'static str> {
    match trace {
        Trace::Position { .. } | Trace::Snapshot { .. } => None,
        Trace::Transaction => Some(
            "changes carry no log position, so a resend is told only while it is remembered; set Maxwell's output_binlog_position=true",
        ),
        Trace::Time => {
            Some("changes carry only a time, so a resend within a row's last second can repeat as a version")
        }
        Trace::None => Some("changes carry neither position nor time, so a resend is applied again"),
    }
}
