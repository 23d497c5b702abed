//! Tells what a replay did, in a few lines for each pipeline.

use std::fmt::Write;
use std::path::Path;

use indicatif::HumanCount;

use crate::counts::{Counter, Counts};
use crate::replay::{DATABASE_FILE, Outcome};

pub fn account(outcome: &Outcome, folder: &Path) -> String {
    let mut text = String::new();
    let topics = |counts: &Counts| {
        counts.labelled(Counter::Written).into_iter().map(|(topic, count)| (format!("{topic}.jsonl"), count)).collect()
    };
    let tables =
        outcome.tables.iter().map(|(table, rows)| (format!("{DATABASE_FILE}: {table}"), *rows as u64)).collect();
    for (title, counts, places) in [
        ("Logs", &outcome.logs, topics(&outcome.logs)),
        ("Facts", &outcome.facts, topics(&outcome.facts)),
        ("Dimensions", &outcome.dimensions, tables),
    ] {
        section(&mut text, title, counts, places);
    }
    match text.is_empty() {
        true => "The input holds no records.\n".into(),
        false => text + &format!("The results are in {}\n", folder.display()),
    }
}

fn section(text: &mut String, title: &str, counts: &Counts, places: Vec<(String, u64)>) {
    if counts.is_empty() {
        return;
    }
    let _ = writeln!(text, "{title}: {} records read", HumanCount(counts.total(Counter::Read)));
    for (place, count) in places {
        let _ = writeln!(text, "{:>11}  {place}", HumanCount(count).to_string());
    }
    for (counter, name) in [
        (Counter::Repaired, "repaired"),
        (Counter::Skipped, "passed over"),
        (Counter::Late, "late"),
        (Counter::EventTime, "event time"),
        (Counter::LookupMisses, "look-up misses"),
        (Counter::DeadLetters, "dead letters"),
    ] {
        let causes: Vec<_> =
            counts.labelled(counter).iter().map(|(cause, count)| format!("{cause} {}", HumanCount(*count))).collect();
        if !causes.is_empty() {
            let _ = writeln!(text, "  {name}: {}", causes.join(", "));
        }
    }
    text.push('\n');
}
