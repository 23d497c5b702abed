//! Runs the terrace program for a site.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

use super::{Site, eventually, server_setting};

/// Killed when dropped.
pub struct Daemon {
    child: Child,
    log: PathBuf,
    port: u16,
    spare_ports: Arc<Mutex<Vec<u16>>>,
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    /// Standard output and standard error.
    pub said: String,
}

/// Above the servers' ports and below those that the kernel gives to clients, so it stays free between two lives.
fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let next =
        || 26_000 + (std::process::id() % 60 * 100 + u32::from(TAKEN.fetch_add(1, Ordering::Relaxed))) as u16 % 6000;
    std::iter::repeat_with(next).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

impl Site {
    /// The site's own names come as variables, unless its config sets them.
    pub fn command(&self, arguments: &str) -> Command {
        // A benchmark names a release build, and so need not be one itself.
        let mut command =
            Command::new(std::env::var("TERRACE_PROGRAM").unwrap_or(env!("CARGO_BIN_EXE_terrace").into()));
        command.args(arguments.split_whitespace()).current_dir(self.path("")).env("TERRACE_CONFIG_DIR", self.path(""));
        let config = std::fs::read_to_string(self.path("development.toml")).unwrap();
        for (key, value) in [
            ("kafka.brokers", &*server_setting("TERRACE__KAFKA__BROKERS")),
            ("postgres.url", &self.url()),
            ("output.prefix", &self.output("")),
            ("logs.topics", &self.logs),
            ("changes.topics", &self.changes),
            ("commit_interval", "50ms"),
        ] {
            let variable = format!("TERRACE__{}", key.replace('.', "__").to_uppercase());
            if config.contains(key) {
                command.env_remove(variable)
            } else {
                command.env(variable, value)
            };
        }
        command
    }

    pub fn spawn(&self, arguments: &str) -> Daemon {
        self.launch(&mut self.command(arguments))
    }

    pub fn spawn_without_database(&self, arguments: &str) -> Daemon {
        self.launch(self.command(arguments).env_remove("TERRACE__POSTGRES__URL"))
    }

    /// It takes the admin port of the last daemon that ended, by which a restart is told from a standby.
    pub fn launch(&self, command: &mut Command) -> Daemon {
        let spare_ports = self.spare_ports.clone();
        let spare = spare_ports.lock().unwrap().pop();
        let port = spare.unwrap_or_else(free_port);
        let log = self.path(&format!("{:08x}.log", fastrand::Rng::new().u32(..)));
        let file = File::create(&log).unwrap();
        command
            .env("TERRACE__ADMIN__LISTEN", format!("127.0.0.1:{port}"))
            .stdout(file.try_clone().unwrap())
            .stderr(file);
        Daemon { child: command.spawn().unwrap(), log, port, spare_ports }
    }

    /// Runs a command that must succeed, and returns what it said.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> String {
        let Ran { code, said } = self.spawn(arguments).wait();
        assert_eq!(code, Some(0), "{said}");
        said
    }

    #[track_caller]
    pub fn catch_up(&self, pipelines: &str) -> String {
        self.run(&format!("run --until-caught-up --only {pipelines}"))
    }
}

impl Daemon {
    pub fn said(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub fn wait(mut self) -> Ran {
        eventually(|| self.child.try_wait().unwrap().is_some(), true);
        Ran { code: self.child.wait().unwrap().code(), said: self.said() }
    }

    /// As in `TERM` or `STOP`.
    pub fn signal(&self, name: &str) {
        let sent =
            Command::new("sh").args(["-c", "kill -s \"$0\" \"$1\"", name, &self.child.id().to_string()]).status();
        assert!(sent.unwrap().success());
    }

    #[track_caller]
    pub fn terminate(self) -> Ran {
        self.signal("TERM");
        self.wait()
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn readiness(&self) -> (u16, String) {
        self.get("/readyz")
    }

    /// The status and body of an answer from the admin port, or status 0 while that is closed.
    pub fn get(&self, path: &str) -> (u16, String) {
        let mut answer = String::new();
        let asked = TcpStream::connect(self.address()).and_then(|mut stream| {
            stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
            stream.read_to_string(&mut answer)
        });
        let status = asked.ok().and_then(|_| answer.split(' ').nth(1)?.parse().ok());
        (status.unwrap_or(0), answer.split("\r\n\r\n").nth(1).unwrap_or_default().into())
    }

    /// The tasks that it runs now, as in `logs.1`.
    pub fn tasks(&self) -> Vec<String> {
        self.readiness().1.lines().filter_map(|line| Some(line.strip_suffix(": running")?.into())).collect()
    }

    /// Whether each shard of the logs that it runs has committed some.
    pub fn has_done_work(&self) -> bool {
        let metrics = self.get("/metrics").1;
        self.tasks().iter().filter_map(|task| task.strip_prefix("logs")).all(|shard| {
            let shard = shard.strip_prefix('.').unwrap_or("0");
            let series = format!(r#"terrace_records_read_total{{pipeline="logs",shard="{shard}"}} "#);
            metrics.lines().any(|line| line.strip_prefix(&series).is_some_and(|count| count != "0"))
        })
    }

    /// Waits until its health report holds these words.
    #[track_caller]
    pub fn await_health(&self, words: &str) {
        eventually(|| Some(self.readiness().1).filter(|health| !health.contains(words)), None);
    }

    pub fn peak_mebibytes(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap() >> 10
    }

    #[track_caller]
    pub fn when_ready(self) -> Self {
        eventually(|| self.readiness().0, 200);
        self
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        self.spare_ports.lock().unwrap().push(self.port);
        if std::thread::panicking() {
            eprintln!("terrace said:\n{}", self.said());
        }
    }
}
