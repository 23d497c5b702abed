//! Reads the rules that the site keeps in the database.

use serde::de::DeserializeOwned;
use sqlx::AssertSqlSafe;

use super::Database;
use super::errors::outage;
use crate::dimensions::RuleRow;
use crate::failure::Failure;

impl Database {
    pub async fn dimension_rules(&self) -> Result<Vec<RuleRow>, Failure> {
        self.rules("table_process").await
    }

    pub async fn paused(&self) -> Result<Vec<String>, Failure> {
        let query = sqlx::query_scalar("SELECT table_name FROM terrace.paused WHERE schema_name = $1 ORDER BY 1");
        query.bind(&self.schema).fetch_all(&self.control).await.map_err(outage)
    }

    pub async fn set_paused(&self, table: &str, is_paused: bool) -> Result<(), Failure> {
        let query = sqlx::query(match is_paused {
            true => "INSERT INTO terrace.paused (schema_name, table_name) VALUES ($1, $2) ON CONFLICT DO NOTHING",
            false => "DELETE FROM terrace.paused WHERE schema_name = $1 AND table_name = $2",
        });
        query.bind(&self.schema).bind(table).execute(&self.control).await.map(drop).map_err(outage)
    }

    pub(super) async fn rules<T: DeserializeOwned>(&self, table: &'static str) -> Result<Vec<T>, Failure> {
        let query = format!("SELECT to_jsonb(rule)::text FROM terrace.{table} AS rule ORDER BY sink_table");
        let rows: Vec<String> =
            sqlx::query_scalar(AssertSqlSafe(query)).fetch_all(&self.control).await.map_err(outage)?;
        let altered =
            |error| Failure::Outage(format!("terrace.{table} no longer has the columns that terrace gave it: {error}"));
        rows.iter().map(|row| serde_json::from_str(row).map_err(altered)).collect()
    }
}
