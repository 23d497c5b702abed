//! The command line.

mod account;
mod data;
mod demo;
mod mock;
mod print;
mod setup;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use print::printable;
use tracing_subscriber::EnvFilter;

use crate::config::{Layers, Settings};
use crate::error::Error;
use crate::{daemon, postgres, replay};

#[derive(Parser)]
#[command(version, about)]
struct Arguments {
    /// Read <NAME>.toml over the defaults [default: development, if that file is there]
    #[arg(long, global = true, value_name = "NAME", env = "TERRACE_ENV", display_order = 100)]
    env: Option<String>,
    /// Where to look for it [default: ./config, then /etc/terrace]
    #[arg(long, global = true, value_name = "DIR", env = "TERRACE_CONFIG_DIR", display_order = 101)]
    config_dir: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the pipelines on Kafka and PostgreSQL
    Run(daemon::Options),
    /// Create or upgrade the PostgreSQL schemas, and exit
    Migrate,
    /// Run the pipelines from files to files and SQLite
    Replay(replay::Options),
    /// Make a day of gmall logs and database changes
    Mock(mock::Options),
    /// Mock a day, replay it, and tell what went where
    Demo(demo::Options),
    #[command(flatten)]
    Setup(setup::Command),
    #[command(flatten)]
    Data(data::Command),
}

pub fn main() -> ExitCode {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => {
            let _ = error.print();
            return ExitCode::from(if error.use_stderr() { Error::Usage(String::new()).exit_code() } else { 0 });
        }
    };
    let filter = EnvFilter::try_from_env("TERRACE_LOG").unwrap_or_else(|_| EnvFilter::new("terrace=info"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
    logs.with_ansi(std::io::stderr().is_terminal()).init();
    match configure_and_run(arguments) {
        Ok(said) => {
            // A reader that has closed the pipe has seen all it wants.
            let _ = std::io::stdout().write_all(printable(&said).as_bytes());
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {}", printable(&error.to_string()));
            ExitCode::from(error.exit_code())
        }
    }
}

fn configure_and_run(arguments: Arguments) -> Result<String, Error> {
    let layers = Layers::load(arguments.config_dir.as_deref(), arguments.env.as_deref()).map_err(Error::Config)?;
    let settings = layers.settings().map_err(Error::Config)?;
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(settings.postgres.connections.into());
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build();
    let runtime = runtime.map_err(|error| Error::Io(format!("cannot start threads: {error}")))?;
    let said = runtime.block_on(run(arguments.command, &layers, settings));
    // A pipeline that missed the shutdown deadline may still be using the runtime.
    std::mem::forget(runtime);
    said.map_err(|error| if let Error::Setting(fault) = &error { Error::Config(layers.explain(fault)) } else { error })
}

/// Returns what to print.
async fn run(command: Command, layers: &Layers, settings: Settings) -> Result<String, Error> {
    match command {
        Command::Run(options) => daemon::run(settings, options).await.map(|()| String::new()),
        Command::Migrate => {
            postgres::url(&settings.postgres)?;
            postgres::Database::open(&settings.postgres).await?;
            Ok(format!("The schemas terrace and {} are up to date.\n", settings.postgres.schema))
        }
        Command::Replay(options) => Ok(account::account(&replay::replay(&settings, &options).await?, &options.out)),
        Command::Mock(options) => mock::run(&settings, &options),
        Command::Setup(command) => setup::run(command, layers, &settings).await,
        Command::Data(command) => data::run(command, &settings).await,
        Command::Demo(options) => demo::run(&settings, &options).await,
    }
}
