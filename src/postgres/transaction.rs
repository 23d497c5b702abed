//! Carries out a batch's reads and writes on PostgreSQL, one statement for each kind.

use std::pin::pin;

use futures_util::TryStreamExt;
use tokio_postgres::types::ToSql;

use super::arrays::{Moment, Parameter, array, columns};
use super::copy::{Line, copy};
use super::read::read;
use super::statements::{self, Statements};
use super::{Database, catalogue, chunks};
use crate::config::Period;
use crate::dimensions::Rule;
use crate::dimensions::batch::{Batch, Letter};
use crate::dimensions::memory::{Page, Recall};
use crate::dimensions::plan::{Version, Writes};
use crate::dimensions::rows::{Row, Rows};
use crate::dimensions::shape::{Alteration, Shape};
use crate::failure::Failure;
use crate::store::{Store, StoreError, Table, joined, quoted};
use crate::value::format_millis;

pub struct Transaction<'a> {
    pub inner: deadpool_postgres::Transaction<'a>,
    database: &'a Database,
    has_written: bool,
    /// The table's name, quoted and qualified.
    pub(super) name: String,
}

type Parameters<'a> = Vec<Parameter<'a>>;

/// Below these numbers of rows, the extra round trips cost more than they save.
const WORTH_SHARING: usize = 8192;
const WORTH_COPYING: usize = 512;

impl<'a> Transaction<'a> {
    pub async fn begin(
        client: &'a mut deadpool_postgres::Client,
        database: &'a Database,
        rule: &Rule,
    ) -> Result<Self, Failure> {
        // Statements for shapes that tables no longer have would pile up.
        if client.statement_cache.size() > 2000 {
            client.statement_cache.clear();
        }
        let inner = client.transaction().await?;
        // A deferred constraint would fail the commit, where no row can be told from the others.
        inner.batch_execute("SET CONSTRAINTS ALL IMMEDIATE").await?;
        Ok(Self { inner, database, has_written: false, name: database.qualified(&rule.target) })
    }

    /// A backlog grows a table far faster than autovacuum notices, and until then readers' queries by key scan it whole.
    pub async fn analyze_if_grown(&self, rule: &Rule) -> Result<(), tokio_postgres::Error> {
        let grown =
            "SELECT FROM pg_class WHERE oid = to_regclass($1) AND pg_relation_size(oid) > 8 * 8192::bigint * relpages";
        if self.run(grown, &[&self.name]).await? == 0 {
            return Ok(());
        }
        let key = joined(rule.key(), ", ", |_, column| quoted(&column.name));
        self.inner.batch_execute(&format!("ANALYZE (SKIP_LOCKED) {} ({key})", self.name)).await
    }

    pub async fn run(&self, sql: &str, parameters: &[&(dyn ToSql + Sync)]) -> Result<u64, tokio_postgres::Error> {
        self.inner.execute(&self.inner.prepare_cached(sql).await?, parameters).await
    }

    async fn load(
        &self,
        statements: &Statements<'_>,
        rows: &Rows,
        versions: &[Version],
    ) -> Result<(), tokio_postgres::Error> {
        let (history, keeps_number) = (statements.table.rule.history, statements.keeps_number());
        let mut instants = hashbrown::HashMap::new();
        let write = |version: &Version, line: &mut Line| {
            (0..rows.width()).for_each(|column| line.push(rows.text(version.row, column)));
            for (time, otherwise) in
                [(version.from, Some("-infinity")), (version.to, None)].into_iter().filter(|_| history)
            {
                line.push(
                    time.map(|time| instants.entry(time).or_insert_with(|| format_millis(time)).as_str()).or(otherwise),
                );
            }
            if history {
                line.push(Some(if version.to.is_none() { "t" } else { "f" }));
            }
            if keeps_number {
                line.push(Some(itoa::Buffer::new().format(version.number)));
            }
        };
        copy(&self.inner, &statements.copy(), versions, write).await
    }

