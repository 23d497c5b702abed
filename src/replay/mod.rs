//! Runs the pipelines from files to files and SQLite, with the daemon's own code and no server.

mod lines;
mod topic_files;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indicatif::{ProgressBar, ProgressStyle};
use lines::Lines;
use topic_files::TopicFiles;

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
use crate::sqlite::Sqlite;
use crate::store::Applier;

pub const DATABASE_FILE: &str = "dim.sqlite";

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
    std::fs::create_dir_all(&options.out).map_err(Error::writing(&options.out))?;
    let (mut files, mut outcome) = (TopicFiles::new(&options.out), Outcome::default());
    if !logs.is_empty() {
        let pipeline = Logs::new(settings).map_err(|fault| fault.under("logs"))?;
        outcome.logs = replay_merged(pipeline, settings, logs, &mut files)?;
    }
    if !changes.is_empty() {
        replay_changes(settings, options, changes, &mut files, &mut outcome).await?;
    }
    files.close().map(|()| outcome)
}

/// Gives the pipeline a lane for each file.
fn open_lanes(pipeline: &mut impl Pipeline, files: usize) -> Vec<LaneStatus> {
    pipeline.open(&(0..files).map(|lane| format!("file:{lane}")).collect::<Vec<_>>());
    vec![LaneStatus::Behind; files]
}

fn end_lane(pipeline: &mut impl Pipeline, lanes: &mut [LaneStatus], lane: usize, outbox: &mut Outbox) {
    if std::mem::replace(&mut lanes[lane], LaneStatus::Ended) != LaneStatus::Ended {
        pipeline.tick(Tick { now: 0, lanes }, outbox);
    }
}

fn finish(pipeline: &mut impl Pipeline, mut outbox: Outbox, files: &mut TopicFiles) -> Result<Counts, Error> {
    pipeline.finish(&mut outbox);
    files.write(&mut outbox).map(|()| outbox.counts)
}

/// Nothing is ever restored from a replay, so changed state is let go.
fn flush_if_full(pipeline: &mut impl Pipeline, outbox: &mut Outbox, files: &mut TopicFiles) -> Result<(), Error> {
    if let Pace::Stop(cause) = pipeline.pace() {
        return Err(Failure::NeedsPerson(cause).into());
    }
    if outbox.is_full() {
        pipeline.save(&mut |_, _| {});
        files.write(outbox)?;
    }
    Ok(())
}

fn replay_merged(
    mut pipeline: impl Pipeline,
    settings: &Settings,
    mut inputs: Vec<Lines>,
    files: &mut TopicFiles,
) -> Result<Counts, Error> {
    let mut outbox = files.outbox(pipeline.topics(settings))?;
    let mut lanes = open_lanes(&mut pipeline, inputs.len());
    let (mut merge, mut unfinished) = (Merge::new(inputs.len()), Vec::from_iter(0..inputs.len()));
    while !unfinished.is_empty() {
        for lane in unfinished.clone().into_iter().filter(|&lane| merge.wants_more(lane)).collect::<Vec<_>>() {
            for _ in 0..64 {
                let Some(line) = inputs[lane].next()? else {
                    merge.set_behind(lane, false);
                    unfinished.retain(|other| *other != lane);
                    break;
                };
                let (stamp, parsed) = pipeline.parse(&inputs[lane].record(lane, &line));
                merge.push(lane, stamp, (line, parsed));
            }
        }
        while let Some((lane, (line, parsed))) = merge.pop() {
            pipeline.process(&inputs[lane].record(lane, &line), parsed, &mut outbox);
            flush_if_full(&mut pipeline, &mut outbox, files)?;
        }
        for lane in (0..inputs.len()).filter(|lane| merge.is_empty(*lane) && !unfinished.contains(lane)) {
            end_lane(&mut pipeline, &mut lanes, lane, &mut outbox);
        }
    }
    finish(&mut pipeline, outbox, files)
}

/// Dimensions take the files in the order given. Joins need them merged by time, so facts read them apart if they can.
async fn replay_changes(
    settings: &Settings,
    options: &Options,
    inputs: Vec<Lines>,
    files: &mut TopicFiles,
    outcome: &mut Outcome,
) -> Result<(), Error> {
    let mut facts =
        Facts::with(settings, &[], crate::fill_files::read(settings)?.into()).map_err(|fault| fault.under("facts"))?;
    let mut alongside = None;
    if inputs.len() > 1 && options.changes.iter().all(|path| path.is_file()) {
        let again = options.changes.iter().map(|path| Lines::open(path, &ProgressBar::hidden()));
        outcome.facts = replay_merged(facts, settings, again.collect::<Result<_, _>>()?, files)?;
    } else {
        alongside = Some((files.outbox(facts.topics(settings))?, open_lanes(&mut facts, inputs.len()), facts));
    }
    let database = &options.out.join(DATABASE_FILE);
    let mut dimensions = Dimensions::create(settings, database).await?;
    for (lane, mut input) in inputs.into_iter().enumerate() {
        while let Some(line) = input.next()? {
            let record = input.record(lane, &line);
            if let Some((outbox, _, facts)) = &mut alongside {
                let (_, parsed) = facts.parse(&record);
                facts.process(&record, parsed, outbox);
                flush_if_full(facts, outbox, files)?;
            }
            dimensions.intake.take(&record);
            if dimensions.intake.is_full() {
                dimensions.commit().await?;
            }
        }
        alongside.iter_mut().for_each(|(outbox, lanes, facts)| end_lane(facts, lanes, lane, outbox));
    }
    dimensions.commit().await?;
    if let Some((outbox, _, mut facts)) = alongside {
        outcome.facts = finish(&mut facts, outbox, files)?;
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
