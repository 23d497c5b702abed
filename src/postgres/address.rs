//! Reads `postgres.url`, its password and its TLS settings once, and gives both drivers the same reading.
//!
//! There are two modes: no TLS, and TLS with certificate and name verified. The drivers' own `prefer` falls back to
//! plain text in silence, and their `require` means two different things.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;

use percent_encoding::percent_decode_str;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use secrecy::ExposeSecret;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::config::{self, Fault, Tls};

/// Shown without its password. The keys of its faults are within `[postgres]`.
pub struct Address {
    pub(super) writer: tokio_postgres::Config,
    /// A name, or the folder of a socket.
    pub host: String,
    pub port: u16,
    pub is_local: bool,
    pub tls: Option<Tls>,
}

fn bad_url(message: &str, remedy: &str) -> Fault {
    Fault::new("url", message).remedy(remedy)
}

/// The parser's own message is not passed on, since it may quote the password.
fn unreadable() -> Fault {
    bad_url(
        "this is not a PostgreSQL URL that terrace can read",
        "write postgres://user@host:port/database, with one host, and with special characters percent-encoded",
    )
}

/// Moves what the URL says of TLS into `tls`, unless that says it already, and returns the rest.
fn take_tls(url: &str, tls: &mut Tls) -> Result<String, Fault> {
    let after_password = url.find('@').unwrap_or(0);
    let Some(mark) = url[after_password..].find('?').map(|mark| after_password + mark) else { return Ok(url.into()) };
    let mut kept = Vec::new();
    for parameter in url[mark + 1..].split('&').filter(|parameter| !parameter.is_empty()) {
        let (name, value) = parameter.split_once('=').ok_or_else(unreadable)?;
        let value = percent_decode_str(value).decode_utf8_lossy();
        match (&*percent_decode_str(name).decode_utf8_lossy(), &*value) {
            ("sslmode", mode @ ("disable" | "require" | "verify-ca" | "verify-full")) => {
                if tls.enabled.replace(mode != "disable") == Some(mode == "disable") {
                    return Err(bad_url("its sslmode contradicts postgres.tls.enabled", "remove one of them"));
                }
            }
            ("sslmode", _) => {
                return Err(bad_url(
                    "terrace never falls back from TLS to plain text",
                    "use sslmode=verify-full or sslmode=disable",
                ));
            }
            ("sslrootcert", "system") => drop(tls.enabled.get_or_insert(true)),
            ("sslrootcert", path) => drop(tls.ca_file.get_or_insert(path.into())),
            ("sslcert", path) => drop(tls.cert_file.get_or_insert(path.into())),
            ("sslkey", path) => drop(tls.key_file.get_or_insert(path.into())),
            ("channel_binding", "require") | ("sslnegotiation", "direct") => {
                return Err(bad_url(
                    &format!("terrace cannot honour {parameter}"),
                    "use sslmode=verify-full in its place",
                ));
            }
            _ => kept.push(parameter),
        }
    }
    Ok(format!("{}?{}", &url[..mark], kept.join("&")))
}

impl Address {
    pub fn of(settings: &config::Postgres) -> Result<Self, Fault> {
        let url = settings.url.as_ref().ok_or_else(unreadable)?;
        let mut address = Self::parse(url.expose_secret(), settings.tls.clone())?;
        if let Some(password) = &settings.password {
            address.writer.password(password.expose_secret());
        }
        Ok(address)
    }

    pub fn parse(url: &str, mut tls: Tls) -> Result<Self, Fault> {
        // With a second `@`, or one in the query, part of a password would be shown as the host.
        let rest =
            url.trim().split_once("://").filter(|(scheme, _)| scheme.starts_with("postgres")).ok_or_else(unreadable)?.1;
        if rest.split_once('@').is_some_and(|(before, after)| before.contains('/') || after.contains('@')) {
            return Err(unreadable());
        }
        let mut writer: tokio_postgres::Config = take_tls(url.trim(), &mut tls)?.parse().map_err(|_| unreadable())?;
        // A query that lacks its `?` would be shown as the database.
        if writer.get_dbname().is_some_and(|name| name.contains('=')) {
            return Err(unreadable());
        }
        let (host, is_local) = match writer.get_hosts() {
            [Host::Tcp(name)] => {
                let ip = writer.get_hostaddrs().first().copied().or(name.parse::<IpAddr>().ok());
                (name.clone(), ip.map_or(name.eq_ignore_ascii_case("localhost"), |ip| ip.is_loopback()))
            }
            [Host::Unix(folder)] => (folder.display().to_string(), true),
            _ => return Err(unreadable()),
        };
        let uses_tls = tls.enabled.unwrap_or(!is_local || tls.files().next().is_some());
        writer.ssl_mode(if uses_tls { SslMode::Require } else { SslMode::Disable });
        let port = writer.get_ports().first().copied().unwrap_or(5432);
        Ok(Self { writer, host, port, is_local, tls: uses_tls.then_some(tls) })
    }

    pub fn database(&self) -> &str {
        self.writer.get_dbname().or(self.writer.get_user()).unwrap_or_default()
    }

