//! Writes each topic's values to `<topic>.jsonl`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::error::Error;
use crate::outbox::{Destination, Outbox};

/// What a broker takes by default, so that a replay refuses what the daemon would.
const MAX_OUTPUT_BYTES: usize = 1_043_000;

pub struct TopicFiles {
    folder: PathBuf,
    files: BTreeMap<String, BufWriter<File>>,
}

pub fn path(folder: &Path, topic: &str) -> PathBuf {
    folder.join(format!("{topic}.jsonl"))
}

impl TopicFiles {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), files: BTreeMap::new() }
    }

    /// Starts the topics' files afresh, unless another pipeline of this replay has.
    pub fn outbox(&mut self, topics: Vec<String>) -> Result<Outbox, Error> {
        for topic in topics.iter().filter(|topic| !self.files.contains_key(*topic)).collect::<Vec<_>>() {
            let path = path(&self.folder, topic);
            self.files.insert(
                topic.clone(),
                BufWriter::with_capacity(128 << 10, File::create(&path).map_err(Error::writing(&path))?),
            );
        }
        Ok(Outbox::new(topics.into_iter().map(|name| Destination { name, max_bytes: MAX_OUTPUT_BYTES }).collect()))
    }

    pub fn write(&mut self, outbox: &mut Outbox) -> Result<(), Error> {
        for (index, Destination { name, .. }) in outbox.topics().iter().enumerate() {
            let Some(file) = self.files.get_mut(name) else { continue };
            let mut values = outbox.outputs().filter(|output| output.topic == index);
            values
                .try_for_each(|output| write_line(file, output.value))
                .map_err(Error::writing(&path(&self.folder, name)))?;
        }
        outbox.clear();
        Ok(())
    }

    pub fn close(self) -> Result<(), Error> {
        self.files
            .into_iter()
            .try_for_each(|(topic, mut file)| file.flush().map_err(Error::writing(&path(&self.folder, &topic))))
    }
}

/// In JSON, a raw line break can only be white space.
fn write_line(file: &mut impl Write, json: &[u8]) -> std::io::Result<()> {
    let mut start = 0;
    for end in memchr::memchr2_iter(b'\n', b'\r', json).chain([json.len()]) {
        file.write_all(&json[start..end])?;
        start = end + 1;
    }
    file.write_all(b"\n")
}