    /// Loads rows that the source calls new, unless they are too few to pay or the table disagrees.
    async fn load_if_new(
        &self,
        statements: &Statements<'_>,
        rows: &Rows,
        versions: &[Version],
    ) -> Result<bool, tokio_postgres::Error> {
        if versions.len() < WORTH_COPYING {
            return Ok(false);
        }
        self.inner.batch_execute("SAVEPOINT load").await?;
        let is_loaded = self.load(statements, rows, versions).await.is_ok();
        self.inner.batch_execute(if is_loaded { "RELEASE load" } else { "ROLLBACK TO load; RELEASE load" }).await?;
        Ok(is_loaded)
    }

    async fn run_arrays(&self, sql: &str, parameters: Parameters<'_>) -> Result<u64, tokio_postgres::Error> {
        self.inner.execute_raw(&self.inner.prepare_cached(sql).await?, parameters).await
    }
}

fn extra<T: ToSql + Send + Sync + 'static>(versions: &[Version], value: impl Fn(&Version) -> T) -> Parameter<'static> {
    Box::new(versions.iter().map(value).collect::<Vec<T>>())
}

impl Store for Transaction<'_> {
    async fn execute(&mut self, sql: &'static str) -> Result<(), StoreError> {
        Ok(self.inner.batch_execute(sql).await.map_err(Failure::from)?)
    }

    async fn shape(&mut self, _: &Rule) -> Result<Option<Shape>, StoreError> {
        Ok(catalogue::shape(&self.inner, &self.name).await?)
    }

    async fn alter(&mut self, rule: &Rule, alterations: &[Alteration]) -> Result<(), StoreError> {
        self.has_written |= !alterations.is_empty();
        for alteration in alterations {
            self.inner.batch_execute(&statements::alter(&self.name, rule, alteration)).await?;
        }
        Ok(())
    }

    async fn drop_erased(&mut self, rule: &Rule, batch: &mut Batch) -> Result<(), StoreError> {
        Ok(self.database.drop_erased(self, rule, batch).await?)
    }

    async fn recall(&mut self, rule: &Rule, stream: u64, from: &[u8], recall: &mut Recall) -> Result<(), StoreError> {
        // Sorting only the ids keeps the planner on the index of orders, and the pages out of the sort.
        let sql = "SELECT (SELECT entries FROM terrace.applied WHERE id = page.id) FROM (
            SELECT id FROM terrace.applied WHERE schema_name = $1 AND table_name = $2 AND stream = $3 AND high >= $4 OFFSET 0
        ) AS page ORDER BY page.id";
        let parameters: [&(dyn ToSql + Sync); 4] = [&self.database.schema, &rule.target, &(stream as i64), &from];
        let mut pages = pin!(self.inner.query_raw(&self.inner.prepare_cached(sql).await?, parameters).await?);
        while let Some(page) = pages.try_next().await? {
            recall.absorb(stream, page.get(0));
        }
        Ok(())
    }

    async fn remember(&mut self, rule: &Rule, pages: &[Page], span: Period) -> Result<Option<i64>, StoreError> {
        // A page must be old by both clocks: a backlog is old by the source's, and a quiet table by ours.
        let sql = "WITH forgotten AS (
                DELETE FROM terrace.applied WHERE schema_name = $1 AND table_name = $2
                    AND written_at < now() - $3::bigint * interval '1 ms' AND latest_time < $4::bigint - $3
                RETURNING latest_time
            ), added AS (
                INSERT INTO terrace.applied (schema_name, table_name, stream, high, latest_time, entries)
                SELECT $1, $2, unnest($5::bigint[]), unnest($6::bytea[]), unnest($7::bigint[]), unnest($8::bytea[])
            ) SELECT max(latest_time) FROM forgotten";
        let latest = pages.iter().map(|page| page.latest_time).max();
        let mut parameters: Parameters =
            vec![Box::new(&*self.database.schema), Box::new(&*rule.target), Box::new(span.millis()), Box::new(latest)];
        parameters.extend([array(pages, |page| page.stream as i64), array(pages, |page| &page.high[..])]);
        parameters.extend([array(pages, |page| page.latest_time), array(pages, |page| &page.entries[..])]);
        let mut forgotten = pin!(self.inner.query_raw(&self.inner.prepare_cached(sql).await?, parameters).await?);
        Ok(forgotten.try_next().await?.and_then(|row| row.get(0)))
    }

    async fn read(
        &mut self,
        table: &Table<'_>,
        rows: &mut Rows,
        keys: &[Row],
    ) -> Result<Vec<(usize, Version)>, StoreError> {
        let statements = Statements { name: &self.name, table };
        // Until this transaction touches the table, another connection sees the same rows, and can read half of them.
        let helper =
            if keys.len() >= WORTH_SHARING && !self.has_written { self.database.spare_client().await } else { None };
        let (own, shared) = keys.split_at(if helper.is_some() { keys.len() / 2 } else { keys.len() });
        let help = async {
            let Some(helper) = &helper else { return Ok(None) };
            read(helper, &statements, rows, shared).await.map(Some)
        };
        let (found, more) = tokio::try_join!(read(&self.inner, &statements, rows, own), help)?;
        Ok(found.add_to(rows, 0).chain(more.map(|more| more.add_to(rows, own.len())).into_iter().flatten()).collect())
    }

    async fn write(&mut self, table: &Table<'_>, rows: &Rows, writes: &Writes) -> Result<(), StoreError> {
        self.has_written = true;
        let statements = Statements { name: &self.name, table };
        let bind = |versions: &[Version], width, extras: Vec<Parameter<'static>>| {
            let mut parameters = columns(rows, width, versions.iter().map(|version| version.row));
            parameters.extend(extras);
            parameters
        };
        let ended = |chunk: &[Version]| extra(chunk, |version| version.to.map(|time| Moment(Some(time))));
        let merge = |chunk: &[Version]| bind(chunk, rows.width(), vec![extra(chunk, |version| version.to.is_some())]);
        chunks::run(&self.inner, || statements.merge(), &writes.merged, merge, |_, _| {}).await?;
        if !self.load_if_new(&statements, rows, &writes.inserted).await? {
            chunks::run(&self.inner, || statements.merge(), &writes.inserted, merge, |_, _| {}).await?;
        }
        chunks::run(
            &self.inner,
            || statements.amend(),
            &writes.amended,
            |chunk| bind(chunk, rows.width(), Vec::new()),
            |_, _| {},
        )
        .await?;
        let close = |chunk: &[Version]| bind(chunk, table.rule.key_len, vec![ended(chunk)]);
        chunks::run(&self.inner, || statements.close(), &writes.closed, close, |_, _| {}).await?;
        if !writes.added.is_empty() {
            self.load(&statements, rows, &writes.added).await?;
        }
        Ok(())
    }

    async fn truncate(&mut self, table: &Table<'_>, time: i64) -> Result<(), StoreError> {
        self.has_written = true;
        let parameters: Parameters =
            table.rule.history.then(|| Box::new(Moment(Some(time))) as _).into_iter().collect();
        Ok(self.run_arrays(&Statements { name: &self.name, table }.truncate(), parameters).await.map(drop)?)
    }

    async fn dead_letters(&mut self, rule: &Rule, letters: &[Letter]) -> Result<(), StoreError> {
        let sql = "INSERT INTO terrace.dead_letters
                (schema_name, rule, reason, message, source_topic, source_partition, source_offset, original, original_base64)
            SELECT $1, $2, unnest($3::text[]), unnest($4::text[]), unnest($5::text[]), unnest($6::integer[]), unnest($7::bigint[]),
                unnest($8::text[]), unnest($9::text[])";
        let parameters: Parameters = vec![
            Box::new(&*self.database.schema),
            Box::new(&*rule.target),
            array(letters, |letter| letter.refusal.reason.code()),
            array(letters, |letter| letter.refusal.message.replace('\0', "\u{fffd}")),
            array(letters, |letter| &*letter.place.name),
            array(letters, |letter| letter.place.partition),
            array(letters, |letter| letter.offset),
            array(letters, |letter| letter.original.as_deref()),
            array(letters, |letter| letter.original_base64.as_deref()),
        ];
        Ok(self.run_arrays(sql, parameters).await.map(drop)?)
    }
}
