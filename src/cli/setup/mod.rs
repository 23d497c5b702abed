//! The verbs that look at a site's set-up.

use crate::config::{Layers, Settings};
use crate::error::Error;

#[derive(clap::Subcommand)]
pub enum Command {}

pub async fn run(command: Command, _: &Layers, _: &Settings) -> Result<String, Error> {
    match command {}
}
