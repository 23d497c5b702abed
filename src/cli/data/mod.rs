//! The verbs that look at data, and put it right.

mod erase;
mod explain;
mod import;
mod letters;
mod output;
mod pause;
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
    /// Fill a dimension, a look-up table or the first-visit days from CSV, JSON Lines or a query
    #[command(subcommand)]
    Import(import::Command),
    /// Remove a person's key or a device, and keep it from coming back
    #[command(subcommand)]
    Erase(erase::Command),
    /// Hold a fact or a dimension back, with nothing lost
    Pause(pause::Options),
    /// Let a paused fact or dimension catch up and go on
    Resume(pause::Options),
}

pub async fn run(command: Command, settings: &Settings) -> Result<String, Error> {
    match command {
        Command::Rules(options) => rules::run(settings, &options).await,
        Command::Tap(options) => tap::run(settings, &options),
        Command::Explain(options) => explain::run(settings, &options).await,
        Command::DeadLetters(command) => letters::run(settings, command).await,
        Command::Import(command) => import::run(settings, command).await,
        Command::Erase(command) => erase::run(settings, command).await,
        Command::Pause(options) => pause::run(settings, options, true).await,
        Command::Resume(options) => pause::run(settings, options, false).await,
    }
}
