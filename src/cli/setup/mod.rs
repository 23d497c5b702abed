//! The verbs that look at a site's set-up. None changes anything.

mod check;
mod database;
mod manual;
mod producers;
mod report;
mod show;
mod topics;

use crate::config::{Layers, Settings};
use crate::error::Error;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check the config and, with --servers, the topics, tables, rights and producers
    Check(check::Options),
    /// Print the merged config with each value's origin, and secrets masked
    Config(show::Options),
    /// Print a script that completes terrace's arguments in a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write the man pages into a folder
    #[command(hide = true)]
    Man { folder: std::path::PathBuf },
}

pub async fn run(command: Command, layers: &Layers, settings: &Settings) -> Result<String, Error> {
    match command {
        Command::Check(options) => check::run(&options, layers, settings).await,
        Command::Config(options) => show::run(&options, layers),
        Command::Completions { shell } => Ok(manual::completions(shell)),
        Command::Man { folder } => manual::write_pages(&folder).map(|()| String::new()),
    }
}
