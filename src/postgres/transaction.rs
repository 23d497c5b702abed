//! Carries out a batch's reads and writes on PostgreSQL, one statement for each kind.

use std::error::Error;
use std::pin::pin;

use bytes::{BufMut, BytesMut};
use futures_util::TryStreamExt;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, accepts, to_sql_checked};

use super::catalogue;
use super::statements::{self, Statements};
use crate::config::Period;
use crate::dimensions::Rule;
use crate::dimensions::batch::Letter;
use crate::dimensions::memory::{Page, Recall};
use crate::dimensions::plan::{Version, Writes};
use crate::dimensions::rows::{Row, Rows};
use crate::dimensions::shape::{Alteration, Shape};
use crate::failure::Failure;
use crate::store::{Store, StoreError, Table, quoted};

pub struct Transaction<'a> {
    pub inner: deadpool_postgres::Transaction<'a>,
    schema: &'a str,
    /// The table's name, quoted and qualified.
    name: String,
}

type Parameters<'a> = Vec<Box<dyn ToSql + Send + Sync + 'a>>;

/// A `timestamptz` in epoch milliseconds; `None` is `-infinity`.
#[derive(Debug)]
pub struct Moment(pub Option<i64>);

/// PostgreSQL counts microseconds from 2000-01-01.
const POSTGRES_EPOCH: i64 = 946_684_800_000;

impl ToSql for Moment {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        out.put_i64(self.0.map_or(i64::MIN, |time| (time - POSTGRES_EPOCH).saturating_mul(1000)));
        Ok(IsNull::No)
    }
    accepts!(TIMESTAMPTZ);
    to_sql_checked!();
}

impl FromSql<'_> for Moment {
    fn from_sql(_: &Type, raw: &[u8]) -> Result<Self, Box<dyn Error + Sync + Send>> {
        let micros = i64::from_be_bytes(raw.try_into()?);
        // Rounded up, so that a version which follows cannot begin before this moment.
        Ok(Self((micros != i64::MIN).then(|| micros.saturating_add(999).div_euclid(1000) + POSTGRES_EPOCH)))
    }
    accepts!(TIMESTAMPTZ);
}

/// One text array for each of the first `width` columns.
fn arrays<'a>(rows: &'a Rows, width: usize, chosen: impl ExactSizeIterator<Item = Row>) -> Parameters<'a> {
    let mut columns: Vec<Vec<Option<&str>>> = (0..width).map(|_| Vec::with_capacity(chosen.len())).collect();
    for row in chosen {
        columns.iter_mut().enumerate().for_each(|(at, column)| column.push(rows.text(row, at)));
    }
    columns.into_iter().map(|column| Box::new(column) as _).collect()
}

fn array<'a, I, T: ToSql + Send + Sync + 'a>(
    items: &'a [I],
    value: impl Fn(&'a I) -> T,
) -> Box<dyn ToSql + Send + Sync + 'a> {
    Box::new(items.iter().map(value).collect::<Vec<T>>())
}

impl<'a> Transaction<'a> {
    pub async fn begin(
        client: &'a mut deadpool_postgres::Client,
        schema: &'a str,
        rule: &Rule,
    ) -> Result<Self, Failure> {
        // Statements for shapes that tables no longer have would pile up.
        if client.statement_cache.size() > 2000 {
            client.statement_cache.clear();
        }
        let inner = client.transaction().await?;
        // A deferred constraint would fail the commit, where no row can be told from the others.
        inner.batch_execute("SET CONSTRAINTS ALL IMMEDIATE").await?;
        Ok(Self { inner, schema, name: format!("{}.{}", quoted(schema), quoted(&rule.target)) })
    }

    pub async fn run(&self, sql: &str, parameters: &[&(dyn ToSql + Sync)]) -> Result<u64, tokio_postgres::Error> {
        self.inner.execute(&self.inner.prepare_cached(sql).await?, parameters).await
    }

    async fn run_arrays(&self, sql: &str, parameters: Parameters<'_>) -> Result<u64, tokio_postgres::Error> {
        self.inner.execute_raw(&self.inner.prepare_cached(sql).await?, parameters).await
    }
}

