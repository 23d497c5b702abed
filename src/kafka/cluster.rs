//! Asks the cluster about topics, and creates those that are missing.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use futures_executor::block_on;
use rdkafka::Offset;
use rdkafka::admin::{self, AdminClient, AdminOptions, ResourceSpecifier, TopicReplication};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::access::{check_access, diagnose};
use super::client::{Detached, Observer, PATIENCE, base_config, create, outage};
use super::{native, view};
use crate::config::{Period, Settings, TopicChoice};
use crate::failure::Failure;
use crate::progress::InputTopic;
use crate::shard::Shard;

/// The topics that exist, by name.
pub type Shapes = BTreeMap<String, Shape>;

#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    pub id: String,
    pub partitions: usize,
}

pub struct NewTopic {
    pub name: String,
    pub partitions: u16,
    pub settings: Vec<(&'static str, String)>,
}

impl NewTopic {
    pub fn keeping(name: &str, retention: Period, settings: &Settings) -> Self {
        let retention = vec![("retention.ms", retention.millis().to_string())];
        Self { name: name.into(), partitions: settings.output.partitions, settings: retention }
    }
}

/// The input topics as they were found.
#[derive(Clone)]
pub struct Inputs {
    pub topics: Vec<InputTopic>,
    shapes: Shapes,
}

pub struct Cluster<'a> {
    admin: Detached<AdminClient<Observer>>,
    pub(super) settings: &'a Settings,
}

impl<'a> Cluster<'a> {
    pub fn connect(settings: &'a Settings) -> Result<Self, Failure> {
        let mut config = base_config(&settings.kafka);
        // Records of an open transaction count when asking whether a topic is in use.
        config.set("isolation.level", "read_uncommitted");
        let admin = create(&settings.kafka, &config, Observer::default()).map_err(|error| {
            match check_access(&settings.kafka) {
                Err(fault) => Failure::Outage(format!("{}: {fault}", fault.key)),
                Ok(()) => outage("set up a Kafka client")(error),
            }
        })?;
        Ok(Self { admin: Detached::new(admin), settings })
    }

    fn unreachable<E: std::fmt::Display>(&self) -> impl FnOnce(E) -> Failure {
        let kafka = &self.settings.kafka;
        move |error| {
            let cause = diagnose(kafka).unwrap_or_else(|| error.to_string());
            outage(format!("reach Kafka at {} (kafka.brokers)", kafka.brokers.join(",")))(cause)
        }
    }

    /// Whether a broker answers and lets us in, whatever our rights.
    pub fn reach(&self) -> Result<(), Failure> {
        let any_topic = self.settings.state_topic("logs");
        self.admin.inner().fetch_metadata(Some(&any_topic), PATIENCE).map(drop).map_err(self.unreachable())
    }

    pub fn shapes(&self, names: &[impl AsRef<str>]) -> Result<Shapes, Failure> {
        let mut names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
        names.sort_unstable();
        names.dedup();
        let described = native::describe(self.admin.inner(), &names, PATIENCE).map_err(self.unreachable())?;
        let mut shapes = Shapes::new();
        for (name, topic) in names.into_iter().zip(described) {
            match topic {
                Ok(native::Description { id, partitions, .. }) => {
                    drop(shapes.insert(name.into(), Shape { id, partitions }))
                }
                Err(Code::UnknownTopicOrPartition) => {}
                Err(code) => return Err(outage(format!("describe topic {name}"))(code)),
            }
        }
        Ok(shapes)
    }

    /// Creates the topics that are missing, and returns the shapes of all.
    pub fn ensure(&self, topics: &[NewTopic]) -> Result<Shapes, Failure> {
        let names: Vec<&str> = topics.iter().map(|topic| &*topic.name).collect();
        let shapes = self.shapes(&names)?;
        let missing = topics.iter().filter(|topic| !shapes.contains_key(&topic.name)).map(|topic| admin::NewTopic {
            name: &topic.name,
            num_partitions: topic.partitions.into(),
            replication: TopicReplication::Fixed(-1),
            config: topic.settings.iter().map(|(key, value)| (*key, &**value)).collect(),
        });
        let missing: Vec<_> = missing.collect();
        if missing.is_empty() {
            return Ok(shapes);
        }
        for created in block_on(self.admin.create_topics(&missing, &options())).map_err(self.unreachable())? {
            match created {
                Ok(topic) => tracing::info!(%topic, "created a topic"),
                Err((_, Code::TopicAlreadyExists)) => {}
                Err((topic, code)) => return Err(outage(format!("create topic {topic}"))(code)),
            }
        }
        settle(|| {
            let shapes = self.shapes(&names)?;
            match names.iter().find(|name| !shapes.contains_key(**name)) {
                Some(name) => Err(Failure::Outage(format!("topic {name} was created but is not there yet"))),
                None => Ok(shapes),
            }
        })
    }

    pub fn grow(&self, topic: &str, partitions: usize) -> Result<Shape, Failure> {
        let request = admin::NewPartitions::new(topic, partitions);
        for grown in block_on(self.admin.create_partitions([&request], &options())).map_err(self.unreachable())? {
            grown.map_err(|(_, code)| code).map_err(outage(format!("add partitions to topic {topic}")))?;
        }
        settle(|| {
            let shape = self.shapes(&[topic])?.remove(topic).filter(|shape| shape.partitions >= partitions);
            shape.ok_or_else(|| Failure::Outage(format!("the new partitions of {topic} are not there yet")))
        })
    }

