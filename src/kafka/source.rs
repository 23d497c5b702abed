//! Reads committed records from given offsets, all partitions merged by time. Each partition has its own bounded
//! queue, so one that is ahead simply waits; pausing it would throw away what was fetched.

use std::time::{Duration, Instant};

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};

use super::client::outage;
use super::fetcher::{Fetcher, Temper};
use super::native::{Message, Queue};
use crate::admin::status::Lag;
use crate::config;
use crate::failure::Failure;
use crate::merge::{Merge, Stamp};
use crate::progress::{InputTopic, lanes};
use crate::record::{Origin, Record};

/// This many unread records are a backlog.
const BACKLOG: i64 = 5000;
const MEASURE_EVERY: Duration = Duration::from_millis(200);
const CALM: Duration = Duration::from_secs(10);

/// `T` is what was parsed from a record while it waited for its turn. New records unpark the thread that opened it.
pub struct Source<T> {
    merge: Merge<(Message, T)>,
    lanes: Vec<Lane>,
    fetched: Vec<Message>,
    fetcher: Fetcher,
    /// Earlier ones, whose messages still wait in the merge.
    retired: Vec<Fetcher>,
    kafka: config::Kafka,
    group: String,
    measured_at: Instant,
    backlog_at: Instant,
}

struct Lane {
    topic: String,
    partition: i32,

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

    fn is_behind(&self, queue: &Queue) -> bool {
        self.end.is_none() && queue.last_known_end().is_none_or(|end| self.fetched < end)
    }

    fn known_end(&self, queue: &Queue) -> i64 {
        self.end.or_else(|| queue.last_known_end()).unwrap_or(self.first_end)
    }

    /// Where a fetcher must begin.
    fn start(&self) -> (&str, i32, i64) {
        (&self.topic, self.partition, self.end.unwrap_or(0).max(self.fetched))
    }
}

impl<T> Source<T> {
    /// `group` is where `publish` shows the offsets; reading never depends on it.
    pub fn open(kafka: &config::Kafka, group: &str, inputs: &[InputTopic], offsets: &[i64]) -> Result<Self, Failure> {
        let lane = |((topic, index), &next): ((&InputTopic, usize), &i64)| Lane {
            topic: topic.name.clone(),
            partition: index as i32,
            next,
            fetched: next,
            end: None,
            first_end: topic.held[index].end,
        };
        let lanes: Vec<Lane> = lanes(inputs).zip(offsets).map(lane).collect();
        let has_backlog = lanes.iter().map(|lane| lane.first_end - lane.next).sum::<i64>() >= BACKLOG;
        let temper = if has_backlog { Temper::Eager } else { Temper::Patient };
        Ok(Self {
            merge: Merge::new(lanes.len()),
            fetched: Vec::new(),
            fetcher: Fetcher::open(kafka, group, &Vec::from_iter(lanes.iter().map(Lane::start)), temper)?,
            retired: Vec::new(),
            lanes,
            kafka: kafka.clone(),
            group: group.into(),
            measured_at: Instant::now(),
            backlog_at: Instant::now(),
        })
    }

    /// Changes to an eager fetcher when a backlog has built up, and back when there has been none for a while.
    fn suit_backlog(&mut self) -> Result<(), Failure> {
        if self.measured_at.elapsed() < MEASURE_EVERY {
            return Ok(());
        }
        self.measured_at = Instant::now();
        self.retired.retain(Fetcher::is_in_use);
        let backlog = |(lane, queue): (&Lane, &Queue)| (lane.known_end(queue) - lane.fetched).max(0);
        let temper = if self.lanes.iter().zip(&self.fetcher.queues).map(backlog).sum::<i64>() >= BACKLOG {
            self.backlog_at = self.measured_at;
            Temper::Eager
        } else if self.backlog_at.elapsed() >= CALM {
            Temper::Patient
        } else {
            self.fetcher.temper
        };
        if temper != self.fetcher.temper {
            tracing::debug!(?temper, "changing the fetcher");
            let starts = Vec::from_iter(self.lanes.iter().map(Lane::start));
            let mut old =
                std::mem::replace(&mut self.fetcher, Fetcher::open(&self.kafka, &self.group, &starts, temper)?);
            old.retire();
            self.retired.push(old);
        }
        Ok(())
    }

    /// Moves fetched records into the merge, and says whether anything came.
    pub fn fill(&mut self, mut parse: impl FnMut(&Record) -> (Stamp, T)) -> Result<bool, Failure> {
        self.suit_backlog()?;
        let mut has_news = false;
        for (index, (lane, queue)) in self.lanes.iter_mut().zip(&self.fetcher.queues).enumerate() {
            if !self.merge.wants_more(index) {
                continue;
            }
            queue.take(&mut self.fetched);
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
            self.merge.set_behind(index, lane.is_behind(queue));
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
        let lag = |((lane, queue), next): ((&Lane, &Queue), &i64)| Lag {
            topic: lane.topic.clone(),
            partition: lane.partition,
            records: (lane.known_end(queue) - next).max(0),
            holds_time_back: false,
        };
        self.lanes.iter().zip(&self.fetcher.queues).zip(offsets).map(lag).collect()
    }

    /// Whether all that a lane is known to hold has been taken.
    pub fn is_drained(&self, lane: usize) -> bool {
        self.merge.is_empty(lane) && !self.lanes[lane].is_behind(&self.fetcher.queues[lane])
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
        if let Err(error) = self.fetcher.consumer.commit(&list, mode) {
            tracing::debug!(%error, "group offsets were not stored");
        }
        self.serve_events();
    }

    /// Logs and errors wait in the consumer's own queue until it is polled. Those that matter come through the lanes.
    pub fn serve_events(&self) {
        self.fetcher.consumer.context().serve_events(&self.fetcher.consumer);
    }
}
