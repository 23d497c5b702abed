//! Reads committed records from given offsets, all partitions merged by time. Each partition has its own bounded
//! queue, so one that is ahead simply waits; pausing it would throw away what was fetched.

use std::sync::Arc;

use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};

use super::client::{Detached, Observer, PATIENCE, base_config, create, outage};
use super::native::{Message, Queue};
use crate::admin::status::Lag;
use crate::config;
use crate::failure::Failure;
use crate::merge::{Merge, Stamp};
use crate::progress::{InputTopic, lanes};
use crate::record::{Origin, Record};

/// `T` is what was parsed from a record while it waited for its turn. New records unpark the thread that opened it.
pub struct Source<T> {
    merge: Merge<(Message, T)>,
    lanes: Vec<Lane>,
    fetched: Vec<Message>,
    consumer: Detached<Arc<BaseConsumer<Observer>>>,
}

struct Lane {
    topic: String,
    partition: i32,
    queue: Queue,
    _waker: PartitionQueue<Observer>,
    /// The offset after the last record that was taken.
    next: i64,
    /// The offset after the last record that was fetched.
    fetched: i64,
    /// Where the broker said the partition ends, unless a record has come since.
    end: Option<i64>,
    /// Where it ended at the start, or at the broker's first word of its end if that is sooner.
    first_end: i64,
}

impl Lane {
    #[inline]
    fn record<'a>(&'a self, lane: usize, message: &'a Message) -> Record<'a> {
        let origin = Origin::Kafka { topic: &self.topic, partition: self.partition, offset: message.offset() };
        Record { origin, lane, timestamp: message.timestamp(), value: message.value() }
    }

    fn is_behind(&self) -> bool {
        self.end.is_none() && self.queue.last_known_end().is_none_or(|end| self.fetched < end)
    }
}

impl<T> Source<T> {
    /// `group` is where `publish` shows the offsets; reading never depends on it.
    pub fn open(kafka: &config::Kafka, group: &str, inputs: &[InputTopic], offsets: &[i64]) -> Result<Self, Failure> {
        let kilobytes = (4096 / offsets.len().saturating_sub(1).max(1)).clamp(128, 2048);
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
            .set("max.partition.fetch.bytes", (kilobytes * 128).to_string())
            .set("fetch.max.bytes", (8 << 20).to_string())
            .set("receive.message.max.bytes", i32::MAX.to_string())
            // By default a full queue stops its partition for a second.
            .set("fetch.queue.backoff.ms", "2")
            .set("fetch.error.backoff.ms", "50")
            // Also how long a partition with a backlog can wait behind a fetch for quiet ones.
            .set("fetch.wait.max.ms", "50");
        let consumer: BaseConsumer<Observer> =
            create(kafka, &config, Observer::default()).map_err(outage("set up a Kafka consumer"))?;
        let consumer = Detached::new(Arc::new(consumer));
        let mut assignment = TopicPartitionList::new();
        let mut lane = |((topic, index), &next): ((&InputTopic, usize), &i64)| {
            let partition = index as i32;
            assignment.add_partition_offset(&topic.name, partition, Offset::Offset(next)).ok()?;
            let mut waker = consumer.split_partition_queue(&topic.name, partition)?;
            let thread = std::thread::current();
            waker.set_nonempty_callback(move || thread.unpark());
            let (queue, first_end) = (Queue::new(&consumer, &topic.name, partition)?, topic.held[index].end);
            Some(Lane {
                topic: topic.name.clone(),
                partition,
                queue,
                _waker: waker,
                next,
                fetched: next,
                end: None,
                first_end,
            })
        };
        let lanes = lanes(inputs).zip(offsets).map(&mut lane).collect::<Option<Vec<_>>>();
        let lanes = lanes.ok_or_else(|| Failure::Outage("cannot open the partitions' queues".into()))?;
        // Left to itself, the client looks for the leaders up to a second later.
        for topic in inputs {
            consumer
                .fetch_metadata(Some(&topic.name), PATIENCE)
                .map_err(outage(format!("find topic {}", topic.name)))?;
        }
        consumer.assign(&assignment).map_err(outage("assign partitions"))?;
        Ok(Self { merge: Merge::new(lanes.len()), lanes, fetched: Vec::new(), consumer })
    }

