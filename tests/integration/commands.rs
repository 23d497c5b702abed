//! The commands, as the README gives them.

use crate::harness::{Ran, Site};

fn lines(site: &Site, file: &str) -> Vec<String> {
    let mut lines: Vec<String> = std::fs::read_to_string(site.path(file)).unwrap().lines().map(String::from).collect();
    lines.sort();
    lines
}

fn topic_files(site: &Site, folder: &str) -> Vec<String> {
    let names =
        std::fs::read_dir(site.path(folder)).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(".jsonl")).collect()
}

#[test]
fn the_demo_fills_topics_and_tables_and_tells_of_them() {
    let site = Site::new("output.prefix = ''");
    let said = site.run("demo --logs 5000 --changes 3000");
    for told in [
        "Logs: 5,000 records read",
        "repaired: is_new",
        "dwd_trade_cart_add.jsonl",
        "dim.sqlite: dim_user_info",
        "Try next",
    ] {
        assert!(said.contains(told), "{said}");
    }
    assert_eq!(said.matches("dim.sqlite: ").count(), 15);
    for topic in ["start", "page", "action", "display", "error"] {
        assert!(!lines(&site, &format!("terrace-demo/dwd_traffic_{topic}_log.jsonl")).is_empty());
    }
}

#[test]
fn the_daemon_fed_by_mock_gives_what_a_replay_gives() {
    let (site, traffic) = (Site::new(""), "--logs 4000 --changes 3000 --day 2024-06-15 --seed 9");
    site.run(&format!("mock {traffic} --kafka --rate 50000"));
    site.run("run --until-caught-up");
    site.run(&format!("mock {traffic} --out in"));
    let said = site.run("replay --logs in/logs.jsonl --changes in/changes.jsonl --out out");
    for topic in ["dwd_traffic_page_log", "dwd_traffic_display_log", "dwd_trade_cart_add", "dwd_user_register"] {
        assert_eq!(site.committed(topic), lines(&site, &format!("out/{}.jsonl", site.output(topic))), "{topic}");
    }
    let versions = site.sql("SELECT count(*) FROM dim.dim_user_info").concat();
    assert!(said.contains(&format!(" {versions}  dim.sqlite: dim_user_info")), "{versions}: {said}");
}

#[test]
fn files_as_people_save_them_give_what_clean_ones_give() {
    let site = Site::new("");
    site.run("mock --logs 400 --changes 2000 --out .");
    for file in ["logs.jsonl", "changes.jsonl"] {
        let clean = std::fs::read_to_string(site.path(file)).unwrap();
        std::fs::write(
            site.path(&format!("saved-{file}")),
            format!("\u{feff}{}", clean.trim_end().replace('\n', " \r\n\r\n")),
        )
        .unwrap();
    }
    let clean = site.run("replay --logs logs.jsonl --changes changes.jsonl --out clean");
    let saved = site.run("replay --logs saved-logs.jsonl --changes saved-changes.jsonl --out saved");
    for file in topic_files(&site, "clean") {
        assert_eq!(lines(&site, &format!("saved/{file}")), lines(&site, &format!("clean/{file}")), "{file}");
    }
    let tables = |said: &str| said.lines().filter(|line| line.contains("dim.sqlite")).collect::<String>();
    assert_eq!(tables(&saved), tables(&clean));
}

#[test]
fn several_log_files_are_merged_by_event_time() {
    let site = Site::new("");
    site.run("mock --logs 2000 --changes 0 --day 2024-06-14 --out first");
    site.run("mock --logs 2000 --changes 0 --day 2024-06-15 --out second");
    site.run("replay --logs first/logs.jsonl --logs second/logs.jsonl --out forward");
    site.run("replay --logs second/logs.jsonl first/logs.jsonl --out backward");
    let pages = |folder| lines(&site, &format!("{folder}/{}.jsonl", site.output("dwd_traffic_page_log")));
    assert_eq!(pages("forward"), pages("backward"));
}

#[test]
fn each_kind_of_fault_has_its_exit_code() {
    let site = Site::new("output.prefix = ''");
    std::fs::write(site.path("staging.toml"), "comit_interval = '1s'").unwrap();
    std::fs::write(site.path("wide.jsonl"), b"\xff\xfe{\0}\0").unwrap();
    std::fs::write(site.path("dwd_traffic_page_log.jsonl"), "mine").unwrap();
    for (arguments, expected, cause) in [
        ("replay --out x", 64, "--logs"),
        ("replay --logs dwd_traffic_page_log.jsonl --out .", 64, "both an input and an output"),
        ("replay --logs absent.jsonl --out x", 66, "absent.jsonl"),
        ("replay --logs wide.jsonl --out x", 66, "save it as UTF-8"),
        ("run --env staging", 78, "staging.toml, comit_interval\n  did you mean \"commit_interval\"?"),
        ("run --env prod", 78, "prod.toml"),
    ] {
        let Ran { code, said } = site.spawn(arguments).wait();
        assert!(code == Some(expected) && said.contains(cause), "{arguments}: {code:?} {said}");
    }
    for (variable, value, expected, cause) in [
        ("TERRACE__COMMIT_INTERVAL", "soon", 78, "in the variable TERRACE__COMMIT_INTERVAL"),
        ("TERRACE__POSTGRES__URL", &format!("{}_absent", site.url().replace('@', ":hunter2@")), 69, "does not exist"),
    ] {
        let ran = site.command("migrate").env(variable, value).output().unwrap();
        let said = String::from_utf8(ran.stderr).unwrap();
        assert!(ran.status.code() == Some(expected) && said.contains(cause) && !said.contains("hunter2"), "{said}");
    }
}
