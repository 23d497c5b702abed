//! Reads whole tables as they were at one moment.

use futures_util::TryStreamExt;
use sqlx::AssertSqlSafe;

use super::Database;
use super::errors::outage;
use crate::failure::Failure;

pub struct Snapshot(sqlx::Transaction<'static, sqlx::Postgres>);

impl Database {
    pub async fn snapshot(&self) -> Result<Snapshot, Failure> {
        self.control.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY").await.map(Snapshot).map_err(outage)
    }

    /// An operator's `table` or `schema.table`, as SQL.
    pub fn sql_name(&self, table: &str) -> String {
        let (schema, name) = table.split_once('.').unwrap_or((&self.schema, table));
        format!("{}.{}", crate::store::quoted(schema), crate::store::quoted(name))
    }
}

impl Snapshot {
    /// Hands over each row as a JSON object, and says whether there is such a table. `name` is SQL.
    pub async fn rows(&mut self, name: &str, mut visit: impl FnMut(&str)) -> Result<bool, Failure> {
        let exists = sqlx::query_scalar("SELECT to_regclass($1) IS NOT NULL").bind(name);
        let exists: bool = exists.fetch_one(&mut *self.0).await.map_err(outage)?;
        if !exists {
            return Ok(false);
        }
        let query = format!("SELECT to_jsonb(_row.*)::text FROM {name} AS _row");
        let mut rows = sqlx::query_scalar::<_, String>(AssertSqlSafe(query)).fetch(&mut *self.0);
        while let Some(row) = rows.try_next().await.map_err(outage)? {
            visit(&row);
        }
        Ok(true)
    }
}
