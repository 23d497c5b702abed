//! What the verbs need to know of a site: its rules, from the config and the database, and its topics.

use std::collections::BTreeMap;

use crate::config::{Settings, TopicName};
use crate::error::Error;
use crate::facts::Facts;
use crate::kafka::Cluster;
use crate::pipeline::Pipeline;
use crate::postgres::Database;
use crate::progress::InputTopic;
use crate::suggest::hint;
use crate::{dimensions, facts};

/// The rules that the daemon would run under these settings.
#[derive(Default)]
pub struct Site {
    pub database: Option<Database>,
    pub dimension_rows: Vec<dimensions::RuleRow>,
    pub fact_rows: Vec<facts::RuleRow>,
}

impl Site {
    /// Reads the database, if there is one and it is wanted.
    pub async fn read(settings: &Settings, is_offline: bool) -> Result<Self, Error> {
        if is_offline || settings.postgres.url.is_none() {
            return Ok(Self::default());
        }
        let database = Database::open_beside_daemon(&settings.postgres).await?;
        let (dimension_rows, fact_rows) = (database.dimension_rules().await?, database.fact_rules().await?);
        Ok(Self { database: Some(database), dimension_rows, fact_rows })
    }

    /// With no state and no fills.
    pub fn facts(&self, settings: &Settings) -> Result<Facts, Error> {
        Ok(Facts::with(settings, &self.fact_rows, Default::default()).map_err(|fault| fault.under("facts"))?)
    }

    pub fn dimensions(&self, settings: &Settings) -> BTreeMap<String, dimensions::Rule> {
        settings.dimensions.with_rows(&self.dimension_rows).rules
    }

    pub fn database(&self, settings: &Settings) -> Result<&Database, Error> {
        crate::postgres::url(&settings.postgres)?;
        Ok(self.database.as_ref().expect("a site is offline only where no database is asked for"))
    }

    pub fn dimension(&self, settings: &Settings, name: &str) -> Result<dimensions::Rule, Error> {
        let mut book = settings.dimensions.with_rows(&self.dimension_rows);
        book.rules.remove(name).ok_or_else(|| match book.broken.get(name) {
            Some(cause) => Error::Config(format!("the rule of {name} is broken: {cause}")),
            None => unknown("dimension", name, book.rules.keys().map(String::as_str)),
        })
    }

    /// Whether a rule that is on is a fact or a dimension.
    pub fn is_fact(&self, settings: &Settings, name: &str) -> Result<bool, Error> {
        let (facts, dimensions) = (self.facts(settings)?, self.dimensions(settings));
        match (facts.outputs().contains(&name), dimensions.contains_key(name)) {
            (true, true) => Err(Error::Usage(format!("{name} is both a fact and a dimension; rename one of them"))),
            (false, false) => Err(unknown("rule", name, dimensions.keys().map(String::as_str).chain(facts.outputs()))),
            (is_fact, _) => Ok(is_fact),
        }
    }
}

/// The topic of this name or, failing that, the one that terrace writes under its prefix.
pub fn topic(settings: &Settings, cluster: &Cluster, name: &str) -> Result<InputTopic, Error> {
    let is_prefixed =
        |name| Ok::<_, Error>(cluster.topic(name)?.is_none() && cluster.topic(&settings.prefixed(name))?.is_some());
    TopicName::try_from(name.to_owned()).map_err(Error::Usage)?;
    exact_topic(settings, cluster, &if is_prefixed(name)? { settings.prefixed(name) } else { name.into() })
}

pub fn exact_topic(settings: &Settings, cluster: &Cluster, name: &str) -> Result<InputTopic, Error> {
    TopicName::try_from(name.to_owned()).map_err(Error::Usage)?;
    cluster.topic(name)?.ok_or_else(|| {
        let written = settings.written_topics();
        let inputs = settings.logs.topics.iter().chain(&*settings.changes.topics).filter_map(|input| input.name());
        let known = written.iter().map(|(_, topic)| &**topic).chain(inputs).filter(|known| *known != name);
        Error::NoInput(format!("there is no topic {name}{}", hint(name, known)))
    })
}

pub fn unknown<'a>(kind: &str, typed: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    Error::Usage(format!("no {kind} that is on is called {typed:?}{}", hint(typed, known)))
}
