//! One of the tasks among which a pipeline's work is dealt out.

use schemars::JsonSchema;
use serde::Deserialize;

/// The partition, out of so many, that a producer gives a key. It is the remainder of a hash, so where the number of
/// shards divides the number of partitions, all of a partition's keys belong to one shard.
pub type Placement = fn(&[u8], usize) -> usize;

#[derive(Clone, Copy, Debug)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
    pub place: Placement,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Partitioner {
    Murmur2,
    Crc32,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, count: 1, place: |_, _| 0 };

    pub fn with_index(self, index: usize) -> Self {
        Self { index, ..self }
    }

    #[inline]
    pub fn owner(&self, key: &[u8]) -> usize {
        (self.place)(key, self.count)
    }

    #[inline]
    pub fn owns(&self, key: &[u8]) -> bool {
        self.count == 1 || self.owner(key) == self.index
    }

    pub fn reads(&self, partition: usize) -> bool {
        partition % self.count == self.index
    }

    /// A name of its own. The first shard has its pipeline's, so that it is the same in every layout.
    pub fn name(&self, pipeline: &str) -> String {
        if self.index == 0 { pipeline.into() } else { format!("{pipeline}.{}", self.index) }
    }
}