impl Store for Transaction<'_> {
    async fn execute(&mut self, sql: &'static str) -> Result<(), StoreError> {
        Ok(self.inner.batch_execute(sql).await.map_err(Failure::from)?)
    }

    async fn shape(&mut self, _: &Rule) -> Result<Option<Shape>, StoreError> {
        Ok(catalogue::shape(&self.inner, &self.name).await?)
    }

    async fn alter(&mut self, rule: &Rule, alterations: &[Alteration]) -> Result<(), StoreError> {
        for alteration in alterations {
            self.inner.batch_execute(&statements::alter(&self.name, rule, alteration)).await?;
        }
        Ok(())
    }

    async fn recall(&mut self, rule: &Rule, stream: u64, from: &[u8], recall: &mut Recall) -> Result<(), StoreError> {
        // Sorting only the ids keeps the planner on the index of orders, and the pages out of the sort.
        let sql = "SELECT (SELECT entries FROM terrace.applied WHERE id = page.id) FROM (
            SELECT id FROM terrace.applied WHERE schema_name = $1 AND table_name = $2 AND stream = $3 AND high >= $4 OFFSET 0
        ) AS page ORDER BY page.id";
        let parameters: [&(dyn ToSql + Sync); 4] = [&self.schema, &rule.target, &(stream as i64), &from];
        let mut pages = pin!(self.inner.query_raw(&self.inner.prepare_cached(sql).await?, parameters).await?);
        while let Some(page) = pages.try_next().await? {
            recall.absorb(stream, page.get(0));
        }
        Ok(())
    }

    async fn remember(&mut self, rule: &Rule, pages: &[Page], span: Period) -> Result<(), StoreError> {
        // A page must be old by both clocks: a backlog is old by the source's, and a quiet table by ours.
        let sql = "WITH forgotten AS (
                DELETE FROM terrace.applied WHERE schema_name = $1 AND table_name = $2
                    AND written_at < now() - $3::bigint * interval '1 ms' AND latest_time < $4::bigint - $3
            ) INSERT INTO terrace.applied (schema_name, table_name, stream, high, latest_time, entries)
            SELECT $1, $2, unnest($5::bigint[]), unnest($6::bytea[]), unnest($7::bigint[]), unnest($8::bytea[])";
        let latest = pages.iter().map(|page| page.latest_time).max();
        let mut parameters: Parameters =
            vec![Box::new(self.schema), Box::new(&*rule.target), Box::new(span.millis()), Box::new(latest)];
        parameters.extend([array(pages, |page| page.stream as i64), array(pages, |page| &page.high[..])]);
        parameters.extend([array(pages, |page| page.latest_time), array(pages, |page| &page.entries[..])]);
        Ok(self.run_arrays(sql, parameters).await.map(drop)?)
    }

    async fn read(
        &mut self,
        table: &Table<'_>,
        rows: &mut Rows,
        keys: &[Row],
    ) -> Result<Vec<(usize, Version)>, StoreError> {
        let statement = self.inner.prepare_cached(&Statements { name: &self.name, table }.read()).await?;
        let mut parameters = arrays(rows, table.rule.key_len, keys.iter().copied());
        parameters.push(Box::new(Vec::from_iter(0..keys.len() as i32)));
        let mut found = pin!(self.inner.query_raw(&statement, parameters).await?);
        let mut stored = Vec::new();
        while let Some(latest) = found.try_next().await? {
            if latest.get::<_, Option<bool>>(4) != Some(true) {
                let message =
                    format!("in table {}, is_current must be true exactly where valid_to is NULL", table.rule.target);
                return Err(Failure::NeedsPerson(message).into());
            }
            let time = |at| latest.get::<_, Option<Moment>>(at).and_then(|moment| moment.0);
            let version = Version {
                row: rows.next_row(),
                from: time(1),
                to: time(2),
                number: latest.get::<_, Option<i32>>(3).unwrap_or(1),
            };
            (0..rows.width()).for_each(|column| rows.push_text(latest.get(5 + column)));
            stored.push((latest.get::<_, i32>(0) as usize, version));
        }
        Ok(stored)
    }

    async fn write(&mut self, table: &Table<'_>, rows: &Rows, writes: &Writes) -> Result<(), StoreError> {
        let statements = Statements { name: &self.name, table };
        let columns = |versions: &[Version], width| arrays(rows, width, versions.iter().map(|version| version.row));
        let ended = |version: &Version| version.to.map(|time| Moment(Some(time)));
        let Writes { merged, amended, closed, added, .. } = writes;
        if !merged.is_empty() {
            let mut parameters = columns(merged, rows.width());
            parameters.push(array(merged, |version| version.to.is_some()));
            self.run_arrays(&statements.merge(), parameters).await?;
        }
        if !amended.is_empty() {
            self.run_arrays(&statements.amend(), columns(amended, rows.width())).await?;
        }
        if !closed.is_empty() {
            let mut parameters = columns(closed, table.rule.key_len);
            parameters.push(array(closed, ended));
            self.run_arrays(&statements.close(), parameters).await?;
        }
        if !added.is_empty() {
            let mut parameters = columns(added, rows.width());
            parameters.extend([
                array(added, |version| Moment(version.from)),
                array(added, ended),
                array(added, |version| version.number),
            ]);
            self.run_arrays(&statements.add(), parameters).await?;
        }
        Ok(())
    }

    async fn truncate(&mut self, table: &Table<'_>, time: i64) -> Result<(), StoreError> {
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
            Box::new(self.schema),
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