    /// Moves fetched records into the merge, and says whether anything came.
    pub fn fill(&mut self, mut parse: impl FnMut(&Record) -> (Stamp, T)) -> Result<bool, Failure> {
        let mut has_news = false;
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            if !self.merge.wants_more(index) {
                continue;
            }
            lane.queue.take(&mut self.fetched);
            has_news |= !self.fetched.is_empty();
            for message in self.fetched.drain(..) {
                match message.code() {
                    Code::NoError => {
                        (lane.fetched, lane.end) = (message.offset() + 1, None);
                        let (stamp, parsed) = parse(&lane.record(index, &message));
                        self.merge.push(index, stamp, (message, parsed));
                    }
                    Code::PartitionEOF => {
                        (lane.end, lane.first_end) = (Some(message.offset()), lane.first_end.min(message.offset()))
                    }
                    code => {
                        return Err(outage(format!(
                            "read {} partition {} at {}",
                            lane.topic, lane.partition, lane.fetched
                        ))(code));
                    }
                }
            }
            self.merge.set_behind(index, lane.is_behind());
        }
        Ok(has_news)
    }

    /// Hands the next record and its key to `process`, or returns `None` when it is time to fill or to wait.
    #[inline]
    pub fn take<R>(&mut self, process: impl FnOnce(&Record, Option<&[u8]>, T) -> R) -> Option<R> {
        let (index, (message, parsed)) = self.merge.pop()?;
        let lane = &mut self.lanes[index];
        lane.next = message.offset() + 1;
        Some(process(&lane.record(index, &message), message.key(), parsed))
    }

    /// For each lane, the next offset to read. It passes commit markers, which retention could otherwise seem to lose.
    pub fn offsets(&self) -> Vec<i64> {
        let next =
            |(index, lane): (usize, &Lane)| lane.end.filter(|_| self.merge.is_empty(index)).unwrap_or(0).max(lane.next);
        self.lanes.iter().enumerate().map(next).collect()
    }

    /// For each lane, its name and how many offsets it is known to hold past the given ones.
    pub fn lags(&self, offsets: &[i64]) -> Vec<Lag> {
        let lag = |(lane, next): (&Lane, &i64)| Lag {
            topic: lane.topic.clone(),
            partition: lane.partition,
            records: (lane.end.or(lane.queue.last_known_end()).unwrap_or(lane.first_end) - next).max(0),
            holds_time_back: false,
        };
        self.lanes.iter().zip(offsets).map(lag).collect()
    }

    /// Whether all that a lane is known to hold has been taken.
    pub fn is_drained(&self, lane: usize) -> bool {
        self.merge.is_empty(lane) && !self.lanes[lane].is_behind()
    }

    pub fn is_caught_up(&self) -> bool {
        (0..self.lanes.len()).all(|lane| self.is_drained(lane))
    }

    /// Whether everything that was there at the start has been taken.
    pub fn has_read_backlog(&self) -> bool {
        self.offsets().iter().zip(&self.lanes).all(|(next, lane)| *next >= lane.first_end)
    }

    /// Shows committed offsets to lag tools. It is outside the transaction, so a group coordinator that is down holds up nothing.
    pub fn publish(&self, offsets: &[i64], mode: CommitMode) {
        let mut list = TopicPartitionList::new();
        for (lane, &next) in self.lanes.iter().zip(offsets) {
            let _ = list.add_partition_offset(&lane.topic, lane.partition, Offset::Offset(next));
        }
        if let Err(error) = self.consumer.commit(&list, mode) {
            tracing::debug!(%error, "group offsets were not stored");
        }
        self.serve_events();
    }

    /// Logs and errors wait in the consumer's own queue until it is polled. Those that matter come through the lanes.
    pub fn serve_events(&self) {
        self.consumer.context().serve_events(&self.consumer);
    }
}
