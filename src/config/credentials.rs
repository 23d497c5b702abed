//! Reads secrets from a folder with a file for each setting, as systemd and Kubernetes provide them.

use std::io::ErrorKind;
use std::path::Path;

use config::Config;

/// Other programs' credentials may share the folder.
const SECTIONS: [&str; 2] = ["kafka.", "postgres."];
/// What editors and careful people leave behind.
const COPIES: [&str; 6] = ["~", ".bak", ".old", ".new", ".orig", ".save"];

/// A file's name is the setting, and its text the value. A setting that ends in `_file` gets the file's path.
pub fn read(folder: &Path) -> Result<Config, String> {
    let unreadable = |path: &Path, cause: &dyn std::fmt::Display| format!("cannot read {}: {cause}", path.display());
    let entries = match folder.read_dir() {
        // Whoever is not meant to have the secrets can still use the commands that need none.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
            return Ok(Config::default());
        }
        entries => entries.map_err(|error| unreadable(folder, &error))?,
    };
    let mut layer = Config::builder();
    for entry in entries {
        let path = entry.map_err(|error| unreadable(folder, &error))?.path();
        let key = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if !SECTIONS.iter().any(|section| key.starts_with(section)) || COPIES.iter().any(|end| key.ends_with(end)) {
            continue;
        }
        let text = std::fs::read_to_string(&path).map_err(|error| unreadable(&path, &error))?;
        let text = text.trim_start_matches('\u{feff}').trim_matches(['\r', '\n']);
        // A unit stands in for a credential that the site has not made with a blank one.
        if !text.is_empty() {
            let value = if key.ends_with("_file") { path.display().to_string() } else { text.into() };
            layer = layer.set_override(&key, value).map_err(|_| unreadable(&path, &"its name is not a setting's"))?;
        }
    }
    layer.build().map_err(|error| unreadable(folder, &error))
}
