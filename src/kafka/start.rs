//! Turns a pipeline's `start` setting into numbers, which are committed before anything is read.

use rdkafka::Offset;
use rdkafka::error::KafkaError;

use super::client::outage;
use super::state::Checkpoint;
use super::view::{self, View};
use crate::config::{Settings, Start};
use crate::facts::Facts;
use crate::failure::Failure;
use crate::logs::Logs;
use crate::pipeline::Pipeline;
use crate::progress::{InputTopic, Progress, TopicProgress, lanes};

/// Empty for the earliest records, which is where anything without an offset begins.
pub fn first_offsets(settings: &Settings, pipeline: &str, inputs: &[InputTopic]) -> Result<Progress, Failure> {
    locate(settings, &format!("start.{pipeline}"), settings.start.of(pipeline), inputs)
}

/// Settles from where on a first run writes, and a fact whose topic is `new`, as `start.emit` says.
pub fn mute(
    settings: &Settings,
    (pipeline, is_first_run): (&str, bool),
    (outputs, new): (&[String], &[&String]),
    inputs: &[InputTopic],
    checkpoint: &mut Checkpoint,
) -> Result<(), Failure> {
    checkpoint.gate.forget_recreated(inputs);
    let is_pipeline = |name: &str| [Logs::NAME, Facts::NAME].contains(&name);
    for (name, start) in &settings.start.emit {
        let (key, topic) = (format!("start.emit.{name}"), settings.prefixed(name));
        let is_fact = pipeline == Facts::NAME && !is_pipeline(name);
        let is_known = outputs.contains(&topic) || settings.facts.rules.keys().any(|rule| **rule == **name);
        if is_fact && !is_known && !new.is_empty() {
            return Err(Failure::NeedsPerson(format!(
                "{key} names neither logs, facts nor a fact's topic; correct it"
            )));
        }
        if !(is_fact && new.contains(&&topic) || name == pipeline && is_first_run) {
            continue;
        }
        let from = locate(settings, &key, start, inputs)?;
        let next = checkpoint.inputs.by_lane(inputs).into_iter().zip(from.by_lane(inputs));
        if let Some(((topic, partition), (next, from))) = lanes(inputs).zip(next).find(|(_, (next, from))| from < next)
            && !matches!(start, Start::Earliest)
        {
            return Err(Failure::NeedsPerson(format!(
                "{key} is at offset {from} of {} partition {partition}, but reading goes on from {next}, which would \
                 leave a gap; start earlier, or let the old job run on",
                topic.name
            )));
        }
        let gate = &mut checkpoint.gate;
        if is_fact { gate.rules.entry(name.clone()).or_default() } else { &mut gate.all }.from = from;
    }
    Ok(())
}

/// The offsets of a place, which messages call by `key`.
pub fn locate(settings: &Settings, key: &str, start: &Start, inputs: &[InputTopic]) -> Result<Progress, Failure> {
    let partitions = view::partitions(inputs);
    let view = |group: &str| View::open(settings, group, "read_committed");
    let at_time = |time: Offset| -> Result<Vec<Option<i64>>, KafkaError> {
        let view = view(&settings.task_name("start"))?;
        // The end is asked first, so that a record which comes between the two answers is not passed over.
        let ends = view.offsets_at(&partitions, Offset::End)?;
        Ok(view.offsets_at(&partitions, time)?.into_iter().zip(ends).map(|(found, end)| found.or(end)).collect())
    };
    let refuse = |cause: String| Failure::NeedsPerson(format!("{key} {cause}; correct it"));
    let found = match start {
        Start::Earliest => return Ok(Progress::default()),
        Start::Latest => at_time(Offset::End),
        Start::Time(time) => at_time(Offset::Offset(time.as_millisecond())),
        Start::Group(group) => view(group).and_then(|view| view.group_offsets(&partitions)),
        Start::Offsets(given) => {
            if let Some((topic, partition)) =
                given.keys().find(|(topic, partition)| !partitions.contains(&(topic, *partition as i32)))
            {
                return Err(refuse(format!("names {topic} partition {partition}, which is not among the inputs")));
            }
            Ok(lanes(inputs).map(|(topic, partition)| given.get(&(topic.name.clone(), partition)).copied()).collect())
        }
    };
    let mut progress = Progress::default();
    for ((topic, partition), found) in lanes(inputs).zip(found.map_err(outage("find where to start"))?) {
        let (name, held) = (&topic.name, &topic.held[partition]);
        let offset = found.or(held.is_empty().then_some(held.end));
        let offset = offset.ok_or_else(|| refuse(format!("gives no offset for {name} partition {partition}")))?;
        let begun = || TopicProgress { id: topic.id.clone(), offsets: Vec::new() };
        let is_looked_up = matches!(start, Start::Latest | Start::Time(_));
        if !is_looked_up && !(held.start..=held.end).contains(&offset) {
            return Err(refuse(format!(
                "gives offset {offset} for {name} partition {partition}, which holds {} to {}",
                held.start, held.end
            )));
        }
        // The end may have moved on since the inputs were measured.
        progress.0.entry(name.clone()).or_insert_with(begun).offsets.push(offset.clamp(held.start, held.end));
    }
    Ok(progress)
}
