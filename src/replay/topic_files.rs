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

type Writer = JoinHandle<Result<(), Error>>;

/// The files of one pipeline. Dropping it writes what it has been given, so that a failure leaves whole lines.
pub struct TopicFiles {
    writer: Option<(mpsc::SyncSender<Load>, Writer)>,
    spent: mpsc::Receiver<Load>,
}

impl<'a> Folder<'a> {
    pub fn create(path: &'a Path) -> Result<Self, Error> {
        std::fs::create_dir_all(path).map_err(Error::writing(path))?;
        Ok(Self { path, begun: Vec::new() })
    }

    /// Starts the topics' files afresh, unless an earlier pipeline of this replay has.
    pub fn open(&mut self, topics: Vec<String>) -> Result<(Outbox, TopicFiles), Error> {
        // Dead letters may share a topic with an output.
        let first = |topic: &String| topics.iter().take_while(|other| *other != topic).count();
        let (places, mut files) = (Vec::from_iter(topics.iter().map(first)), Vec::new());
        for path in topics.iter().map(|topic| path(self.path, topic)) {
            let is_begun = self.begun.contains(&path);
            let file = if is_begun { File::options().append(true).open(&path) } else { File::create(&path) };
            files.push((BufWriter::with_capacity(128 << 10, file.map_err(Error::writing(&path))?), path.clone()));
            self.begun.push(path);
        }
        let ((loads, waiting), (give_back, spent)) = (mpsc::sync_channel(WAITING), mpsc::channel());
        let writer = std::thread::spawn(move || write_all(files, &places, waiting, give_back));
        let destinations = topics.into_iter().map(|name| Destination { name, max_bytes: MAX_OUTPUT_BYTES });
        Ok((Outbox::new(destinations.collect()), TopicFiles { writer: Some((loads, writer)), spent }))
    }
}

impl TopicFiles {
    pub fn write(&mut self, outbox: &mut Outbox) -> Result<(), Error> {
        let load = outbox.unload(self.spent.try_recv().unwrap_or_default());
        // The writer hangs up only when it has failed.
        if self.writer.as_ref().is_some_and(|(loads, _)| loads.send(load).is_ok()) { Ok(()) } else { self.close() }
    }

    pub fn close(&mut self) -> Result<(), Error> {
        let Some((loads, writer)) = self.writer.take() else { return Ok(()) };
        drop(loads);
        writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for TopicFiles {
    fn drop(&mut self) {
        let _ = self.close();
    }
}

/// `places` says which file each topic goes to.
fn write_all(
    mut files: Vec<(BufWriter<File>, PathBuf)>,
    places: &[usize],
    loads: mpsc::Receiver<Load>,
    give_back: mpsc::Sender<Load>,
) -> Result<(), Error> {
    for load in loads {
        let has_line_break = load.has_line_break();
        for output in load.outputs() {
            let (file, path) = &mut files[places[output.topic]];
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

#[test]
fn a_shared_file_gets_every_line_whole_even_if_it_is_not_closed() {
    let place = tempfile::tempdir().unwrap();
    let mut folder = Folder::create(place.path()).unwrap();
    for values in [["{\r\n}", "[1]"], ["2", "3"]] {
        let (mut outbox, mut files) = folder.open(vec!["shared".into(); 2]).unwrap();
        for (topic, value) in values.iter().enumerate() {
            let none = Default::default();
            let write = |out: &mut Vec<u8>| {
                out.extend_from_slice(value.as_bytes());
                Ok(())
            };
            outbox.all_or_nothing(|draft| draft.write(topic, &none, &none, write)).unwrap();
        }
        files.write(&mut outbox).unwrap();
    }
    assert_eq!(std::fs::read_to_string(path(place.path(), "shared")).unwrap(), "{}\n[1]\n2\n3\n");
}
