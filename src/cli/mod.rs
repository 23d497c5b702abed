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
use crate::failure::Failure;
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
    fn layers(&self) -> Result<Layers, Error> {
        Layers::load(self.config_dir.as_deref(), self.env.as_deref()).map_err(Error::Config)
    }

    fn environment(&self) -> &str {
        self.env.as_deref().unwrap_or("development")
    }

    fn settings(&self, layers: &Layers) -> Result<Settings, Error> {
        let mut settings = layers.settings().map_err(Error::Config)?;
        settings.environment = self.environment().into();
        Ok(settings)
    }

    fn reload(&self) -> Result<Settings, Error> {
        let layers = self.layers()?;
        let settings = self.settings(&layers)?;
        settings.check_access().map_err(|fault| Error::Config(layers.explain(&fault)))?;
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
    let layers = arguments.site.layers()?;
    if let Command::Status(options) = &arguments.command {
        return status::run((arguments.site.environment(), layers.admin_address().map_err(Error::Config)?), options);
    }
    let settings = arguments.site.settings(&layers)?;
    log::start(settings.admin.log_format);
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(settings.postgres.connections.into());
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build();
    let runtime = runtime.map_err(|error| Error::Io(format!("cannot start threads: {error}")))?;
    let said = runtime.block_on(run(&arguments.site, arguments.command, &layers, settings));
    // A pipeline that missed the shutdown deadline may still be using the runtime.
    std::mem::forget(runtime);
    said.map_err(|error| match &error {
        Error::Setting(fault) => Error::Config(layers.explain(fault)),
        // A password that is missing, or a file that holds no certificate, does not pass by waiting.
        Error::Failure(Failure::Outage(_)) => arguments.site.reload().err().unwrap_or(error),
        _ => error,
    })
}

/// Returns what to print.
async fn run(site: &Site, command: Command, layers: &Layers, settings: Settings) -> Result<String, Error> {
    match command {
        Command::Run(options) => {
            settings.check_access()?;
            daemon::run(settings, options, &|| site.reload()).await.map(|()| String::new())
        }
        Command::Status(_) => unreachable!("it needs no settings, and has run"),
        Command::Reshard(options) => reshard::run(&settings, &options),
        Command::Migrate => {
            postgres::url(&settings.postgres)?;
            postgres::Database::open(&settings.postgres).await?;
            Ok(format!("The schemas terrace and {} are up to date.\n", settings.postgres.schema))
        }
        Command::Replay(options) => Ok(account::account(&replay::replay(&settings, &options).await?, &options.out)),
        Command::Mock(options) => mock::run(&settings, &options),
        Command::Setup(command) => setup::run(command, layers, &settings).await,
        Command::Data(command) => data::run(command, settings).await,
        Command::Demo(options) => demo::run(&settings, &options).await,
    }
}
