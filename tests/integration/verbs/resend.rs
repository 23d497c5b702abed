//! A dead letter is sent again exactly once, to only the rule that refused it.

use super::{change, fails, members, page_view, printed, site};
use crate::harness::{Site, eventually};

fn resend(site: &Site, options: &str) -> Vec<String> {
    members(&printed(site, &format!("dead-letters resend --json {options}")), &["rule", "outcome", "count"])
}

fn waiting(site: &Site) -> Vec<String> {
    members(&printed(site, "dead-letters list --json"), &["rule", "reason"])
}

#[test]
fn a_log_is_sent_again_once() {
    let config = "output.partitions = 1\nshards = 2\nlogs.event_time.enabled = false\n";
    let site = site("");
    site.configure(&format!("{config}logs.fields.device = 'common.uid'"));
    site.produce(&site.logs, [page_view("a", 1, 0), page_view("b", 1, 1), (0, "junk".into())]);
    fails(&site, "run --only logs", 78, "2 shards cannot share");
    site.grow_topic(&site.logs, 2);
    site.catch_up("logs");
    assert_eq!(resend(&site, ""), ["logs still refused 3"]);

    site.configure(config);
    assert_eq!(resend(&site, "--dry-run"), ["logs sent 2", "logs still refused 1"]);
    assert_eq!(waiting(&site).len(), 3);
    assert_eq!(resend(&site, "--reason no_device"), ["logs sent 2"]);
    assert_eq!(resend(&site, ""), ["logs sent before 2", "logs still refused 1"]);
    site.catch_up("logs");
    site.catch_up("logs");
    assert_eq!(site.committed("dwd_traffic_page_log"), [page_view("a", 1, 0).1, page_view("b", 1, 1).1]);
    assert_eq!(waiting(&site), ["logs not_json"]);
}

#[test]
fn a_change_is_sent_again_to_only_the_fact_that_refused_it() {
    let rules = |amount: &str| {
        format!(
            "facts.preset = false\nfacts.rules.plain = {{ source = 'sale', columns = ['id'] }}\n\
             facts.rules.priced = {{ source = 'sale', columns = ['id'], compute.amount = '{amount}' }}"
        )
    };
    let site = site(&rules("CAST(price AS integer)"));
    site.produce(&site.changes, [change("sale", "insert", 0, r#"{"id":1,"price":"free"}"#)]);
    site.catch_up("facts");
    assert_eq!(waiting(&site), ["priced bad_expression"]);

    site.configure(&rules("price"));
    let daemon = site.spawn("run --only facts").when_ready();
    assert_eq!(resend(&site, "--rule plain"), [""; 0]);
    assert_eq!(resend(&site, ""), ["priced sent 1"]);
    assert_eq!(resend(&site, ""), ["priced sent before 1"]);
    eventually(|| site.committed("priced").len(), 1);
    drop(daemon);
    site.catch_up("facts");
    assert_eq!(site.committed("priced"), [r#"{"id":1,"amount":"free","ts":1718380800000}"#]);
    assert_eq!((site.committed("plain").len(), waiting(&site).len()), (1, 0));
}

#[test]
fn a_change_is_applied_again_to_only_its_dimension_and_overwrites_nothing_newer() {
    let site = site(
        "dimensions.preset = false\n\
         dimensions.tables.plain = { source = 'shop', columns = ['id', 'size'], history = true }\n\
         dimensions.tables.strict = { source = 'shop', columns = ['id', 'size'], history = true }",
    );
    let shop = |second, id, size| change("shop", "update", second, &format!(r#"{{"id":{id},"size":{size}}}"#));
    site.produce(&site.changes, [shop(0, 1, 1)]);
    let _daemon = site.spawn("run --only dimensions").when_ready();
    let rows = |table: &str| site.try_sql(&format!("SELECT id, size FROM dim.{table} ORDER BY id, _version"));
    eventually(|| rows("strict"), ["1|1"]);
    site.sql("ALTER TABLE dim.strict ADD CONSTRAINT small CHECK (size < 10)");
    site.produce(&site.changes, [shop(1, 1, 10), shop(2, 2, 20), shop(3, 2, 2)]);
    eventually(|| waiting(&site), ["strict refused_by_database"; 2]);

    site.sql("ALTER TABLE dim.strict DROP CONSTRAINT small");
    let outcomes = ["strict applied 1", "strict superseded 1"];
    assert_eq!(resend(&site, "--dry-run"), outcomes);
    assert_eq!(rows("strict"), ["1|1", "2|2"]);
    assert_eq!(resend(&site, ""), outcomes);
    assert_eq!(resend(&site, ""), ["strict sent before 2"]);
    site.produce(&site.changes, [shop(4, 3, 3)]);
    eventually(|| rows("strict"), ["1|1", "1|10", "2|2", "3|3"]);
    eventually(|| rows("plain"), ["1|1", "1|10", "2|20", "2|2", "3|3"]);
}
