//! `terrace reshard`: moves the logs' state to the number of shards that the config gives.

use super::confirm::Confirmation;
use crate::config::Settings;
use crate::error::Error;
use crate::kafka::Reshard;

#[derive(Debug, clap::Args)]
pub struct Options {
    #[command(flatten)]
    confirmation: Confirmation,
}

pub fn run(settings: &Settings, options: &Options) -> Result<String, Error> {
    let shards = settings.shards();
    let Some(reshard) = Reshard::read(settings)? else {
        return Ok(format!("There is nothing to move for shards = {shards}.\n"));
    };
    options.confirmation.ask(&format!("This moves the logs' state from shards = {} to {shards}.", reshard.shards()))?;
    reshard.write()?;
    Ok(format!("The state is laid out for shards = {shards}. Start the daemon.\n"))
}
