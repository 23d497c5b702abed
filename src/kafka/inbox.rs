//! A task's inbox: the topic that carries an operator's orders to it.
//!
//! Orders are written in transactions under one id. Opening the inbox fences whoever wrote before, so the keys that it
//! holds then are all that will ever count, and a command that was killed can tell what it has left to do.

use std::time::Duration;

use super::cluster::{Cluster, NewTopic};
use super::scan::{Scan, held};
use super::sink::Sink;
use crate::config::Settings;
use crate::failure::Failure;
use crate::order::{Action, Order};
use crate::outbox::Output;

/// Orders are committed once this many bytes of them wait.
const TRANSACTION_BYTES: usize = 4 << 20;

/// An order outlives the dead letter that it answers, so a letter is never sent again twice.
pub fn description(settings: &Settings, pipeline: &str) -> NewTopic {
    let mut topic = NewTopic::keeping(&settings.inbox_topic(pipeline), settings.output.dead_letter_retention, settings);
    topic.settings.push(("max.message.bytes", "8000000".into()));
    NewTopic { partitions: 1, ..topic }
}

/// Hands over the key of each committed order. Returns for how many milliseconds the inbox keeps one, if not for ever.
pub fn keys(
    settings: &Settings,
    cluster: &Cluster,
    pipeline: &str,
    mut visit: impl FnMut(&[u8]),
) -> Result<Option<i64>, Failure> {
    let Some(topic) = cluster.topic(&settings.inbox_topic(pipeline))? else { return Ok(None) };
    let retention = cluster.setting(std::slice::from_ref(&topic.name), "retention.ms")?.concat().parse().ok();
    let topics = [topic];
    Scan::open(settings, &topics, held(&topics))?.run(|_, key| {
        visit(key.unwrap_or_default());
        Ok::<_, Failure>(())
    })?;
    Ok(retention.filter(|retention| *retention >= 0))
}

pub struct Inbox {
    sink: Sink,
    waiting: Vec<(String, Vec<u8>)>,
    bytes: usize,
}

impl Inbox {
    pub fn open(settings: &Settings, cluster: &Cluster, pipeline: &str) -> Result<Self, Failure> {
        let (shapes, name) = (cluster.ensure(&[description(settings, pipeline)])?, settings.inbox_topic(pipeline));
        let sink = Sink::fence(settings, cluster, (&name, Duration::ZERO), std::slice::from_ref(&name), &shapes)?;
        Ok(Self { sink, waiting: Vec::new(), bytes: 0 })
    }

    /// The order counts after the next `commit` at the latest.
    pub fn send(&mut self, key: String, order: &Order) -> Result<(), Failure> {
        let order = order.encode();
        let size = key.len() + order.len();
        if let Some(inbox) = self.sink.destinations().find(|inbox| size > inbox.max_bytes) {
            return Err(Failure::NeedsPerson(format!(
                "an order of {size} bytes is more than {} takes; raise its max.message.bytes",
                inbox.name
            )));
        }
        self.bytes += size;
        self.waiting.push((key, order));
        if self.bytes >= TRANSACTION_BYTES { self.commit() } else { Ok(()) }
    }

    /// Sends one order that does no harm if it is given twice.
    pub fn tell(settings: &Settings, pipeline: &str, action: Action) -> Result<(), Failure> {
        let mut inbox = Self::open(settings, &Cluster::connect(settings)?, pipeline)?;
        inbox.send(String::new(), &Order { action, body: &[] })?;
        inbox.commit()
    }

    pub fn commit(&mut self) -> Result<(), Failure> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        self.sink.begin()?;
        let outputs =
            self.waiting.iter().map(|(key, value)| Output { topic: 0, key: key.as_bytes(), source: &[], value });
        self.sink.send(outputs)?;
        (self.waiting, self.bytes) = (Vec::new(), 0);
        self.sink.commit()
    }
}
