//! Lists every rule: where it is written, and what it is doing.

use serde::Serialize;

use super::output;
use super::site::Site;
use crate::config::{Layers, Settings, TopicChoice};
use crate::error::Error;

#[derive(clap::Args)]
pub struct Options {
    /// Leave out the database: its rules, and the tables' states
    #[arg(long)]
    offline: bool,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Entry {
    kind: &'static str,
    name: String,
    source: String,
    /// The topic or table that it writes.
    target: Option<String>,
    origin: &'static str,
    state: String,
    detail: Option<String>,
}

const DATABASE: &str = "database";

pub async fn run(settings: &Settings, options: &Options) -> Result<String, Error> {
    let site = Site::read(settings, options.offline).await?;
    let preset = Layers::from_toml("", "").and_then(|layers| layers.settings()).map_err(Error::Config)?;
    let mut entries = routes(settings, &preset);
    entries.extend(facts(settings, &preset, &site)?);
    entries.extend(dimensions(settings, &preset, &site).await?);
    if options.json {
        return Ok(output::json(&entries) + "\n");
    }
    let rows = entries.into_iter().map(|Entry { kind, name, source, target, origin, state, detail }| {
        let state = state + &detail.map(|detail| format!(": {detail}")).unwrap_or_default();
        let name = if kind == "route" { format!("{name} → {}", target.unwrap_or_default()) } else { name };
        [kind.into(), name, source, origin.into(), state]
    });
    Ok(output::table(["KIND", "NAME", "SOURCE", "ORIGIN", "STATE"], rows))
}

impl Entry {
    fn new(kind: &'static str, name: &str, source: &str, origin: &'static str, is_on: bool) -> Self {
        let state = if is_on { "on" } else { "off" }.into();
        Self { kind, name: name.into(), source: source.into(), target: None, origin, state, detail: None }
    }

    fn broken(self, cause: &str) -> Self {
        Self { state: "broken".into(), detail: Some(cause.into()), ..self }
    }
}

/// A rule is the preset's while the site has changed nothing in it.
fn origin<T: std::fmt::Debug>(rule: &T, preset: Option<&T>) -> &'static str {
    if preset.is_some_and(|preset| format!("{preset:?}") == format!("{rule:?}")) { "preset" } else { "config" }
}

fn routes(settings: &Settings, preset: &Settings) -> Vec<Entry> {
    let name = |topic: &TopicChoice| match topic {
        TopicChoice::Name(name) => name.to_string(),
        TopicChoice::Pattern(pattern) => pattern.as_str().into(),
    };
    let source = settings.logs.topics.iter().map(name).collect::<Vec<_>>().join(",");
    let routes = settings.logs.routes.iter().map(|(name, route)| Entry {
        target: Some(settings.prefixed(&route.topic)),
        ..Entry::new("route", name, &source, origin(route, preset.logs.routes.get(name)), route.enabled)
    });
    routes.collect()
}

fn facts(settings: &Settings, preset: &Settings, site: &Site) -> Result<Vec<Entry>, Error> {
    let facts = site.facts(settings)?;
    let refusal = |topic: &str| facts.refused_rows().iter().find(|refused| refused.topic == topic);
    let is_replaced =
        |topic: &str| site.fact_rows.iter().any(|row| row.sink_table.trim() == topic) && refusal(topic).is_none();
    let configured = settings.facts.rules.iter().filter(|(topic, _)| !is_replaced(topic)).map(|(topic, rule)| {
        Entry::new("fact", topic, &rule.source, origin(rule, preset.facts.rules.get(topic)), rule.enabled)
    });
    let rows = site.fact_rows.iter().map(|row| {
        let entry = Entry::new("fact", row.sink_table.trim(), &row.source_table, DATABASE, row.enabled != Some(false));
        match refusal(&entry.name) {
            Some(refused) => entry.broken(&refused.cause),
            None => entry,
        }
    });
    let mut entries: Vec<_> =
        configured.chain(rows).map(|entry| Entry { target: Some(settings.prefixed(&entry.name)), ..entry }).collect();
    entries.sort_by(|one, other| one.name.cmp(&other.name));
    entries.extend(settings.facts.lookups.iter().map(|(name, table)| {
        Entry::new("look-up", name, &table.source, origin(table, preset.facts.lookups.get(name)), table.enabled)
    }));
    Ok(entries)
}

async fn dimensions(settings: &Settings, preset: &Settings, site: &Site) -> Result<Vec<Entry>, Error> {
    let (tables, book) = (&settings.dimensions.tables, settings.dimensions.with_rows(&site.dimension_rows));
    let mut entries = Vec::new();
    for row in &site.dimension_rows {
        let name = tables.keys().find(|name| name.eq_ignore_ascii_case(row.sink_table.trim()));
        let name = name.map_or(row.sink_table.trim(), String::as_str);
        let entry = Entry::new("dimension", name, &row.source_table, DATABASE, row.enabled != Some(false));
        entries.push(match book.broken.get(name) {
            Some(cause) => entry.broken(cause),
            None => entry,
        });
    }
    for (name, draft) in tables {
        // A refused row stands beside the config's rule, where that goes on.
        if entries.iter().all(|row| row.name != *name)
            || book.broken.contains_key(name) && book.rules.contains_key(name)
        {
            let origin = origin(draft, preset.dimensions.tables.get(name));
            entries.push(Entry::new("dimension", name, &draft.source, origin, draft.enabled));
        }
    }
    let statuses = match &site.database {
        Some(database) => database.table_statuses().await?,
        None => Vec::new(),
    };
    for entry in &mut entries {
        entry.target = Some(format!("{}.{}", settings.postgres.schema, entry.name));
        if let Some((_, status, detail)) =
            statuses.iter().find(|(table, ..)| *table == entry.name && entry.state == "on")
        {
            (entry.state, entry.detail) = (status.clone(), detail.clone());
        }
    }
    entries.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(entries)
}
