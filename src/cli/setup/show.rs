//! `terrace config`: what the layers add up to, and which one said what. No secret is printed.

use serde_json::{Value, json};

use crate::config::{Entry, Fault, Layers, Properties, Tls};
use crate::error::Error;
use crate::postgres::Address;

const MASK: &str = "********";

#[derive(clap::Args)]
pub struct Options {
    /// Only this setting or section, such as kafka or logs.routes.page
    key: Option<String>,
    /// Print an array of objects with key, value and origin
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options, layers: &Layers) -> Result<String, Error> {
    let mut entries = layers.entries().map_err(Error::Config)?;
    if let Some(wanted) = &options.key {
        let keys: Vec<String> = entries.iter().map(|entry| entry.path.join(".")).collect();
        entries.retain(|entry| (entry.path.join(".") + ".").starts_with(&format!("{wanted}.")));
        if entries.is_empty() {
            let sections =
                keys.iter().flat_map(|key| key.match_indices('.').map(|(end, _)| &key[..end]).chain([&**key]));
            let fault = Fault::new("", format!("nothing is set under {wanted:?}")).suggest(wanted, sections);
            return Err(Error::Usage(fault.to_string()));
        }
    }
    if options.json {
        let object =
            |entry: &Entry| json!({ "key": entry.path.join("."), "value": shown(entry), "origin": entry.origin });
        return Ok(format!("{:#}\n", Value::from_iter(entries.iter().map(object))));
    }
    // JSON's strings, numbers and arrays of them are TOML's too.
    let line =
        |entry: &Entry| format!("{:<72} # {}\n", format!("{} = {}", toml_key(entry), shown(entry)), entry.origin);
    Ok(entries.iter().map(line).collect())
}

fn toml_key(entry: &Entry) -> String {
    let is_bare = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    let parts = entry.path.iter().map(|part| if is_bare(part) { part.clone() } else { json!(part).to_string() });
    parts.collect::<Vec<_>>().join(".")
}

fn shown(entry: &Entry) -> Value {
    match entry.path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["postgres", "url"] => masked_url(&entry.value.to_string()).unwrap_or(MASK.into()).into(),
        ["postgres", "password"] | ["kafka", "sasl", "password"] => MASK.into(),
        ["kafka", "properties", ref name @ ..] if Properties::is_secret(&name.join(".")) => MASK.into(),
        _ => entry.value.clone().try_deserialize().unwrap_or_default(),
    }
}

fn masked_url(url: &str) -> Option<String> {
    let address = Address::parse(url, Tls::default()).ok()?;
    let mode = if address.tls.is_some() { "?sslmode=verify-full" } else { "?sslmode=disable" };
    Some(format!("{address}{}", if url.contains("sslmode=") { mode } else { "" }))
}
