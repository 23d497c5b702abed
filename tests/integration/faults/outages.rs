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
