//! Any history of changes gives the tables of a few-line model, wherever batches are cut and whatever is sent again.

use std::collections::BTreeMap;

use super::both::Both;
use super::maxwell;

struct Change {
    key: u8,
    /// `None` deletes.
    value: Option<char>,
    second: i64,
}

/// For each key, its versions as value, start and end.
fn model(history: &[Change]) -> BTreeMap<u8, Vec<(char, i64, Option<i64>)>> {
    let mut table: BTreeMap<u8, Vec<(char, i64, Option<i64>)>> = BTreeMap::new();
    for change in history {
        let versions = table.entry(change.key).or_default();
        let time = versions.last().map_or(change.second, |&(_, from, to)| to.unwrap_or(from).max(change.second));
        match versions.last_mut().filter(|(_, _, to)| to.is_none()) {
            Some((value, ..)) if Some(*value) == change.value => continue,
            current => current.into_iter().for_each(|(_, _, to)| *to = Some(time)),
        }
        versions.extend(change.value.map(|value| (value, time, None)));
    }
    table
}

fn record(change: &Change, position: usize, envelope: u64) -> String {
    let (row, second) = (format!(r#"{{"id":{},"v":"{}"}}"#, change.key, change.value.unwrap_or('-')), change.second);
    let operation = if change.value.is_some() { "update" } else { "delete" };
    let (op, image) = if change.value.is_some() { ("u", "after") } else { ("d", "before") };
    match envelope {
        0 => maxwell(
            "t",
            operation,
            second,
            &format!(r#""position":"bin.{:06}:{}","data":{row}"#, position / 7 + 1, position % 7 + 4),
        ),
        1 => maxwell(
            "t",
            operation,
            second,
            &format!(r#""xid":{},"xoffset":{},"data":{row}"#, position / 3 * 7919 % 101, position % 3),
        ),
        _ => format!(
            r#"{{"op":"{op}","{image}":{row},"source":{{"connector":"mysql","db":"shop","table":"t","ts_ms":{second}000,"server_id":1,"file":"bin.000001","pos":{},"row":{}}}}}"#,
            position / 2 + 4,
            position % 2
        ),
    }
}

#[test]
fn cuts_restarts_and_resent_runs_change_no_table() {
    let both = Both::new();
    for seed in 0..36 {
        let (mut random, mut second) = (fastrand::Rng::with_seed(seed), 100);
        let change = |index| {
            second += random.i64(-1..3);
            Change {
                key: random.u8(1..5),
                value: (index == 0 || random.u8(..4) > 0).then(|| random.char('a'..'d')),
                second,
            }
        };
        let history: Vec<Change> = (0..40).map(change).collect();
        let mut batches = vec![Vec::new()];
        for sent in 0..history.len() {
            let again = if random.u8(..8) == 0 { random.usize(..=sent) } else { sent };
            for (position, change) in history.iter().enumerate().take(sent + 1).skip(again) {
                batches.last_mut().unwrap().push(record(change, position, seed % 3));
                batches.extend((random.u8(..16) == 0).then(Vec::new));
            }
        }
        let table = model(&history);
        let all = || table.iter().flat_map(|(key, versions)| versions.iter().map(move |version| (key, *version)));
        let end = |to: Option<i64>| to.map_or("∞".into(), |to| to.to_string());
        let versions: Vec<_> =
            all().map(|(key, (value, from, to))| format!("{key}{value}[{from},{})", end(to))).collect();
        let current: Vec<_> =
            all().filter(|(_, (.., to))| to.is_none()).map(|(key, (value, ..))| format!("{key}|{value}")).collect();

        let with_history = both.apply("columns = ['id', 'v']\nhistory = true", &batches);
        assert_eq!(with_history.versions(), versions.join(" "), "seed {seed}");
        let overlaps = "SELECT count(*) FROM {} a JOIN {} b ON a.id = b.id AND a._version < b._version AND (a.valid_to IS NULL OR a.valid_to > b.valid_from)";
        assert_eq!(with_history.select(overlaps), "0", "seed {seed}");
        assert_eq!(
            both.apply("columns = ['id', 'v']", &batches).select("SELECT * FROM {} ORDER BY id"),
            current.join(" "),
            "seed {seed}"
        );
    }
}
