//! `terrace demo`: a mocked day through every pipeline, with no server.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::account::account;
use super::mock::{CHANGES_FILE, LOGS_FILE, Traffic};
use super::print::printable;
use crate::admin::status::{Letter, Observation, Output};
use crate::admin::{self, Board};
use crate::config::Settings;
use crate::counts::{Counter, Counts};
use crate::daemon::{Control, Ending};
use crate::error::Error;
use crate::failure::Accepted;
use crate::replay::{self, DATABASE_FILE};
use crate::shard::Shard;

#[derive(Debug, clap::Args)]
pub struct Options {
    #[command(flatten)]
    traffic: Traffic,
    /// The folder for the input and the results
    #[arg(long, value_name = "DIR", default_value = "terrace-demo")]
    out: PathBuf,
    /// Then show the results on the status page, at admin.listen, until Ctrl-C
    #[arg(long)]
    serve: bool,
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
    let said = format!(
        "{made}\n{}
Try next:
  See why records were refused:  head -n 3 {out}/{dead_letters}.jsonl
  See users' history:            sqlite3 -box {out}/{DATABASE_FILE} 'SELECT * FROM dim_user_info LIMIT 10'
  See it on the status page:     {program} demo --serve
  Replay logs of your own:       {program} replay --logs FILE --out DIR
  Run on Kafka and PostgreSQL:   {program} run, fed by {program} mock --kafka
",
        account(&outcome, &options.out)
    );
    if !options.serve {
        return Ok(said);
    }
    let board = Arc::new(Board::new(settings));
    let letters = std::fs::read_to_string(options.out.join(format!("{dead_letters}.jsonl"))).unwrap_or_default();
    let letters = letters.lines().rev().filter_map(|letter| Letter::read(letter.as_bytes()));
    let (of_logs, of_facts) = letters.partition(|letter| letter.rule == "logs");
    let pipelines = [
        ("logs", outcome.logs, of_logs),
        ("facts", outcome.facts, of_facts),
        ("dimensions", outcome.dimensions, Vec::new()),
    ];
    board.show(settings, pipelines.map(finished).into());
    let address = admin::serve(settings.admin.listen, board).await?;
    println!("{}\nThe status page is at http://{address}/ until Ctrl-C.", printable(&said));
    tokio::signal::ctrl_c().await.map_err(|error| Error::Io(format!("cannot listen for signals: {error}")))?;
    Ok(String::new())
}

/// A task that has done this work and ended.
fn finished((pipeline, counts, letters): (&'static str, Counts, Vec<Letter>)) -> Arc<Control> {
    let control = Control::new(pipeline, Shard::WHOLE, true, Accepted::default());
    let outputs = counts.labelled(Counter::Written).into_iter().map(|(name, _)| Output::new(name, None)).collect();
    control.grant(Ok(()));
    control.observe(Observation { outputs, ..Observation::default() });
    control.committed(counts, letters, Duration::ZERO);
    control.supervise(|| Ok(Ending::Done));
    Arc::new(control)
}
