//! Tells, without changing anything, whether the role, the server and the tables could serve the dimensions.

use super::{Database, catalogue};
use crate::dimensions::Rule;
use crate::failure::Failure;

/// What the role lacks, each as the statement that would give it.
const MISSING: &str = "
    SELECT CASE WHEN n.oid IS NULL THEN format('CREATE SCHEMA %I AUTHORIZATION %I', name, current_user)
        ELSE format('GRANT USAGE, CREATE ON SCHEMA %I TO %I', name, current_user) END
    FROM unnest(ARRAY['terrace', $1]) AS name LEFT JOIN pg_namespace n ON nspname = name
    WHERE NOT CASE WHEN n.oid IS NULL THEN has_database_privilege(current_database(), 'CREATE')
        ELSE has_schema_privilege(n.oid, 'USAGE') AND has_schema_privilege(n.oid, 'CREATE') END
    UNION ALL
    SELECT format('ALTER TABLE %I.%I OWNER TO %I', nspname, relname, current_user)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND (nspname = 'terrace' OR nspname = $1 AND relname = ANY ($2))
        AND NOT pg_has_role(relowner, 'USAGE')";

impl Database {
    pub async fn missing_grants(&self, tables: &[&str]) -> Result<Vec<String>, Failure> {
        let rows = self.client().await?.query(MISSING, &[&self.schema, &tables]).await?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }

    /// The value of an SQL expression.
    pub async fn show(&self, expression: &'static str) -> Result<String, Failure> {
        Ok(self.client().await?.query_one(&format!("SELECT ({expression})::text"), &[]).await?.get(0))
    }

    pub async fn is(&self, condition: &'static str) -> Result<bool, Failure> {
        Ok(self.show(condition).await? == "true")
    }

    /// Whether a rule's table can serve it. `None` while there is no table.
    pub async fn suits(&self, rule: &Rule) -> Result<Option<Result<(), String>>, Failure> {
        let (mut client, name) = (self.client().await?, self.qualified(&rule.target));
        Ok(catalogue::shape(&client.transaction().await?, &name).await?.map(|shape| shape.check(rule)))
    }
}