    /// The client ids of a consumer group's members.
    pub fn members(&self, group: &str) -> Result<Vec<String>, Failure> {
        let list = self.admin.inner().fetch_group_list(Some(group), PATIENCE).map_err(self.unreachable())?;
        Ok(list.groups().iter().flat_map(|group| group.members()).map(|member| member.client_id().into()).collect())
    }

    /// One setting of each topic.
    pub fn setting(&self, topics: &[String], key: &str) -> Result<Vec<String>, Failure> {
        let resources: Vec<_> = topics.iter().map(|topic| ResourceSpecifier::Topic(topic)).collect();
        settle(|| {
            let described =
                block_on(self.admin.describe_configs(&resources, &options())).map_err(self.unreachable())?;
            let value = |(topic, described): (&String, admin::ConfigResourceResult)| {
                let value = described.ok().and_then(|described| described.get(key)?.value.clone());
                value.ok_or_else(|| {
                    Failure::Outage(format!("cannot read {key} of topic {topic}; that needs the DescribeConfigs right"))
                })
            };
            topics.iter().zip(described).map(value).collect()
        })
    }

    /// The offsets that each partition holds.
    pub fn held(&self, topic: &str, shape: &Shape) -> Result<Vec<Range<i64>>, Failure> {
        let partitions: Vec<_> = (0..shape.partitions).map(|partition| (topic, partition as i32)).collect();
        let find = |mut list| {
            native::find_offsets(self.admin.inner(), &mut list, PATIENCE).map_err(KafkaError::MetadataFetch)?;
            Ok(list)
        };
        let at = |place| -> Result<Vec<i64>, KafkaError> {
            let found = view::ask(&partitions, place, find)?.into_iter().collect::<Option<_>>();
            found.ok_or(KafkaError::MetadataFetch(Code::OffsetNotAvailable))
        };
        let ends = |place| settle(|| at(place).map_err(outage(format!("find the ends of topic {topic}"))));
        Ok(ends(Offset::Beginning)?.into_iter().zip(ends(Offset::End)?).map(|(start, end)| start..end).collect())
    }

    pub fn holds_records(&self, topic: &str, shape: &Shape) -> Result<bool, Failure> {
        Ok(self.held(topic, shape)?.iter().any(|held| !held.is_empty()))
    }

    /// Finds the chosen topics. A named one that is missing is created, unless `was_read` says that it used to exist.
    pub fn inputs(&self, choices: &[TopicChoice], was_read: impl Fn(&str) -> bool) -> Result<Inputs, Failure> {
        let named = choices.iter().filter_map(TopicChoice::name);
        let new = named.clone().filter(|name| !was_read(name));
        self.ensure(
            &new.map(|name| NewTopic::keeping(name, self.settings.output.retention, self.settings)).collect::<Vec<_>>(),
        )?;
        let shapes = self.input_shapes(choices)?;
        if let Some(name) = named.into_iter().find(|name| !shapes.contains_key(*name)) {
            return Err(Failure::Outage(format!(
                "input topic {name} has been deleted; create it again, or stop reading it"
            )));
        }
        let topic = |(name, shape): (&String, &Shape)| {
            Ok(InputTopic {
                name: name.clone(),
                id: shape.id.clone(),
                held: self.held(name, shape)?,
                shard: Shard::WHOLE,
            })
        };
        Ok(Inputs { topics: shapes.iter().map(topic).collect::<Result<_, Failure>>()?, shapes })
    }

    /// Brings up to date which offsets the inputs hold.
    pub fn measure(&self, inputs: &mut Inputs) -> Result<(), Failure> {
        for topic in &mut inputs.topics {
            topic.held = self.held(&topic.name, &inputs.shapes[&topic.name])?;
        }
        Ok(())
    }

    /// Whether a topic or partition has come or gone. A consumer that is assigned by hand never notices.
    pub fn has_changed(&self, choices: &[TopicChoice], inputs: &Inputs) -> Result<bool, Failure> {
        Ok(self.input_shapes(choices)? != inputs.shapes)
    }

    pub fn input_shapes(&self, choices: &[TopicChoice]) -> Result<Shapes, Failure> {
        let mut names = Vec::new();
        for choice in choices {
            match choice {
                TopicChoice::Name(name) => names.push(name.to_string()),
                TopicChoice::Pattern(_) => {
                    let written = self.settings.written_topics();
                    let is_input = |name: &&str| !name.starts_with("__") && written.iter().all(|(_, own)| own != name);
                    let all = self.admin.inner().fetch_metadata(None, PATIENCE).map_err(self.unreachable())?;
                    let matching = all.topics().iter().map(|topic| topic.name()).filter(|name| choice.matches(name));
                    names.extend(matching.filter(is_input).map(String::from));
                }
            }
        }
        self.shapes(&names)
    }
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE))
}

/// A new topic has no leader for a moment, which is not worth calling an outage.
pub(super) fn settle<T>(mut ask: impl FnMut() -> Result<T, Failure>) -> Result<T, Failure> {
    let began = Instant::now();
    loop {
        match ask() {
            Err(_) if began.elapsed() < PATIENCE / 2 => {
                std::thread::sleep((began.elapsed() / 2).clamp(Duration::from_millis(2), Duration::from_millis(50)))
            }
            answer => return answer,
        }
    }
}
