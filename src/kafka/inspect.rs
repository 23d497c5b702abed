//! Asks the cluster what terrace would meet there, and writes no record and no topic.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use futures_executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::client::{Detached, Observer, PATIENCE, base_config, create, outage};
use super::native;
use super::view;
use crate::config::Settings;
use crate::failure::Failure;

pub struct Inspector<'a> {
    admin: Detached<AdminClient<Observer>>,
    settings: &'a Settings,
}

pub enum Found {
    /// We may not even ask whether it exists.
    Hidden,
    Missing {
        may_create: bool,
    },
    Topic {
        replicas: usize,
        rights: Vec<String>,
        settings: BTreeMap<String, String>,
    },
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE))
}

impl<'a> Inspector<'a> {
    pub fn connect(settings: &'a Settings) -> Result<Self, Failure> {
        let admin = create(&settings.kafka, &base_config(&settings.kafka), Observer::default());
        Ok(Self { admin: Detached::new(admin.map_err(outage("set up a Kafka client"))?), settings })
    }

    pub fn topic(&self, name: &str) -> Result<Found, Failure> {
        let doing = || format!("describe topic {name}");
        let described = native::describe(self.admin.inner(), &[name], PATIENCE).map_err(outage(doing()))?;
        match described.into_iter().next().unwrap_or(Err(Code::Fail)) {
            Err(Code::TopicAuthorizationFailed) => Ok(Found::Hidden),
            Err(Code::UnknownTopicOrPartition) => {
                let topic = NewTopic::new(name, 1, TopicReplication::Fixed(-1));
                let tried = block_on(self.admin.create_topics([&topic], &options().validate_only(true)));
                Ok(Found::Missing { may_create: tried.map_err(outage(doing()))?.iter().all(Result::is_ok) })
            }
            Err(code) => Err(outage(doing())(code)),
            Ok(native::Description { replicas, rights, .. }) => {
                let described = block_on(self.admin.describe_configs([&ResourceSpecifier::Topic(name)], &options()));
                let entries = described.map_err(outage(doing()))?.into_iter().flatten().flat_map(|topic| topic.entries);
                let settings = entries.filter_map(|entry| Some((entry.name, entry.value?))).collect();
                Ok(Found::Topic { replicas, rights, settings })
            }
        }
    }

    /// Tries an id beside the tasks' own, since trying one of theirs would fence it.
    pub fn may_transact(&self) -> Result<bool, Failure> {
        let (kafka, id) = (&self.settings.kafka, self.settings.task_name("check"));
        let producer: Result<BaseProducer<_>, _> =
            create(kafka, base_config(kafka).set("transactional.id", &id), Observer::default());
        let tried = producer.map(Detached::new).and_then(|producer| producer.init_transactions(2 * PATIENCE));
        is_allowed(tried, Code::TransactionalIdAuthorizationFailed)
            .map_err(outage(format!("start transactions as {id}")))
    }

    fn consumer(&self) -> Result<Detached<BaseConsumer<Observer>>, KafkaError> {
        view::consumer(self.settings, &self.settings.task_name("check"), "read_committed")
    }

    pub fn may_use_groups(&self) -> Result<bool, Failure> {
        let (began, mut any_partition) = (Instant::now(), TopicPartitionList::new());
        any_partition.add_partition(&self.settings.state_topic("logs"), 0);
        let tried = self.consumer().and_then(|consumer| {
            loop {
                let asked = consumer.committed_offsets(any_partition.clone(), PATIENCE / 10);
                // The request only times out. The refusal comes with the records.
                match (asked, consumer.poll(Duration::from_millis(10))) {
                    (_, Some(Err(error))) if error.rdkafka_error_code() == Some(Code::GroupAuthorizationFailed) => {
                        break Err(error);
                    }
                    // The group is judged before the topic.
                    (Err(error), _) if error.rdkafka_error_code() == Some(Code::TopicAuthorizationFailed) => {
                        break Ok(());
                    }
                    (Err(_), _) if began.elapsed() < 2 * PATIENCE => {}
                    (asked, _) => break asked.map(drop),
                }
            }
        });
        is_allowed(tried, Code::GroupAuthorizationFailed).map_err(outage("find a group's coordinator"))
    }

    /// Committed records from the end of each partition, about `count` in all.
    pub fn latest(&self, topic: &str, held: &[Range<i64>], count: usize) -> Result<Vec<OwnedMessage>, Failure> {
        let each = count.div_ceil(held.len().max(1)) as i64;
        let read = || {
            let consumer = self.consumer()?;
            let (mut list, mut records, mut bytes) = (TopicPartitionList::new(), Vec::new(), 0);
            let mut open: Vec<usize> = (0..held.len()).filter(|&partition| !held[partition].is_empty()).collect();
            for &partition in &open {
                let start = held[partition].start.max(held[partition].end - each);
                list.add_partition_offset(topic, partition as i32, Offset::Offset(start))?;
            }
            consumer.assign(&list)?;
            while !open.is_empty() && bytes < 64 << 20 {
                let ended = match consumer.poll(PATIENCE).unwrap_or(Err(KafkaError::NoMessageReceived)) {
                    Ok(record) if record.offset() < held[record.partition() as usize].end => {
                        bytes += record.payload_len();
                        records.push(record.detach());
                        continue;
                    }
                    Ok(record) => record.partition(),
                    Err(KafkaError::PartitionEOF(partition)) => partition,
                    Err(error) => return Err(error),
                };
                open.retain(|&partition| partition != ended as usize);
            }
            Ok(records)
        };
        read().map_err(outage(format!("read {topic}")))
    }
}

fn is_allowed<T>(tried: Result<T, KafkaError>, refusal: Code) -> Result<bool, KafkaError> {
    let code = |error: &KafkaError| match error {
        KafkaError::Transaction(error) => Some(error.code()),
        other => other.rdkafka_error_code(),
    };
    match tried {
        Err(error) if code(&error) == Some(refusal) => Ok(false),
        tried => tried.map(|_| true),
    }
}
