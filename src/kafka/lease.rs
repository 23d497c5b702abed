//! Decides which instance tries to run a task: holding partition *i* of a lease topic means running shard *i*. Kafka's
//! group coordinator deals the partitions. It decides only who tries; fencing alone decides who commits.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::KafkaError;

use super::client::{Detached, Observer, PATIENCE, base_config, create, outage};
use super::cluster::{Cluster, NewTopic};
use crate::config::Settings;
use crate::failure::Failure;

/// The least that brokers allow by default. A dead instance keeps its tasks for this long.
pub const SESSION: Duration = Duration::from_secs(6);

/// Changes to the lease unpark the thread that joined.
pub struct Lease {
    consumer: Detached<BaseConsumer<Member>>,
    topic: String,
}

#[derive(Default)]
struct Member {
    observer: Observer,
    is_admitted: AtomicBool,
}

impl ClientContext for Member {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.observer.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.observer.error(error, reason);
    }
}

impl ConsumerContext for Member {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance) {
        self.is_admitted
            .store(matches!(rebalance, Rebalance::Assign(_)) || !consumer.assignment_lost(), Ordering::Relaxed);
    }
}

fn group(settings: &Settings, pipeline: &str) -> String {
    settings.task_name(pipeline) + ".lease"
}

/// The instances that run a pipeline or stand by for it, each as `environment@host:port`.
pub fn holders(settings: &Settings, cluster: &Cluster, pipeline: &str) -> Result<Vec<String>, Failure> {
    cluster.members(&group(settings, pipeline))
}

impl Lease {
    pub fn join(
        (settings, cluster): (&Settings, &Cluster),
        (pipeline, shards): (&str, usize),
        instance: &str,
    ) -> Result<Self, Failure> {
        // A topic cannot lose partitions, so each number of shards has its own.
        let topic = settings.lease_topic(pipeline, shards);
        cluster.ensure(&[NewTopic { name: topic.clone(), partitions: shards as u16, settings: Vec::new() }])?;
        let mut config = base_config(&settings.kafka);
        config
            .set("client.id", instance)
            .set("group.id", group(settings, pipeline))
            .set("group.protocol", "classic")
            // A task stays where it is for as long as the balance allows.
            .set("partition.assignment.strategy", "cooperative-sticky")
            .set("session.timeout.ms", SESSION.as_millis().to_string())
            // Also how long a standby takes to hear that the owner has left.
            .set("heartbeat.interval.ms", "400")
            .set("enable.auto.commit", "false")
            .set("fetch.wait.max.ms", "10000");
        let mut consumer: BaseConsumer<Member> =
            create(&settings.kafka, &config, Member::default()).map_err(outage("set up a Kafka consumer"))?;
        let thread = std::thread::current();
        consumer.set_nonempty_callback(move || thread.unpark());
        consumer.subscribe(&[&topic]).map_err(outage(format!("subscribe to {topic}")))?;
        Ok(Self { consumer: Detached::new(consumer), topic })
    }

    /// The shards that it holds, or `None` while the group has not admitted it.
    pub fn shards(&self) -> Option<Vec<usize>> {
        self.consumer.context().observer.serve_events(&self.consumer);
        let held =
            self.consumer.assignment().ok().filter(|_| self.consumer.context().is_admitted.load(Ordering::Relaxed))?;
        Some(held.elements().iter().map(|element| element.partition() as usize).collect())
    }

    /// An instance that holds nothing is not told when the cluster goes down.
    pub fn check_cluster(&self) -> Result<(), Failure> {
        self.consumer
            .fetch_metadata(Some(&self.topic), PATIENCE)
            .map(drop)
            .map_err(outage("reach Kafka (kafka.brokers)"))
    }

    /// Hands its shards on at once.
    pub fn leave(mut self) {
        self.consumer.close(Duration::from_secs(1));
    }
}
