//! Each way of being let in, with no more rights than docs/security.md lists, and what a refusal looks like.

use crate::harness::Resource::{Group, Topic, TransactionalId};
use crate::harness::Right::{Create, DescribeConfigs, Read, Write};
use crate::harness::{Ran, Site, eventually, server_file, server_port};

const START: &str = r#"{"common":{"mid":"a","is_new":"1"},"start":{},"ts":1718380800000}"#;
const REGION: &str = r#"{"database":"gmall","table":"base_region","type":"insert","ts":1718380800,"data":{"id":1,"region_name":"north"}}"#;

fn brokers(listener: &str) -> String {
    format!("kafka.brokers = '127.0.0.1:{}'\n", server_port(&format!("kafka/{listener}.port")))
}

fn trusting(server: &str, authority: &str) -> String {
    format!("{server}.tls.ca_file = '{}'\n", server_file(&format!("tls/{authority}.pem")))
}

fn showing(server: &str, name: &str) -> String {
    let file = server_file(&format!("tls/{name}"));
    format!("{server}.tls.cert_file = '{file}.pem'\n{server}.tls.key_file = '{file}.key'\n")
}

fn sasl(mechanism: &str) -> String {
    format!("kafka.sasl = {{ mechanism = '{mechanism}', username = 'terrace' }}\n")
}

fn site_with_input(site: Site) -> Site {
    for (topic, record) in [(&site.logs, START), (&site.changes, REGION)] {
        site.create_topic(topic, 1, &[]);
        site.produce(topic, [(0, record)]);
    }
    site.write_credential("kafka.sasl.password", "kafka-secret\r\n");
    site
}

fn allow_the_least(site: &Site) {
    let (outputs, own) = (site.output("dw"), site.output("terrace."));
    for prefix in [&outputs, &site.output("terrace_dead_letters"), &own] {
        [Write, DescribeConfigs, Create].into_iter().for_each(|right| site.allow(right, Topic, prefix));
    }
    [&site.logs, &site.changes, &own].into_iter().for_each(|prefix| site.allow(Read, Topic, prefix));
    site.allow(Read, Group, &own);
    site.allow(Write, TransactionalId, &own);
}

/// The command ends with one line that names the server and the cause, and that holds no secret.
#[track_caller]
fn assert_refused(ran: Ran, address: &str, cause: &str) {
    let Ran { code, said } = ran;
    let is_clear = said.lines().count() == 1 && said.contains(address) && said.contains(cause);
    assert!(code == Some(69) && is_clear && !said.contains("-secret"), "{cause}: {code:?}: {said}");
}

#[test]
fn every_way_into_kafka_carries_records_with_the_least_acls() {
    let site = site_with_input(Site::new("output.partitions = 1"));
    allow_the_least(&site);
    let tls = trusting("kafka", "ca");
    let ways = [
        brokers("SASL_TLS") + &tls + &sasl("SCRAM-SHA-512"),
        brokers("SASL_TLS") + &tls + &sasl("scram-sha-256"),
        brokers("SASL_TLS") + &tls + &sasl("PLAIN"),
        brokers("SASL_ONLY") + &sasl("SCRAM-SHA-512") + "kafka.tls.enabled = false",
        brokers("MUTUAL_TLS") + &tls + &showing("kafka", "client"),
        brokers("TLS") + &tls,
    ];
    for (done, way) in ways.iter().enumerate() {
        if !way.contains("kafka.sasl") {
            site.write_credential("kafka.sasl.password", "\n");
        }
        site.configure(&format!("output.partitions = 1\n{way}"));
        let mut command =
            site.command(if done == 0 { "run --until-caught-up" } else { "run --until-caught-up --only logs" });
        let Ran { code, said } = site
            .launch(command.env("TERRACE_LOG", "trace").env("TERRACE__KAFKA__PROPERTIES__DEBUG", "security,conf"))
            .wait();
        assert!(code == Some(0) && !said.contains("kafka-secret"), "{way}: {said}");
        assert_eq!(site.committed("dwd_traffic_start_log").len(), done + 1, "{way}");
        site.produce(&site.logs, [(0, START)]);
    }
    assert_eq!(site.sql("SELECT region_name FROM dim.dim_base_region"), ["north"]);
}

#[test]
fn check_names_the_acls_that_are_missing() {
    let site = site_with_input(Site::new(&(brokers("SASL_TLS") + &trusting("kafka", "ca") + &sasl("PLAIN"))));
    site.create_topic(&site.output("dwd_traffic_start_log"), 1, &[]);
    site.allow(DescribeConfigs, Topic, &site.output("dwd_traffic_start_log"));
    site.allow(Read, Topic, &site.output("dwd_traffic_start_log"));
    let Ran { code, said } = site.spawn("check --servers").wait();
    assert_eq!(code, Some(78), "{said}");
    for finding in [
        format!("{}, {}: this user needs READ\n", site.logs, site.changes),
        format!("{}: this user needs WRITE\n", site.output("dwd_traffic_start_log")),
        format!("Write on the transactional ids with the prefix {}", site.output("terrace.")),
        format!("Read on the groups with the prefix {}", site.output("terrace.")),
    ] {
        assert!(said.contains(&finding), "{finding}: {said}");
    }
    allow_the_least(&site);
    eventually(|| site.spawn("check --servers").wait().code, Some(0));
}

