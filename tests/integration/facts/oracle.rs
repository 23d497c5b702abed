//! All twelve topics equal what PostgreSQL makes of the same changes, whichever envelope carried them.

use terrace::mock::{self, Plan};

use super::envelopes::Maxwell;
use crate::harness::{Site, eventually};

const MIDNIGHT: i64 = 1_718_294_400;

/// A mock day, roughened: some changes move to the edge of their interval or past it, and the dictionary changes.
fn changes() -> Vec<(Maxwell, String)> {
    let zone = jiff::tz::TimeZone::get("Asia/Shanghai").unwrap();
    let (plan, mut random) =
        (Plan { seed: 6, day: jiff::civil::date(2024, 6, 14), zone, count: 12_000 }, fastrand::Rng::with_seed(6));
    let parse = |line: String| (serde_json::from_str::<Maxwell>(&line).unwrap(), line);
    let shifted = mock::changes(&plan).map(|change| parse(change.value)).map(|(change, line)| {
        let shift = if change.table.starts_with("order_") && random.u32(..5) == 0 { random.i64(-12..=12) } else { 0 };
        line.replacen(&format!(r#""ts":{}"#, change.ts), &format!(r#""ts":{}"#, change.ts + shift), 1)
    });
    let renamed = (1..24).zip(["1101", "1201", "1501"].iter().cycle()).map(|(hour, code)| {
        let (ts, data) = (MIDNIGHT + hour * 3600, format!(r#"{{"dic_code":"{code}","dic_name":"name {hour}"}}"#));
        format!(r#"{{"database":"gmall","table":"base_dic","type":"update","ts":{ts},"data":{data},"old":{{"dic_name":""}}}}"#)
    });
    let mut changes: Vec<_> = shifted.chain(renamed).map(parse).collect();
    changes.sort_by_key(|(change, _)| change.ts);
    changes
}

/// Makes the table `expected`, and returns its topics.
fn state_in_sql(site: &Site, changes: &[(Maxwell, String)]) -> Vec<String> {
    let lines: Vec<&str> = changes.iter().map(|(_, line)| &**line).collect();
    let all = lines.join(",");
    site.sql(&format!(
        "CREATE TABLE maxwell AS SELECT * FROM jsonb_array_elements($j$[{all}]$j$) WITH ORDINALITY AS t (doc, number)"
    ));
    site.sql(include_str!("oracle.sql"));
    let topics = site.sql("SELECT topic FROM expected GROUP BY topic HAVING count(*) >= 20");
    assert_eq!(topics.len(), 12, "{topics:?}");
    topics
}

fn differences(site: &Site, topic: &str, facts: &[String]) -> Vec<String> {
    site.sql(&format!(
        "WITH ours AS (SELECT jsonb_array_elements($j$[{}]$j$)), theirs AS (SELECT fact FROM expected WHERE topic = '{topic}')
         (SELECT 'extra', * FROM (TABLE ours EXCEPT ALL TABLE theirs) AS rows LIMIT 2)
         UNION ALL (SELECT 'missing', * FROM (TABLE theirs EXCEPT ALL TABLE ours) AS rows LIMIT 2)",
        facts.join(",")
    ))
}

#[test]
fn every_envelope_gives_the_facts_that_sql_gives() {
    let (site, changes) = (Site::new("dimensions.preset = false"), changes());
    let topics = state_in_sql(&site, &changes);
    let maxwell: Vec<String> = changes.iter().map(|(_, line)| line.clone()).collect();
    let canal = changes.iter().filter_map(|(change, _)| change.as_canal()).collect();
    let debezium = changes.iter().zip(4..).filter_map(|((change, _), position)| change.as_debezium(position)).collect();
    for (envelope, lines) in [("maxwell", maxwell), ("canal", canal), ("debezium", debezium)] {
        // Orders are in one file and their details in another.
        let (orders, others): (Vec<String>, _) = lines.into_iter().partition(|line| line.contains("order_info"));
        std::fs::write(site.path("orders.jsonl"), orders.join("\n")).unwrap();
        std::fs::write(site.path("others.jsonl"), others.join("\n")).unwrap();
        site.run(&format!("replay --changes orders.jsonl others.jsonl --out {envelope}"));
        for topic in &topics {
            let written =
                std::fs::read_to_string(site.path(&format!("{envelope}/{}.jsonl", site.output(topic)))).unwrap();
            let facts: Vec<String> = written.lines().map(String::from).collect();
            assert_eq!(differences(&site, topic, &facts), [""; 0], "{envelope}, {topic}");
        }
    }
}

#[test]
fn a_backlog_with_each_table_on_its_own_partition_gives_them_too_once_it_is_silent() {
    let (site, changes) = (Site::new("facts.idle = '1s'"), changes());
    let topics = state_in_sql(&site, &changes);
    // The last partition stays empty.
    site.create_topic(&site.changes, 6, &[]);
    let partition = |change: &Maxwell| change.table.bytes().map(i32::from).sum::<i32>() % 5;
    site.produce(&site.changes, changes.iter().map(|(change, line)| (partition(change), line)));
    let _daemon = site.spawn("run --only facts").when_ready();
    for topic in &topics {
        eventually(|| differences(&site, topic, &site.committed(topic)), [""; 0]);
    }
}
