//! A site of its own for each test: topics, a database and a config folder on the shared servers.

mod acls;
mod daemon;
mod kafka;
mod postgres;
mod proxy;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

pub use acls::{Resource, Right};
pub use daemon::{Daemon, Ran};
pub use postgres::Session;
pub use proxy::{Caught, Proxies, Request};

/// Tests that break a server run alone.
static SERVERS: RwLock<()> = RwLock::new(());

pub struct Site {
    /// Its database, and the start of its topics' names.
    pub name: String,
    pub logs: String,
    pub changes: String,
    folder: tempfile::TempDir,
    spare_ports: Arc<Mutex<Vec<u16>>>,
    _turn: Box<dyn std::any::Any>,
}

pub fn server_setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run the tests with scripts/test"))
}

/// A file that `scripts/servers` made, such as `tls/ca.pem`.
pub fn server_file(name: &str) -> String {
    format!("{}/{name}", server_setting("TERRACE_SERVERS"))
}

/// The port in one of those files, such as `kafka/TLS.port`.
pub fn server_port(name: &str) -> u16 {
    std::fs::read_to_string(server_file(name)).unwrap().trim().parse().unwrap()
}

impl Site {
    pub fn new(config: &str) -> Self {
        Self::create(config, Box::new(SERVERS.read().unwrap_or_else(PoisonError::into_inner)))
    }

    /// A site that may crash the servers.
    pub fn alone(config: &str) -> Self {
        Self::create(config, Box::new(SERVERS.write().unwrap_or_else(PoisonError::into_inner)))
    }

    /// Another site during this one's turn.
    pub fn sibling(&self, config: &str) -> Self {
        Self::create(config, Box::new(()))
    }

    fn create(config: &str, turn: Box<dyn std::any::Any>) -> Self {
        let name = format!("t{:08x}", fastrand::Rng::new().u32(..));
        let (logs, changes) = (format!("{name}_log"), format!("{name}_db"));
        let site = Self {
            name,
            logs,
            changes,
            folder: tempfile::tempdir().unwrap(),
            spare_ports: Arc::default(),
            _turn: turn,
        };
        site.configure(config);
        site.create_database();
        site
    }

    /// `{name}` in the config stands for the site's name.
    pub fn configure(&self, config: &str) {
        std::fs::write(self.path("development.toml"), config.replace("{name}", &self.name)).unwrap();
    }

    pub fn write_credential(&self, setting: &str, text: &str) {
        let folder = self.path("credentials/development");
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join(setting), text).unwrap();
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    /// An output topic's full name.
    pub fn output(&self, topic: &str) -> String {
        format!("{}_{topic}", self.name)
    }

    /// Runs `scripts/servers`, as in `crash kafka` or `revive postgres`.
    pub fn servers(&self, verb: &str, server: &str) {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts/servers");
        let ran = Command::new(script).args([verb, server]).output().unwrap();
        assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    }
}

/// Waits until `actual` gives `expected`. The deadline only ends a test that would hang.
#[track_caller]
pub fn eventually<T: PartialEq<E> + std::fmt::Debug, E: std::fmt::Debug>(mut actual: impl FnMut() -> T, expected: E) {
    let began = Instant::now();
    loop {
        let now = actual();
        if now == expected {
            return;
        }
        assert!(began.elapsed() < Duration::from_secs(60), "still {now:?}, not {expected:?}");
        std::thread::sleep(Duration::from_millis(30));
    }
}
