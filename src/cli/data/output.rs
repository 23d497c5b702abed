//! Prints what the verbs have to say.

use std::io::{ErrorKind, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::cli::print::printable;
use crate::error::Error;

/// Prints a line at once. A reader that has closed the pipe has seen all it wants, which ends the program.
pub fn line(text: &str) -> Result<(), Error> {
    match writeln!(std::io::stdout(), "{}", printable(text)) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => crate::kafka::exit_at_once(0),
        written => written.map_err(|error| Error::Io(format!("cannot write to standard output: {error}"))),
    }
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the keys are strings")
}

/// Users' text that must not pass for further lines or columns.
pub fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n").replace('\t', "\\t")
}

/// Lines up all columns but the last.
pub fn table<const N: usize>(heads: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = rows.into_iter().map(|row| row.map(|cell| one_line(&cell)));
    let rows: Vec<_> = [heads.map(String::from)].into_iter().chain(rows).collect();
    let width = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0).min(60);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Shows on a terminal how many things are done, out of `total` if that is known.
pub fn progress(things: &str, total: Option<u64>) -> ProgressBar {
    let template = match total {
        Some(_) => "{wide_bar} {human_pos}/{human_len} {msg}, {eta} left",
        None => "{spinner} {human_pos} {msg}",
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style);
    bar.with_message(things.to_owned()).with_finish(ProgressFinish::AndClear)
}
