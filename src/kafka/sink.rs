//! Writes to Kafka in batches. Every refused or undelivered record is a failure: librdkafka would commit without it.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, Producer};

use super::client::{Detached, Observer, PATIENCE, base_config, create, outage};
use super::cluster::{Cluster, NewTopic, Shapes};
use super::native::{self, Batch, Topic};
use crate::config::Settings;
use crate::failure::Failure;
use crate::outbox::{Destination, Output, SOURCE_HEADER};
use crate::record::MAX_RECORD_BYTES;

const BATCH_BYTES: usize = 500_000;
const LINGER: Duration = Duration::from_millis(100);
/// Each request carries one partition's batch, so many partitions need a longer queue to keep requests few.
const QUEUE_BYTES: RangeInclusive<usize> = 6 << 20..=48 << 20;
const QUEUE_BYTES_A_PARTITION: usize = 40 << 10;

pub struct Sink {
    topics: Vec<SinkTopic>,
    producer: Detached<Arc<BaseProducer<Observer>>>,
    /// How long a record may go unacknowledged.
    deadline: Duration,
}

struct SinkTopic {
    name: String,
    handle: Topic,
    partitions: usize,
    max_bytes: usize,
}

impl Sink {
    /// A transactional sink. Opening it fences every earlier producer with this id and settles its transaction.
    /// `longest` is how long a transaction is meant to stay open.
    pub fn fence(
        settings: &Settings,
        cluster: &Cluster,
        (id, longest): (&str, Duration),
        names: &[String],
        shapes: &Shapes,
    ) -> Result<Self, Failure> {
        let mut config = base_config(&settings.kafka);
        // A dead task's open transaction stalls every read_committed reader for this long.
        let timeout = Duration::from_secs(10) + longest;
        // Long for the sake of a backlog, yet most of a transaction is on its way before the commit sends the rest.
        config.set("linger.ms", (longest / 3).clamp(Duration::from_millis(5), LINGER).as_millis().to_string());
        config.set("transactional.id", id).set("transaction.timeout.ms", timeout.as_millis().to_string());
        let sink = Self::open(config, timeout, cluster, names, shapes)?;
        sink.producer.init_transactions(2 * PATIENCE).map_err(outage(format!("start transactions as {id}")))?;
        Ok(sink)
    }

    fn open(
        mut config: ClientConfig,
        deadline: Duration,
        cluster: &Cluster,
        names: &[String],
        shapes: &Shapes,
    ) -> Result<Self, Failure> {
        // The broker's limit is on a batch after compression, which can make random bytes a little longer.
        let usable = |limit: &String| {
            limit.parse().map_or(BATCH_BYTES, |limit: usize| (limit - limit / 200).saturating_sub(256))
        };
        let limits: Vec<usize> = cluster
            .setting(names, "max.message.bytes")?
            .iter()
            .map(|limit| usable(limit).min(MAX_RECORD_BYTES))
            .collect();
        let largest = limits.iter().fold(BATCH_BYTES, |largest, &limit| limit.max(largest)) + 256;
        let partitions: usize = names.iter().map(|name| shapes[name].partitions).sum();
        let queue = (partitions * QUEUE_BYTES_A_PARTITION).clamp(*QUEUE_BYTES.start(), *QUEUE_BYTES.end());
        config
            .set("enable.idempotence", "true")
            .set("compression.type", "lz4")
            .set("batch.size", limits.iter().fold(BATCH_BYTES, |least, &limit| limit.min(least)).max(1).to_string())
            .set("message.max.bytes", largest.to_string())
            .set("queue.buffering.max.kbytes", (queue.max(2 * largest) / 1024).to_string())
            .set("delivery.report.only.error", "true")
            .set("message.timeout.ms", deadline.as_millis().to_string())
            .set("socket.timeout.ms", PATIENCE.as_millis().to_string());
        let producer: BaseProducer<Observer> =
            create(&cluster.settings.kafka, &config, Observer::default()).map_err(outage("set up a Kafka producer"))?;
        let producer = Detached::new(Arc::new(producer));
        let topic = |(name, max_bytes): (&String, usize)| {
            let handle =
                Topic::new(&producer, name).ok_or_else(|| Failure::Outage(format!("cannot open topic {name}")))?;
            producer.client().fetch_metadata(Some(name), PATIENCE).map_err(outage(format!("find topic {name}")))?;
            Ok(SinkTopic { name: name.clone(), handle, partitions: shapes[name].partitions, max_bytes })
        };
        Ok(Self { topics: names.iter().zip(limits).map(topic).collect::<Result<_, Failure>>()?, producer, deadline })
    }

    pub fn destinations(&self) -> impl Iterator<Item = Destination> {
        self.topics.iter().map(|topic| Destination { name: topic.name.clone(), max_bytes: topic.max_bytes })
    }

