//! A test's own view of PostgreSQL.

use futures_executor::block_on;
use tokio_postgres::{NoTls, SimpleQueryMessage};

use super::{Site, server_setting};

/// A connection that stays open, for holding a lock or listening.
pub struct Session {
    client: tokio_postgres::Client,
    _runtime: tokio::runtime::Runtime,
}

impl Session {
    fn open(url: &str) -> Result<Self, tokio_postgres::Error> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (client, connection) =
            runtime.block_on(tokio_postgres::connect(&format!("{url}?options=-c%20TimeZone%3DUTC"), NoTls))?;
        runtime.spawn(connection);
        Ok(Self { client, _runtime: runtime })
    }

    /// Each row as its values joined by `|`, with NULL as `∅`.
    pub fn sql(&self, sql: &str) -> Result<Vec<String>, tokio_postgres::Error> {
        let rows = block_on(self.client.simple_query(sql))?.into_iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|at| row.get(at).unwrap_or("∅")).collect::<Vec<_>>().join("|"))
            }
            _ => None,
        });
        Ok(rows.collect())
    }
}

impl Site {
    pub(super) fn create_database(&self) {
        self.administer("CREATE DATABASE {name}").unwrap();
    }

    /// Runs SQL from outside the site's database. `{name}` stands for the site's name.
    pub fn administer(&self, sql: &str) -> Result<Vec<String>, tokio_postgres::Error> {
        Session::open(&server_setting("TERRACE__POSTGRES__URL"))?.sql(&sql.replace("{name}", &self.name))
    }

    pub fn url(&self) -> String {
        format!("{}/{}", server_setting("TERRACE__POSTGRES__URL").rsplit_once('/').unwrap().0, self.name)
    }

    pub fn session(&self) -> Session {
        Session::open(&self.url()).unwrap()
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> Vec<String> {
        self.session().sql(sql).unwrap()
    }

    /// Nothing while the table or the server is not there yet.
    pub fn try_sql(&self, sql: &str) -> Vec<String> {
        Session::open(&self.url()).and_then(|session| session.sql(sql)).unwrap_or_default()
    }
}
