//! The SQLite edge, for replays. The file is always new, so its tables are exactly as terrace made them.

mod statements;

use std::collections::BTreeMap;
use std::path::Path;

use futures_util::TryStreamExt;
use jiff::Timestamp;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Row as _, SqliteConnection};
use statements::Statements;

use crate::config::Period;
use crate::dimensions::batch::{Batch, Letter};
use crate::dimensions::memory::{Page, Recall};
use crate::dimensions::plan::{Version, Writes};
use crate::dimensions::rows::{Row, Rows};
use crate::dimensions::shape::{Alteration, Column, Index, Limit, Shape};
use crate::dimensions::state::State;
use crate::dimensions::{OnDelete, Rule};
use crate::failure::Failure;
use crate::store::{Applier, Store, StoreError, Table, joined, quoted};
use crate::value::{Kind, format_millis};

/// Sorts before every date.
const BEGINNING: &str = "-infinity";

pub struct Sqlite {
    connection: SqliteConnection,
    shapes: BTreeMap<String, Shape>,
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Failure::Outage(format!("SQLite: {error}")).into()
    }
}

impl Sqlite {
    pub async fn create(path: &Path) -> Result<Self, sqlx::Error> {
        // A replay that fails is run again, so nothing needs to reach the disk early.
        let options = SqliteConnectOptions::new().filename(path).create_if_missing(true).pragma("cache_size", "-32000");
        let options = options
            .journal_mode(SqliteJournalMode::Memory)
            .synchronous(SqliteSynchronous::Off)
            .disable_statement_logging();
        let mut connection = options.connect().await?;
        let mut migrator = sqlx::migrate!("migrations/sqlite");
        migrator.dangerous_set_table_name("_migrations").run_direct(None, &mut connection, false).await?;
        Ok(Self { connection, shapes: BTreeMap::new() })
    }

    pub async fn commit(
        &mut self,
        applier: &Applier,
        rule: &Rule,
        state: &mut State,
        batch: &mut Batch,
    ) -> Result<(), Failure> {
        self.execute("BEGIN").await?;
        applier.apply(self, rule, state, batch).await?;
        Ok(self.execute("COMMIT").await?)
    }

    /// Closes the file, and returns how many rows each dimension has.
    pub async fn close(mut self) -> Result<BTreeMap<String, i64>, sqlx::Error> {
        let mut sizes = BTreeMap::new();
        for table in self.shapes.into_keys() {
            let count = sqlx::query_scalar(AssertSqlSafe(format!("SELECT count(*) FROM {}", quoted(&table))));
            sizes.insert(table, count.fetch_one(&mut self.connection).await?);
        }
        self.connection.close().await.map(|()| sizes)
    }

    async fn run(&mut self, sql: String, bound: String) -> Result<(), StoreError> {
        Ok(sqlx::query(AssertSqlSafe(sql)).bind(bound).execute(&mut self.connection).await.map(drop)?)
    }
}

fn column(name: &str, kind: Kind) -> Column {
    Column {
        name: name.into(),
        kind,
        sql_type: statements::sql_type(kind),
        limit: Limit::None,
        is_not_null: false,
        has_default: false,
        is_pinned: false,
    }
}

fn bind<'a>(rows: &Rows, versions: impl Iterator<Item = &'a Version>) -> String {
    let row = |version: &Version| {
        let own = [
            Some(version.from.map_or(BEGINNING.into(), format_millis)),
            version.to.map(format_millis),
            Some(version.number.to_string()),
        ];
        let texts =
            (0..rows.width()).map(|column| rows.text(version.row, column)).chain(own.iter().map(Option::as_deref));
        serde_json::to_string(&texts.collect::<Vec<_>>()).expect("texts are JSON")
    };
    format!("[{}]", versions.map(row).collect::<Vec<_>>().join(","))
}

impl Store for Sqlite {
    async fn execute(&mut self, sql: &'static str) -> Result<(), StoreError> {
        Ok(sqlx::raw_sql(sql).execute(&mut self.connection).await.map(drop)?)
    }

    async fn shape(&mut self, rule: &Rule) -> Result<Option<Shape>, StoreError> {
        Ok(self.shapes.get(&rule.target).cloned())
    }

    /// A replay begins with nothing, so it has erased nothing.
    async fn drop_erased(&mut self, _: &Rule, _: &mut Batch) -> Result<(), StoreError> {
        Ok(())
    }

