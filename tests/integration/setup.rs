//! `check`, `config`, and the files that are shipped for installing.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Ran, Site, server_file};

fn shipped(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy").join(path)
}

#[track_caller]
fn assert_bad_config(site: &Site, arguments: &str, cause: &str) {
    let Ran { code, said } = site.spawn(arguments).wait();
    assert!(code == Some(78) && said.contains(cause) && !said.contains("hunter2"), "{cause}: {code:?}: {said}");
}

#[test]
fn config_gives_each_values_origin_and_no_secret() {
    let site = Site::new(
        "postgres.url = 'postgres://u:hunter2@db.example/d?password=hunter2'\nkafka.sasl.mechanism = 'PLAIN'\n\
         kafka.sasl.username = 'u'\nkafka.sasl.password = 'hunter2'\n\
         [kafka.properties]\n'ssl.key.password' = 'hunter2'\nlinger.ms = 7",
    );
    site.write_credential("postgres.password", "\u{feff}hunter2\r\n");
    let (text, json) = (site.run("config"), site.run("config --json"));
    assert!(!text.contains("hunter2") && !json.contains("hunter2"), "{text}");
    let (entries, file): (Vec<Value>, _) = (serde_json::from_str(&json).unwrap(), site.path("development.toml"));
    for (key, value, origin) in [
        ("app_id", json!("terrace"), json!("the defaults")),
        ("logs.routes.page.topic", json!("dwd_traffic_page_log"), json!("the preset")),
        ("kafka.properties.linger.ms", json!(7), json!(file)),
        ("postgres.url", json!("postgres://u@db.example:5432/d"), json!(file)),
        ("postgres.password", json!("********"), json!("the credential postgres.password")),
        ("commit_interval", json!("50ms"), json!("the variable TERRACE__COMMIT_INTERVAL")),
    ] {
        assert!(entries.contains(&json!({ "key": key, "value": value, "origin": origin })), "{key}: {text}");
    }
    assert_eq!(site.run("config kafka.sasl").lines().count(), 3);
    assert_eq!(site.spawn("config kafak").wait().code, Some(64));
    // What it prints is a config that means the same.
    let values =
        |text: String| text.lines().map(|line| line.rsplit_once(" # ").unwrap().0.to_owned()).collect::<Vec<_>>();
    site.configure(&text);
    assert_eq!(values(site.run("config")), values(text));
}

#[test]
fn check_refuses_what_could_not_run_or_would_break_the_guarantee() {
    let site = Site::new("");
    let [certificate, key] = ["tls/client.pem", "tls/stranger.key"].map(server_file);
    for (config, cause) in [
        ("kafka.properties.'isolation.level' = 'read_uncommitted'", "isolation.level cannot be passed on"),
        ("kafka.properties.enable.idempotence = false", "enable.idempotence cannot be passed on"),
        ("kafka.properties.'topic.acks' = 1", "topic.acks cannot be passed on"),
        ("kafka.properties.'lingre.ms' = 1", "No such configuration property"),
        ("kafka.properties.retries = 0", "`retries` must be set >= 1"),
        ("kafka.properties.'sasl.jaas.config' = 'password=hunter2'", "JAAS"),
        ("kafka.tls.enabled = true\nkafka.properties.'security.protocol' = 'plaintext'", "already set"),
        ("kafka.brokers = 'sasl_ssl://u:hunter2@h:1'", "host:port"),
        ("kafka.sasl = { mechanism = 'PLAIN', username = 'u' }", "the credential kafka.sasl.password"),
        ("kafka.sasl = { mechanism = 'GSSAPI', username = 'u' }", "SCRAM-SHA-256"),
        ("kafka.tls.ca_file = 'absent.pem'", "there is no file absent.pem"),
        ("kafka.tls.ca_file = 'development.toml'", "kafka.tls.ca_file"),
        (&format!("kafka.tls = {{ cert_file = '{certificate}', key_file = '{key}' }}"), "kafka.tls.key_file"),
        (&format!("postgres.tls = {{ cert_file = '{certificate}', key_file = '{key}' }}"), "postgres.tls.key_file"),
        ("postgres.tls.ca_file = 'development.toml'", "holds no certificate"),
        ("postgres.url = 'postgres://u:x@hunter2@h/d'", "percent-encoded"),
        ("postgres.url = 'postgres://u:hunter2@h/d?sslmode=prefer'", "never falls back"),
    ] {
        site.configure(config);
        assert_bad_config(&site, "check", cause);
    }
    site.configure("");
    site.write_credential("postgres.pasword", "hunter2");
    assert_bad_config(&site, "check", "in the credential postgres.pasword");
}

#[test]
fn a_passed_on_setting_wins_over_terraces_tuning() {
    let site = Site::new("kafka.properties = { 'socket.timeout.ms' = 7000, debug = 'conf' }");
    let said =
        site.launch(site.command("mock --kafka --logs 1 --changes 1").env("TERRACE_LOG", "terrace=debug")).wait().said;
    assert!(said.contains("socket.timeout.ms = 7000") && !said.contains("socket.timeout.ms = 5000"), "{said}");
}

