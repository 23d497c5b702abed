//! Runs the pipelines from files to files and SQLite, with the daemon's own code and no server.

mod lines;
mod topic_files;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indicatif::{ProgressBar, ProgressStyle};
use lines::Lines;
use topic_files::{Folder, TopicFiles};

use crate::config::Settings;
use crate::counts::Counts;
use crate::dimensions::Rule;
use crate::dimensions::intake::Intake;
use crate::dimensions::stage::Feed;
use crate::dimensions::state::State;
use crate::error::Error;
use crate::facts::Facts;
use crate::failure::Failure;
use crate::logs::Logs;
use crate::merge::Merge;
use crate::outbox::Outbox;
use crate::pipeline::{LaneStatus, Pace, Pipeline, Tick};
use crate::record::Record;
use crate::sqlite::Sqlite;
use crate::store::Applier;

pub const DATABASE_FILE: &str = "dim.sqlite";
/// After how many records the changed state is let go. Nothing is ever restored from a replay.
const RECORDS_TO_A_SAVE: usize = 16_384;

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("input").required(true).multiple(true))]
pub struct Options {
    /// App logs as JSON Lines, or - for standard input. Several files are merged by event time
    #[arg(long, value_name = "FILE", group = "input", num_args = 1..)]
    pub logs: Vec<PathBuf>,
    /// Database changes as JSON Lines, or - for standard input. Facts merge several files by time; dimensions read them in the order given
    #[arg(long, value_name = "FILE", group = "input", num_args = 1..)]
    pub changes: Vec<PathBuf>,
    /// The folder for <topic>.jsonl and dim.sqlite. Earlier results there are replaced
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub logs: Counts,
    pub facts: Counts,
    pub dimensions: Counts,
    /// How many rows each dimension table has.
    pub tables: BTreeMap<String, i64>,
}

pub async fn replay(settings: &Settings, options: &Options) -> Result<Outcome, Error> {
    let inputs = || options.logs.iter().chain(&options.changes);
    let size: u64 = inputs().filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len()).sum();
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}")
        .expect("the template is valid");
    let progress = ProgressBar::new(size).with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
    let open = |paths: &[PathBuf]| paths.iter().map(|path| Lines::open(path, &progress)).collect::<Result<Vec<_>, _>>();
    let (logs, changes) = (open(&options.logs)?, open(&options.changes)?);
    for (_, topic) in settings.written_topics() {
        let output = topic_files::path(&options.out, &topic).canonicalize().ok();
        if let Some(input) = inputs().find(|input| output.is_some() && input.canonicalize().ok() == output) {
            return Err(Error::Usage(format!(
                "{} is both an input and an output; choose another --out",
                input.display()
            )));
        }
    }
    let (mut folder, mut outcome) = (Folder::create(&options.out)?, Outcome::default());
    if !logs.is_empty() {
        let pipeline = Logs::new(settings).map_err(|fault| fault.under("logs"))?;
        outcome.logs = replay_merged(pipeline, settings, logs, &mut folder)?;
    }
    if !changes.is_empty() {
        replay_changes(settings, options, changes, &mut folder, &mut outcome).await?;
    }
    Ok(outcome)
}

/// A pipeline with a lane for each input file, and the files that it writes.
struct Run<P> {
    pipeline: P,
    lanes: Vec<LaneStatus>,
    outbox: Outbox,
    files: TopicFiles,
    records: usize,
}

impl<P: Pipeline> Run<P> {
    fn open(mut pipeline: P, settings: &Settings, inputs: usize, folder: &mut Folder) -> Result<Self, Error> {
        let (outbox, files) = folder.open(pipeline.topics(settings))?;
        pipeline.open(&(0..inputs).map(|lane| format!("file:{lane}")).collect::<Vec<_>>());
        Ok(Self { pipeline, lanes: vec![LaneStatus::Behind; inputs], outbox, files, records: 0 })
    }

    fn process(&mut self, record: &Record, parsed: P::Parsed) -> Result<(), Error> {
        self.pipeline.process(record, parsed, &mut self.outbox);
        if let Pace::Stop(cause) = self.pipeline.pace() {
            return Err(Failure::NeedsPerson(cause).into());
        }
        self.records += 1;
        if self.records.is_multiple_of(RECORDS_TO_A_SAVE) {
            self.pipeline.save(&mut |_, _| {});
        }
        if self.outbox.is_full() { self.files.write(&mut self.outbox) } else { Ok(()) }
    }

    fn end_lane(&mut self, lane: usize) {
        if std::mem::replace(&mut self.lanes[lane], LaneStatus::Ended) != LaneStatus::Ended {
            self.pipeline.tick(Tick { now: 0, lanes: &self.lanes }, &mut self.outbox);
        }
    }

