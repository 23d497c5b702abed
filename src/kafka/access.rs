//! Being let in by the brokers: the settings for TLS and SASL, and one line that says why it did not work.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};
use secrecy::ExposeSecret;

use super::client::{Detached, Observer, base_config, create};
use crate::config::{Fault, Kafka};

/// A broker answers a wrong password only after a pause.
const LISTEN_FOR: Duration = Duration::from_secs(2);

/// What `kafka.tls` and `kafka.sasl` mean to librdkafka, which verifies certificate and name by default.
pub fn security_settings(kafka: &Kafka) -> Vec<(&'static str, String)> {
    let protocol = match (kafka.uses_tls(), &kafka.sasl) {
        (false, None) => return Vec::new(),
        (false, Some(_)) => "sasl_plaintext",
        (true, None) => "ssl",
        (true, Some(_)) => "sasl_ssl",
    };
    let mut settings = vec![("security.protocol", protocol.into())];
    for (name, path) in [
        ("ssl.ca.location", &kafka.tls.ca_file),
        ("ssl.certificate.location", &kafka.tls.cert_file),
        ("ssl.key.location", &kafka.tls.key_file),
    ] {
        settings.extend(path.iter().map(|path| (name, path.display().to_string())));
    }
    if let Some(sasl) = &kafka.sasl {
        settings.extend([("sasl.mechanism", sasl.mechanism.to_uppercase()), ("sasl.username", sasl.username.clone())]);
        settings.extend(sasl.password.iter().map(|password| ("sasl.password", password.expose_secret().into())));
    }
    settings
}

/// Whether clients can be made: the password is there, the files can be used, and the properties agree. It reaches no broker.
pub fn check_access(kafka: &Kafka) -> Result<(), Fault> {
    let is_missing =
        |sasl: &crate::config::Sasl| sasl.password.is_none() && kafka.properties.get("sasl.password").is_none();
    if kafka.sasl.as_ref().is_some_and(is_missing) {
        return Err(Fault::new("kafka.sasl", "there is no password")
            .remedy("give the credential kafka.sasl.password, or the variable TERRACE__KAFKA__SASL__PASSWORD"));
    }
    kafka.tls.check_pair().map_err(|fault| fault.under("kafka"))?;
    let mut config = base_config(kafka);
    config.remove("bootstrap.servers");
    let consumer = create::<_, BaseConsumer<_>>(kafka, &config, Observer::default()).map(Detached::new);
    let producer = |config: &mut ClientConfig| {
        create::<_, BaseProducer<_>>(kafka, config.set("transactional.id", "trial"), Observer::default())
            .map(Detached::new)
    };
    consumer.and_then(|_| producer(&mut config)).map(drop).map_err(|error| {
        let said = if let KafkaError::ClientCreation(said) = error { said } else { error.to_string() };
        let key = [
            ("ssl.ca.", "kafka.tls.ca_file"),
            ("ssl.certificate.", "kafka.tls.cert_file"),
            ("key", "kafka.tls.key_file"),
        ];
        let key =
            key.iter().find(|(word, _)| said.to_lowercase().contains(word)).map_or("kafka.properties", |(_, key)| key);
        Fault::new(key, format!("librdkafka cannot use it: {said}"))
    })
}

/// Why the brokers cannot be reached. A request only times out; the cause is told to a client's log, so one is made to listen.
pub fn diagnose(kafka: &Kafka) -> Option<String> {
    let probe = Detached::new(create::<_, BaseProducer<_>>(kafka, &base_config(kafka), Listener::default()).ok()?);
    let began = Instant::now();
    loop {
        probe.poll(Duration::from_millis(10));
        let heard = probe.context().0.lock().unwrap_or_else(PoisonError::into_inner);
        if heard.are_all_down && !heard.failures.is_empty() || began.elapsed() > LISTEN_FOR {
            // Of several brokers, one that refuses us says more than one that is down.
            let refusal = heard.failures.iter().find_map(|failure| refusal(kafka, failure));
            return refusal.or_else(|| heard.failures.first().map(|failure| cause(failure).into()));
        }
    }
}

/// Takes the cause out of `[thread]: protocol://address/node: cause (after 3ms in state CONNECT)`.
fn cause(failure: &str) -> &str {
    let cause = failure.rsplit_once("/bootstrap: ").map_or(failure, |(_, cause)| cause);
    cause.rsplit_once(" (after ").map_or(cause, |(cause, _)| cause)
}

fn refusal(kafka: &Kafka, failure: &str) -> Option<String> {
    let says = |words: &[&str]| words.iter().any(|word| failure.contains(word));
    Some(if says(&["SASL authentication error"]) {
        "it refuses the user name or the password; correct kafka.sasl".into()
    } else if says(&["mechanism handshake failed"]) {
        format!("{}; correct kafka.sasl.mechanism", cause(failure))
    } else if says(&["certificate verify failed"]) {
        "its certificate has expired, is for another name, or is not from an authority in kafka.tls.ca_file".into()
    } else if says(&["alert bad certificate", "alert certificate", "alert unknown ca"]) {
        "it wants a client certificate that it trusts; correct kafka.tls.cert_file".into()
    } else if says(&["SSL_HANDSHAKE"]) {
        "the TLS handshake failed; if that port has no TLS, choose another or set kafka.tls.enabled = false".into()
    } else if says(&["Disconnected", "Invalid response size"]) && kafka.sasl.is_none() {
        "it closes the connection; if that port needs TLS or SASL, set kafka.tls or kafka.sasl".into()
    } else if says(&["Disconnected", "Invalid response size"]) && !kafka.uses_tls() {
        "it closes the connection; if that port needs TLS, set kafka.tls.enabled = true".into()
    } else {
        return None;
    })
}

#[derive(Default)]
struct Listener(Mutex<Heard>);

#[derive(Default)]
struct Heard {
    failures: Vec<String>,
    are_all_down: bool,
}

impl ClientContext for Listener {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, message, "Kafka client");
        if facility == "FAIL" {
            self.0.lock().unwrap_or_else(PoisonError::into_inner).failures.push(message.into());
        }
    }

    fn error(&self, error: KafkaError, _: &str) {
        let are_all_down = error.rdkafka_error_code() == Some(Code::AllBrokersDown);
        self.0.lock().unwrap_or_else(PoisonError::into_inner).are_all_down |= are_all_down;
    }
}

impl ProducerContext for Listener {
    type DeliveryOpaque = ();

    fn delivery(&self, _: &DeliveryResult, (): ()) {}
}
