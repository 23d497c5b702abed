//! A task's inbox: the topic that carries an operator's orders to it.

use super::cluster::NewTopic;
use crate::config::Settings;

/// An order outlives the dead letter that it answers, so a letter is never sent again twice.
pub fn description(settings: &Settings, pipeline: &str) -> NewTopic {
    let mut topic = NewTopic::keeping(&settings.inbox_topic(pipeline), settings.output.dead_letter_retention, settings);
    topic.settings.push(("max.message.bytes", "8000000".into()));
    NewTopic { partitions: 1, ..topic }
}
