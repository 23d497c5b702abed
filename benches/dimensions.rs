//! Drains backlogs of Maxwell changes into dimension tables, on the servers that the environment names, and prints
//! the rate and the peak memory.
//! `TERRACE_PROGRAM=$PWD/target/release/terrace cargo test --bench dimensions -- [rates] [memory] [rules]`

#[path = "../tests/integration/harness/mod.rs"]
#[allow(dead_code, unused_imports)]
mod harness;

use std::process::Stdio;
use std::time::{Duration, Instant};

use harness::Site;

const COLUMNS: &str = "['id', 'login_name', 'name', 'user_level', 'birthday', 'gender', 'create_time', 'operate_time']";
const PARTITIONS: u64 = 4;

fn change(table: u64, operation: &str, step: u64, key: u64, level: u8) -> (i32, String) {
    let (second, clock) = (1_718_380_800 + step / 500, format!("{:02}:{:02}", step / 30_000 % 60, step / 500 % 60));
    let row = format!(
        r#"{{"id":{key},"login_name":"u{:x}","nick_name":"阿明","passwd":null,"name":"王一","phone_num":"100{key:08}","email":"u{key}@example.com","user_level":"{level}","birthday":"1990-01-1{}","gender":"F","create_time":"2024-06-15 00:00:00","operate_time":"2024-06-15 00:{clock}"}}"#,
        key.wrapping_mul(0x9e37_79b9) & 0xff_ffff_ffff,
        key % 10
    );
    let envelope = format!(
        r#""database":"gmall","table":"t{table}","type":"{operation}","ts":{second},"xid":{step},"commit":true"#
    );
    ((key % PARTITIONS) as i32, format!(r#"{{{envelope},"data":{row}}}"#))
}

/// Random keys are inserted when absent, and otherwise updated or, 3 times in 100, deleted.
fn load(count: u64, keys: u64, tables: u64) -> Site {
    let site = Site::new("");
    site.create_topic(&site.changes, PARTITIONS as i32, &[]);
    let (mut random, mut exists) = (fastrand::Rng::with_seed(1), vec![false; keys as usize]);
    let producer = site.producer(&[("compression.type", "lz4")]);
    for first in (0..count).step_by(100_000) {
        let changes = (first..count.min(first + 100_000)).map(|step| {
            let key = if keys == count { step * 7_654_321 % keys } else { random.u64(..keys) };
            let operation =
                if !exists[key as usize] { "insert" } else { ["update", "delete"][usize::from(random.u8(..100) < 3)] };
            exists[key as usize] = operation != "delete";
            change(key / PARTITIONS % tables, operation, step, key, random.u8(1..6))
        });
        site.produce_with(&producer, &site.changes, changes);
    }
    site
}

/// Changes a second from start to exit, and peak MiB.
fn drain(site: &Site, count: u64, tables: u64, history: bool) -> (f64, f64) {
    let rule = |table| {
        format!("dimensions.tables.d{table} = {{ source = 't{table}', columns = {COLUMNS}, history = {history} }}\n")
    };
    site.configure(&format!(
        "commit_interval = '1s'\ndimensions.preset = false\n{}",
        (0..tables).map(rule).collect::<String>()
    ));
    site.sql("DROP SCHEMA IF EXISTS dim, terrace CASCADE");
    site.sql("CHECKPOINT");
    let (began, mut peak) = (Instant::now(), 0.0);
    let mut command = site.command("run --only dimensions --until-caught-up");
    let mut daemon = command.env("TERRACE__ADMIN__LISTEN", "127.0.0.1:0").stderr(Stdio::null()).spawn().unwrap();
    while daemon.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", daemon.id())).unwrap_or_default();
        let kibibytes =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<f64>().ok());
        peak = kibibytes.map_or(peak, |kibibytes| kibibytes / 1024.0);
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!(daemon.wait().unwrap().success());
    (count as f64 / began.elapsed().as_secs_f64(), peak)
}

fn rates() {
    let count = 2_000_000;
    let (one, fifty) = (load(count, count / 2, 1), load(count, count / 2, 50));
    let cases = [("type 1", &one, 1, false), ("type 2", &one, 1, true), ("type 1, 50 tables", &fifty, 50, false)];
    let turns = std::env::var("TURNS").map_or(3, |turns| turns.parse().unwrap());
    let turns: Vec<_> =
        (0..turns).map(|_| cases.map(|(_, site, tables, history)| drain(site, count, tables, history))).collect();
    for (index, (name, ..)) in cases.iter().enumerate() {
        let mut figures: Vec<_> = turns.iter().map(|turn| turn[index]).collect();
        figures.sort_by(|one, other| one.0.total_cmp(&other.0));
        let (rate, peak) = figures[figures.len() / 2];
        println!("{name}: {rate:.0} changes/s, {peak:.0} MiB (median of {})", figures.len());
    }
}

fn memory() {
    for keys in [1_000_000, 10_000_000] {
        let (rate, peak) = drain(&load(keys, keys, 1), keys, 1, false);
        println!("{keys} keys: {rate:.0} changes/s, {peak:.0} MiB");
    }
}

/// From the commit of a row in `terrace.table_process` until its table is full.
fn rules() {
    let site = load(1000, 1000, 1);
    site.configure("commit_interval = '1s'");
    let (_daemon, session) = (site.spawn("run --only dimensions").when_ready(), site.session());
    let delays = (0..10).map(|table| {
        std::thread::sleep(Duration::from_millis(270));
        session.sql(&format!("INSERT INTO terrace.table_process (source_table, sink_table, sink_columns) VALUES ('t0', 'd{table}', 'id,name')")).unwrap();
        let began = Instant::now();
        harness::eventually(|| session.sql(&format!("SELECT count(*) FROM dim.d{table}")).unwrap_or_default(), ["1000"]);
        began.elapsed()
    });
    println!("a new rule's table is full after at most {:.0?} (10 rules)", delays.max().unwrap_or_default());
}

fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for (name, bench) in [("rates", rates as fn()), ("memory", memory), ("rules", rules)] {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            bench();
        }
    }
}
