//! Reads and settles the dimensions' dead letters.

use futures_util::TryStreamExt;
use sqlx::Row;

use super::Database;
use super::errors::outage;
use super::transaction::Transaction;
use crate::config::Period;
use crate::dead_letter::{self, Letter, Source};
use crate::failure::Failure;

pub struct StoredLetter {
    pub id: i64,
    /// In epoch milliseconds.
    pub written_at: i64,
    pub outcome: Option<String>,
    pub letter: Letter,
}

impl Database {
    /// Hands over the letters in the order they were written: those with the given ids, if any, or of the given rule.
    pub(crate) async fn letters<E: From<Failure>>(
        &self,
        (ids, rule): (&[i64], Option<&str>),
        mut visit: impl FnMut(StoredLetter) -> Result<(), E>,
    ) -> Result<(), E> {
        let query = "SELECT id, (extract(epoch FROM written_at) * 1000)::bigint, outcome, reason, message, rule,
                source_topic, source_partition, source_offset, original, original_base64
            FROM terrace.dead_letters
            WHERE schema_name = $1 AND (cardinality($2) = 0 OR id = ANY ($2)) AND ($3::text IS NULL OR rule = $3) ORDER BY id";
        let mut rows = sqlx::query(query).bind(&self.schema).bind(ids).bind(rule).fetch(&self.control);
        while let Some(row) = rows.try_next().await.map_err(outage)? {
            let letter = Letter {
                reason: row.get(3),
                message: row.get(4),
                rule: row.get(5),
                source: Source { topic: row.get(6), partition: row.get(7), offset: row.get(8) },
                scope: Default::default(),
                original: dead_letter::original(row.get(9), row.get(10)).unwrap_or_default(),
            };
            visit(StoredLetter { id: row.get(0), written_at: row.get(1), outcome: row.get(2), letter })?;
        }
        Ok(())
    }

    /// Deletes some of the letters that are older than `retention`, and says whether there may be more.
    pub async fn expire_letters(&self, retention: Period) -> Result<bool, Failure> {
        const MOST: u64 = 10_000;
        let expire = "DELETE FROM terrace.dead_letters WHERE id = ANY (ARRAY (SELECT id FROM terrace.dead_letters
            WHERE schema_name = $1 AND written_at < now() - $2 * interval '1 ms' LIMIT $3 FOR UPDATE SKIP LOCKED))";
        // A longer one would reach back before PostgreSQL's calendar.
        let retention = retention.millis().min(jiff::Timestamp::now().as_millisecond());
        let expire = sqlx::query(expire).bind(&self.schema).bind(retention).bind(MOST as i64);
        Ok(expire.execute(&self.control).await.map_err(outage)?.rows_affected() == MOST)
    }

    /// How many of a rule's letters have been settled. A change shows that someone else has been at them.
    pub(crate) async fn count_settled(&self, store: &Transaction<'_>, rule: &str) -> Result<i64, Failure> {
        let count = "SELECT count(outcome) FROM terrace.dead_letters WHERE schema_name = $1 AND rule = $2";
        Ok(store.inner.query_one(count, &[&self.schema, &rule]).await?.get(0))
    }

    pub(crate) async fn settle(&self, store: &Transaction<'_>, outcomes: &[(i64, &str)]) -> Result<(), Failure> {
        let (ids, outcomes): (Vec<i64>, Vec<&str>) = outcomes.iter().copied().unzip();
        let settle = "UPDATE terrace.dead_letters AS letter SET outcome = s.outcome, settled_at = now()
            FROM unnest($1::bigint[], $2::text[]) AS s (id, outcome) WHERE letter.id = s.id";
        Ok(store.run(settle, &[&ids, &outcomes]).await.map(drop)?)
    }
}
