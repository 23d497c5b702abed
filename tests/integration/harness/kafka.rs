//! A test's own view of Kafka, through plain clients that share no code with terrace.

use std::time::Duration;

use futures_executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::{Site, eventually, server_setting};

pub(super) const BROKERS: [&str; 3] = ["kafka", "kafka2", "kafka3"];
const WAIT: Duration = Duration::from_secs(60);

fn config() -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", server_setting("TERRACE__KAFKA__BROKERS")).set("allow.auto.create.topics", "false");
    config.set("retry.backoff.ms", "10");
    config
}

fn admin() -> AdminClient<DefaultClientContext> {
    config().create().unwrap()
}

fn partitions(client: &AdminClient<DefaultClientContext>, topic: &str) -> i32 {
    client.inner().fetch_metadata(Some(topic), WAIT).unwrap().topics()[0].partitions().len() as i32
}

impl Site {
    pub fn create_topic(&self, name: &str, count: i32, settings: &[(&str, &str)]) {
        let (admin, topic) = (
            admin(),
            NewTopic { config: settings.to_vec(), ..NewTopic::new(name, count, TopicReplication::Fixed(-1)) },
        );
        block_on(admin.create_topics([&topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
        eventually(|| partitions(&admin, name), count);
    }

    pub fn delete_topic(&self, name: &str) {
        let admin = admin();
        block_on(admin.delete_topics(&[name], &AdminOptions::new())).unwrap().remove(0).unwrap();
        eventually(|| partitions(&admin, name), 0);
    }

    pub fn grow_topic(&self, name: &str, count: i32) {
        let admin = admin();
        block_on(admin.create_partitions([&NewPartitions::new(name, count as usize)], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
        eventually(|| partitions(&admin, name), count);
    }

    /// Says whether there was such a group.
    pub fn delete_group(&self, group: &str) -> bool {
        block_on(admin().delete_groups(&[group], &AdminOptions::new())).is_ok_and(|deleted| deleted[0].is_ok())
    }

    /// The name that `scripts/servers` has for the leader of a topic's first partition.
    pub fn leader(&self, topic: &str) -> &'static str {
        let id = admin().inner().fetch_metadata(Some(topic), WAIT).unwrap().topics()[0].partitions()[0].leader();
        BROKERS[id.max(1) as usize - 1]
    }

    /// Does what retention would.
    pub fn delete_records_before(&self, topic: &str, partition: i32, offset: i64) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(topic, partition, Offset::Offset(offset)).unwrap();
        block_on(admin().delete_records(&list, &AdminOptions::new())).unwrap();
    }

    pub fn producer(&self, settings: &[(&str, &str)]) -> BaseProducer {
        let mut config = config();
        config
            .set("enable.idempotence", "true")
            .set("message.max.bytes", "20000000")
            .set("queue.buffering.max.messages", "0");
        config.extend(settings.iter().map(|&(key, value)| (key.into(), value.into())));
        config.create().unwrap()
    }

    /// Sends values with no key, each to the partition given.
    pub fn produce<V: AsRef<[u8]>>(&self, topic: &str, records: impl IntoIterator<Item = (i32, V)>) {
        self.produce_with(&self.producer(&[]), topic, records);
    }

    pub fn produce_with<V: AsRef<[u8]>>(
        &self,
        producer: &BaseProducer,
        topic: &str,
        records: impl IntoIterator<Item = (i32, V)>,
    ) {
        producer.client().fetch_metadata(Some(topic), WAIT).unwrap();
        for (partition, value) in records {
            producer.send(BaseRecord::<(), _>::to(topic).partition(partition).payload(value.as_ref())).unwrap();
        }
        eventually(|| producer.flush(Duration::from_millis(10)).is_ok(), true);
    }

    /// Places each value by its key, as Java's producer would.
    pub fn produce_keyed<K: AsRef<[u8]>, V: AsRef<[u8]>>(
        &self,
        topic: &str,
        records: impl IntoIterator<Item = (K, V)>,
    ) {
        let producer = self.producer(&[("partitioner", "murmur2")]);
        for (key, value) in records {
            producer.send(BaseRecord::to(topic).key(key.as_ref()).payload(value.as_ref())).unwrap();
        }
        eventually(|| producer.flush(Duration::from_millis(10)).is_ok(), true);
    }

    pub fn consumer(&self, group: &str, isolation: &str) -> BaseConsumer {
        let mut config = config();
        config.set("group.id", group).set("enable.auto.commit", "false").set("enable.partition.eof", "true");
        config.set("isolation.level", isolation).set("fetch.wait.max.ms", "5").set("fetch.queue.backoff.ms", "5");
        config.create().unwrap()
    }

    /// What a `read_committed` reader finds in a topic, partition by partition.
    pub fn messages(&self, topic: &str) -> Vec<OwnedMessage> {
        let consumer = self.consumer("reader", "read_committed");
        let count = consumer.fetch_metadata(Some(topic), WAIT).unwrap().topics()[0].partitions().len() as i32;
        let mut list = TopicPartitionList::new();
        (0..count).for_each(|partition| list.add_partition_offset(topic, partition, Offset::Beginning).unwrap());
        consumer.assign(&list).unwrap();
        let (mut messages, mut open) = (Vec::new(), Vec::from_iter(0..count));
        while !open.is_empty() {
            match consumer.poll(WAIT).expect("the broker is silent") {
                Ok(message) => messages.push(message.detach()),
                Err(KafkaError::PartitionEOF(partition)) => open.retain(|other| *other != partition),
                Err(error) => assert_eq!(error.rdkafka_error_code(), Some(RDKafkaErrorCode::BrokerTransportFailure)),
            }
        }
        std::thread::spawn(move || drop(consumer));
        messages.sort_by_key(|message| (message.partition(), message.offset()));
        messages
    }

    /// The committed values of one of the site's outputs, sorted.
    pub fn committed(&self, output: &str) -> Vec<String> {
        let value = |message: &OwnedMessage| String::from_utf8(message.payload().unwrap().to_vec()).unwrap();
        let mut values: Vec<_> = self.messages(&self.output(output)).iter().map(value).collect();
        values.sort();
        values
    }
}
