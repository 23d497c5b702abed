//! `terrace check`: would the daemon run, and as well as it could? Only errors fail it.

use std::io::Write;

use super::report::{Level, Report};
use super::{database, topics};
use crate::cli::printable;
use crate::config::{Layers, Settings};
use crate::error::Error;
use crate::postgres::Address;

#[derive(clap::Args)]
pub struct Options {
    /// Also ask Kafka and PostgreSQL. No record, topic or table is written
    #[arg(long)]
    servers: bool,
    /// Print an object with the findings
    #[arg(long)]
    json: bool,
}

pub async fn run(options: &Options, layers: &Layers, settings: &Settings) -> Result<String, Error> {
    settings.check_access()?;
    layers.check_apart(settings)?;
    crate::fill_files::read(settings)?;
    let mut report = Report::default();
    offline(settings, &mut report)?;
    if options.servers {
        let mut fact_topics = Vec::new();
        if settings.postgres.url.is_some() {
            let outcome = database::check(settings, &mut report).await.map(|topics| fact_topics = topics);
            report.conclude("postgres", outcome);
        }
        let outcome = topics::check(settings, fact_topics, &mut report);
        report.conclude("kafka", outcome);
    }
    let said = if options.json { format!("{:#}\n", serde_json::json!(report)) } else { report.text() };
    let Some(failure) = report.failure() else { return Ok(said) };
    let _ = std::io::stdout().write_all(printable(&said).as_bytes());
    Err(failure.into())
}

fn offline(settings: &Settings, report: &mut Report) -> Result<(), Error> {
    let (logs, facts) = (settings.logs.outputs().count(), settings.facts.outputs().count());
    let tables = settings.dimensions.rules()?.len();
    report.note(Level::Ok, "config", format!("{logs} topics from logs, {facts} facts, {tables} dimension tables"));
    let (kafka, postgres) = (&settings.kafka, &settings.postgres);
    let is = |name, values: &[&str]| {
        kafka.properties.get(name).is_some_and(|value| values.contains(&&*value.to_lowercase()))
    };
    let is_plain = kafka.sasl.as_ref().is_some_and(|sasl| sasl.mechanism.eq_ignore_ascii_case("plain"));
    let is_plain_by_hand = is("security.protocol", &["sasl_plaintext"])
        && (is("sasl.mechanism", &["plain"]) || is("sasl.mechanisms", &["plain"]));
    for (applies, subject, message) in [
        (postgres.url.is_none(), "postgres.url", "it is not set, so terrace runs only with --only logs,facts"),
        (
            is_plain && !kafka.uses_tls() || is_plain_by_hand,
            "kafka.sasl",
            "PLAIN without TLS sends the password in the clear",
        ),
        (
            is("enable.ssl.certificate.verification", &["false", "f", "0"])
                || is("ssl.endpoint.identification.algorithm", &["none"]),
            "kafka.properties",
            "the brokers' certificates are not verified in full, so another host could pose as one",
        ),
        (
            Address::of(postgres).is_ok_and(|address| address.tls.is_none() && !address.is_local),
            "postgres.tls",
            "it is off, so rows cross the network in the clear",
        ),
        (
            !settings.admin.listen.ip().is_loopback(),
            "admin.listen",
            "it is open to other hosts, and asks for no password",
        ),
    ] {
        if applies {
            report.note(Level::Warning, subject, message);
        }
    }
    Ok(())
}
