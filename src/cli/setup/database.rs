//! Checks PostgreSQL: the role's rights, the rules that are kept there, and the tables that exist.

use super::report::{Level, Report};
use crate::config::Settings;
use crate::facts::Facts;
use crate::failure::Failure;
use crate::pipeline::Pipeline;
use crate::postgres::{Address, Database};

/// Returns the topics that the facts write once the database's rules are added.
pub async fn check(settings: &Settings, report: &mut Report) -> Result<Vec<String>, Failure> {
    let misconfigured = |fault: crate::config::Fault| Failure::NeedsPerson(format!("{}: {fault}", fault.key));
    let address = Address::of(&settings.postgres).map_err(misconfigured)?;
    let database = Database::open_as_is(&settings.postgres).await?;
    let version = database.show("split_part(current_setting('server_version'), ' ', 1)").await?;
    let way = if database.is("(SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid())").await? {
        "over verified TLS"
    } else {
        "without TLS"
    };
    report.note(Level::Ok, "postgres", format!("version {version} at {address}, {way}"));
    for (test, level, message) in [
        ("current_setting('transaction_read_only')::boolean", Level::Error, "it is read-only; connect to the primary"),
        (
            "current_setting('server_encoding') <> 'UTF8'",
            Level::Warning,
            "its encoding is not UTF8, so it may refuse or mangle text",
        ),
        (
            "NOT current_setting('fsync')::boolean",
            Level::Warning,
            "fsync is off, so a power cut can corrupt the tables",
        ),
    ] {
        if database.is(test).await? {
            report.note(level, "postgres", message);
        }
    }

    let has_rules = "EXISTS (SELECT FROM pg_tables WHERE schemaname = 'terrace' AND tablename = 'table_process_dwd')";
    let is_migrated = database.missing_grants(&[]).await?.is_empty() && database.is(has_rules).await?;
    let (rows, fact_rows) = if is_migrated {
        (database.dimension_rules().await?, database.fact_rules().await?)
    } else {
        Default::default()
    };
    let book = settings.dimensions.with_rows(&rows);
    let facts = Facts::with(settings, &fact_rows, Default::default()).map_err(misconfigured)?;
    for (table, cause) in &book.broken {
        report.note(Level::Error, "rules", format!("the row of terrace.table_process for {table} is refused: {cause}"));
    }
    for row in facts.refused_rows() {
        let (topic, cause) = (&row.topic, &row.cause);
        report.note(
            Level::Error,
            "rules",
            format!("the row of terrace.table_process_dwd for {topic} is refused: {cause}"),
        );
    }

    let missing = database.missing_grants(&book.rules.keys().map(String::as_str).collect::<Vec<_>>()).await?;
    for grant in &missing {
        report.note(Level::Error, "grants", format!("an administrator must run: {grant}"));
    }
    if missing.is_empty() {
        report.note(
            Level::Ok,
            "grants",
            format!("the role can keep the schemas terrace and {}", settings.postgres.schema),
        );
        let (mut fitting, mut new) = (0, 0);
        for rule in book.rules.values() {
            match database.suits(rule).await? {
                Some(Ok(())) => fitting += 1,
                Some(Err(cause)) => report.note(Level::Error, "tables", cause),
                None => new += 1,
            }
        }
        report.note(Level::Ok, "tables", format!("{fitting} suit their rules, and {new} will be created"));
    }
    Ok(facts.topics(settings))
}
