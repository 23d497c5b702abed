//! What the daemon does while a server is down or slow.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::load::Load;
use crate::harness::{Proxies, Site, eventually};

#[test]
fn logs_and_facts_flow_while_the_database_is_down() {
    let site = Site::alone("");
    let load = Load::start(&site, 4);
    let daemon = site.spawn("run").when_ready();
    site.servers("crash", "postgres");
    daemon.await_health("dimensions: waiting");
    let written = || ["dwd_traffic_start_log", "dwd_trade_cart_add"].map(|topic| site.committed(topic).len());
    let before = written();
    load.end(&site);
    eventually(|| written().iter().zip(before).all(|(now, before)| *now > before), true);
    assert_eq!(daemon.readiness().0, 503);
    site.servers("revive", "postgres");
    daemon.when_ready();
}

#[test]
fn a_slow_sink_slows_the_reader_and_sigterm_does_not_wait_for_a_broker_that_is_gone() {
    let (site, proxies) = (Site::alone(""), Proxies::start());
    site.configure(&format!("kafka.brokers = '{}'", proxies.brokers));
    site.create_topic(&site.logs, 1, &[]);
    let daemon = site.spawn("run --only logs").when_ready();
    let calm = daemon.peak_mebibytes();
    let mut random = fastrand::Rng::with_seed(1);
    let padding: String = (0..100_000).map(|_| random.alphanumeric()).collect();
    let log = format!(r#"{{"common":{{"mid":"a"}},"start":"{padding}","ts":1718380800000}}"#);
    proxies.shared.write_delay_ms.store(100, Ordering::Relaxed);
    site.produce(&site.logs, std::iter::repeat_n((0, &log), 2000));
    std::thread::sleep(Duration::from_secs(2));
    let (read, grown) =
        (proxies.shared.bytes_from_servers.load(Ordering::Relaxed) >> 20, daemon.peak_mebibytes() - calm);
    assert!((5..100).contains(&read) && grown < 100, "of 190 MiB, {read} were read, and memory grew by {grown}");

    site.servers("crash", "kafka");
    let ran = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| daemon.terminate()));
    site.servers("revive", "kafka");
    assert_eq!(ran.unwrap().code, Some(0));
}

#[test]
fn a_backlog_that_comes_and_goes_is_read_exactly_once() {
    let site = Site::new("logs.event_time.enabled = false");
    site.create_topic(&site.logs, 3, &[]);
    let daemon = site.launch(site.command("run --only logs").env("TERRACE_LOG", "info,terrace::kafka::source=debug"));
    let (daemon, padding) = (daemon.when_ready(), "x".repeat(500));
    let log = |number: i32| format!(r#"{{"common":{{"mid":"{number:05}"}},"start":"{padding}","ts":1718380800000}}"#);
    daemon.signal("STOP");
    site.produce(&site.logs, (0..60_000).map(|number| (number % 2, log(number))));
    daemon.signal("CONT");
    eventually(|| ["Eager", "Patient"].map(|temper| daemon.said().contains(temper)), [true; 2]);
    site.produce(&site.logs, (60_000..60_003).map(|number| (number % 3, log(number))));
    eventually(|| site.committed("dwd_traffic_start_log").len(), 60_003);
    assert!(site.committed("dwd_traffic_start_log").into_iter().eq((0..60_003).map(log)));
}