#[test]
fn the_example_environments_are_valid_and_a_copy_of_one_is_refused() {
    let site = Site::new("");
    let check = |name: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_terrace"));
        command.env_clear().env("TERRACE_CONFIG_DIR", site.path("")).args(["check", "--env", name]);
        if name != "development" {
            command.env("TERRACE__KAFKA__SASL__PASSWORD", "hunter2");
        }
        site.launch(&mut command).wait()
    };
    let names = ["development", "staging", "production"];
    let files = names.map(|name| std::fs::read_to_string(shipped(&format!("environments/{name}.toml"))).unwrap());
    names.iter().zip(&files).for_each(|(name, text)| std::fs::write(site.path(&format!("{name}.toml")), text).unwrap());
    for name in names {
        let Ran { code, said } = check(name);
        assert!(code == Some(0) && !said.contains("warning"), "{name}: {said}");
    }
    for (copy, cause) in [
        (files[2].clone(), "production.toml has the same brokers, output.prefix and app_id"),
        (files[2].replace("prefix = \"\"", "prefix = \"trial_\""), "production.toml has the same database and schema"),
    ] {
        std::fs::write(site.path("trial.toml"), copy).unwrap();
        let Ran { code, said } = check("trial");
        assert!(code == Some(78) && said.contains(cause), "{said}");
    }
}

#[test]
fn check_finds_weak_producers_and_unfit_tables_and_changes_nothing() {
    let site = Site::new("");
    site.create_topic(&site.logs, 1, &[("cleanup.policy", "compact")]);
    site.create_topic(&site.changes, 1, &[]);
    site.produce(
        &site.changes,
        [
            r#"{"database":"d","table":"a","type":"insert","ts":1,"xid":1,"commit":true,"data":{"id":1,"x":1,"y":1}}"#,
            r#"{"database":"d","table":"a","type":"update","ts":2,"xid":2,"commit":true,"data":{"id":1,"x":2},"old":{"x":1}}"#,
            r#"{"before":null,"after":{"id":1},"op":"u","source":{"db":"d","table":"b","ts_ms":1000,"lsn":7}}"#,
            "\0\0\0\0\u{1}avro",
        ]
        .map(|change| (0, change)),
    );
    let report: Value = serde_json::from_str(&site.run("check --servers --json")).unwrap();
    for warning in [
        "a: changes carry no log position",
        "a: updates carry fewer columns",
        "b: updates carry no old values",
        "JsonConverter",
        "compacted",
        "one replica",
    ] {
        let is_it = |finding: &&Value| finding["message"].as_str().unwrap().contains(warning);
        let level = report["findings"].as_array().unwrap().iter().find(is_it).map(|finding| &finding["level"]);
        assert_eq!(level, Some(&json!("warning")), "{warning}: {report:#}");
    }
    assert_eq!(site.sql("SELECT count(*) FROM pg_namespace WHERE nspname IN ('terrace', 'dim')"), ["0"]);

    site.run("migrate");
    site.sql(
        "CREATE TABLE dim.dim_base_region (id bigint); INSERT INTO terrace.table_process VALUES ('t', 'dim_t', 'x')",
    );
    let Ran { code, said } = site.spawn("check --servers").wait();
    assert_eq!(code, Some(78), "{said}");
    for finding in ["error    tables: ", "for dim_t is refused", "topics: 2 of "] {
        assert!(said.contains(finding), "{finding}: {said}");
    }
}

#[test]
fn systemd_accepts_the_unit_and_rates_it_safe() {
    let folder = tempfile::tempdir().unwrap();
    let unit = folder.path().join("terrace@production.service");
    // systemd-analyze wants the program to be where the unit says.
    let text = std::fs::read_to_string(shipped("terrace@.service")).unwrap();
    std::fs::write(&unit, text.replace("/usr/bin/terrace", env!("CARGO_BIN_EXE_terrace"))).unwrap();
    for arguments in [&["verify", "--man=no"][..], &["security", "--offline=true", "--threshold=20"]] {
        let ran = Command::new("systemd-analyze").args(arguments).arg(&unit).output().unwrap();
        let complaints = String::from_utf8_lossy(&ran.stderr);
        assert!(ran.status.success() && !complaints.contains("terrace"), "{ran:?}");
    }
}

#[test]
fn a_verb_neither_upgrades_the_schema_nor_takes_bad_config_for_an_outage() {
    let site = Site::new("");
    site.run("migrate");
    site.sql("DELETE FROM terrace._migrations WHERE version > 1");
    assert_bad_config(&site, "rules", "older release");
    site.configure("kafka.sasl = { mechanism = 'PLAIN', username = 'terrace' }");
    assert_bad_config(&site, "tap topic_log", "kafka.sasl.password");
}
