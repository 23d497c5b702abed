//! Checks Kafka: the topics that terrace reads and writes, its rights on them, and how safely they keep records.

use std::collections::{BTreeMap, BTreeSet};

use super::producers;
use super::report::{Level, Report};
use crate::config::{Settings, TopicChoice};
use crate::failure::Failure;
use crate::kafka::{Cluster, Found, Inspector};

/// How many of an input's latest records its producer is judged by.
const SAMPLE: usize = 2000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    Logs,
    Changes,
    Output,
    /// State, orders or leases.
    Own,
}

impl Use {
    fn rights(self) -> &'static [&'static str] {
        match self {
            Self::Logs | Self::Changes => &["READ"],
            Self::Output => &["WRITE", "DESCRIBE_CONFIGS"],
            Self::Own => &["READ", "WRITE", "DESCRIBE_CONFIGS"],
        }
    }

    fn is_input(self) -> bool {
        matches!(self, Self::Logs | Self::Changes)
    }
}

/// `fact_topics` may add outputs that the config does not name.
pub fn check(settings: &Settings, fact_topics: Vec<String>, report: &mut Report) -> Result<(), Failure> {
    let (cluster, own) = (Cluster::connect(settings)?, settings.task_name(""));
    cluster.reach()?;
    let way = if settings.kafka.uses_tls() { "over verified TLS" } else { "without TLS" };
    let way =
        if settings.kafka.properties.get("security.protocol").is_some() { "as kafka.properties say" } else { way };
    report.note(Level::Ok, "kafka", format!("reached {}, {way}", settings.kafka.brokers.join(",")));

    let written = settings.written_topics().into_iter().map(|(_, topic)| topic).chain(fact_topics);
    let mut topics: BTreeSet<(Use, String)> =
        written.map(|topic| (if topic.starts_with(&own) { Use::Own } else { Use::Output }, topic)).collect();
    for (purpose, key, choices) in
        [(Use::Logs, "logs.topics", &settings.logs.topics), (Use::Changes, "changes.topics", &settings.changes.topics)]
    {
        for choice in choices.iter() {
            let names = match choice {
                TopicChoice::Name(name) => vec![name.to_string()],
                TopicChoice::Pattern(_) => cluster.input_shapes(std::slice::from_ref(choice))?.into_keys().collect(),
            };
            if names.is_empty() {
                report.note(Level::Warning, key, "a pattern matches no topic that this user may describe");
            }
            topics.extend(names.into_iter().map(|name| (purpose, name)));
        }
    }

    let inspector = Inspector::connect(settings)?;
    let (mut remarks, mut readable, mut existing) = (BTreeMap::<_, Vec<&str>>::new(), Vec::new(), 0);
    for (purpose, name) in &topics {
        let found = inspector.topic(name)?;
        judge(*purpose, name, &found).into_iter().for_each(|remark| remarks.entry(remark).or_default().push(name));
        if let Found::Topic { rights, .. } = &found {
            existing += 1;
            readable
                .extend((purpose.is_input() && rights.iter().any(|right| right == "READ")).then_some((purpose, name)));
        }
    }
    report.note(Level::Ok, "topics", format!("{existing} of {} are there", topics.len()));
    for ((level, message), names) in &remarks {
        report.note_all(*level, "topics", names, message);
    }
    for (is_allowed, right, resources) in
        [(inspector.may_transact()?, "Write", "transactional ids"), (inspector.may_use_groups()?, "Read", "groups")]
    {
        if is_allowed {
            report.note(Level::Ok, "rights", format!("the {resources} {own}* are open to this user"));
        } else {
            report.note(
                Level::Error,
                "rights",
                format!("this user needs {right} on the {resources} with the prefix {own}"),
            );
            // Even a reader that joins no group names one.
            readable.clear();
        }
    }
    for (purpose, name) in readable {
        for shape in cluster.shapes(&[name])?.values() {
            let records = inspector.latest(name, &cluster.held(name, shape)?, SAMPLE)?;
            match purpose {
                Use::Logs => producers::logs(settings, name, &records, report),
                _ => producers::changes(name, &records, report),
            }
        }
    }
    Ok(())
}

fn judge(purpose: Use, name: &str, found: &Found) -> Vec<(Level, String)> {
    let needs = |rights: &[&str]| (Level::Error, format!("this user needs {}", rights.join(", ")));
    let (replicas, rights, settings) = match found {
        Found::Hidden => return vec![needs(purpose.rights())],
        Found::Missing { may_create: false } => {
            return vec![(Level::Error, "missing, and this user cannot create it".into())];
        }
        Found::Missing { .. } if purpose.is_input() => {
            return vec![(Level::Warning, "an input that is missing; terrace will create it, empty".into())];
        }
        Found::Missing { .. } => return Vec::new(),
        Found::Topic { replicas, rights, settings } => (*replicas, rights, settings),
    };
    let lacking: Vec<&str> =
        purpose.rights().iter().copied().filter(|needed| !rights.iter().any(|right| right == needed)).collect();
    let is = |key: &str, test: fn(&str) -> bool| settings.get(key).is_some_and(|value| test(value));
    let remarks = [
        (
            name.ends_with(".state") && purpose == Use::Own && is("cleanup.policy", |policy| policy != "compact"),
            Level::Error,
            "Kafka would delete state; set cleanup.policy=compact",
        ),
        (
            purpose != Use::Own && is("cleanup.policy", |policy| policy.contains("compact")),
            Level::Warning,
            "compacted, so a reader that falls behind misses records; set cleanup.policy=delete",
        ),
        (replicas == 1, Level::Warning, "one replica, so a lost broker loses records; raise the replication factor"),
        (
            replicas > 1 && is("min.insync.replicas", |least| least == "1"),
            Level::Warning,
            "one broker's word is taken for a write; set min.insync.replicas=2",
        ),
        (
            is("unclean.leader.election.enable", |is_on| is_on == "true"),
            Level::Warning,
            "an unclean election can lose committed records; set unclean.leader.election.enable=false",
        ),
    ];
    let remarks =
        remarks.into_iter().filter(|(applies, ..)| *applies).map(|(_, level, message)| (level, message.into()));
    remarks.chain((!lacking.is_empty()).then(|| needs(&lacking))).collect()
}
