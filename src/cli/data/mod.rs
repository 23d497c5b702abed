//! The verbs that look at data, and put it right.

mod diff;
mod erase;
mod explain;
mod import;
mod letters;
mod output;
mod pause;
mod reprocess;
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
    /// Compare two topics or two tables, and group the differences by field
    Diff(diff::Options),
    /// Run one rule, or the logs, over past input into other topics or a new table
    Reprocess(reprocess::Options),
    /// Hold a fact or a dimension back, with nothing lost
    Pause(pause::Options),
    /// Let a paused fact or dimension catch up and go on
    Resume(pause::Options),
}

pub async fn run(command: Command, owned: Settings) -> Result<String, Error> {
    let settings = &owned;
    match command {
        Command::Diff(options) => diff::run(settings, &options).await,
        Command::Reprocess(options) => reprocess::run(owned, &options).await,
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
