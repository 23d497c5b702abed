//! The verbs that look at data, and put it right.

use crate::config::Settings;
use crate::error::Error;

#[derive(clap::Subcommand)]
pub enum Command {}

pub async fn run(command: Command, _: &Settings) -> Result<String, Error> {
    match command {}
}
