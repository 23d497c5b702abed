//! What an import needs of the database: a query's rows, and the keys that a table has had changes of.

use std::io::{Cursor, Read};
use std::pin::pin;

use futures_util::{StreamExt, TryStreamExt};
use tokio_postgres::types::ToSql;

use super::Database;
use super::errors::outage;
use super::transaction::Transaction;
use crate::dimensions::memory;
use crate::failure::Failure;

/// A query's rows as CSV with a header. It blocks, so it must be read outside the runtime.
pub struct QueryRows {
    chunks: tokio::sync::mpsc::Receiver<Result<Vec<u8>, String>>,
    chunk: Cursor<Vec<u8>>,
}

impl QueryRows {
    /// PostgreSQL quotes a text that looks like its NULL, but a CSV reader does not tell. No text looks like this.
    pub const NULL: &str = "\u{1}null\u{2}";
}

impl Read for QueryRows {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 {
            let next = self.chunks.blocking_recv().transpose().map_err(std::io::Error::other)?;
            self.chunk = Cursor::new(next.unwrap_or_default());
        }
        self.chunk.read(buffer)
    }
}

impl Database {
    /// Runs an operator's query on a connection of its own, where it can change nothing.
    pub async fn query_rows(&self, query: &str) -> Result<QueryRows, Failure> {
        let mut connection = self.control.acquire().await.map_err(outage)?.detach();
        sqlx::raw_sql("SET default_transaction_read_only = on").execute(&mut connection).await.map_err(outage)?;
        let query = query.trim_end().trim_end_matches(';');
        let copy = format!("COPY ({query}\n) TO STDOUT (FORMAT csv, HEADER, NULL '{}')", QueryRows::NULL);
        let (sender, chunks) = tokio::sync::mpsc::channel(4);
        let said = |error: sqlx::Error| {
            error.as_database_error().map_or_else(|| error.to_string(), |refused| refused.message().into())
        };
        tokio::spawn(async move {
            let mut rows = match connection.copy_out_raw(&copy).await {
                Ok(rows) => rows.try_chunks(256),
                Err(error) => return drop(sender.send(Err(said(error))).await),
            };
            while let Some(rows) = rows.next().await {
                if sender.send(rows.map(|rows| rows.concat()).map_err(|error| said(error.1))).await.is_err() {
                    break;
                }
            }
        });
        Ok(QueryRows { chunks, chunk: Cursor::default() })
    }

    /// Hands over the time and key of each change that a table remembers in the pages after `page`, and moves that on.
    pub(crate) async fn remembered(
        &self,
        store: &Transaction<'_>,
        (table, page): (&str, &mut i64),
        mut visit: impl FnMut((i64, u64)),
    ) -> Result<(), Failure> {
        let sql =
            "SELECT id, stream, entries FROM terrace.applied WHERE schema_name = $1 AND table_name = $2 AND id > $3";
        let parameters: [&(dyn ToSql + Sync); 3] = [&self.schema, &table, &{ *page }];
        let mut pages = pin!(store.inner.query_raw(sql, parameters).await?);
        while let Some(found) = pages.try_next().await? {
            *page = found.get::<_, i64>(0).max(*page);
            memory::changes_in(found.get::<_, i64>(1) as u64, found.get(2)).for_each(&mut visit);
        }
        Ok(())
    }
}