    /// SQLite cannot change a column's type, so a table that widens is copied. Rules do not change during a replay.
    async fn alter(&mut self, rule: &Rule, alterations: &[Alteration]) -> Result<(), StoreError> {
        let before = self.shapes.remove(&rule.target).unwrap_or_default().columns;
        let mut columns = before.clone();
        for alteration in alterations {
            match alteration {
                Alteration::Create(kinds) => {
                    let kept = rule.columns.iter().map(|column| &*column.name).zip(kinds.iter().copied());
                    columns.extend(
                        kept.chain(statements::own_columns(rule).iter().copied())
                            .map(|(name, kind)| column(name, kind)),
                    );
                }
                Alteration::Widen(name, kind) => {
                    columns.iter_mut().filter(|old| old.name == *name).for_each(|old| *old = column(name, *kind))
                }
                Alteration::Add(..) | Alteration::AddDeletedFlag => {
                    unreachable!("the table was created from this rule")
                }
            }
        }
        let name = quoted(&rule.target);
        let mut script = vec![statements::create("_next", rule, &columns)];
        if !before.is_empty() {
            let values =
                joined(&before, ", ", |at, old| statements::stored(columns[at].kind, &statements::canonical(old)));
            script.push(format!("INSERT INTO _next SELECT {values} FROM {name} t; DROP TABLE {name}"));
        }
        script.push(format!("ALTER TABLE _next RENAME TO {name}"));
        script.extend(rule.history.then(|| statements::index_current(rule)));
        sqlx::raw_sql(AssertSqlSafe(script.join("; "))).execute(&mut self.connection).await?;
        let key = Index {
            columns: rule.key().iter().map(|column| column.name.to_string()).collect(),
            is_unique: !rule.history,
        };
        self.shapes.insert(rule.target.clone(), Shape { columns, indexes: vec![key] });
        Ok(())
    }

    async fn recall(&mut self, rule: &Rule, stream: u64, from: &[u8], recall: &mut Recall) -> Result<(), StoreError> {
        let sql = "SELECT entries FROM _applied WHERE id IN (SELECT id FROM _applied WHERE table_name = ? AND stream = ? AND high >= ?) ORDER BY id";
        let mut pages = sqlx::query(sql).bind(&rule.target).bind(stream as i64).bind(from).fetch(&mut self.connection);
        while let Some(page) = pages.try_next().await? {
            recall.absorb(stream, page.try_get(0)?);
        }
        Ok(())
    }

    async fn remember(&mut self, rule: &Rule, pages: &[Page], _: Period) -> Result<Option<i64>, StoreError> {
        for page in pages {
            let insert = sqlx::query("INSERT INTO _applied (table_name, stream, high, entries) VALUES (?, ?, ?, ?)");
            insert
                .bind(&rule.target)
                .bind(page.stream as i64)
                .bind(&page.high)
                .bind(&page.entries)
                .execute(&mut self.connection)
                .await?;
        }
        Ok(None)
    }

    async fn read(
        &mut self,
        table: &Table<'_>,
        rows: &mut Rows,
        keys: &[Row],
    ) -> Result<Vec<(usize, Version)>, StoreError> {
        let keys: Vec<Vec<_>> =
            keys.iter().map(|&row| (0..table.rule.key_len).map(|column| rows.text(row, column)).collect()).collect();
        let keys = serde_json::to_string(&keys).expect("texts are JSON");
        let mut found = sqlx::query(AssertSqlSafe(Statements(table).read())).bind(keys).fetch(&mut self.connection);
        let mut stored = Vec::new();
        while let Some(latest) = found.try_next().await? {
            let time = |at| {
                latest.get::<Option<&str>, _>(at).and_then(|text| text.parse().ok()).map(Timestamp::as_millisecond)
            };
            stored.push((
                latest.get::<i64, _>(0) as usize,
                Version { row: rows.next_row(), from: time(1), to: time(2), number: latest.get(3) },
            ));
            (0..rows.width()).for_each(|column| rows.push_text(latest.get(4 + column)));
        }
        Ok(stored)
    }

    async fn write(&mut self, table: &Table<'_>, rows: &Rows, writes: &Writes) -> Result<(), StoreError> {
        let is_deleted = |version: &&Version| version.to.is_some() && table.rule.on_delete != OnDelete::Soft;
        let kept = writes.merged.iter().filter(|version| !is_deleted(version));
        self.run(Statements(table).delete(), bind(rows, writes.merged.iter().filter(is_deleted))).await?;
        self.run(
            Statements(table).put(),
            bind(rows, kept.chain(&writes.inserted).chain(&writes.amended).chain(&writes.closed).chain(&writes.added)),
        )
        .await
    }

    async fn truncate(&mut self, table: &Table<'_>, time: i64) -> Result<(), StoreError> {
        self.run(Statements(table).truncate(), format_millis(time)).await
    }

    async fn dead_letters(&mut self, rule: &Rule, letters: &[Letter]) -> Result<(), StoreError> {
        let sql = "INSERT INTO _dead_letters (rule, reason, message, source_file, source_line, original, original_base64)
            SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5, value ->> 6 FROM jsonb_each(?)";
        let rows = letters.iter().map(|Letter { refusal, place, offset, original, original_base64 }| {
            (&rule.target, refusal.reason.code(), &refusal.message, &place.name, offset, original, original_base64)
        });
        self.run(sql.into(), serde_json::to_string(&rows.collect::<Vec<_>>()).expect("texts are JSON")).await
    }
}