#[test]
fn kafkas_refusal_is_one_clear_line() {
    let (site, tls) = (Site::new(""), trusting("kafka", "ca"));
    let password = "kafka.sasl = { mechanism = 'MECHANISM', username = 'terrace', password = 'wrong-secret' }\n";
    let signing_in = |mechanism| password.replace("MECHANISM", mechanism);
    let cases = [
        (brokers("SASL_TLS") + &tls + &signing_in("PLAIN"), "refuses the user name or the password"),
        (brokers("SASL_TLS") + &tls + &signing_in("SCRAM-SHA-256"), "refuses the user name or the password"),
        (brokers("SASL_ONLY") + &signing_in("PLAIN") + "kafka.tls.enabled = false", "correct kafka.sasl.mechanism"),
        (brokers("SASL_ONLY") + &signing_in("SCRAM-SHA-512"), "TLS handshake failed"),
        (brokers("SASL_ONLY"), "set kafka.tls or kafka.sasl"),
        (brokers("TLS"), "set kafka.tls or kafka.sasl"),
        (brokers("TLS") + &trusting("kafka", "stranger"), "not from an authority in kafka.tls.ca_file"),
        (brokers("TLS").replace("127.0.0.1", "localhost") + &tls, "is for another name"),
        (brokers("MUTUAL_TLS") + &tls, "correct kafka.tls.cert_file"),
        (brokers("MUTUAL_TLS") + &tls + &showing("kafka", "stranger"), "correct kafka.tls.cert_file"),
        // Nothing listens here while no test runs a proxy.
        (brokers("proxy"), "Connection refused"),
    ];
    let sites: Vec<_> = cases.iter().map(|(config, _)| site.sibling(config)).collect();
    let commands: Vec<_> = sites.iter().map(|site| site.spawn("mock --kafka --logs 1 --changes 1")).collect();
    for (command, (config, cause)) in commands.into_iter().zip(&cases) {
        assert_refused(command.wait(), config.split('\'').nth(1).unwrap(), cause);
    }
}

fn set_tls(site: &Site, value: &str) {
    site.sql(&format!("ALTER SYSTEM SET ssl = {value}"));
    site.sql("SELECT pg_reload_conf()");
    eventually(|| site.sql("SHOW ssl"), [value]);
}

#[test]
fn postgres_is_reached_over_verified_tls_with_the_least_grants() {
    let site = site_with_input(Site::alone(""));
    site.write_credential("kafka.sasl.password", "");
    let (role, address) = (&site.name, format!("127.0.0.1:{}", server_port("postgres/port")));
    let url = |user: &str| format!("postgres.url = 'postgres://{user}@{address}/{role}'\n");
    site.sql(&format!(
        "CREATE ROLE {role} LOGIN PASSWORD 'database-secret'; REVOKE ALL ON DATABASE {role} FROM PUBLIC"
    ));
    site.sql(&format!("GRANT CONNECT ON DATABASE {role} TO {role}"));
    site.write_credential("postgres.password", "database-secret\n");
    let (tls, migrate) = (trusting("postgres", "ca"), |config: &str| {
        site.configure(config);
        site.spawn("migrate").wait()
    });

    set_tls(&site, "off");
    assert_refused(migrate(&(url(role) + &tls)), &address, "it offers no TLS");
    set_tls(&site, "on");
    assert_refused(migrate(&(url(role) + &trusting("postgres", "stranger"))), &address, "postgres.tls.ca_file");
    assert_refused(migrate(&(url(role).replace("127.0.0.1", "localhost") + &tls)), "localhost", "not valid for name");
    assert_refused(migrate(&url(role).replace("'\n", "?sslmode=require'")), &address, "invalid peer certificate");

    // What check asks for is all that it takes.
    site.configure(&(url(role) + &tls));
    let said = site.spawn("check --servers").wait().said;
    let grants: Vec<_> =
        said.lines().filter_map(|line| line.split_once("must run: ")).map(|(_, grant)| grant).collect();
    assert_eq!(grants, ["terrace", "dim"].map(|schema| format!("CREATE SCHEMA {schema} AUTHORIZATION {role}")));
    site.sql(&grants.join(";"));
    assert!(site.run("check --servers").contains("over verified TLS"));
    let daemon = site.launch(site.command("run --only dimensions").env("TERRACE_LOG", "trace")).when_ready();
    eventually(|| site.try_sql("SELECT region_name FROM dim.dim_base_region"), ["north"]);
    let connections = "SELECT count(*) > 1, bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)";
    assert_eq!(site.sql(&format!("{connections} WHERE usename = '{role}'")), ["t|t"]);
    assert!(!daemon.terminate().said.contains("database-secret"));
    site.write_credential("postgres.password", "wrong-secret");
    assert_refused(migrate(&(url(role) + &tls)), &address, "correct postgres.password");

    site.try_sql("CREATE ROLE terrace LOGIN");
    site.sql(&format!("GRANT {role} TO terrace"));
    assert_refused(migrate(&(url("terrace") + &tls)), &address, "client certificate");
    site.configure(&(url("terrace") + &tls + &showing("postgres", "client")));
    site.produce(&site.changes, [(0, REGION.replace("north", "south"))]);
    site.catch_up("dimensions");
    assert_eq!(site.sql("SELECT region_name FROM dim.dim_base_region"), ["south"]);
    set_tls(&site, "off");
}
