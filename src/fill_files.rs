//! Reads the files that fill look-up tables, for the daemon and for a replay.

use crate::config::{Fault, Settings};
use crate::facts::Fill;

pub fn read(settings: &Settings) -> Result<Vec<Fill>, Fault> {
    let files = settings.facts.enabled_lookups().filter_map(|(name, table)| Some((name, table.fill_file.as_ref()?)));
    let fills = files.map(|(name, path)| {
        let place = path.display().to_string();
        let text = std::fs::read_to_string(path).map_err(|error| {
            Fault::new(format!("facts.lookups.{name}.fill_file"), format!("cannot read {place}: {error}"))
        })?;
        let rows = text.trim_start_matches('\u{feff}').lines().map(|line| line.trim().into()).collect();
        Ok(Fill { lookup: name.clone(), place, rows })
    });
    fills.collect()
}
