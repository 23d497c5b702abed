//! Does one harm after another to a daemon under load, and then compares its results with an undisturbed run's.

use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::load::Load;
use super::results::Results;
use crate::harness::{Caught, Daemon, Proxies, Ran, Request, Site, eventually};

/// The fail points of a restore, then those of a commit.
pub const STEPS: [&str; 8] =
    ["fenced", "barrier", "restored", "begun", "state_written", "checkpoint_written", "committed", "table_committed"];
pub const PIPELINES: [&str; 3] = ["logs", "facts", "dimensions"];
pub const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];
/// An outage of the input must not pass for its end.
const PATIENT: &str =
    "facts.idle = '1h'\nlogs.event_time.idle_after = '1h'\ncommit_interval = '200ms'\noutput.partitions = 1";
const WAIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill,
    /// Of a daemon that runs only this pipeline.
    KillPipeline(&'static str),
    KillWhileStarting,
    DieAt(&'static str),
    Terminate,
    RollingRestart,
    KillOwner,
    FreezeOwner,
    /// From one shard to three or back, killed at the first try.
    Reshard,
    AbortedInput(&'static str),
    ForeignTransaction,
    DeleteGroupOffsets,
    RestoreBackup,
    CutKafkaCommit,
    CutPostgresCommit,
    FreezeBroker,
    CrashLeader,
    CrashCoordinator,
    CrashPostgres,
    FillPostgres,
    ChangePassword,
}

pub struct Storm {
    daemon: Option<Daemon>,
    proxies: Option<Proxies>,
    site: Site,
    random: fastrand::Rng,
    shards: usize,
    password: u32,
}

impl Storm {
    pub fn new(site: Site, seed: u64) -> Self {
        Self { daemon: None, proxies: None, site, random: fastrand::Rng::with_seed(seed), shards: 1, password: 0 }
    }

    pub fn behind_proxies(self) -> Self {
        self.site.administer("CREATE ROLE {name} LOGIN SUPERUSER PASSWORD 'secret-0'").unwrap();
        Self { proxies: Some(Proxies::start()), ..self }
    }

    pub fn endure(mut self, faults: impl IntoIterator<Item = Fault>) {
        // The brokers compact the state all along.
        let eager = [("cleanup.policy", "compact"), ("segment.ms", "5000"), ("min.cleanable.dirty.ratio", "0.2")];
        self.states().iter().for_each(|topic| self.site.create_topic(topic, 1, &eager));
        self.configure();
        let (load, mut count) = (Load::start(&self.site, self.random.u64(..)), 0);
        self.recover();
        for fault in faults {
            let began = Instant::now();
            self.inflict(fault);
            count += 1;
            println!("{count}: {fault:?} took {:.1?}", began.elapsed());
        }
        self.recover();
        let logs = load.end(&self.site);
        self.stop();
        self.site.run("run --until-caught-up");
        let mut calm = self.site.sibling(PATIENT);
        (calm.logs, calm.changes) = (self.site.logs.clone(), self.site.changes.clone());
        calm.run("run --until-caught-up");
        assert_eq!(calm.messages(&calm.logs).len(), logs);
        let compared = Results::of(&self.site).assert_same_as(&Results::of(&calm));
        self.assert_state_was_compacted();
        println!(
            "survived {count} faults over {logs} logs and as many changes: {compared} records and rows are the same"
        );
    }

    fn states(&self) -> [String; 2] {
        ["logs", "facts"].map(|pipeline| self.site.output(&format!("terrace.{pipeline}.state")))
    }

    fn assert_state_was_compacted(&self) {
        let first_transaction = (Some(&b"_begun"[..]), Some(&b"1"[..]));
        let has_it =
            |topic| self.site.messages(topic).iter().any(|kept| (kept.key(), kept.payload()) == first_transaction);
        let [_, facts] = self.states();
        eventually(|| has_it(&facts), false);
    }

    fn configure(&self) {
        let servers = self.proxies.as_ref().map(|Proxies { brokers, postgres, .. }| {
            let url = format!("postgres://{{name}}:secret-{}@{postgres}/{{name}}", self.password);
            format!("kafka.brokers = '{brokers}'\npostgres.url = '{url}'")
        });
        self.site.configure(&format!("{PATIENT}\nshards = {}\n{}", self.shards, servers.unwrap_or_default()));
    }

    fn pause(&mut self) {
        std::thread::sleep(Duration::from_millis(self.random.u64(..400)));
    }

    /// Returns at a random moment after these daemons have come to run every task between them.
    fn await_tasks(&mut self, daemons: &[&Daemon]) {
        let running = || {
            let mut tasks: Vec<String> = daemons.iter().flat_map(|daemon| daemon.tasks()).collect();
            tasks.sort();
            tasks.dedup();
            tasks.len()
        };
        eventually(running, 2 * self.shards + 1);
        self.pause();
    }

    /// Hands over a daemon that is at work, and starts one if need be.
    fn owner(&mut self) -> Daemon {
        let daemon = self.daemon.take().unwrap_or_else(|| self.site.spawn("run"));
        self.await_tasks(&[&daemon]);
        daemon
    }

    fn recover(&mut self) -> &Daemon {
        let daemon = self.owner();
        self.daemon.insert(daemon)
    }

    fn stop(&mut self) {
        let Ran { code, said } = self.owner().terminate();
        assert_eq!(code, Some(0), "{said}");
    }

    /// Hands over the owner, once a second instance stands by or has its share of the shards.
    fn add_instance(&mut self) -> Daemon {
        let (owner, second) = (self.owner(), self.site.spawn("run"));
        let is_settled = || second.readiness().0 == 200 && (self.shards == 1 || second.tasks().len() >= 2);
        eventually(is_settled, true);
        self.await_tasks(&[&owner, &second]);
        eventually(|| owner.has_done_work() && second.has_done_work(), true);
        self.daemon = Some(second);
        owner
    }

    fn die_at(&self, command: &str, step: &str, nth: u32) {
        let Ran { code, said } =
            self.site.launch(self.site.command(command).env("TERRACE_FAIL_AT", format!("{step}:{nth}"))).wait();
        assert_eq!(code, Some(137), "{said}");
    }

    fn open_transaction(&self, topics: &[String], codec: &str) -> BaseProducer {
        let producer = self.site.producer(&[("transactional.id", &self.site.name), ("compression.type", codec)]);
        producer.init_transactions(WAIT).and_then(|()| producer.begin_transaction()).unwrap();
        for topic in topics {
            let record = || BaseRecord::to(topic).partition(0).key("foreign").payload("never committed");
            (0..20).for_each(|_| producer.send(record()).unwrap());
        }
        producer.flush(WAIT).unwrap();
        producer
    }

    fn catch(&mut self, request: Request) -> Caught {
        self.recover();
        self.proxies.as_ref().unwrap().catch(request)
    }

    fn inflict(&mut self, fault: Fault) {
        match fault {
            Fault::Kill => drop(self.owner()),
            Fault::KillWhileStarting => {
                self.daemon = None;
                let _starting = self.site.spawn("run");
                self.pause();
            }
            Fault::DieAt(step) => {
                let pipeline = if step == STEPS[7] { PIPELINES[2] } else { PIPELINES[self.random.usize(..2)] };
                let tasks = if pipeline == "logs" { self.shards as u32 } else { 1 };
                // Each task restores once, and its first commit is empty.
                let nth = self.random.u32(1..=tasks) + if STEPS[..3].contains(&step) { 0 } else { tasks };
                self.daemon = None;
                self.die_at(&format!("run --only {pipeline}"), step, nth);
            }
            Fault::KillPipeline(pipeline) => {
                self.daemon = None;
                let _daemon = self.site.spawn(&format!("run --only {pipeline}")).when_ready();
                self.pause();
            }
            Fault::Terminate => self.stop(),
            Fault::RollingRestart => {
                assert_eq!(self.add_instance().terminate().code, Some(0));
                self.recover();
            }
            Fault::KillOwner => {
                drop(self.add_instance());
                self.recover();
            }
            Fault::FreezeOwner => {
                let frozen = self.owner();
                // Where it can be caught there, it freezes with its rows locked.
                let commit = self.proxies.as_ref().map(|proxies| proxies.catch(Request::PostgresCommit));
                frozen.signal("STOP");
                self.recover();
                drop(commit);
                frozen.signal("CONT");
                // It finds itself fenced, and then comes back into the group.
                eventually(|| frozen.said().contains("from the last commit"), true);
                frozen.await_health("standby");
                assert_eq!(frozen.terminate().code, Some(0));
            }
            Fault::Reshard => {
                let daemon = self.recover();
                eventually(|| daemon.has_done_work(), true);
                self.stop();
                self.shards = 4 - self.shards;
                self.configure();
                // The lease of an instance that was killed takes some seconds to run out.
                eventually(|| self.site.spawn("reshard").wait().said.contains("pass --yes"), true);
                let (step, nth) = self
                    .random
                    .choice([("state_written", 1), ("state_written", 3), ("checkpoint_written", 1)])
                    .unwrap();
                self.die_at("reshard --yes", step, nth);
                assert!(self.site.run("reshard --yes").contains("is laid out"));
            }
            Fault::AbortedInput(codec) => {
                let inputs = [self.site.logs.clone(), self.site.changes.clone()];
                self.open_transaction(&inputs, codec).abort_transaction(WAIT).unwrap();
            }
            Fault::ForeignTransaction => {
                let foreign = self.open_transaction(&self.states(), "none");
                self.daemon = None;
                self.daemon.insert(self.site.spawn("run")).await_health("dimensions: running");
                self.pause();
                foreign.abort_transaction(WAIT).unwrap();
                self.recover();
            }
            Fault::DeleteGroupOffsets => {
                drop(self.owner());
                let groups = PIPELINES.map(|name| self.site.output(&format!("terrace.{name}")));
                assert!(groups.map(|group| self.site.delete_group(&group)).contains(&true));
            }
            Fault::RestoreBackup => {
                drop(self.owner());
                self.site.administer("CREATE DATABASE {name}_backup TEMPLATE {name}").unwrap();
                self.recover();
                self.pause();
                self.site.administer("DROP DATABASE {name} (FORCE)").unwrap();
                self.site.administer("ALTER DATABASE {name}_backup RENAME TO {name}").unwrap();
            }
            Fault::CutKafkaCommit => self.catch(Request::KafkaCommit).cut(),
            Fault::CutPostgresCommit => self.catch(Request::PostgresCommit).cut(),
            Fault::FreezeBroker => {
                let commit = self.catch(Request::KafkaCommit);
                let broker = commit.server;
                self.site.servers("freeze", broker);
                drop(commit);
                // Longer than terrace waits for a commit.
                std::thread::sleep(Duration::from_secs(6));
                self.site.servers("thaw", broker);
                self.recover();
            }
            Fault::CrashLeader => {
                self.recover();
                let state = self.random.choice(self.states()).unwrap();
                self.restart_server(self.site.leader(&state));
            }
            Fault::CrashCoordinator => {
                let broker = self.catch(Request::KafkaCommit).server;
                self.restart_server(broker);
            }
            Fault::CrashPostgres => {
                drop(self.catch(Request::PostgresCommit));
                self.restart_server("postgres");
            }
            Fault::FillPostgres => {
                let daemon = self.owner();
                self.site.servers("fill", "postgres");
                self.daemon.insert(daemon).await_health("dimensions: waiting");
                self.restart_server("postgres");
            }
            Fault::ChangePassword => {
                let daemon = self.owner();
                self.password += 1;
                self.site.administer(&format!("ALTER ROLE {{name}} PASSWORD 'secret-{}'", self.password)).unwrap();
                self.site
                    .administer("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{name}'")
                    .unwrap();
                daemon.await_health("password");
                self.configure();
                self.daemon.insert(daemon).signal("HUP");
            }
        }
    }

    fn restart_server(&mut self, name: &str) {
        self.site.servers("crash", name);
        self.site.servers("revive", name);
        self.recover();
    }
}