    pub(super) fn control(&self) -> PgConnectOptions {
        let writer = &self.writer;
        // Whatever is not set here, this driver alone would take from PG variables.
        let mut options = PgConnectOptions::new_without_pgpass()
            .port(self.port)
            .password(&String::from_utf8_lossy(writer.get_password().unwrap_or_default()))
            .ssl_mode(if self.tls.is_some() { PgSslMode::VerifyFull } else { PgSslMode::Disable });
        options = if self.host.starts_with('/') { options.socket(&self.host) } else { options.host(&self.host) };
        options = writer.get_hostaddrs().iter().copied().fold(options, PgConnectOptions::hostaddr);
        options = writer.get_user().into_iter().fold(options, PgConnectOptions::username);
        options =
            Some(self.database()).filter(|name| !name.is_empty()).into_iter().fold(options, PgConnectOptions::database);
        let given = writer.get_options().unwrap_or_default().split_whitespace();
        let given: Vec<_> = given
            .filter_map(|option| option.trim_start_matches("-c").trim_start_matches("--").split_once('='))
            .collect();
        if !given.is_empty() {
            options = options.options(given);
        }
        let tls = self.tls.clone().unwrap_or_default();
        options = tls.ca_file.into_iter().fold(options, PgConnectOptions::ssl_root_cert);
        options = tls.cert_file.into_iter().fold(options, PgConnectOptions::ssl_client_cert);
        tls.key_file.into_iter().fold(options, PgConnectOptions::ssl_client_key)
    }

    /// Reads the files. It trusts what sqlx does: the system's authorities, and those of `ca_file`.
    pub fn connector(&self) -> Result<MakeRustlsConnect, Fault> {
        let (tls, mut roots) = (self.tls.clone().unwrap_or_default(), rustls::RootCertStore::empty());
        tls.check_pair()?;
        if self.tls.is_some() {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        if let Some(path) = &tls.ca_file {
            for authority in certificates("tls.ca_file", path)? {
                roots.add(authority).map_err(unusable("tls.ca_file", path))?;
            }
        }
        #[allow(deprecated, reason = "sqlx is built with this provider, and a second would be a second TLS library")]
        let builder = rustls::ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().expect("ring has the default versions");
        let builder = builder.with_root_certificates(roots);
        let Some((certificate, key)) = tls.cert_file.zip(tls.key_file) else {
            return Ok(MakeRustlsConnect::new(builder.with_no_client_auth()));
        };
        let pem = std::fs::read(&key).map_err(unusable("tls.key_file", &key))?;
        // The parser's message may quote a line of the key.
        let secret = PrivateKeyDer::from_pem_slice(&pem).map_err(|_| "it holds no unencrypted private key as PEM");
        let secret = secret.map_err(unusable("tls.key_file", &key))?;
        let config = builder.with_client_auth_cert(certificates("tls.cert_file", &certificate)?, secret);
        config.map(MakeRustlsConnect::new).map_err(unusable("tls.key_file", &key))
    }
}

fn unusable<E: fmt::Display>(key: &str, path: &Path) -> impl FnOnce(E) -> Fault {
    move |error| Fault::new(key, format!("cannot use {}: {error}", path.display()))
}

fn certificates(key: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, Fault> {
    let pem = std::fs::read(path).map_err(unusable(key, path))?;
    let found = CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>().ok();
    found.filter(|found| !found.is_empty()).ok_or("it holds no certificate as PEM").map_err(unusable(key, path))
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let user = self.writer.get_user().map(|user| format!("{user}@")).unwrap_or_default();
        write!(formatter, "postgres://{user}{}:{}/{}", self.host, self.port, self.database())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_drivers_verify_or_neither_uses_tls() {
        for (url, is_verified) in [
            ("postgres://u@db.example/d", true),
            ("postgres://u@db.example/d?sslmode=disable", false),
            ("postgres://u:p?w@127.0.0.1/d", false),
            ("postgres://u@[::1]:5433/d?application_name=x", false),
            ("postgres://u@%2Frun%2Fpostgresql/d", false),
            ("postgresql://u@localhost/d?sslmode=require", true),
            ("postgres://u@localhost/d?sslrootcert=%2Fca.pem&connect_timeout=3", true),
        ] {
            let address = Address::parse(url, Tls::default()).unwrap();
            let modes = (address.writer.get_ssl_mode(), address.control().get_ssl_mode());
            match modes {
                (SslMode::Require, PgSslMode::VerifyFull) if is_verified => {}
                (SslMode::Disable, PgSslMode::Disable) if !is_verified => {}
                _ => panic!("{url}: {modes:?}"),
            }
        }
    }

    #[test]
    fn a_url_that_could_weaken_tls_is_refused() {
        for query in ["sslmode=prefer", "sslmode=allow", "sslmode=disable", "channel_binding=require"] {
            let tls = Tls { enabled: Some(true), ..Tls::default() };
            assert!(Address::parse(&format!("postgres://u@h/d?{query}"), tls).is_err(), "{query}");
        }
    }
}
