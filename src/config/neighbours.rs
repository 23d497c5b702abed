//! Finds environments of one config folder that would share state, as a copied file would make them.

use config::Config;

use super::layers::Layers;
use super::{Fault, List, Settings, Tls};
use crate::postgres::Address;

impl Layers {
    /// Only what the other files say is known, so addresses that come from variables or credentials are not compared.
    pub fn check_apart(&self, settings: &Settings) -> Result<(), Fault> {
        for (name, other) in self.neighbours() {
            if shares_topics(settings, &other) {
                return Err(Fault::new(
                    "output.prefix",
                    format!("{name} has the same brokers, output.prefix and app_id"),
                )
                .remedy("remove the copy, or give the newer environment its own output.prefix and app_id"));
            }
            if shares_tables(settings, &other) {
                return Err(Fault::new("postgres.schema", format!("{name} has the same database and schema"))
                    .remedy("remove the copy, or give the newer environment its own database or postgres.schema"));
            }
        }
        Ok(())
    }
}

fn says(other: &Config, key: &str, value: &str) -> bool {
    other.get_string(key).is_ok_and(|said| said == value)
}

fn shares_topics(settings: &Settings, other: &Config) -> bool {
    let brokers: List<String> = other.get("kafka.brokers").unwrap_or_default();
    brokers.iter().any(|broker| settings.kafka.brokers.contains(broker))
        && says(other, "output.prefix", &settings.output.prefix)
        && says(other, "app_id", &settings.app_id)
}

fn shares_tables(settings: &Settings, other: &Config) -> bool {
    let place = |address: Address| (address.database().to_owned(), address.host, address.port);
    let theirs = other.get_string("postgres.url").ok().and_then(|url| Address::parse(&url, Tls::default()).ok());
    theirs.is_some_and(|theirs| Address::of(&settings.postgres).is_ok_and(|ours| place(ours) == place(theirs)))
        && says(other, "postgres.schema", &settings.postgres.schema)
}
