//! A schema of dimensions belongs to the environment that first ran in it. That run also settles, once for every
//! shard, where the first tables begin.

use super::Database;
use super::errors::outage;
use crate::failure::Failure;
use crate::progress::Progress;

/// Tables that come later are filled from the earliest record.
#[derive(Default)]
pub struct FirstRun {
    /// Those that have yet to begin.
    pub tables: Vec<String>,
    pub offsets: Progress,
}

impl Database {
    /// `None` until the schema is claimed. With `take_over`, it becomes this environment's.
    pub async fn first_run(&self, environment: &str, take_over: bool) -> Result<Option<FirstRun>, Failure> {
        let query =
            "UPDATE terrace.owners o SET environment = CASE WHEN $3 THEN $2 ELSE environment END WHERE schema_name = $1
            RETURNING environment, first_offsets::text, ARRAY (SELECT unnest(first_tables) EXCEPT
                SELECT table_name FROM terrace.targets WHERE schema_name = $1 AND state -> 'inputs' <> '{}')";
        let query = sqlx::query_as(query).bind(&self.schema).bind(environment).bind(take_over);
        let found: Option<(String, String, Vec<String>)> = query.fetch_optional(&self.control).await.map_err(outage)?;
        let Some((owner, offsets, tables)) = found else { return Ok(None) };
        if owner != environment {
            return Err(Failure::of_other_environment(&format!("schema {}", self.schema), &owner, "postgres.schema"));
        }
        let offsets = serde_json::from_str(&offsets)
            .map_err(|error| Failure::NeedsPerson(format!("cannot read terrace.owners: {error}")))?;
        Ok(Some(FirstRun { tables, offsets }))
    }

    /// Ends the open transactions of earlier writers of this name. A frozen or vanished one would keep its rows locked.
    pub async fn evict(&self, writer_name: &str) {
        let evict = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE datname = current_database() AND usename = session_user AND application_name = $1 AND xact_start IS NOT NULL";
        if let Err(error) = sqlx::query(evict).bind(writer_name).execute(&self.control).await {
            tracing::warn!(%error, "cannot end an earlier writer's transactions, so its tables may have to wait");
        }
    }

    /// Does nothing if another was quicker.
    pub async fn claim(&self, environment: &str, first: &FirstRun) -> Result<(), Failure> {
        let offsets = serde_json::to_string(&first.offsets).expect("its keys are strings");
        let insert = sqlx::query("INSERT INTO terrace.owners VALUES ($1, $2, $3, $4::jsonb) ON CONFLICT DO NOTHING");
        let insert = insert.bind(&self.schema).bind(environment).bind(&first.tables).bind(offsets);
        insert.execute(&self.control).await.map(drop).map_err(outage)
    }
}
