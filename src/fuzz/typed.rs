//! What people type: expressions and settings.

use jiff::tz::TimeZone;

use super::fuzz_text;
use crate::changes::Declared;
use crate::config::{Identifier, Layers, Period, Start, Tls, TopicChoice, TopicName};
use crate::expression::Expression;
use crate::postgres::Address;
use crate::value::{Kind, Value};

#[test]
fn expressions() {
    let examples = include_str!("../expression/tests.rs").lines().filter_map(|line| line.split_once(" => "));
    let seeds: Vec<&str> = examples.map(|(source, _)| source.trim().trim_start_matches('"')).collect();
    let cells = [
        (Kind::Integer, "-9223372036854775808"),
        (Kind::Decimal, "19.90"),
        (Kind::Float, "1e300"),
        (Kind::Text, "é😀 1"),
        (Kind::Timestamp, "9999-12-31 23:59:59"),
        (Kind::Json, r#"{"a":[1]}"#),
    ];
    let zone = TimeZone::get("Asia/Shanghai").unwrap();
    fuzz_text(3000, &seeds, |source| {
        let Ok(expression) = Expression::parse(source, &["new", "old"]) else { return false };
        for turn in 0..=cells.len() {
            let cell = |column: usize| cells.get((column + turn) % (cells.len() + 1));
            let _ =
                expression.evaluate(&zone, &mut |column| Ok(cell(column).map(|&(kind, text)| Value::new(kind, text))));
        }
        true
    });
}

#[test]
fn values_of_settings() {
    let seeds = [
        "500ms",
        "7d",
        "^topic_.*",
        "dim_sku",
        "offsets topic_log:0:17, topic_log:1:4",
        "2024-06-15 00:00+08:00",
        "decimal(base64, 2)",
        "postgres://me:p%40ss@db:5432/shop?sslmode=verify-full&sslrootcert=ca.pem",
    ];
    fuzz_text(3000, &seeds, |text| {
        let _ = (TopicName::try_from(text.to_owned()), Identifier::try_from(text.to_owned()), text.parse::<Declared>());
        let _ = (TopicChoice::try_from(text.to_owned()), Address::parse(text, Tls::default()));
        Period::try_from(text.to_owned()).is_ok_and(|period| period.millis() > 0)
            | Start::try_from(text.to_owned()).is_ok()
    });
}

#[test]
fn config_files() {
    let seeds = [include_str!("../../config/default.toml"), include_str!("../../config/examples/segment.toml")]
        .map(|file| Vec::from_iter(file.lines().filter(|line| !line.starts_with('#'))).join("\n"));
    fuzz_text(40, &seeds, |text| Layers::from_toml("fuzz.toml", text).and_then(|layers| layers.settings()).is_ok());
}
