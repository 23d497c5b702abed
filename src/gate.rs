//! Which stretch of the input a task answers for. Records outside it build state like any others, but what they give is
//! muted: another job has written it, or will.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::progress::{InputTopic, Progress};
use crate::record::Origin;

/// What several records give together has the latest of their phases, since no job can write it before it has them all.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Before,
    #[default]
    Within,
    After,
}

impl Phase {
    pub fn is_within(&self) -> bool {
        *self == Self::Within
    }
}

/// A partition that a bound does not name is not bounded by it.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Span {
    pub from: Progress,
    pub to: Progress,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Gate {
    /// For the rules that have none of their own.
    pub all: Span,
    pub rules: BTreeMap<String, Span>,
}

impl Gate {
    #[inline]
    pub fn span(&self, rule: &str) -> &Span {
        self.rules.get(rule).unwrap_or(&self.all)
    }

    #[inline]
    pub fn phase(&self, rule: &str, origin: Origin) -> Phase {
        let (Span { from, to }, Origin::Kafka { topic, partition, offset }) = (self.span(rule), origin) else {
            return Phase::Within;
        };
        let bound = |place: &Progress| place.0.get(topic)?.offsets.get(partition as usize).copied();
        match (bound(from), bound(to)) {
            (Some(from), _) if offset < from => Phase::Before,
            (_, Some(to)) if offset >= to => Phase::After,
            _ => Phase::Within,
        }
    }

    /// A topic that has been created again uses its offsets again.
    pub fn forget_recreated(&mut self, inputs: &[InputTopic]) {
        for span in self.rules.values_mut().chain([&mut self.all]) {
            span.from.0.retain(|name, known| inputs.iter().all(|topic| topic.name != *name || topic.id == known.id));
        }
    }
}
