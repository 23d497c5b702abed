//! Man pages and shell completions, made from the command line's own definition.

use std::path::Path;

use clap::CommandFactory;

use crate::cli::Arguments;
use crate::error::Error;

pub fn completions(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "terrace", &mut script);
    String::from_utf8_lossy(&script).into()
}

/// `terrace.1`, and a page for each verb.
pub fn write_pages(folder: &Path) -> Result<(), Error> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Arguments::command(), folder))
        .map_err(Error::writing(folder))
}
