//! Reads what the facts take from the database: the site's rules, and tables that fill look-ups.

use sqlx::AssertSqlSafe;

use super::Database;
use super::errors::outage;
use crate::facts::RuleRow;
use crate::failure::Failure;

impl Database {
    pub async fn fact_rules(&self) -> Result<Vec<RuleRow>, Failure> {
        self.rules("table_process_dwd").await
    }

    /// The columns of a table's rows as JSON objects. Of a table with history, the current rows.
    pub async fn current_rows(&self, table: &str, columns: &[String]) -> Result<Vec<String>, Failure> {
        let query = format!(
            "SELECT (SELECT coalesce(jsonb_object_agg(key, value), '{{}}') FROM jsonb_each(whole) WHERE lower(key) = ANY ($1))::text
             FROM {} AS _source, to_jsonb(_source) AS whole WHERE whole -> 'is_current' IS DISTINCT FROM 'false'",
            self.sql_name(table)
        );
        let columns: Vec<String> = columns.iter().map(|column| column.to_lowercase()).collect();
        sqlx::query_scalar(AssertSqlSafe(query)).bind(columns).fetch_all(&self.control).await.map_err(outage)
    }
}