    /// Places each output by its key, as Java's producer would.
    pub fn send<'a>(&self, outputs: impl Iterator<Item = Output<'a>>) -> Result<(), Failure> {
        let empty = |topic: &SinkTopic| (0..topic.partitions).map(|_| Batch::default()).collect();
        let mut batches: Vec<Vec<Batch>> = self.topics.iter().map(empty).collect();
        let mut placed: (&[u8], usize, usize) = (&[], 0, 0);
        for output in outputs {
            let topic = &self.topics[output.topic];
            if !std::ptr::eq(placed.0, output.key) || placed.1 != topic.partitions {
                placed = (output.key, topic.partitions, native::java_partition(output.key, topic.partitions));
            }
            if output.source.is_empty() {
                batches[output.topic][placed.2].push(output.key, Some(output.value));
            } else {
                let (record, header) = ([output.key, output.value], (SOURCE_HEADER, output.source));
                self.queue(topic, || topic.handle.produce_with_header(placed.2 as i32, record, header))?;
            }
        }
        for (topic, batches) in batches.into_iter().enumerate() {
            batches
                .into_iter()
                .enumerate()
                .try_for_each(|(partition, batch)| self.send_batch(topic, partition, batch))?;
        }
        Ok(())
    }

    pub(super) fn send_batch(&self, topic: usize, partition: usize, mut batch: Batch) -> Result<(), Failure> {
        let topic = &self.topics[topic];
        if batch.is_empty() { Ok(()) } else { self.queue(topic, || topic.handle.produce(partition as i32, &mut batch)) }
    }

    /// Waits for room in the queue, which is how a slow broker slows the reader.
    fn queue(&self, topic: &SinkTopic, mut attempt: impl FnMut() -> Result<(), Code>) -> Result<(), Failure> {
        for waits in 1.. {
            match attempt() {
                Ok(()) => break,
                // Flushing at once would cut every partition's batch short, which doubles the broker's work.
                Err(Code::QueueFull) if waits % 8 == 0 => drop(native::flush(&self.producer, Duration::from_millis(1))),
                Err(Code::QueueFull) => std::thread::sleep(Duration::from_millis(1)),
                Err(code) => return self.check_deliveries().and(Err(outage(format!("write to {}", topic.name))(code))),
            }
            self.check_deliveries()?;
        }
        Ok(())
    }

    fn check_deliveries(&self) -> Result<(), Failure> {
        // A poll serves one event.
        for _ in 0..8 {
            self.producer.poll(Duration::ZERO);
        }
        self.producer.context().undelivered.get().map_or(Ok(()), |cause| Err(Failure::Outage(cause.clone())))
    }

    /// Returns when the brokers have acknowledged all that was sent.
    pub fn drain(&self) -> Result<(), Failure> {
        let began = Instant::now();
        while !native::flush(&self.producer, Duration::from_millis(5)) {
            self.check_deliveries()?;
            if began.elapsed() > self.deadline {
                return Err(Failure::Outage("the brokers do not acknowledge what was sent".into()));
            }
        }
        self.check_deliveries()
    }

    pub fn begin(&self) -> Result<(), Failure> {
        self.producer.begin_transaction().map_err(outage("begin a transaction"))
    }

    /// After an error the transaction may or may not have committed; only a restore can tell.
    pub fn commit(&self) -> Result<(), Failure> {
        self.drain()?;
        self.producer.commit_transaction(PATIENCE).map_err(outage::<KafkaError>("commit"))
    }

    pub(super) fn abort(&self) -> Result<(), Failure> {
        self.drain()?;
        self.producer.abort_transaction(PATIENCE).map_err(outage::<KafkaError>("abort"))
    }

    /// A commit that was sent twice can end the next transaction half-way (KAFKA-17754). Only a new producer is safe.
    pub fn may_have_stray_commit(&self) -> bool {
        // With nothing in flight, this counts the log lines that are still to be heard.
        while self.producer.in_flight_count() > 0 {
            self.producer.poll(Duration::ZERO);
        }
        self.producer.context().has_lost_coordinator()
    }
}

/// Puts records into one input topic, outside any transaction.
pub struct Feeder(Sink);

impl Feeder {
    pub fn open(settings: &Settings, topic: &str) -> Result<Self, Failure> {
        let cluster = Cluster::connect(settings)?;
        let shapes = cluster.ensure(&[NewTopic::keeping(topic, settings.output.retention, settings)])?;
        let mut config = base_config(&settings.kafka);
        config.set("linger.ms", LINGER.as_millis().to_string());
        Sink::open(config, 6 * PATIENCE, &cluster, &[topic.into()], &shapes).map(Self)
    }

    pub fn send<'a>(&self, records: impl Iterator<Item = (&'a str, &'a str)>) -> Result<(), Failure> {
        self.0.send(records.map(|(key, value)| Output {
            topic: 0,
            key: key.as_bytes(),
            source: &[],
            value: value.as_bytes(),
        }))
    }

    pub fn drain(&self) -> Result<(), Failure> {
        self.0.drain()
    }
}
