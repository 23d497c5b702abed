//! The `[kafka]` and `[postgres]` sections: where the servers are, and how to be let in.

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::{Fault, Identifier, List};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kafka {
    pub brokers: List<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Postgres {
    pub url: Option<SecretString>,
    pub schema: Identifier,
    pub connections: u16,
}

impl Kafka {
    pub(super) fn check(&self) -> Result<(), Fault> {
        if self.brokers.is_empty() {
            return Err(Fault::new("brokers", "at least one is needed"));
        }
        Ok(())
    }
}

impl Postgres {
    pub(super) fn check(&self) -> Result<(), Fault> {
        if self.connections == 0 {
            return Err(Fault::new("connections", "at least one is needed"));
        }
        self.url.iter().try_for_each(|url| crate::postgres::check_url(url.expose_secret()))?;
        if *self.schema == *"terrace" {
            return Err(
                Fault::new("schema", "the schema \"terrace\" holds the control tables").remedy("choose another")
            );
        }
        Ok(())
    }
}
