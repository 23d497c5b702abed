//! Creates the schemas, and brings the control tables up to date.

use sqlx::migrate::{MigrateError, Migrator};

use super::errors::outage;
use crate::failure::Failure;
use crate::store::quoted;

fn migrator() -> Migrator {
    sqlx::migrate!("migrations/postgres")
}

/// Whether the control tables are those of an older release.
pub async fn is_behind(connection: &mut sqlx::PgConnection) -> bool {
    let applied = sqlx::query_scalar("SELECT max(version) FROM terrace._migrations");
    let applied: Option<i64> = applied.fetch_one(connection).await.unwrap_or(None);
    applied.is_some_and(|applied| migrator().iter().any(|migration| migration.version > applied))
}

pub async fn migrate(connection: &mut sqlx::PgConnection, schema: &str) -> Result<(), Failure> {
    // An instance that freezes or vanishes here would keep the migrations' lock from all others.
    let impatience = "SET idle_session_timeout = '5s'; SET idle_in_transaction_session_timeout = '5s'";
    sqlx::raw_sql(impatience).execute(&mut *connection).await.map_err(outage)?;
    let mut migrator = migrator();
    migrator.dangerous_set_table_name("terrace._migrations");
    for schema in ["terrace", schema] {
        // Even with IF NOT EXISTS, creating a schema needs a right that the role may not have.
        let exists = sqlx::query_scalar("SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)").bind(schema);
        if !exists.fetch_one(&mut *connection).await.map_err(outage)? {
            migrator.create_schema(quoted(schema));
        }
    }
    migrator.run_direct(None, connection, false).await.map_err(|error| match error {
        MigrateError::VersionMissing(version) => Failure::NeedsPerson(format!(
            "the schema terrace has migration {version}, from a newer release; run that release"
        )),
        MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => outage(error),
        other => Failure::NeedsPerson(format!("cannot upgrade the schema terrace: {other}")),
    })
}
