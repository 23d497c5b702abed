//! `terrace demo`: a mocked day through every pipeline, with no server.

use std::path::PathBuf;

use super::account::account;
use super::mock::{CHANGES_FILE, LOGS_FILE, Traffic};
use crate::config::Settings;
use crate::error::Error;
use crate::replay::{self, DATABASE_FILE};

#[derive(Debug, clap::Args)]
pub struct Options {
    #[command(flatten)]
    traffic: Traffic,
    /// The folder for the input and the results
    #[arg(long, value_name = "DIR", default_value = "terrace-demo")]
    out: PathBuf,
}

pub async fn run(settings: &Settings, options: &Options) -> Result<String, Error> {
    let input = options.out.join("input");
    let made = options.traffic.write_files(settings, &input)?;
    let files = replay::Options {
        logs: vec![input.join(LOGS_FILE)],
        changes: vec![input.join(CHANGES_FILE)],
        out: options.out.clone(),
    };
    let outcome = replay::replay(settings, &files).await?;
    let (out, dead_letters) = (options.out.display(), settings.prefixed(&settings.output.dead_letters));
    let program = std::env::args().next().unwrap_or_else(|| "terrace".into());
    Ok(format!(
        "{made}\n{}
Try next:
  See why records were refused:  head -n 3 {out}/{dead_letters}.jsonl
  See users' history:            sqlite3 -box {out}/{DATABASE_FILE} 'SELECT * FROM dim_user_info LIMIT 10'
  Replay logs of your own:       {program} replay --logs FILE --out DIR
  Run on Kafka and PostgreSQL:   {program} run, fed by {program} mock --kafka
",
        account(&outcome, &options.out)
    ))
}
