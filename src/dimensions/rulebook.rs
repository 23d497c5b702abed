//! Brings together the rules of the preset, of the site's config and of `terrace.table_process`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::rule::{Draft, Rule, same};
use crate::config::{Fault, List, Period, comma_separated};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Whether the fifteen gmall dimensions apply.
    pub preset: bool,
    /// How long a change is remembered, to recognise it when its producer sends it again.
    pub remember: Period,
    #[serde(default)]
    pub tables: BTreeMap<String, Draft>,
    /// The targets whose rules are not the preset's.
    #[serde(skip)]
    pub written_by_site: Vec<String>,
}

/// A row of `terrace.table_process`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
pub struct RuleRow {
    pub source_table: String,
    pub sink_table: String,
    pub sink_columns: Option<String>,
    pub sink_pk: Option<String>,
    pub sink_row_key: Option<String>,
    pub types: Option<serde_json::Value>,
    pub rename: Option<serde_json::Value>,
    pub row_filter: Option<String>,
    pub history: Option<bool>,
    pub track: Option<String>,
    pub on_delete: Option<String>,
    pub enabled: Option<bool>,
}

/// The rules to run, and why each of the others cannot be.
#[derive(Debug, Default)]
pub struct Rulebook {
    pub rules: BTreeMap<String, Rule>,
    pub broken: BTreeMap<String, String>,
}

impl Settings {
    /// The rules of the config alone.
    pub fn rules(&self) -> Result<BTreeMap<String, Rule>, Fault> {
        let enabled = self.tables.iter().filter(|(_, draft)| draft.enabled);
        let rule = |(target, draft): (&String, _)| {
            Rule::new(target, draft).map_err(|fault| fault.under(&format!("tables.{target}")))
        };
        enabled.map(|table| Ok((table.0.clone(), rule(table)?))).collect()
    }

    pub fn with_rows(&self, rows: &[RuleRow]) -> Rulebook {
        let mut book = Rulebook { rules: self.rules().unwrap_or_default(), ..Rulebook::default() };
        for row in rows {
            let named = row.sink_table.trim();
            let configured = self.tables.iter().find(|(target, _)| same(target, named));
            let target = configured.map_or(named, |(target, _)| target);
            if configured.is_some_and(|(target, draft)| draft.enabled && self.written_by_site.contains(target)) {
                let message = format!(
                    "both the config and terrace.table_process have a rule for {target:?}; the config's is used, so remove one"
                );
                book.broken.insert(target.into(), message);
                continue;
            }
            book.rules.remove(target);
            if row.enabled == Some(false) {
                continue;
            }
            let is_rival = |other: &&RuleRow| other.enabled != Some(false) && same(other.sink_table.trim(), named);
            let preset =
                configured.filter(|(target, _)| !self.written_by_site.contains(target)).map(|(_, draft)| draft);
            let rule = match rows.iter().filter(is_rival).count() {
                1 => row.draft(preset).and_then(|draft| Rule::new(target, &draft)),
                _ => Err(Fault::new("", format!("terrace.table_process has several rules for {target:?}"))
                    .remedy("remove all but one")),
            };
            match rule {
                Ok(rule) => drop(book.rules.insert(target.into(), rule)),
                Err(fault) => drop(book.broken.insert(target.into(), fault.to_string())),
            }
        }
        book
    }
}

impl RuleRow {
    /// What the row leaves NULL comes from the preset's rule for its target, as far as that concerns the row's columns.
    fn draft(&self, preset: Option<&Draft>) -> Result<Draft, Fault> {
        let list = |text: &Option<String>| {
            let names: Vec<String> = comma_separated(text.as_deref().unwrap_or_default()).map(String::from).collect();
            (!names.is_empty()).then_some(List(names))
        };
        let mut draft = preset.cloned().unwrap_or_default();
        draft.source = self.source_table.clone();
        draft.columns = list(&self.sink_columns).unwrap_or(draft.columns);
        draft.key = match (list(&self.sink_pk), list(&self.sink_row_key)) {
            (Some(one), Some(other)) if one != other => {
                return Err(Fault::new("", "sink_pk and sink_row_key differ").remedy("set just one"));
            }
            (None, None) if !draft.columns.iter().any(|name| same(name, "id")) => draft.key,
            (one, other) => one.or(other).unwrap_or_default(),
        };
        let is_kept = |name: &String| draft.columns.iter().any(|kept| same(kept, name));
        draft.types.retain(|name, _| is_kept(name));
        draft.rename.retain(|name, _| is_kept(name));
        draft.track.iter_mut().for_each(|track| track.0.retain(is_kept));
        for (column, given, merged) in
            [("types", &self.types, &mut draft.types), ("rename", &self.rename, &mut draft.rename)]
        {
            let not_a_map = |_| Fault::new("", format!("{column} must be a JSON object of strings, keyed by column"));
            merged.extend(
                given
                    .iter()
                    .map(BTreeMap::<String, String>::deserialize)
                    .next()
                    .transpose()
                    .map_err(not_a_map)?
                    .unwrap_or_default(),
            );
        }
        draft.filter = self.row_filter.clone().or(draft.filter);
        draft.history = self.history.unwrap_or(draft.history);
        draft.track = list(&self.track).or(draft.track);
        draft.on_delete = self.on_delete.clone().or(draft.on_delete);
        Ok(draft)
    }
}
