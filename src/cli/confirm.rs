//! A command that moves offsets or removes data first says what it will do.

use std::io::IsTerminal;

use super::print::printable;
use crate::error::Error;

#[derive(Debug, clap::Args)]
pub struct Confirmation {
    /// Go ahead without asking
    #[arg(long, short)]
    yes: bool,
}

impl Confirmation {
    pub fn ask(&self, plan: &str) -> Result<(), Error> {
        eprintln!("{}", printable(plan));
        let mut answer = String::new();
        if !self.yes && std::io::stdin().is_terminal() {
            eprint!("Go ahead? [y/N] ");
            std::io::stdin()
                .read_line(&mut answer)
                .map_err(|error| Error::Io(format!("cannot read the answer: {error}")))?;
        }
        if self.yes || ["y", "yes"].contains(&&*answer.trim().to_lowercase()) {
            return Ok(());
        }
        Err(Error::Usage("nothing was changed; to go ahead, answer yes or pass --yes".into()))
    }
}
