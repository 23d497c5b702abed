//! Brings together the rules of the config and of `terrace.table_process_dwd`. A wrong rule in the config is refused
//! at start. A wrong row must not stop the others, so the changes that it was meant for become dead letters.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::rule::Rule;
use super::selection::SourceTable;
use super::settings::{self, OperationName};
use crate::config::{self, Fault, List, TopicName, comma_separated};
use crate::refusal::{Reason, Refusal};
use crate::sources::SourcePattern;

/// A row of `terrace.table_process_dwd`.
#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct RuleRow {
    pub source_table: String,
    pub source_type: Option<String>,
    pub sink_table: String,
    pub sink_columns: Option<String>,
    pub sink_pk: Option<String>,
    pub row_filter: Option<String>,
    pub enabled: Option<bool>,
}

pub struct RefusedRow {
    pub topic: String,
    pub cause: String,
    /// The changes that now have no rule for the topic.
    pub(super) unserved: SourcePattern,
}

impl RefusedRow {
    pub(super) fn refusal(&self) -> Refusal {
        Refusal::new(Reason::BadRule, format!("its row of terrace.table_process_dwd is refused: {}", self.cause))
    }
}

type Drafts = BTreeMap<String, settings::Rule>;

/// The rules, each after those whose facts it joins.
pub fn compile(settings: &config::Settings, rows: &[RuleRow]) -> Result<(Vec<Rule>, Vec<RefusedRow>), Fault> {
    SourceTable::check_types(settings)?;
    let mut drafts: Drafts =
        settings.facts.rules.iter().map(|(topic, rule)| (topic.to_string(), rule.clone())).collect();
    let mut refused = Vec::new();
    for row in rows {
        if let Err(fault) = row.apply(&mut drafts, settings) {
            let topic = row.sink_table.trim().to_owned();
            let source = SourcePattern::try_from(row.source_table.clone())
                .ok()
                .filter(|_| drafts.get(&topic).is_none_or(|draft| !draft.enabled));
            refused.push(RefusedRow {
                topic,
                cause: fault.to_string(),
                unserved: source.unwrap_or_else(SourcePattern::nothing),
            });
        }
    }
    if let Some(only) = &settings.facts.only {
        drafts.iter_mut().for_each(|(topic, draft)| draft.enabled = topic == only);
        refused.clear();
    }
    Ok((in_order(&drafts, settings)?, refused))
}

fn joined_facts(draft: &settings::Rule) -> impl Iterator<Item = &String> {
    draft.join.values().filter_map(|join| join.fact.as_ref())
}

fn in_order(drafts: &Drafts, settings: &config::Settings) -> Result<Vec<Rule>, Fault> {
    let (mut rules, mut left) = (Vec::new(), BTreeMap::new());
    let mut needed = Vec::from_iter(drafts.iter().filter(|(_, draft)| draft.enabled));
    while let Some((topic, draft)) = needed.pop() {
        if left.insert(topic, draft).is_none() {
            needed.extend(joined_facts(draft).filter_map(|fact| drafts.get_key_value(fact)));
        }
    }
    while let Some((&first, _)) = left.first_key_value() {
        let ready = left.iter().find(|(_, draft)| joined_facts(draft).all(|fact| !left.contains_key(fact)));
        let (&topic, draft) = ready.ok_or_else(|| {
            let circle: Vec<&str> = left.keys().map(|topic| topic.as_str()).collect();
            Fault::new(
                format!("rules.{first}.join"),
                format!("facts join each other in a circle: {}", circle.join(", ")),
            )
        })?;
        rules.push(Rule::new(topic, draft, &rules, settings).map_err(|fault| fault.under(&format!("rules.{topic}")))?);
        left.remove(topic);
    }
    Ok(rules)
}

impl RuleRow {
    /// Leaves the drafts as they were if the row is wrong, or would break a rule that builds on its topic.
    fn apply(&self, drafts: &mut Drafts, settings: &config::Settings) -> Result<(), Fault> {
        let topic = self.sink_table.trim();
        if self.enabled == Some(false) {
            drafts.get_mut(topic).into_iter().for_each(|draft| draft.enabled = false);
            return Ok(());
        }
        let draft = self.draft(topic, settings)?;
        if drafts.values().flat_map(joined_facts).any(|fact| fact == topic) {
            let mut trial = drafts.clone();
            trial.insert(topic.into(), draft.clone());
            in_order(&trial, settings)
                .map_err(|fault| Fault::new("", format!("it would break {}: {fault}", fault.key)))?;
        }
        drafts.insert(topic.into(), draft);
        Ok(())
    }

    fn draft(&self, topic: &str, settings: &config::Settings) -> Result<settings::Rule, Fault> {
        let wrong = |message| Fault::new("", message);
        let name = settings.prefixed(topic);
        TopicName::try_from(topic.to_owned()).and(TopicName::try_from(name.clone())).map_err(wrong)?;
        let is_read =
            settings.logs.topics.iter().chain(&*settings.changes.topics).any(|input| input.name() == Some(&name));
        let is_written = |(key, written): &(String, String)| *written == name && !key.starts_with("facts.");
        if is_read || settings.written_topics().iter().any(is_written) {
            return Err(wrong(format!("terrace has another use for the topic {name:?}")));
        }
        let list = |text: &Option<String>| {
            let names: Vec<String> = comma_separated(text.as_deref().unwrap_or_default()).map(String::from).collect();
            (!names.is_empty()).then_some(List(names))
        };
        let operations =
            list(&self.source_type).map(|names| names.0.into_iter().map(OperationName::try_from).collect());
        let draft = settings::Rule {
            enabled: true,
            source: self.source_table.clone(),
            operations: operations.transpose().map_err(wrong)?.map(List),
            filter: self.row_filter.clone().filter(|filter| !filter.trim().is_empty()),
            columns: list(&self.sink_columns).filter(|columns| columns.0 != ["*"]),
            key: list(&self.sink_pk),
            rename: BTreeMap::new(),
            compute: BTreeMap::new(),
            join: BTreeMap::new(),
            lookup: BTreeMap::new(),
        };
        Rule::new(topic, &draft, &[], settings).map(|_| draft)
    }
}
