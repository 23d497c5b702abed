//! Connects to PostgreSQL, with a pool for the dimension tables and a connection for the control tables.

use std::time::Duration;

use deadpool_postgres::{Hook, HookError, Manager, Pool, PoolError, Runtime, Timeouts};
use secrecy::ExposeSecret;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection};

use super::Address;
use super::errors::said;
use super::migrate::{is_behind, migrate};
use crate::config::{self, Fault};
use crate::failure::Failure;
use crate::store::quoted;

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

/// A first connection, and what more can be made from.
struct Opened {
    connection: sqlx::PgConnection,
    control: PgConnectOptions,
    manager: Manager,
}

async fn connect(settings: &config::Postgres, writer_name: &str) -> Result<Opened, Failure> {
    let said = |fault: Fault| format!("{}: {fault}", fault.key);
    let address =
        url(settings).and_then(|_| Address::of(settings)).map_err(|fault| Failure::NeedsPerson(said(fault)))?;
    // A file may be in the middle of its renewal.
    let connector = address.connector().map_err(|fault| Failure::Outage(said(fault.under("postgres"))))?;
    let control = address.control().application_name("terrace").disable_statement_logging();
    let connecting = tokio::time::timeout(PATIENCE, control.connect()).await;
    let connected = connecting.map_or(Err("it does not answer".into()), |connected| connected.map_err(refusal));
    let Address { mut writer, host, port, .. } = address;
    let connection = connected.map_err(|cause| {
        Failure::Outage(format!("cannot connect to PostgreSQL at {host}:{port} (postgres.url): {cause}"))
    })?;
    if connection.server_version_num().is_some_and(|version| version < 150_000) {
        return Err(Failure::NeedsPerson("terrace needs PostgreSQL 15 or later".into()));
    }
    writer
        .application_name(writer_name)
        .connect_timeout(PATIENCE)
        .keepalives_idle(3 * PATIENCE)
        .tcp_user_timeout(6 * PATIENCE);
    Ok(Opened { connection, control, manager: Manager::new(writer, connector) })
}

fn refusal(error: sqlx::Error) -> String {
    let (said, remedy) = match &error {
        sqlx::Error::Database(refused) if refused.code().as_deref() == Some("28P01") => {
            (refused.message().into(), "correct postgres.password")
        }
        sqlx::Error::Database(refused) => return refused.message().into(),
        sqlx::Error::Tls(cause) if cause.to_string().contains("does not support TLS") => {
            ("it offers no TLS".into(), "turn that on, or set postgres.tls.enabled = false")
        }
        sqlx::Error::Io(cause) if cause.to_string().contains("invalid peer certificate") => {
            (cause.to_string(), "it must be for the URL's host, and from an authority in postgres.tls.ca_file")
        }
        sqlx::Error::Io(cause) if cause.to_string().contains("fatal alert") => {
            (cause.to_string(), "correct postgres.tls.cert_file")
        }
        sqlx::Error::Io(cause) => return cause.to_string(),
        other => return other.to_string(),
    };
    format!("{said}; {remedy}")
}

impl Database {
    /// Also creates or upgrades the schemas.
    pub async fn open(settings: &config::Postgres) -> Result<Self, Failure> {
        Self::open_named(settings, "terrace").await
    }

    /// The sessions that write tables go by `writer_name`.
    pub async fn open_named(settings: &config::Postgres, writer_name: &str) -> Result<Self, Failure> {
        let mut opened = connect(settings, writer_name).await?;
        migrate(&mut opened.connection, &settings.schema).await?;
        Self::with_pools(opened, settings).await
    }

    /// For commands beside a daemon, whose release an upgrade of the schemas would shut out.
    pub async fn open_beside_daemon(settings: &config::Postgres) -> Result<Self, Failure> {
        let mut opened = connect(settings, "terrace").await?;
        if is_behind(&mut opened.connection).await {
            let cause = "the schema terrace is of an older release; upgrade the daemon first, or run `terrace migrate`";
            return Err(Failure::NeedsPerson(cause.into()));
        }
        migrate(&mut opened.connection, &settings.schema).await?;
        Self::with_pools(opened, settings).await
    }

    /// Changes nothing, so the schemas may be missing.
    pub async fn open_as_is(settings: &config::Postgres) -> Result<Self, Failure> {
        Self::with_pools(connect(settings, "terrace").await?, settings).await
    }

    async fn with_pools(
        Opened { connection, control, manager }: Opened,
        settings: &config::Postgres,
    ) -> Result<Self, Failure> {
        let _ = connection.close().await;
        let set_up = Hook::async_fn(|client, _| {
            Box::pin(async { client.batch_execute(SESSION).await.map_err(HookError::Backend) })
        });
        let pool = Pool::builder(manager).max_size(settings.connections.into()).runtime(Runtime::Tokio1);
        let pool = pool.post_create(set_up).create_timeout(Some(2 * PATIENCE)).build().expect("it has a runtime");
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

    /// A table of the dimensions' schema, as SQL.
    pub(super) fn qualified(&self, table: &str) -> String {
        format!("{}.{}", quoted(&self.schema), quoted(table))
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
