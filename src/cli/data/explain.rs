//! Says what each rule makes of one record. It writes nothing.

use std::fmt::Write;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::output;
use super::site::{self, Site};
use crate::changes::Decoder;
use crate::config::Settings;
use crate::dead_letter::Source;
use crate::error::Error;
use crate::explanation::Verdict;
use crate::kafka::Cluster;
use crate::kafka::scan::Scan;
use crate::logs::Logs;
use crate::outbox::Outbox;
use crate::pipeline::Pipeline;
use crate::record::{MAX_RECORD_BYTES, Origin, Record};
use crate::refusal::Reason;
use crate::{dimensions, json};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("record").required(true))]
pub struct Options {
    /// A file that holds one record, or - for standard input
    #[arg(group = "record")]
    file: Option<PathBuf>,
    /// A record in Kafka, as a dead letter or the header terrace-source names it
    #[arg(long, value_name = "TOPIC:PARTITION:OFFSET", group = "record", value_parser = source)]
    at: Option<Source>,
    /// What the record is [default: by its topic, or else by its shape]
    #[arg(long = "as", value_name = "KIND", ignore_case = true)]
    kind: Option<Kind>,
    /// Leave out the rules that are kept in the database
    #[arg(long)]
    offline: bool,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Kind {
    Log,
    Change,
}

#[derive(Serialize)]
struct Entry {
    pipeline: &'static str,
    #[serde(flatten)]
    verdict: Verdict,
}

fn source(text: &str) -> Result<Source, &'static str> {
    Source::parse(text).ok_or("write it as in topic_db:0:517")
}

pub async fn run(settings: &Settings, options: &Options) -> Result<String, Error> {
    let file = options.file.as_deref().unwrap_or(Path::new("-"));
    let name = file.display().to_string();
    let (origin, (value, timestamp)) = match &options.at {
        Some(source) => (source.origin(), fetch(settings, source)?),
        None => (Origin::File { file: &name, line: 1 }, (Some(read(file)?), None)),
    };
    let record = Record { origin, lane: 0, timestamp, value: value.as_deref() };
    let of = |pipeline| move |verdict| Entry { pipeline, verdict };
    let entries: Vec<Entry> = match options.kind.unwrap_or_else(|| kind(settings, &record)) {
        Kind::Log => {
            let logs = Logs::new(settings).map_err(|fault| fault.under("logs"))?;
            let mut outbox = Outbox::for_trial(logs.topics(settings));
            let verdicts = logs.explain(&settings.logs, record.value.unwrap_or_default(), &mut outbox);
            verdicts.into_iter().map(of("logs")).collect()
        }
        Kind::Change => {
            let site = Site::read(settings, options.offline).await?;
            let rules = site.dimensions(settings).into_values().collect();
            let dimensions = dimensions::explain::explain(rules, &record, &settings.time_zone);
            let facts = site.facts(settings)?.explain(&record).into_iter().map(of("facts"));
            facts.chain(dimensions.into_iter().map(of("dimensions"))).collect()
        }
    };
    if options.json {
        return Ok(output::json(&entries) + "\n");
    }
    let mut text = String::new();
    for Entry { pipeline, verdict: Verdict { rule, outcome, why, outputs } } in entries {
        let rule = if rule == pipeline { rule } else { format!("{pipeline}: {rule}") };
        let _ =
            writeln!(text, "{}", output::one_line(&format!("{rule} {}: {why}", format!("{outcome:?}").to_lowercase())));
        outputs.iter().for_each(|value| text += &format!("    {}\n", output::one_line(value)));
    }
    Ok(text)
}

fn kind(settings: &Settings, record: &Record) -> Kind {
    match record.origin {
        Origin::Kafka { topic, .. } if settings.logs.topics.iter().any(|input| input.matches(topic)) => Kind::Log,
        Origin::Kafka { topic, .. } if settings.changes.topics.iter().any(|input| input.matches(topic)) => Kind::Change,
        _ => match Decoder::default().decode(record.value, "", |_| false) {
            Err(refusal) if refusal.reason != Reason::BadEnvelope => Kind::Log,
            _ => Kind::Change,
        },
    }
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let unreadable = |cause: &dyn std::fmt::Display| Error::NoInput(format!("cannot read {}: {cause}", path.display()));
    let file: Box<dyn Read> = match path == "-" {
        true => Box::new(std::io::stdin()),
        false => Box::new(std::fs::File::open(path).map_err(|error| unreadable(&error))?),
    };
    let mut bytes = Vec::new();
    file.take(MAX_RECORD_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|error| unreadable(&error))?;
    json::refuse_utf16(&bytes).map_err(|cause| unreadable(&cause))?;
    let mut values = serde_json::Deserializer::from_str(json::utf8(&bytes).unwrap_or_default()).into_iter();
    if let (Some(Ok(serde::de::IgnoredAny)), Some(Ok(_))) = (values.next(), values.next()) {
        return Err(Error::Usage(format!(
            "{} holds several records; give one, or use `terrace replay`",
            path.display()
        )));
    }
    Ok(bytes)
}

/// The record's value and timestamp.
fn fetch(settings: &Settings, source: &Source) -> Result<(Option<Vec<u8>>, Option<i64>), Error> {
    let topic = [site::topic(settings, &Cluster::connect(settings)?, &source.topic)?];
    let stretch = |(partition, held): (usize, &std::ops::Range<i64>)| {
        let is_there = partition == source.partition as usize && held.contains(&source.offset);
        source.offset..source.offset + i64::from(is_there)
    };
    let mut found = None;
    Scan::open(settings, &topic, topic[0].held.iter().enumerate().map(stretch).collect())?.run(|record, _| {
        found = Some((record.value.map(Vec::from), record.timestamp));
        Ok::<_, Error>(())
    })?;
    found.ok_or_else(|| Error::NoInput(format!("there is no committed record at {}", source.origin())))
}
