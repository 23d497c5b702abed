//! Prints a topic's committed records. It moves no group's offsets.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Instant;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;

use super::when::{self, Place};
use super::{output, site};
use crate::config::Settings;
use crate::daemon::SURVEY_INTERVAL;
use crate::error::Error;
use crate::json::Embedded;
use crate::kafka::Cluster;
use crate::kafka::scan::{self, Scan};
use crate::progress::InputTopic;
use crate::record::Record;

#[derive(clap::Args)]
pub struct Options {
    /// With or without output.prefix
    topic: String,
    /// Begin at "earliest", "latest", a time, "group NAME" or "offsets TOPIC:PARTITION:OFFSET, …" [default: the last few records]
    #[arg(long, value_name = "PLACE")]
    from: Option<Place>,
    /// How many records: the last so many or, with --from, the first [default: 10; with --from, all]
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<usize>,
    /// Only records with this key
    #[arg(long)]
    key: Option<String>,
    /// Go on printing what is committed from now on
    #[arg(short, long)]
    follow: bool,
    /// Print a JSON object for each record, with its place, time and key
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Shown<'a> {
    partition: usize,
    offset: i64,
    timestamp: Option<String>,
    key: Option<std::borrow::Cow<'a, str>>,
    value: Option<Embedded<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value_base64: Option<String>,
}

struct Tap<'a> {
    settings: &'a Settings,
    options: &'a Options,
    topic: [InputTopic; 1],
}

pub fn run(settings: &Settings, options: &Options) -> Result<String, Error> {
    let cluster = Cluster::connect(settings)?;
    let tap = Tap { settings, options, topic: [site::topic(settings, &cluster, &options.topic)?] };
    let held = scan::held(&tap.topic);
    let (starts, limit): (Vec<i64>, _) = match &options.from {
        Some(place) => {
            (place.offsets(settings, "--from", &tap.topic)?.by_lane(&tap.topic), options.limit.unwrap_or(usize::MAX))
        }
        None => (tap.print_last(options.limit.unwrap_or(10))?, usize::MAX),
    };
    if options.from.is_some() || options.follow {
        let end = |held: &Range<i64>| if options.follow { i64::MAX } else { held.end };
        tap.print(&cluster, starts.iter().zip(&held).map(|(start, held)| *start..end(held)).collect(), limit)?;
    }
    Ok(String::new())
}

impl Tap<'_> {
    fn show(&self, record: &Record, key: Option<&[u8]>) -> Option<String> {
        if self.options.key.as_ref().is_some_and(|wanted| Some(wanted.as_bytes()) != key) {
            return None;
        }
        if !self.options.json {
            return Some(record.value.map_or("null".into(), |value| output::one_line(&String::from_utf8_lossy(value))));
        }
        let is_text = record.value.is_none_or(|value| std::str::from_utf8(value).is_ok());
        Some(output::json(&Shown {
            partition: record.lane,
            offset: record.origin.offset(),
            timestamp: record.timestamp.map(|time| when::shown(time, &self.settings.time_zone)),
            key: key.map(String::from_utf8_lossy),
            value: record.value.filter(|_| is_text).map(Embedded::of),
            value_base64: record.value.filter(|_| !is_text).map(|value| STANDARD.encode(value)),
        }))
    }

    /// Markers and aborted records take offsets too, so it looks further back until each partition has given enough.
    /// Returns the offsets from which to follow.
    fn print_last(&self, count: usize) -> Result<Vec<i64>, Error> {
        let (held, mut reach) = (scan::held(&self.topic), (count as i64).clamp(0, 1 << 40) * 4);
        loop {
            let (mut last, mut found) = (VecDeque::new(), vec![0; held.len()]);
            let stretches: Vec<_> = held.iter().map(|held| (held.end - reach).max(held.start)..held.end).collect();
            let (mut scan, mut is_due) = (Scan::open(self.settings, &self.topic, stretches.clone())?, true);
            while is_due {
                is_due = scan.step(|record, key| {
                    let Some(line) = self.show(record, key) else { return };
                    found[record.lane] += 1;
                    last.push_back(line);
                    last.drain(..last.len().saturating_sub(count));
                })?;
            }
            if (0..held.len()).all(|lane| found[lane] >= count || stretches[lane].start == held[lane].start) {
                return last.iter().try_for_each(|line| output::line(line)).map(|()| scan.offsets());
            }
            reach *= 16;
        }
    }

    fn print(&self, cluster: &Cluster, stretches: Vec<Range<i64>>, mut left: usize) -> Result<(), Error> {
        let (mut scan, mut surveyed_at) = (Scan::open(self.settings, &self.topic, stretches)?, Instant::now());
        let mut is_due = true;
        while left > 0 && (is_due || self.options.follow) {
            let mut lines = Vec::new();
            is_due = scan.step(|record, key| lines.extend(self.show(record, key)))?;
            lines.truncate(left);
            left -= lines.len();
            if !lines.is_empty() {
                output::line(&lines.join("\n"))?;
            } else if surveyed_at.elapsed() > SURVEY_INTERVAL {
                // A consumer takes a broker that is gone for a quiet one.
                cluster.shapes(&[&self.topic[0].name])?;
                surveyed_at = Instant::now();
            }
        }
        Ok(())
    }
}
