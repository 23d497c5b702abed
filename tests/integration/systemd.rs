//! What the daemon tells systemd, heard on a real notify socket.

use std::os::unix::net::UnixDatagram;
use std::process::Command;
use std::time::Duration;

use crate::harness::{Daemon, Site, eventually};

const LOG: &str = r#"{"common":{"mid":"a"},"start":{},"ts":1718380800000}"#;

struct Manager(UnixDatagram);

impl Manager {
    fn start(site: &Site, arguments: &str, watchdog: Duration) -> (Self, Daemon) {
        let socket = UnixDatagram::bind(site.path("notify")).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        // systemd names the process that must feed the watchdog, so the shell gives its own id and becomes terrace.
        let terrace = site.command(arguments);
        let mut shell = Command::new("sh");
        shell.args(["-c", "WATCHDOG_PID=$$ exec \"$@\"", "sh"]).arg(terrace.get_program()).args(terrace.get_args());
        for (name, value) in terrace.get_envs() {
            match value {
                Some(value) => shell.env(name, value),
                None => shell.env_remove(name),
            };
        }
        shell.env("NOTIFY_SOCKET", site.path("notify")).env("WATCHDOG_USEC", watchdog.as_micros().to_string());
        (Self(socket), site.launch(&mut shell))
    }

    fn next(&self) -> String {
        let mut message = [0; 4096];
        let length = self.0.recv(&mut message).expect("the daemon is silent");
        String::from_utf8_lossy(&message[..length]).into()
    }

    /// Returns all that was said up to and with the message that holds `wanted`.
    fn hear(&self, wanted: &str) -> String {
        let mut heard = String::new();
        eventually(
            || {
                heard += &self.next();
                heard.contains(wanted)
            },
            true,
        );
        heard
    }
}

#[test]
fn it_is_ready_once_running_and_a_bad_reload_keeps_the_old_config() {
    let site = Site::new("");
    let (manager, daemon) = Manager::start(&site, "run --only logs", Duration::from_secs(60));
    assert!(manager.hear("READY=1").contains("STATUS=logs: running"));
    assert_eq!(daemon.readiness().0, 200);

    for (config, cause) in [("logs.routes.start.topik = 'x'", "topik"), ("app_id = 'other'", "takes a restart")] {
        site.configure(config);
        daemon.signal("HUP");
        let heard = manager.hear("READY=1");
        assert!(heard.contains("RELOADING=1") && heard.contains("MONOTONIC_USEC="), "{heard}");
        let status = site.command("status").env("TERRACE__ADMIN__LISTEN", daemon.address()).output().unwrap().stdout;
        assert!(String::from_utf8_lossy(&status).contains(cause) && daemon.said().contains(cause));
    }
    assert!(daemon.get("/metrics").1.contains("terrace_config_last_reload_successful 0"));
    site.produce(&site.logs, [(0, LOG)]);
    eventually(|| site.committed("dwd_traffic_start_log"), [LOG]);

    site.configure("logs.routes.start.topic = 'starts'");
    daemon.signal("HUP");
    manager.hear("RELOADING=1");
    manager.hear("READY=1");
    site.produce(&site.logs, [(0, LOG)]);
    eventually(|| site.committed("starts"), [LOG]);
    assert_eq!(site.committed("dwd_traffic_start_log"), [LOG]);
    assert!(daemon.get("/metrics").1.contains("terrace_config_last_reload_successful 1"));

    daemon.signal("TERM");
    manager.hear("STOPPING=1");
    assert_eq!(daemon.wait().code, Some(0));
}

#[test]
fn the_watchdog_starves_while_a_work_loop_hangs() {
    let site = Site::new("");
    let pipe = site.path("names.jsonl");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    site.configure(&format!("facts.lookups.base_dic.fill_file = {pipe:?}"));
    let (manager, daemon) = Manager::start(&site, "run --only facts", Duration::from_secs(3));
    manager.hear("WATCHDOG=1");
    // Until it is ready the daemon speaks often, so there is something to hear that lacks the watchdog's food.
    eventually(|| manager.next().contains("WATCHDOG=1"), false);
    assert!((0..10).all(|_| !manager.next().contains("WATCHDOG=1")));
    assert!(daemon.said().contains("a work loop hangs"));

    std::fs::write(&pipe, "").unwrap();
    manager.hear("WATCHDOG=1");
}
