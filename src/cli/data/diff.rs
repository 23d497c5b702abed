//! Compares two topics or two tables. A range goes by the records' own time, since two jobs write at different moments.

use std::fmt::Write;
use std::ops::Range;

use super::when::{self, When};
use super::{output, site};
use crate::admin::words::count;
use crate::config::Settings;
use crate::diff::{Comparison, Fields, Reading, Report};
use crate::error::Error;
use crate::json;
use crate::kafka::Cluster;
use crate::kafka::scan::{self, Scan};
use crate::postgres::{self, Database, Snapshot};
use crate::progress::InputTopic;

#[derive(clap::Args)]
pub struct Options {
    #[arg(ignore_case = true)]
    kind: Kind,
    /// A topic, or a table with or without its schema
    left: String,
    right: String,
    /// Only records whose own time is this or later
    #[arg(long, value_name = "TIME")]
    from: Option<When>,
    /// Only records whose own time is before this
    #[arg(long, value_name = "TIME")]
    to: Option<When>,
    /// The field with that time: epoch seconds or milliseconds, or a date and time
    #[arg(long, value_name = "FIELD", default_value = "ts")]
    time: String,
    /// Fields to leave out, such as common.is_new
    #[arg(long, value_name = "FIELDS", value_delimiter = ',')]
    ignore: Vec<String>,
    /// The fields by which records that differ are paired
    #[arg(long, value_name = "FIELDS", value_delimiter = ',', default_value = "id,common.mid,ts")]
    key: Vec<String>,
    /// Take null for absent, and "7" for 7
    #[arg(long)]
    loose: bool,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Topics,
    Tables,
}

/// Both sides, which give the same records each time that they are read.
enum Sides {
    Topics([[InputTopic; 1]; 2]),
    Tables(Box<Snapshot>, [String; 2]),
}

struct Diff<'a> {
    settings: &'a Settings,
    options: &'a Options,
    sides: Sides,
}

pub async fn run(settings: &Settings, options: &Options) -> Result<String, Error> {
    let names = [&*options.left, &*options.right];
    let sides = match options.kind {
        Kind::Topics => {
            let cluster = Cluster::connect(settings)?;
            // No prefix is tried: a missing old topic would be taken for its own trial, and equal it.
            let find = |name| site::exact_topic(settings, &cluster, name);
            Sides::Topics([[find(names[0])?], [find(names[1])?]])
        }
        Kind::Tables => {
            postgres::url(&settings.postgres)?;
            let database = Database::open_as_is(&settings.postgres).await?;
            Sides::Tables(database.snapshot().await?.into(), names.map(|name| database.sql_name(name)))
        }
    };
    let (mut diff, mut comparison) = (Diff { settings, options, sides }, Comparison::default());
    diff.read(|side, fields, _| comparison.count(side, &fields)).await?;
    if comparison.differs() {
        diff.read(|side, fields, text| comparison.keep(side, (fields, text), &options.key)).await?;
    }
    let report = comparison.report(&options.key);
    if report.records == [0, 0] {
        return Err(Error::NoInput("neither side has a record to compare".into()));
    }
    let said = if options.json { output::json(&report) + "\n" } else { words(&report, names) };
    if report.unequal == [0, 0] {
        return Ok(said);
    }
    output::line(said.trim_end())?;
    Err(Error::Differs(format!("{} and {} differ", names[0], names[1])))
}

impl Diff<'_> {
    async fn read(&mut self, mut visit: impl FnMut(usize, Fields, &str)) -> Result<(), Error> {
        let (settings, options, progress) = (self.settings, self.options, output::progress("records", None));
        let (reading, range) =
            (Reading { ignored: options.ignore.clone(), is_loose: options.loose }, options.range(settings));
        for (side, name) in [&options.left, &options.right].into_iter().enumerate() {
            let mut timeless = 0;
            let mut take = |text: &str| {
                progress.inc(1);
                match range.as_ref().map(|range| Some(range.contains(&options.time_of(text, settings)?))) {
                    None | Some(Some(true)) => visit(side, reading.fields(text), text),
                    Some(Some(false)) => {}
                    Some(None) => timeless += 1,
                }
            };
            match &mut self.sides {
                Sides::Topics(topics) => {
                    Scan::open(settings, &topics[side], scan::held(&topics[side]))?.run(|record, _| {
                        take(&String::from_utf8_lossy(record.value.unwrap_or(b"null")));
                        Ok::<_, Error>(())
                    })?
                }
                Sides::Tables(snapshot, names) => {
                    if !snapshot.rows(&names[side], take).await? {
                        return Err(Error::NoInput(format!("there is no table {}", names[side])));
                    }
                }
            }
            if timeless > 0 {
                tracing::warn!(
                    name,
                    records = timeless,
                    field = options.time,
                    "left out, as they have no time; see --time"
                );
            }
        }
        Ok(())
    }
}

impl Options {
    fn range(&self, settings: &Settings) -> Option<Range<i64>> {
        let millis = |time: Option<When>| time.map(|time| time.millis(&settings.time_zone));
        self.from.or(self.to).map(|_| millis(self.from).unwrap_or(i64::MIN)..millis(self.to).unwrap_or(i64::MAX))
    }

    fn time_of(&self, text: &str, settings: &Settings) -> Option<i64> {
        let member = |object, name| Some(json::members(object).ok()?.into_iter().find(|(key, _)| key == name)?.1);
        let time = json::text(self.time.split('.').try_fold(text, member)?);
        let instant = || time.parse().ok().map(When::Instant).or_else(|| time.parse().ok().map(When::Wall));
        let epoch = time.split('.').next()?.parse().ok().map(when::epoch_millis);
        epoch.or_else(|| Some(instant()?.millis(&settings.time_zone)))
    }
}

fn words(report: &Report, names: [&str; 2]) -> String {
    let mut text = String::new();
    for (side, name) in names.iter().enumerate() {
        let (records, unequal) = (count(report.records[side]), count(report.unequal[side]));
        let _ = writeln!(text, "{name}: {records} records, {unequal} with no equal");
    }
    text += if report.is_whole { "" } else { "What follows is a sample of them.\n" };
    let shown = |value: &str| output::one_line(&value[..value.floor_char_boundary(300)]);
    let mut fields = Vec::from_iter(&report.fields);
    fields.sort_by_key(|(_, group)| std::cmp::Reverse(group.count));
    for (path, group) in fields {
        let _ = writeln!(text, "\n{} differs in {}", shown(path), count(group.count));
        for example in &group.examples {
            let [left, right] = example.values.each_ref().map(|value| shown(value.as_deref().unwrap_or("absent")));
            let _ = writeln!(text, "  {left} → {right}    {}", shown(&example.key));
        }
    }
    for (name, group) in names.iter().zip(&report.alone).filter(|(_, group)| group.count > 0) {
        let _ = writeln!(text, "\nOnly in {name}: {}", count(group.count));
        group.examples.iter().for_each(|record| text += &format!("  {}\n", shown(record)));
    }
    text
}
