//! librdkafka settings that a site passes on. None that is accepted can lose or repeat a record.

use std::collections::BTreeMap;

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::layers::leaves;
use super::{Fault, Kafka};

/// Why each of these is terrace's own. librdkafka's other names for a setting are listed too.
const REFUSED: [(&str, &[&str]); 10] = [
    ("the brokers are set in kafka.brokers", &["bootstrap.servers", "metadata.broker.list"]),
    (
        "terrace names and times its own transactions, which is how a former owner is fenced",
        &["transactional.id", "transaction.timeout.ms", "message.timeout.ms", "delivery.timeout.ms"],
    ),
    (
        "terrace writes each record once, in order, and waits for all replicas",
        &["enable.idempotence", "acks", "request.required.acks", "queuing.strategy", "delivery.report.only.error"],
    ),
    ("terrace places each record by its key, as Java's producer does", &["partitioner"]),
    (
        "terrace reads every committed record and no other, and verifies it",
        &["isolation.level", "check.crcs", "enable.partition.eof", "topic.blacklist"],
    ),
    (
        "terrace resumes from its own checkpoint, and a first run begins where [start] says",
        &[
            "auto.offset.reset",
            "enable.auto.commit",
            "auto.commit.enable",
            "enable.auto.offset.store",
            "offset.store.method",
        ],
    ),
    (
        "terrace's groups are named by app_id, and hand out its tasks",
        &[
            "group.id",
            "group.instance.id",
            "group.protocol",
            "group.protocol.type",
            "group.remote.assignor",
            "partition.assignment.strategy",
        ],
    ),
    ("a broker would create a state topic that forgets", &["allow.auto.create.topics"]),
    ("transactions need the broker's newer requests", &["api.version.request"]),
    (
        "terrace learns from the client's log that a commit may have been sent twice",
        &["log_level", "log.queue", "log.thread.name", "log.connection.close", "enabled_events"],
    ),
];

/// Of two names for one setting either could win, so a site's is changed to the one that terrace uses.
const ALIASES: [(&str, &str); 4] = [
    ("queue.buffering.max.ms", "linger.ms"),
    ("compression.codec", "compression.type"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("sasl.mechanisms", "sasl.mechanism"),
];

/// Values by the names that the site wrote, quoted (`"linger.ms"`) or as nested keys.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "config::Value")]
pub struct Properties(BTreeMap<String, SecretString>);

impl TryFrom<config::Value> for Properties {
    type Error = String;

    fn try_from(section: config::Value) -> Result<Self, String> {
        let property = |(path, value): (Vec<String>, config::Value)| match value.into_string() {
            _ if path.is_empty() => Err("expected a section".into()),
            Ok(text) => Ok((path.join("."), text.into())),
            Err(_) => Err(format!("{:?} takes one value; write a list as a string with commas", path.join("."))),
        };
        leaves(section).into_iter().map(property).collect::<Result<_, _>>().map(Self)
    }
}

fn usual_name(name: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, usual)| usual)
}

impl Properties {
    pub fn is_secret(name: &str) -> bool {
        ["password", "passphrase", "secret", "pem", "config", "extensions", "cmd"]
            .iter()
            .any(|word| name.contains(word))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (usual_name(name), value.expose_secret()))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    pub(super) fn check(&self, kafka: &Kafka) -> Result<(), Fault> {
        let security = crate::kafka::security_settings(kafka);
        for (name, value) in &self.0 {
            let fault = |message: String| Fault::new(format!("properties.{name}"), message);
            // librdkafka also takes a topic's setting with this before its name.
            let is_named = |refused: &&str| [Some(&**name), name.strip_prefix("topic.")].contains(&Some(refused));
            if let Some((reason, _)) = REFUSED.iter().find(|(_, names)| names.iter().any(is_named)) {
                return Err(fault(format!("{name} cannot be passed on: {reason}")).remedy("remove it"));
            }
            if security.iter().any(|(set, _)| *set == usual_name(name)) {
                return Err(fault(format!("{name} is already set by kafka.tls or kafka.sasl")).remedy("remove it"));
            }
            match ClientConfig::new().set(name, value.expose_secret()).create_native_config() {
                Ok(_) => {}
                // The error as a whole would quote the value.
                Err(KafkaError::ClientConfig(_, said, ..))
                    if !said.contains(value.expose_secret()) || !Self::is_secret(name) =>
                {
                    return Err(fault(format!("librdkafka refuses it: {said}")));
                }
                Err(_) => return Err(fault("librdkafka refuses it".into())),
            }
        }
        Ok(())
    }
}
