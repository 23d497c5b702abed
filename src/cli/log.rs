//! The program's own log, on standard error.

use std::io::{self, Write};

use tracing_subscriber::EnvFilter;

use super::print::printable;
use crate::config::LogFormat;

/// Keeps each event on one line, whatever users' text is in it.
struct OneLine;

impl Write for OneLine {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = String::from_utf8_lossy(event).trim_end().replace('\n', " ") + "\n";
        io::stderr().write_all(printable(&line).as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn start(format: LogFormat) {
    let filter = EnvFilter::try_from_env("TERRACE_LOG").unwrap_or_else(|_| EnvFilter::new("terrace=info"));
    let log =
        tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_ansi(false).with_writer(|| OneLine);
    match format {
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
        // The journal has its own times.
        LogFormat::Text if std::env::var_os("JOURNAL_STREAM").is_some() => log.without_time().init(),
        LogFormat::Text => log.init(),
    }
}
