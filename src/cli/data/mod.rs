//! The verbs that look at data, and put it right.

mod explain;
mod letters;
mod output;
mod rules;
mod site;
mod tap;
mod when;

use crate::config::Settings;
use crate::error::Error;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the log routes, facts and dimensions, with each one's origin and state
    Rules(rules::Options),
    /// Print a topic's committed records
    Tap(tap::Options),
    /// Say what each rule makes of one record, and why
    Explain(explain::Options),
    /// List, show and send again the records that were refused
    #[command(subcommand)]
    DeadLetters(letters::Command),
}

pub async fn run(command: Command, settings: &Settings) -> Result<String, Error> {
    match command {
        Command::Rules(options) => rules::run(settings, &options).await,
        Command::Tap(options) => tap::run(settings, &options),
        Command::Explain(options) => explain::run(settings, &options).await,
        Command::DeadLetters(command) => letters::run(settings, command).await,
    }
}