    fn finish(mut self) -> Result<Counts, Error> {
        self.pipeline.finish(&mut self.outbox);
        self.files.write(&mut self.outbox)?;
        self.files.close().map(|()| self.outbox.counts)
    }
}

fn replay_merged(
    pipeline: impl Pipeline,
    settings: &Settings,
    mut inputs: Vec<Lines>,
    folder: &mut Folder,
) -> Result<Counts, Error> {
    let mut run = Run::open(pipeline, settings, inputs.len(), folder)?;
    let (mut merge, mut unfinished) = (Merge::new(inputs.len()), Vec::from_iter(0..inputs.len()));
    while !unfinished.is_empty() {
        for lane in unfinished.clone().into_iter().filter(|&lane| merge.wants_more(lane)).collect::<Vec<_>>() {
            for _ in 0..64 {
                let Some(line) = inputs[lane].next()? else {
                    merge.set_behind(lane, false);
                    unfinished.retain(|other| *other != lane);
                    break;
                };
                let (stamp, parsed) = run.pipeline.parse(&inputs[lane].record(lane, &line));
                merge.push(lane, stamp, (line, parsed));
            }
        }
        while let Some((lane, (line, parsed))) = merge.pop() {
            run.process(&inputs[lane].record(lane, &line), parsed)?;
        }
        for lane in (0..inputs.len()).filter(|lane| merge.is_empty(*lane) && !unfinished.contains(lane)) {
            run.end_lane(lane);
        }
    }
    run.finish()
}

/// Dimensions take the files in the order given. Joins need them merged by time, so facts read them apart if they can.
async fn replay_changes(
    settings: &Settings,
    options: &Options,
    inputs: Vec<Lines>,
    folder: &mut Folder<'_>,
    outcome: &mut Outcome,
) -> Result<(), Error> {
    let facts =
        Facts::with(settings, &[], crate::fill_files::read(settings)?.into()).map_err(|fault| fault.under("facts"))?;
    let mut alongside = None;
    if inputs.len() > 1 && options.changes.iter().all(|path| path.is_file()) {
        let again = options.changes.iter().map(|path| Lines::open(path, &ProgressBar::hidden()));
        outcome.facts = replay_merged(facts, settings, again.collect::<Result<_, _>>()?, folder)?;
    } else {
        alongside = Some(Run::open(facts, settings, inputs.len(), folder)?);
    }
    let database = &options.out.join(DATABASE_FILE);
    let mut dimensions = Dimensions::create(settings, database).await?;
    for (lane, mut input) in inputs.into_iter().enumerate() {
        while let Some(line) = input.next()? {
            let record = input.record(lane, &line);
            if let Some(facts) = &mut alongside {
                let (_, parsed) = facts.pipeline.parse(&record);
                facts.process(&record, parsed)?;
            }
            dimensions.intake.take(&record);
            if dimensions.intake.is_full() {
                dimensions.commit().await?;
            }
        }
        alongside.iter_mut().for_each(|facts| facts.end_lane(lane));
    }
    dimensions.commit().await?;
    if let Some(facts) = alongside {
        outcome.facts = facts.finish()?;
    }
    outcome.dimensions = dimensions.intake.counts;
    outcome.tables = dimensions.database.close().await.map_err(Error::writing(database))?;
    Ok(())
}

struct Dimensions<'a> {
    path: &'a Path,
    database: Sqlite,
    applier: Applier,
    intake: Intake,
    targets: Vec<(Arc<Rule>, State)>,
}

impl<'a> Dimensions<'a> {
    async fn create(settings: &Settings, path: &'a Path) -> Result<Self, Error> {
        if path.exists() {
            std::fs::remove_file(path).map_err(Error::writing(path))?;
        }
        let rules = settings.dimensions.rules()?.into_values().chain([Rule::for_unreadable()]);
        let targets: Vec<_> = rules.map(|rule| (Arc::new(rule), State::default())).collect();
        let feeds = targets.iter().map(|(rule, _)| Feed::from_beginning(rule.clone())).collect();
        let (intake, applier) = (Intake::new(feeds, settings.time_zone.clone()), Applier::new(settings));
        Ok(Self { path, database: Sqlite::create(path).await.map_err(Error::writing(path))?, applier, intake, targets })
    }

    async fn commit(&mut self) -> Result<(), Error> {
        for ((rule, state), mut batch) in self.targets.iter_mut().zip(self.intake.cut()) {
            if !batch.is_empty() {
                self.database
                    .commit(&self.applier, rule, state, &mut batch)
                    .await
                    .map_err(Error::writing(self.path))?;
            }
            self.intake.counts.absorb(batch.counts);
        }
        Ok(())
    }
}
