//! What all of terrace's Kafka clients share: base settings, what they hear from librdkafka, and a way to end them.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message};

use super::access::security_settings;
use crate::config;
use crate::failure::Failure;

/// How long one request may take before the cluster counts as down.
pub const PATIENCE: Duration = Duration::from_secs(5);

pub fn base_config(kafka: &config::Kafka) -> ClientConfig {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", kafka.brokers.join(","))
        .set("client.id", "terrace")
        // A broker would create a state topic that forgets.
        .set("allow.auto.create.topics", "false")
        // A new client waits half of this before its second connection.
        .set("reconnect.backoff.ms", "20")
        .set("reconnect.backoff.max.ms", "1000")
        // Back-to-back transactions are told to retry, by default after 100 ms.
        .set("retry.backoff.ms", "3")
        .set("enable.metrics.push", "false")
        .set_log_level(RDKafkaLogLevel::Info);
    config.extend(security_settings(kafka).into_iter().map(|(name, value)| (name.into(), value)));
    config
}

/// Makes every client, so that the site's `kafka.properties` win over terrace's own tuning.
pub fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(
    kafka: &config::Kafka,
    config: &ClientConfig,
    context: C,
) -> Result<T, KafkaError> {
    let mut config = config.clone();
    config.extend(kafka.properties.iter().map(|(name, value)| (name.into(), value.into())));
    if kafka.properties.get("debug").is_some() {
        config.set_log_level(RDKafkaLogLevel::Debug);
    }
    config.create_with_context(context)
}

pub fn outage<E: Display>(doing: impl Display) -> impl FnOnce(E) -> Failure {
    move |error| Failure::Outage(format!("cannot {doing}: {error}"))
}

#[derive(Default)]
pub struct Observer {
    pub undelivered: OnceLock<String>,
    lost_coordinator: AtomicBool,
    events: AtomicU64,
}

impl Observer {
    /// Polls until the client's queue is empty. A poll serves one event and does not say whether there was one, and
    /// an outage queues hundreds of log lines ahead of those that matter.
    pub fn serve_events<C: ConsumerContext>(&self, consumer: &BaseConsumer<C>) {
        let mut quiet_polls = 0;
        while quiet_polls < 16 {
            let before = self.events.load(Ordering::Relaxed);
            let has_heard = consumer.poll(Duration::ZERO).is_some() || self.events.load(Ordering::Relaxed) != before;
            quiet_polls = if has_heard { 0 } else { quiet_polls + 1 };
        }
    }

    /// Whether a request to the transaction coordinator may have been sent twice.
    pub fn has_lost_coordinator(&self) -> bool {
        self.lost_coordinator.load(Ordering::Relaxed)
    }
}

impl ClientContext for Observer {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        self.events.fetch_add(1, Ordering::Relaxed);
        // librdkafka retries after a disconnect, and tells of it only in its log.
        if matches!(facility, "FAIL" | "REQTMOUT") && message.contains("TxnCoordinator") {
            self.lost_coordinator.store(true, Ordering::Relaxed);
        }
        tracing::debug!(facility, message, "Kafka client");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.events.fetch_add(1, Ordering::Relaxed);
        tracing::debug!(%error, reason, "Kafka client");
    }
}

impl ConsumerContext for Observer {}

impl ProducerContext for Observer {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult, (): ()) {
        if let Err((error, message)) = result {
            self.undelivered.get_or_init(|| format!("cannot write to {}: {error}", message.topic()));
        }
    }
}

/// Drops a client on another thread, because closing one can wait for ever on a broker that is gone.
pub struct Detached<T: Send + 'static>(Option<T>);

impl<T: Send> Detached<T> {
    pub fn new(client: T) -> Self {
        Self(Some(client))
    }

    /// Waits at most this long for the client to have closed. It cannot be used afterwards.
    pub fn close(&mut self, patience: Duration) {
        let (Some(client), (done, closed)) = (self.0.take(), mpsc::channel::<()>()) else { return };
        std::thread::spawn(move || drop((client, done)));
        let _ = closed.recv_timeout(patience);
    }
}

impl<T: Send> std::ops::Deref for Detached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("taken only when dropped")
    }
}

impl<T: Send> Drop for Detached<T> {
    fn drop(&mut self) {
        self.close(Duration::ZERO);
    }
}
