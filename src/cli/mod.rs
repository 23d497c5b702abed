//! The command line.

mod account;
mod confirm;
mod data;
mod demo;
mod log;
mod mock;
mod print;
mod reshard;
mod setup;
mod status;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use print::printable;

use crate::config::{Layers, Settings};
use crate::error::Error;
use crate::{daemon, postgres, replay};

#[derive(Parser)]
#[command(version, about)]
struct Arguments {
    #[command(flatten)]
    site: Site,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Args)]
struct Site {
    /// Read <NAME>.toml over the defaults [default: development, if that file is there]
    #[arg(long, global = true, value_name = "NAME", env = "TERRACE_ENV", display_order = 100)]
    env: Option<String>,
    /// Where to look for it [default: ./config, then /etc/terrace]
    #[arg(long, global = true, value_name = "DIR", env = "TERRACE_CONFIG_DIR", display_order = 101)]
    config_dir: Option<PathBuf>,
}

impl Site {
    fn load(&self) -> Result<(Layers, Settings), Error> {
        let layers = Layers::load(self.config_dir.as_deref(), self.env.as_deref()).map_err(Error::Config)?;
        let mut settings = layers.settings().map_err(Error::Config)?;
        settings.environment = self.env.as_deref().unwrap_or("development").into();
        Ok((layers, settings))
    }

    fn reload(&self) -> Result<Settings, Error> {
        let (layers, settings) = self.load()?;
        layers.check_for_daemon(&settings).map_err(|fault| Error::Config(layers.explain(&fault)))?;
        Ok(settings)
    }
}

#[derive(Subcommand)]
enum Command {
    /// Run the pipelines on Kafka and PostgreSQL
    Run(daemon::Options),
    /// Show what a running daemon is doing
    Status(status::Options),
    /// Move the logs' state to the number of shards in the config
    Reshard(reshard::Options),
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
    let code = match configure_and_run(arguments) {
        Ok(said) => {
            // A reader that has closed the pipe has seen all it wants.
            let _ = std::io::stdout().write_all(printable(&said).as_bytes());
            0
        }
        Err(error) => {
            eprintln!("error: {}", printable(&error.to_string()));
            error.exit_code()
        }
    };
    let _ = std::io::stdout().flush();
    crate::kafka::exit_at_once(code)
}

fn configure_and_run(arguments: Arguments) -> Result<String, Error> {
    let (layers, settings) = arguments.site.load()?;
    log::start(settings.admin.log_format);
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(settings.postgres.connections.into());
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build();
    let runtime = runtime.map_err(|error| Error::Io(format!("cannot start threads: {error}")))?;
    let said = runtime.block_on(run(arguments, &layers, settings));
    // A pipeline that missed the shutdown deadline may still be using the runtime.
    std::mem::forget(runtime);
    said.map_err(|error| if let Error::Setting(fault) = &error { Error::Config(layers.explain(fault)) } else { error })
}

/// Returns what to print.
async fn run(Arguments { site, command }: Arguments, layers: &Layers, settings: Settings) -> Result<String, Error> {
    match command {
        Command::Run(options) => {
            layers.check_for_daemon(&settings)?;
            daemon::run(settings, options, &|| site.reload()).await.map(|()| String::new())
        }
        Command::Status(options) => status::run(&settings, &options),
        Command::Reshard(options) => reshard::run(&settings, &options),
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
