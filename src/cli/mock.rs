//! `terrace mock`: made-up gmall traffic, to files or to Kafka.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use jiff::civil::Date;

use crate::config::{Fault, Settings, TopicChoice};
use crate::error::Error;
use crate::kafka::Feeder;
use crate::mock::{self, Mocked, Plan};

pub const LOGS_FILE: &str = "logs.jsonl";
pub const CHANGES_FILE: &str = "changes.jsonl";

#[derive(Debug, clap::Args)]
pub struct Traffic {
    /// How many app logs
    #[arg(long, value_name = "COUNT", default_value_t = 100_000)]
    logs: u64,
    /// How many database changes
    #[arg(long, value_name = "COUNT", default_value_t = 20_000)]
    changes: u64,
    /// The day that the traffic spans, in the configured time zone [default: yesterday]
    #[arg(long, value_name = "YYYY-MM-DD", value_parser = day)]
    day: Option<Date>,
    /// The same seed, day and counts give the same records
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("destination").required(true))]
pub struct Options {
    #[command(flatten)]
    traffic: Traffic,
    /// Write logs.jsonl and changes.jsonl into this folder
    #[arg(long, value_name = "DIR", group = "destination")]
    out: Option<PathBuf>,
    /// Send to the input topics on the configured brokers
    #[arg(long, group = "destination")]
    kafka: bool,
    /// Records a second, logs and changes together [default: as fast as possible]
    #[arg(long, conflicts_with = "out")]
    rate: Option<NonZeroU32>,
}

fn day(text: &str) -> Result<Date, String> {
    let day = text.parse::<Date>().ok().filter(|day| (2000..3000).contains(&day.year()));
    day.ok_or_else(|| "give a day from 2000 to 2999, such as 2024-06-15".into())
}

impl Traffic {
    fn plans(&self, settings: &Settings) -> [Plan; 2] {
        let zone = &settings.time_zone;
        let day = self
            .day
            .unwrap_or_else(|| zone.to_datetime(Timestamp::now()).date().saturating_sub(jiff::Span::new().days(1)));
        [self.logs, self.changes].map(|count| Plan { seed: self.seed, day, zone: zone.clone(), count })
    }

    pub fn write_files(&self, settings: &Settings, folder: &Path) -> Result<String, Error> {
        let [logs, changes] = self.plans(settings);
        std::fs::create_dir_all(folder).map_err(Error::writing(folder))?;
        write_file(&folder.join(LOGS_FILE), mock::logs(&logs))?;
        write_file(&folder.join(CHANGES_FILE), mock::changes(&changes))?;
        Ok(format!("Made {} logs and {} changes for {} in {}\n", logs.count, changes.count, logs.day, folder.display()))
    }
}

fn write_file(path: &Path, mut records: impl Iterator<Item = Mocked>) -> Result<(), Error> {
    let mut file = BufWriter::with_capacity(256 << 10, File::create(path).map_err(Error::writing(path))?);
    records
        .try_for_each(|record| writeln!(file, "{}", record.value))
        .and_then(|()| file.flush())
        .map_err(Error::writing(path))
}

pub fn run(settings: &Settings, options: &Options) -> Result<String, Error> {
    if let Some(folder) = &options.out {
        return options.traffic.write_files(settings, folder);
    }
    let [logs, changes] = options.traffic.plans(settings);
    let (log_topic, change_topic) =
        (first_name(&settings.logs.topics, "logs.topics")?, first_name(&settings.changes.topics, "changes.topics")?);
    let mut streams: [(_, Box<dyn Iterator<Item = Mocked>>, _); 2] = [
        (Feeder::open(settings, log_topic)?, Box::new(mock::logs(&logs)), logs.count),
        (Feeder::open(settings, change_topic)?, Box::new(mock::changes(&changes)), changes.count),
    ];
    // Both streams cross the day together, in steps of a hundredth of a second or of a thousand records.
    let total = logs.count.saturating_add(changes.count);
    let steps = total.div_ceil(options.rate.map_or(1000, |rate| u64::from(rate.get() / 100).clamp(1, 1000)));
    let began = Instant::now();
    for step in 1..=steps {
        let share = |count: u64, step: u64| (u128::from(count) * u128::from(step) / u128::from(steps)) as u64;
        for (feeder, records, count) in &mut streams {
            let records: Vec<Mocked> = records.take((share(*count, step) - share(*count, step - 1)) as usize).collect();
            feeder.send(records.iter().map(|record| (&*record.key, &*record.value)))?;
        }
        if let Some(rate) = options.rate {
            std::thread::sleep(
                Duration::from_secs_f64(share(total, step) as f64 / f64::from(rate.get()))
                    .saturating_sub(began.elapsed()),
            );
        }
    }
    streams.iter().try_for_each(|(feeder, ..)| feeder.drain())?;
    Ok(format!(
        "Sent {} logs to {log_topic} and {} changes to {change_topic} for {}\n",
        logs.count, changes.count, logs.day
    ))
}

fn first_name<'a>(choices: &'a [TopicChoice], key: &str) -> Result<&'a str, Fault> {
    choices
        .iter()
        .find_map(TopicChoice::name)
        .ok_or_else(|| Fault::new(key, "mock needs a topic's name, and there are only patterns"))
}
