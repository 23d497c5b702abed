//! Applies the same batches to PostgreSQL and to SQLite, cut exactly where a test says, and insists that they agree.

use std::cell::Cell;
use std::sync::Arc;

use sqlx::{AssertSqlSafe, Connection, Row};
use terrace::config::{Layers, Settings};
use terrace::dimensions::Rule;
use terrace::dimensions::batch::Batch;
use terrace::dimensions::intake::Intake;
use terrace::dimensions::stage::Feed;
use terrace::dimensions::state::State;
use terrace::failure::Accepted;
use terrace::postgres::{Database, Reached};
use terrace::progress::{InputTopic, Progress};
use terrace::record::{Origin, Record};
use terrace::sqlite::Sqlite;
use terrace::store::Applier;
use tokio::runtime::Runtime;

use crate::harness::{Session, Site};

pub struct Both {
    database: Database,
    session: Session,
    runs: Cell<usize>,
    runtime: Runtime,
    pub site: Site,
}

/// One table in both databases, after its batches.
pub struct Applied<'a> {
    both: &'a Both,
    table: String,
    /// The counts, as a log line would give them.
    pub counts: String,
}

fn settings(config: &str) -> Settings {
    Layers::from_toml("test.toml", config).unwrap().settings().unwrap()
}

fn stage(feed: Feed, settings: &Settings, first: i64, records: &[String]) -> Batch {
    let mut intake = Intake::new(vec![feed], settings.time_zone.clone());
    for (value, offset) in records.iter().zip(first..) {
        let value = Some(value.as_bytes()).filter(|value| !value.is_empty());
        intake.take(&Record {
            origin: Origin::Kafka { topic: "in", partition: 0, offset },
            lane: 0,
            timestamp: None,
            value,
        });
    }
    intake.cut().remove(0)
}

impl Both {
    pub fn new() -> Self {
        let (site, runtime) = (Site::new(""), Runtime::new().unwrap());
        let database =
            runtime.block_on(Database::open(&settings(&format!("postgres.url = '{}'", site.url())).postgres)).unwrap();
        Self { database, session: site.session(), runs: Cell::new(0), runtime, site }
    }

    /// `rule` is the body of a rule for the source table `t`. An empty record is a tombstone. Every batch is a restart.
    pub fn apply(&self, rule: &str, batches: &[Vec<String>]) -> Applied<'_> {
        let table = format!("d{}", self.runs.replace(self.runs.get() + 1));
        let settings =
            settings(&format!("dimensions.preset = false\n[dimensions.tables.{table}]\nsource = 't'\n{rule}"));
        let rule: Arc<Rule> = settings.dimensions.rules().unwrap().remove(&table).unwrap().into();
        let (applier, held) = (Applier::new(&settings), 0..i64::MAX);
        let inputs = vec![InputTopic {
            name: "in".into(),
            id: "id".into(),
            held: vec![held],
            shard: terrace::shard::Shard::WHOLE,
        }];
        let counts = self.runtime.block_on(async {
            let mut sqlite = Sqlite::create(&self.site.path(&table)).await.unwrap();
            let (mut state, mut offset, mut counts) = (State::default(), 0, Batch::new(&rule).counts);
            for records in batches {
                let target = self
                    .database
                    .resume(rule.clone(), &Progress::default(), &inputs, Accepted::default())
                    .await
                    .unwrap();
                let mut batch = stage(target.state.feed(&rule, &inputs), &settings, offset, records);
                let reached =
                    Reached { inputs: inputs.clone(), offsets: vec![offset + records.len() as i64], source_time: None };
                self.database.commit(&applier, &target, &mut batch, &reached).await.unwrap();
                let mut twin = stage(Feed::from_beginning(rule.clone()), &settings, offset, records);
                sqlite.commit(&applier, &rule, &mut state, &mut twin).await.unwrap();
                assert_eq!(batch.counts.to_string(), twin.counts.to_string());
                counts.absorb(batch.counts);
                offset = reached.offsets[0];
            }
            sqlite.close().await.unwrap();
            counts.to_string()
        });
        Applied { both: self, table, counts }
    }

    /// What `read` finds, which must be the same for one batch and for a batch of each record.
    #[track_caller]
    pub fn however_cut(&self, rule: &str, records: &[String], read: impl Fn(&Applied) -> String) -> String {
        let singly: Vec<_> = records.iter().map(|record| vec![record.clone()]).collect();
        let whole = read(&self.apply(rule, &[records.to_vec()]));
        assert_eq!(whole, read(&self.apply(rule, &singly)), "one batch, and one for each record");
        whole
    }
}

impl Applied<'_> {
    fn agreed(&self, postgres: &str, sqlite: &str) -> Vec<String> {
        let in_postgres = self.both.session.sql(postgres).ok();
        let in_sqlite = self.both.runtime.block_on(async {
            let mut connection =
                sqlx::SqliteConnection::connect(self.both.site.path(&self.table).to_str().unwrap()).await.unwrap();
            let rows = sqlx::query(AssertSqlSafe(sqlite)).fetch_all(&mut connection).await.ok()?;
            let text =
                |row: &sqlx::sqlite::SqliteRow, at| row.get_unchecked::<Option<String>, _>(at).unwrap_or("∅".into());
            Some(rows.iter().map(|row| (0..row.len()).map(|at| text(row, at)).collect::<Vec<_>>().join("|")).collect())
        });
        assert_eq!(in_postgres, in_sqlite, "PostgreSQL and SQLite");
        in_postgres.expect(postgres)
    }

    /// Rows joined by spaces. `{}` in the query is the table.
    pub fn select(&self, query: &str) -> String {
        self.agreed(&query.replace("{}", &format!("dim.{}", self.table)), &query.replace("{}", &self.table)).join(" ")
    }

    /// As `1a[1,2) 1b[2,∞)`: key, `v`, and seconds since 1970.
    pub fn versions(&self) -> String {
        let rows = self
            .select("SELECT id, v, valid_from, valid_to, CAST(is_current AS integer) FROM {} ORDER BY id, _version");
        let second = |time: &str| {
            time.replace('T', " ")
                .parse()
                .map_or(time.replace("infinity", "∞").replace('∅', "∞"), |time: jiff::Timestamp| {
                    time.as_second().to_string()
                })
        };
        let version = |row: &str| {
            let [id, v, from, to, is_current] = row.split('|').collect::<Vec<_>>()[..] else { panic!("{row}") };
            assert_eq!(is_current == "1", to == "∅");
            format!("{id}{v}[{},{})", second(from), second(to))
        };
        rows.replace("-01 ", "-01T").split_whitespace().map(version).collect::<Vec<_>>().join(" ")
    }

    /// Each as reason, offset, message and original.
    pub fn dead_letters(&self) -> Vec<String> {
        let query = |offset, table| {
            format!("SELECT reason, {offset}, message, original FROM {table} WHERE rule = '{}' ORDER BY 2", self.table)
        };
        self.agreed(&query("source_offset", "terrace.dead_letters"), &query("source_line", "_dead_letters"))
    }

    /// PostgreSQL's types of the columns.
    pub fn types(&self) -> String {
        let query = format!(
            "SELECT atttypid::regtype FROM pg_attribute WHERE attrelid = 'dim.{}'::regclass AND attnum > 0 ORDER BY attnum",
            self.table
        );
        self.both.session.sql(&query).unwrap().join(", ")
    }
}
