//! Looks up offsets, as a reader of all records or of committed ones would see them. It commits nothing.

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::client::{Detached, Observer, PATIENCE, base_config, create};
use crate::config::Settings;
use crate::progress::{InputTopic, lanes};

pub struct View(Detached<BaseConsumer<Observer>>);

type Partition<'a> = (&'a str, i32);

pub fn partitions(topics: &[InputTopic]) -> Vec<Partition<'_>> {
    lanes(topics).map(|(topic, partition)| (&*topic.name, partition as i32)).collect()
}

/// For a quick look at a few records or offsets.
pub fn consumer(
    settings: &Settings,
    group: &str,
    isolation: &str,
) -> Result<Detached<BaseConsumer<Observer>>, KafkaError> {
    let mut config = base_config(&settings.kafka);
    config.set("group.id", group).set("enable.auto.commit", "false").set("auto.offset.reset", "earliest");
    config.set("isolation.level", isolation).set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10");
    create(&settings.kafka, &config, Observer::default()).map(Detached::new)
}

impl View {
    pub fn open(settings: &Settings, group: &str, isolation: &str) -> Result<Self, KafkaError> {
        consumer(settings, group, isolation).map(Self)
    }

    /// Each partition's end, or its first offset at a time in epoch milliseconds.
    pub fn offsets_at(&self, partitions: &[Partition], time: Offset) -> Result<Vec<Option<i64>>, KafkaError> {
        ask(partitions, time, |list| self.0.offsets_for_times(list, PATIENCE))
    }

    pub fn group_offsets(&self, partitions: &[Partition]) -> Result<Vec<Option<i64>>, KafkaError> {
        ask(partitions, Offset::Invalid, |list| self.0.committed_offsets(list, 2 * PATIENCE))
    }

    /// The offset and key of the last record in a partition, which ends at `end`.
    pub fn last_record(&self, (topic, partition): Partition, end: i64) -> Result<Option<(i64, Vec<u8>)>, KafkaError> {
        let mut list = TopicPartitionList::new();
        // Only a few markers can follow the last record.
        list.add_partition_offset(topic, partition, Offset::Offset((end - 16).max(0)))?;
        self.0.assign(&list)?;
        let mut last = None;
        loop {
            match self.0.poll(PATIENCE).unwrap_or(Err(KafkaError::NoMessageReceived)) {
                Ok(message) => last = Some((message.offset(), message.key().unwrap_or_default().to_vec())),
                Err(KafkaError::PartitionEOF(_)) => return Ok(last),
                Err(error) => return Err(error),
            }
        }
    }
}

/// Answers in the order asked.
pub fn ask(
    partitions: &[Partition],
    given: Offset,
    request: impl FnOnce(TopicPartitionList) -> Result<TopicPartitionList, KafkaError>,
) -> Result<Vec<Option<i64>>, KafkaError> {
    if partitions.is_empty() {
        return Ok(Vec::new());
    }
    let mut list = TopicPartitionList::new();
    partitions.iter().try_for_each(|&(topic, partition)| list.add_partition_offset(topic, partition, given))?;
    let answers = request(list)?;
    let answer = |&(topic, partition): &Partition| {
        let found = answers.find_partition(topic, partition).ok_or(KafkaError::NoMessageReceived)?;
        found.error().map(|()| found.offset().to_raw().filter(|offset| *offset >= 0))
    };
    partitions.iter().map(answer).collect()
}
