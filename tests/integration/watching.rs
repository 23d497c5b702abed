//! What an operator sees of a running daemon: metrics, alerts, the page, the status and the log.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::harness::{Daemon, Site, eventually};

const ALERTS: &str = include_str!("../../deploy/monitoring/alerts.yml");
const DASHBOARD: &str = include_str!("../../deploy/monitoring/dashboard.json");
const MARKUP: &str = "<img src=x onerror=document.title='spoilt'>";

fn counter(daemon: &Daemon, name: &str, pipeline: &str) -> u64 {
    let (metrics, series) = (daemon.get("/metrics").1, format!("terrace_{name}_total{{pipeline=\"{pipeline}\""));
    let lines = metrics.lines().filter(|line| line.starts_with(&series));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

/// Runs a program that must succeed on the given input, and returns what it printed.
#[track_caller]
fn output_of(command: &mut Command, input: &str) -> String {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let ran = child.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&ran.stdout).into_owned();
    assert!(ran.status.success(), "{said}{}", String::from_utf8_lossy(&ran.stderr));
    said
}

#[test]
fn promtool_accepts_the_metrics_and_all_that_is_built_on_them() {
    let site = Site::new("");
    site.run("mock --kafka --logs 1500 --changes 1000");
    let daemon = site.spawn("run").when_ready();
    eventually(
        || ["logs", "facts", "dimensions"].map(|name| counter(&daemon, "records_read", name)),
        [1500, 1000, 1000],
    );
    let letters = site.committed("terrace_dead_letters").len() as u64;
    assert_eq!(counter(&daemon, "dead_letters", "logs") + counter(&daemon, "dead_letters", "facts"), letters);

    let metrics = daemon.get("/metrics").1;
    output_of(Command::new("promtool").args(["check", "metrics"]), &metrics);
    output_of(Command::new("promtool").args(["check", "rules", "/dev/stdin"]), ALERTS);
    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let as_rule =
        |panel: &Value| format!("  - record: panel{}\n    expr: {}\n", panel["id"], panel["targets"][0]["expr"]);
    let queries: String = dashboard["panels"].as_array().unwrap().iter().map(as_rule).collect();
    let queries = format!("groups:\n- name: panels\n  rules:\n{}", queries.replace("$__rate_interval", "1m"));
    output_of(Command::new("promtool").args(["check", "rules", "/dev/stdin"]), &queries);
    let words = [ALERTS, DASHBOARD].into_iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
    for word in words {
        assert!(!word.starts_with("terrace_") || metrics.contains(&format!("\n{word}")), "no metric is called {word}");
        assert!(!word.starts_with("Terrace") || include_str!("../../docs/runbook.md").contains(word), "{word}");
    }
}

fn page_in_chromium(site: &Site, daemon: &Daemon) -> String {
    let profile = format!("--user-data-dir={}", site.path("chromium").display());
    let only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
    let options = ["--headless", "--no-sandbox", "--disable-gpu", "--dump-dom", only_loopback, &profile];
    output_of(Command::new("chromium").args(options).arg(format!("http://{}/?paused", daemon.address())), "")
}

#[test]
fn the_page_shows_the_flow_with_markup_as_text_and_records_only_on_request() {
    let site = Site::new("");
    let daemon = site.spawn("run --only logs,dimensions").when_ready();
    site.sql(&format!(
        "INSERT INTO terrace.table_process (source_table, sink_table, sink_columns) VALUES ('a', $${MARKUP}$$, 'name')"
    ));
    let refuse_a_log = |daemon: &Daemon| {
        site.produce(&site.logs, [(0, format!("{MARKUP} private \u{1b}[2J"))]);
        eventually(|| counter(daemon, "dead_letters", "logs"), 1);
    };
    refuse_a_log(&daemon);
    eventually(|| daemon.get("/").1.contains("key column"), true);

    let page = page_in_chromium(&site, &daemon);
    for shown in [&format!("{}:0", site.logs), "dwd_traffic_page_log", "dim_sku_info", "holds time back", "not_json"] {
        assert!(page.contains(shown), "{shown} is not in {page}");
    }
    assert!(page.contains("<title>terrace · development</title>") && page.contains("&lt;img src=x"), "{page}");
    assert!(!page.contains("<img") && !page.contains("<script") && !page.contains("://"), "{page}");
    assert!(!(page + &daemon.get("/status.json").1 + &daemon.get("/metrics").1 + &daemon.said()).contains("private"));

    site.configure("admin.show_records = true");
    daemon.signal("HUP");
    eventually(|| counter(&daemon, "dead_letters", "logs"), 0);
    refuse_a_log(&daemon);
    let page = page_in_chromium(&site, &daemon);
    assert!(page.contains("'spoilt'&gt; private") && !page.contains("<img"), "{page}");

    let status = |options: &str| output_of(site.command(options).env("TERRACE__ADMIN__LISTEN", daemon.address()), "");
    assert!(status("status").contains("logs: running") && status("status").contains("dead letters: not_json"));
    let json = status("status --json");
    assert!(!json.contains('\u{1b}'));
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["pipelines"][0]["read"]["total"], 1);
}

#[test]
fn slow_and_oversized_requests_disturb_nothing_and_the_log_can_be_json() {
    let site = Site::new("admin.log_format = 'json'");
    let daemon = site.spawn("run --only logs").when_ready();
    let begin = |_| {
        let mut stream = TcpStream::connect(daemon.address()).unwrap();
        stream.write_all(b"GET / HTTP/1.1\r\nHost: ").unwrap();
        stream
    };
    let mut slow: Vec<TcpStream> = (0..200).map(begin).collect();
    assert!(matches!(daemon.get(&format!("/{}", "x".repeat(100_000))).0, 0 | 414 | 431));
    site.produce(&site.logs, [(0, r#"{"common":{"mid":"a"},"start":{},"ts":1718380800000}"#)]);
    eventually(|| site.committed("dwd_traffic_start_log").len(), 1);
    assert_eq!(daemon.get("/healthz").0, 200);
    assert_eq!(slow[199].read(&mut [0]).unwrap_or(0), 0, "a slow client is let go");

    let address = daemon.address();
    let said = daemon.terminate().said;
    let events: Vec<Value> = said.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(events.iter().any(|event| event["level"] == "INFO" && event["message"] == "running"), "{said}");
    let asked = site.command("status").env("TERRACE__ADMIN__LISTEN", &address).output().unwrap();
    assert!(asked.status.code() == Some(69) && String::from_utf8_lossy(&asked.stderr).contains(&address));
}
