//! A consumer that fetches given partitions into a queue each.
//!
//! A broker answers one fetch at a time, and holds a fetch that finds nothing. While the queues of the partitions with
//! a backlog are full, only the quiet ones are asked for, and that holds up the backlog too. A short wait avoids this,
//! but keeps an idle daemon busy, and a consumer cannot change its wait. So there are two kinds of fetcher.

use std::sync::Arc;

use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use super::client::{Detached, Observer, PATIENCE, base_config, create, outage};
use super::native::Queue;
use crate::config;
use crate::failure::Failure;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Temper {
    Patient,
    Eager,
}

/// New records unpark the thread that opened it.
pub struct Fetcher {
    pub temper: Temper,
    /// In the order of the partitions.
    pub queues: Vec<Queue>,
    wakers: Vec<PartitionQueue<Observer>>,
    pub consumer: Detached<Arc<BaseConsumer<Observer>>>,
}

impl Fetcher {
    /// Each start is a topic, a partition and an offset.
    pub fn open(
        kafka: &config::Kafka,
        group: &str,
        starts: &[(&str, i32, i64)],
        temper: Temper,
    ) -> Result<Self, Failure> {
        let kilobytes = (4096 / starts.len().saturating_sub(1).max(1)).clamp(128, 2048);
        let mut config = base_config(kafka);
        config
            .set("group.id", group)
            .set("isolation.level", "read_committed")
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("auto.offset.reset", "error")
            .set("enable.partition.eof", "true")
            .set("check.crcs", "true")
            .set("queued.max.messages.kbytes", kilobytes.to_string())
            // That counts only values, and the client takes some 400 bytes more for each record.
            .set("queued.min.messages", (kilobytes * 4).to_string())
            .set("max.partition.fetch.bytes", (kilobytes * 128).to_string())
            .set("fetch.max.bytes", (8 << 20).to_string())
            .set("receive.message.max.bytes", i32::MAX.to_string())
            // By default a full queue stops its partition for a second.
            .set("fetch.queue.backoff.ms", "2")
            .set("fetch.error.backoff.ms", "50")
            .set("fetch.wait.max.ms", if temper == Temper::Eager { "3" } else { "50" });
        let consumer: BaseConsumer<Observer> =
            create(kafka, &config, Observer::default()).map_err(outage("set up a Kafka consumer"))?;
        let consumer = Detached::new(Arc::new(consumer));
        let mut assignment = TopicPartitionList::new();
        let open = |&(topic, partition, offset): &(&str, i32, i64)| {
            assignment.add_partition_offset(topic, partition, Offset::Offset(offset)).ok()?;
            let mut waker = consumer.split_partition_queue(topic, partition)?;
            let thread = std::thread::current();
            waker.set_nonempty_callback(move || thread.unpark());
            Some((Queue::new(&consumer, topic, partition)?, waker))
        };
        let opened: Option<(Vec<_>, Vec<_>)> = starts.iter().map(open).collect();
        let (queues, wakers) = opened.ok_or_else(|| Failure::Outage("cannot open the partitions' queues".into()))?;
        // Left to itself, the client looks for the leaders up to a second later.
        for (topic, ..) in starts.chunk_by(|one, other| one.0 == other.0).map(|partitions| partitions[0]) {
            consumer.fetch_metadata(Some(topic), PATIENCE).map_err(outage(format!("find topic {topic}")))?;
        }
        consumer.assign(&assignment).map_err(outage("assign partitions"))?;
        Ok(Self { temper, queues, wakers, consumer })
    }

    /// Stops fetching. Keep it while it `is_in_use`, or its last message would close the consumer, which can block.
    pub fn retire(&mut self) {
        let _ = self.consumer.unassign();
        self.queues.clear();
        self.wakers.clear();
    }

    pub fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.consumer) > 1
    }
}
