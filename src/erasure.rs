//! What is kept of an erased key, so that nothing brings it back: its table, its columns, and a hash of its values.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::json::{self, Cursor};

/// A source table and the columns that tell whose a row is.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Subject {
    /// As `SourcePattern::as_str` spells it.
    pub source: String,
    pub columns: Vec<String>,
}

/// It is stored, so its recipe never changes.
pub fn key_hash(parts: impl IntoIterator<Item = impl AsRef<str>>) -> u64 {
    parts.into_iter().fold(0, |seed, part| xxh3_64_with_seed(part.as_ref().as_bytes(), seed))
}

fn name_parts(pattern: &str) -> impl Iterator<Item = &str> {
    pattern.trim_start_matches("^(?:").trim_end_matches(")$").rsplit("\\.")
}

impl Subject {
    /// `user_info` is `shop.user_info`, which `crm.user_info` is not.
    pub fn is_read_by(&self, pattern: &str) -> bool {
        name_parts(&self.source).zip(name_parts(pattern)).all(|(own, other)| own.eq_ignore_ascii_case(other))
    }

    /// Where its columns are among some source columns, if all are.
    pub fn places<'a>(&self, among: impl Iterator<Item = &'a str> + Clone) -> Option<Vec<usize>> {
        self.columns.iter().map(|column| among.clone().position(|name| name.eq_ignore_ascii_case(column))).collect()
    }

    /// Whether a record that could not be read may be of this table.
    pub fn is_named_in(&self, record: &str) -> bool {
        let table = name_parts(&self.source).next().unwrap_or_default();
        regex_lite::Regex::new(&format!("(?i)\"(?:{table})\"")).is_ok_and(|name| name.is_match(record))
    }

    /// The hashes of the keys that a dead letter's original shows. It need not be whole JSON.
    pub fn keys_in(&self, original: &str) -> Vec<u64> {
        const MOST: usize = 10_000;
        let lower = original.to_ascii_lowercase();
        let extend = |seeds: Vec<u64>, column: &String| {
            let name = format!("\"{}\"", column.to_ascii_lowercase());
            let values = lower.match_indices(&name).filter_map(|(at, _)| {
                Cursor::new(original[at + name.len()..].trim_start().strip_prefix(':')?).raw().ok().map(json::text)
            });
            let hashes =
                values.flat_map(|value| seeds.iter().map(move |seed| xxh3_64_with_seed(value.as_bytes(), *seed)));
            hashes.take(MOST).collect()
        };
        self.columns.iter().fold(vec![0], extend)
    }
}

#[test]
fn a_key_is_found_in_a_record_that_is_cut_short() {
    let pattern = |text: &str| crate::sources::SourcePattern::try_from(text.to_owned()).unwrap().as_str().to_owned();
    let subject = Subject { source: pattern("shop.users"), columns: vec!["land".into(), "id".into()] };
    let record = r#"{"table":"USERS","data":{"ID": 7,"user_id":8,"land":"cn","name":"Li"#;
    assert!(subject.is_named_in(record) && !subject.is_named_in(r#"{"table":"users_old""#));
    assert_eq!(subject.keys_in(record), [key_hash(["cn", "7"])]);
    assert_eq!(
        ["users", "Shop.Users", "crm.users"].map(|name| subject.is_read_by(&pattern(name))),
        [true, true, false]
    );
}
