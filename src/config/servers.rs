//! The `[kafka]` and `[postgres]` sections: where the servers are, and how to be let in.

use std::io::ErrorKind;
use std::path::PathBuf;

use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;

use super::{Fault, Identifier, List, Properties};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Kafka {
    /// The bootstrap servers, each as `host:port`.
    pub brokers: List<String>,
    /// TLS is on when this section names a file or `kafka.sasl` is set.
    #[serde(default)]
    pub tls: Tls,
    /// Signing in with a user name and a password.
    pub sasl: Option<Sasl>,
    /// Further librdkafka settings, for every client. Those that would break the guarantee are refused.
    #[serde(default)]
    #[schemars(with = "std::collections::BTreeMap<String, String>")]
    pub properties: Properties,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sasl {
    /// `PLAIN`, `SCRAM-SHA-256` or `SCRAM-SHA-512`.
    pub mechanism: String,
    /// The user to sign in as.
    pub username: String,
    /// Best given as a credential.
    #[schemars(with = "Option<String>")]
    pub password: Option<SecretString>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// Turns TLS on or off outright. With TLS, the server's certificate and name are always verified.
    pub enabled: Option<bool>,
    /// A PEM file of the authorities that may sign the server's certificate. Without it, the system's.
    pub ca_file: Option<PathBuf>,
    /// A PEM file with terrace's own certificate, for mutual TLS.
    pub cert_file: Option<PathBuf>,
    /// A PEM file with that certificate's private key.
    pub key_file: Option<PathBuf>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Postgres {
    /// `postgres://user@host:port/database`. Dimensions need it. Facts use it for rules and look-ups kept there.
    #[schemars(with = "Option<String>")]
    pub url: Option<SecretString>,
    /// Best given as a credential. It wins over a password in the URL.
    #[schemars(with = "Option<String>")]
    pub password: Option<SecretString>,
    /// TLS is on unless the server is on this host and no file is named.
    #[serde(default)]
    pub tls: Tls,
    /// The schema of the dimension tables.
    pub schema: Identifier,
    /// How many tables are written at once.
    pub connections: u16,
}

const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];

impl Kafka {
    pub fn uses_tls(&self) -> bool {
        self.tls.enabled.unwrap_or(self.tls.files().next().is_some() || self.sasl.is_some())
    }

    pub(super) fn check(&self) -> Result<(), Fault> {
        if self.brokers.is_empty() {
            return Err(Fault::new("brokers", "at least one is needed"));
        }
        // The list is named in messages, and librdkafka takes a scheme for a choice of protocol.
        let is_wrong = |broker: &String| {
            broker.contains(['@', '/', ' ', ';'])
                || broker.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']') && port.parse::<u16>().is_err())
        };
        if self.brokers.iter().any(is_wrong) {
            return Err(Fault::new("brokers", "brokers are written as host:port, with commas between them")
                .remedy("the protocol and the user go in kafka.tls and kafka.sasl"));
        }
        if self.sasl.as_ref().is_some_and(|sasl| !MECHANISMS.contains(&&*sasl.mechanism.to_uppercase())) {
            return Err(Fault::new("sasl.mechanism", format!("the mechanisms are {}", MECHANISMS.join(", "))));
        }
        self.tls.check()?;
        self.properties.check(self)
    }
}

impl Tls {
    /// The files that are named, with their keys.
    pub fn files(&self) -> impl Iterator<Item = (&'static str, &PathBuf)> {
        let files =
            [("tls.ca_file", &self.ca_file), ("tls.cert_file", &self.cert_file), ("tls.key_file", &self.key_file)];
        files.into_iter().filter_map(|(key, path)| Some((key, path.as_ref()?)))
    }

    /// A file that is closed to this user passes, since most commands never open it.
    fn check(&self) -> Result<(), Fault> {
        match self.files().find(|(_, path)| path.metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)) {
            Some((key, path)) => Err(Fault::new(key, format!("there is no file {}", path.display()))),
            None => Ok(()),
        }
    }

    pub fn check_pair(&self) -> Result<(), Fault> {
        match (&self.cert_file, &self.key_file) {
            (Some(_), None) => {
                Err(Fault::new("tls.cert_file", "a certificate needs its key").remedy("set tls.key_file"))
            }
            (None, Some(_)) => {
                Err(Fault::new("tls.key_file", "a key needs its certificate").remedy("set tls.cert_file"))
            }
            _ => Ok(()),
        }
    }
}

impl Postgres {
    pub(super) fn check(&self) -> Result<(), Fault> {
        if self.connections == 0 {
            return Err(Fault::new("connections", "at least one is needed"));
        }
        if self.url.is_some() {
            crate::postgres::Address::of(self)?;
        }
        if *self.schema == *"terrace" {
            return Err(
                Fault::new("schema", "the schema \"terrace\" holds the control tables").remedy("choose another")
            );
        }
        self.tls.check()
    }
}
