//! `rules`, `tap`, `explain` and the listing of dead letters.

use std::net::TcpListener;
use std::time::Duration;

use rdkafka::producer::Producer;

use super::{change, fails, members, page_view, printed, site};
use crate::harness::{Site, eventually};

#[test]
fn rules_are_listed_with_their_origin_and_state() {
    let site = site("facts.rules.dwd_user_register.enabled = false");
    site.run("migrate");
    site.sql(
        "INSERT INTO terrace.table_process (source_table, sink_table, sink_columns, row_filter)
         VALUES ('shop', 'dim_shop', 'id', NULL), ('shelf', 'dim_shelf', 'id', 'id >')",
    );
    let rules = members(&printed(&site, "rules --json"), &["kind", "name", "origin", "state"]);
    for expected in [
        "route page preset on",
        "fact dwd_user_register config off",
        "look-up base_dic preset on",
        "dimension dim_shop database on",
        "dimension dim_shelf database broken",
    ] {
        assert!(rules.iter().any(|rule| rule == expected), "{expected}: {rules:?}");
    }
    assert!(!site.run("rules --offline").contains("dim_shop"));
}

#[test]
fn tap_prints_only_committed_records() {
    let site = site("");
    site.produce(&site.logs, [(0, "1"), (0, "2")]);
    let (producer, wait) = (site.producer(&[("transactional.id", &site.name)]), Duration::from_secs(60));
    producer.init_transactions(wait).and_then(|()| producer.begin_transaction()).unwrap();
    site.produce_with(&producer, &site.logs, (0..20).map(|_| (0, "undone")));
    producer.abort_transaction(wait).unwrap();
    site.produce(&site.logs, [(0, &b"\xff"[..])]);
    let tap = format!("tap {}", site.logs);
    assert_eq!(site.run(&format!("{tap} -n 2")), "2\n\u{fffd}\n");
    assert_eq!(site.run(&format!("{tap} --from earliest -n 1")), "1\n");
    let shown = printed(&site, &format!("{tap} --from 1h --json"));
    assert_eq!(members(&shown, &["value", "value_base64"]), ["1 null", "2 null", "null /w=="]);

    let follower = site.spawn(&format!("{tap} -n 1 --follow"));
    eventually(|| follower.said(), "\u{fffd}\n");
    site.produce(&site.logs, [(0, "3")]);
    eventually(|| follower.said(), "\u{fffd}\n3\n");
    fails(&site, "tap nowhere", 66, "there is no topic nowhere");
    fails(&site, &format!("{tap} --from someday"), 64, "earliest");
}

#[test]
fn explain_says_what_each_rule_makes_of_a_record() {
    let site = site("");
    let explain = |arguments: &str| {
        members(&printed(&site, &format!("explain {arguments} --json")), &["rule", "outcome", "outputs"]).join("\n")
    };
    std::fs::write(site.path("log.json"), format!("\u{feff}{}\r\n", page_view("a", 1, 0).1)).unwrap();
    let said = explain("log.json");
    assert!(said.contains(r#"page writes [{"common""#) && said.contains("start skips"), "{said}");
    site.produce(&site.changes, [change("user_info", "insert", 0, r#"{"id":7,"birthday":"soon"}"#)]);
    let said = explain(&format!("--at {}:0:0", site.changes));
    assert!(said.contains(r#"dwd_user_register writes [{"create_time":null,"id":7"#), "{said}");
    assert!(said.contains("dim_user_info refuses"), "{said}");
    fails(&site, &format!("explain --at {}:0:1", site.changes), 66, "no committed record");
    fails(&site, "explain nothing.json", 66, "nothing.json");
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    let site = site("");
    site.produce(&site.logs, [(0, "\u{1b}[2J\u{9b}\r")]);
    site.produce(&site.changes, [change("user_info", "insert", 0, "{\"id\":1,\"birthday\":\"\\u001b\u{9b}\"}")]);
    site.catch_up("logs,dimensions");
    site.sql("INSERT INTO terrace.table_process (source_table, sink_table) VALUES (E'\\x1b[2J', E'a\\x1b')");
    let ids = members(&printed(&site, "dead-letters list --json"), &["id"]);
    assert_eq!(ids.len(), 2);
    let shows = ids.iter().map(|id| format!("dead-letters show {id}"));
    let others = [format!("tap {}", site.logs), format!("explain --at {}:0:0", site.changes), "rules".into()];
    for verb in shows.chain(others).chain(["dead-letters list".into()]) {
        for said in [site.run(&verb), site.run(&format!("{verb} --json"))] {
            assert!(said.contains("\\u") && !said.contains(|c: char| c.is_control() && c != '\n'), "{verb}: {said:?}");
        }
    }
    fails(&site, "dead-letters show table:99", 66, "there is no dead letter table:99");
    fails(&site, "dead-letters show 99", 64, "table:42");
}

#[test]
fn a_server_that_does_not_answer_is_named() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let site = Site::new(&format!("kafka.brokers = '{address}'\npostgres.url = 'postgres://nobody@{address}/none'"));
    let verbs = ["rules", "tap a", "explain --at a:0:0", "dead-letters list --in topic", "dead-letters resend"];
    for verb in verbs.map(|verb| site.spawn(verb)) {
        let ran = verb.wait();
        assert!(ran.code == Some(69) && ran.said.contains(&address), "{ran:?}");
    }
}
