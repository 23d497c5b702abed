//! Connects to PostgreSQL, brings its schemas up to date, and sorts its errors into bad rows, outages and the rest.

use std::str::FromStr;
use std::time::Duration;

use deadpool_postgres::{Hook, HookError, Manager, Pool, PoolError, Runtime, Timeouts};
use secrecy::ExposeSecret;
use sqlx::migrate::MigrateError;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection};
use tokio_postgres::NoTls;
use tokio_postgres::config::SslMode;

use crate::config::{self, Fault};
use crate::failure::Failure;
use crate::store::{StoreError, quoted};

const PATIENCE: Duration = Duration::from_secs(5);
/// Values are read back as text and compared, so their spelling is pinned. Every statement goes through the key's
/// index: a plan that scans costs the table's size for each batch. A locked table must not hold up the others.
const SESSION: &str = "SET TimeZone = 'UTC'; SET DateStyle = 'ISO, YMD'; SET bytea_output = 'hex'; SET extra_float_digits = 1;
    SET default_transaction_isolation = 'read committed'; SET jit = off; SET plan_cache_mode = force_generic_plan; SET work_mem = '64MB';
    SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_seqscan = off; SET enable_bitmapscan = off;
    SET enable_memoize = off; SET enable_material = off; SET lock_timeout = '2s'; SET idle_in_transaction_session_timeout = '60s'";

#[derive(Clone)]
pub struct Database {
    /// For the dimension tables.
    pool: Pool,
    /// For the control tables.
    pub(super) control: sqlx::PgPool,
    pub(super) schema: String,
}

pub fn url(settings: &config::Postgres) -> Result<&str, Fault> {
    let unset =
        || Fault::new("postgres.url", "dimensions need a database").remedy("set it to postgres://user@host/database");
    settings.url.as_ref().map(ExposeSecret::expose_secret).ok_or_else(unset)
}

pub fn check_url(url: &str) -> Result<(), Fault> {
    parse(url).map(drop)
}

/// The parsers' own messages are not passed on, since they may quote the password.
fn parse(url: &str) -> Result<(tokio_postgres::Config, PgConnectOptions), Fault> {
    let parsed = tokio_postgres::Config::from_str(url.trim()).ok().zip(PgConnectOptions::from_str(url.trim()).ok());
    let (mut writer, control) = parsed.ok_or_else(|| {
        Fault::new("url", "this is not a PostgreSQL URL that terrace can read")
            .remedy("write postgres://user:password@host:port/database, with special characters percent-encoded")
    })?;
    if writer.get_ssl_mode() == SslMode::Require {
        return Err(Fault::new("url", "terrace cannot connect to PostgreSQL over TLS")
            .remedy("connect through a local TLS proxy"));
    }
    writer
        .application_name("terrace")
        .connect_timeout(PATIENCE)
        .keepalives_idle(3 * PATIENCE)
        .tcp_user_timeout(6 * PATIENCE);
    Ok((writer, control.application_name("terrace").disable_statement_logging()))
}

impl Database {
    /// Also creates or upgrades the schemas.
    pub async fn open(settings: &config::Postgres) -> Result<Self, Failure> {
        let (writer, control) =
            url(settings).and_then(parse).map_err(|fault| Failure::NeedsPerson(fault.to_string()))?;
        let unreachable = |cause: &dyn std::fmt::Display| {
            Failure::Outage(format!(
                "cannot connect to PostgreSQL at {}:{} (postgres.url): {cause}",
                control.get_host(),
                control.get_port()
            ))
        };
        let connecting = tokio::time::timeout(PATIENCE, control.connect()).await;
        let mut connection = connecting.map_err(|error| unreachable(&error))?.map_err(|error| unreachable(&error))?;
        if connection.server_version_num().is_some_and(|version| version < 150_000) {
            return Err(Failure::NeedsPerson("terrace needs PostgreSQL 15 or later".into()));
        }
        migrate(&mut connection, &settings.schema).await?;
        let _ = connection.close().await;
        let set_up = Hook::async_fn(|client, _| {
            Box::pin(async { client.batch_execute(SESSION).await.map_err(HookError::Backend) })
        });
        let pool =
            Pool::builder(Manager::new(writer, NoTls)).max_size(settings.connections.into()).runtime(Runtime::Tokio1);
        let pool =
            pool.post_create(set_up).create_timeout(Some(2 * PATIENCE)).build().map_err(|error| unreachable(&error))?;
        let control = PgPoolOptions::new()
            .max_connections(1)
            .acquire_timeout(PATIENCE)
            .test_before_acquire(false)
            .after_connect(|connection, _| {
                Box::pin(async { sqlx::raw_sql("SET lock_timeout = '2s'").execute(connection).await.map(drop) })
            })
            .connect_lazy_with(control);
        Ok(Self { pool, control, schema: settings.schema.to_string() })
    }

    /// A connection that no table is waiting for.
    pub(super) async fn spare_client(&self) -> Option<deadpool_postgres::Client> {
        self.pool.timeout_get(&Timeouts { wait: Some(Duration::ZERO), ..self.pool.timeouts() }).await.ok()
    }

    pub(super) async fn client(&self) -> Result<deadpool_postgres::Client, Failure> {
        self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) => Failure::Outage(said(&error)),
            other => Failure::Outage(format!("PostgreSQL: {other}")),
        })
    }
}

async fn migrate(connection: &mut sqlx::PgConnection, schema: &str) -> Result<(), Failure> {
    let mut migrator = sqlx::migrate!("migrations/postgres");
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

pub(super) fn outage(error: sqlx::Error) -> Failure {
    Failure::Outage(format!("PostgreSQL: {error}"))
}

/// Without the detail, which quotes rows.
fn said(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(refused), _) => format!("PostgreSQL: {} (SQLSTATE {})", refused.message(), refused.code().code()),
        (None, Some(cause)) => format!("PostgreSQL: {error}: {cause}"),
        (None, None) => format!("PostgreSQL: {error}"),
    }
}

impl From<tokio_postgres::Error> for StoreError {
    /// Only errors that are known to be about values blame a row. Whatever is not recognised is waited out.
    fn from(error: tokio_postgres::Error) -> Self {
        let code = error.code().map_or("", |code| code.code());
        match code.get(..2) {
            // Cardinality, data exceptions, constraints, and a value too large for its index.
            Some("21" | "22" | "23") => Self::BadRow(said(&error)),
            _ if matches!(code, "P0001" | "54000") && !said(&error).contains("wraparound") => {
                Self::BadRow(said(&error))
            }
            // The text search types call bad input a syntax error.
            _ if code == "42601"
                && error.as_db_error().is_some_and(|refused| refused.message().starts_with("syntax error in ts")) =>
            {
                Self::BadRow(said(&error))
            }
            _ => Failure::Outage(said(&error)).into(),
        }
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Outage(said(&error))
    }
}
