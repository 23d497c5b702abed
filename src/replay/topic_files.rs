//! Writes each topic's values to `<topic>.jsonl`. That takes as long as making them, so it has a thread of its own.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::JoinHandle;

use crate::error::Error;
use crate::outbox::{Destination, Load, Outbox};

/// What a broker takes by default, so that a replay refuses what the daemon would.
const MAX_OUTPUT_BYTES: usize = 1_043_000;
/// How many loads may wait to be written.
const WAITING: usize = 4;

pub fn path(folder: &Path, topic: &str) -> PathBuf {
    folder.join(format!("{topic}.jsonl"))
}

pub struct Folder<'a> {
    path: &'a Path,
    begun: Vec<PathBuf>,
}

/// The files of one pipeline.
pub struct TopicFiles {
    loads: mpsc::SyncSender<Load>,
    spent: mpsc::Receiver<Load>,
    writer: Option<JoinHandle<Result<(), Error>>>,
}

impl<'a> Folder<'a> {
    pub fn create(path: &'a Path) -> Result<Self, Error> {
        std::fs::create_dir_all(path).map_err(Error::writing(path))?;
        Ok(Self { path, begun: Vec::new() })
    }

    /// Starts the topics' files afresh, unless an earlier pipeline of this replay has.
    pub fn open(&mut self, topics: Vec<String>) -> Result<(Outbox, TopicFiles), Error> {
        let mut files = Vec::new();
        for path in topics.iter().map(|topic| path(self.path, topic)) {
            let file =
                if self.begun.contains(&path) { File::options().append(true).open(&path) } else { File::create(&path) };
            files.push((BufWriter::with_capacity(128 << 10, file.map_err(Error::writing(&path))?), path.clone()));
            self.begun.push(path);
        }
        let ((loads, waiting), (give_back, spent)) = (mpsc::sync_channel(WAITING), mpsc::channel());
        let writer = Some(std::thread::spawn(move || write_all(files, waiting, give_back)));
        let destinations = topics.into_iter().map(|name| Destination { name, max_bytes: MAX_OUTPUT_BYTES });
        Ok((Outbox::new(destinations.collect()), TopicFiles { loads, spent, writer }))
    }
}

impl TopicFiles {
    pub fn write(&mut self, outbox: &mut Outbox) -> Result<(), Error> {
        let load = outbox.unload(self.spent.try_recv().unwrap_or_default());
        // The writer hangs up only when it has failed.
        self.loads.send(load).or_else(|_| join(self.writer.take()))
    }

    pub fn close(self) -> Result<(), Error> {
        drop(self.loads);
        join(self.writer)
    }
}

fn join(writer: Option<JoinHandle<Result<(), Error>>>) -> Result<(), Error> {
    writer.map_or(Ok(()), |writer| writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}

fn write_all(
    mut files: Vec<(BufWriter<File>, PathBuf)>,
    loads: mpsc::Receiver<Load>,
    give_back: mpsc::Sender<Load>,
) -> Result<(), Error> {
    for load in loads {
        let has_line_break = load.has_line_break();
        for output in load.outputs() {
            let (file, path) = &mut files[output.topic];
            let written =
                if has_line_break { write_unbroken(file, output.value) } else { file.write_all(output.value) };
            written.and_then(|()| file.write_all(b"\n")).map_err(|error| Error::writing(path)(error))?;
        }
        let _ = give_back.send(load);
    }
    files.iter_mut().try_for_each(|(file, path)| file.flush().map_err(Error::writing(path)))
}

/// In JSON, a raw line break can only be white space.
fn write_unbroken(file: &mut impl Write, json: &[u8]) -> std::io::Result<()> {
    json.split(|byte| matches!(byte, b'\n' | b'\r')).try_for_each(|part| file.write_all(part))
}
