//! A rule that is paused, corrected and resumed loses nothing.

use super::{change, members, printed, site};
use crate::harness::eventually;

fn config(filter: &str) -> String {
    format!(
        "output.partitions = 1\nfacts.preset = false\ndimensions.preset = false
        dimensions.tables.dim_sales = {{ source = 'sale', columns = ['id'] }}
        facts.rules.all = {{ source = 'sale', columns = ['id'] }}
        facts.rules.sold = {{ source = 'sale', columns = ['id'], filter = '{filter}' }}
        facts.rules.sent = {{ source = 'parcel', join.s = {{ fact = 'sold', on = 's.id = id', before = '1m' }} }}"
    )
}

#[test]
fn a_paused_rule_waits_through_a_restart_and_then_catches_up() {
    let site = site("");
    site.configure(&config("id = 1"));
    let row = |table, second, id| change(table, "insert", second, &format!(r#"{{"id":{id}}}"#));
    let ids = |topic| site.committed(topic).iter().map(|fact| &fact[6..7]).collect::<String>();
    let rows = || site.try_sql("SELECT id FROM dim.dim_sales ORDER BY id").concat();
    site.produce(&site.changes, [row("sale", 0, 1)]);
    let daemon = site.spawn("run --only facts,dimensions").when_ready();
    eventually(|| [ids("sold"), rows()], ["1", "1"]);
    site.run("pause dim_sales");
    let states = || members(&printed(&site, "rules --json"), &["name", "state"]);
    eventually(|| states().contains(&"dim_sales paused".into()), true);
    assert_eq!(daemon.terminate().code, Some(0));

    site.run("pause sold");
    let changes = [row("parcel", 5, 1), row("sale", 10, 2), row("parcel", 20, 2), row("sale", 9000, 3)];
    site.produce(&site.changes, changes);
    site.catch_up("facts,dimensions");
    assert_eq!([ids("all"), ids("sold"), ids("sent"), rows()], ["123", "1", "", "1"]);

    site.configure(&config("id < 3"));
    site.run("resume sold");
    site.run("resume dim_sales");
    site.catch_up("facts,dimensions");
    assert_eq!([ids("all"), ids("sold"), ids("sent"), rows()], ["123", "12", "12", "123"]);
    assert_eq!(site.committed("terrace_dead_letters"), [""; 0]);
}
