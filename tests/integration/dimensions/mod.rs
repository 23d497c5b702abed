mod both;
mod cases;
mod existing_tables;
mod live_rules;
mod model;

use crate::harness::Site;

/// A Maxwell change of `table` at a second since 1970, with no position. `rows` is `"data":…` and perhaps `"old":…`.
fn maxwell(table: &str, operation: &str, second: i64, rows: &str) -> String {
    format!(r#"{{"database":"shop","table":"{table}","type":"{operation}","ts":{second},{rows}}}"#)
}

/// A site with no rules but those of `config`, and a change topic of two partitions.
fn site(config: &str) -> Site {
    let site = Site::new(&format!("dimensions.preset = false\n{config}"));
    site.create_topic(&site.changes, 2, &[]);
    site.run("migrate");
    site
}

/// Sends inserts of these rows, each a second after the one before.
fn insert(site: &Site, table: &str, first_second: i64, rows: &[&str]) {
    let changes = rows
        .iter()
        .zip(first_second..)
        .map(|(row, second)| (0, maxwell(table, "insert", second, &format!(r#""data":{row}"#))));
    site.produce(&site.changes, changes);
}
