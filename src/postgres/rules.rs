//! Reads the rules that the site keeps in the database.

use super::Database;
use super::connect::outage;
use crate::dimensions::RuleRow;
use crate::failure::Failure;

impl Database {
    pub async fn dimension_rules(&self) -> Result<Vec<RuleRow>, Failure> {
        let query =
            sqlx::query_scalar("SELECT to_jsonb(rule)::text FROM terrace.table_process AS rule ORDER BY sink_table");
        let rows: Vec<String> = query.fetch_all(&self.control).await.map_err(outage)?;
        let altered = |error| {
            Failure::Outage(format!("terrace.table_process no longer has the columns that terrace gave it: {error}"))
        };
        rows.iter().map(|row| serde_json::from_str(row).map_err(altered)).collect()
    }
}
