//! Which rules want a source table. The answer is worked out once for each table, however many rules there are.

use std::rc::Rc;

use hashbrown::HashMap;
use regex_lite::{Regex, RegexBuilder};
use serde::Deserialize;

use crate::changes::Table;

/// `table`, `database.table` or `database.schema.table`, where `*` and `?` are wild. After `^`, a regular expression.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct SourcePattern(Regex);

impl TryFrom<String> for SourcePattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let pattern = match text.trim() {
            "" => return Err("the source table has no name".into()),
            pattern if pattern.starts_with('^') => pattern.into(),
            name => regex_lite::escape(name).replace(r"\*", "[^.]*").replace(r"\?", "[^.]"),
        };
        let whole = RegexBuilder::new(&format!("^(?:{pattern})$")).case_insensitive(true).build();
        whole.map(Self).map_err(|error| format!("the source {text:?} is not a valid pattern: {error}"))
    }
}

impl PartialEq for SourcePattern {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl SourcePattern {
    pub fn nothing() -> Self {
        Self(Regex::new("a^").expect("the pattern is valid"))
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    fn matches(&self, table: &Table) -> bool {
        let (database, schema, name) = (table.database.as_deref(), table.schema.as_deref(), Some(&*table.name));
        let spellings = [[None, None, name], [database, None, name], [None, schema, name], [database, schema, name]];
        spellings.iter().any(|parts| self.0.is_match(&parts.iter().flatten().copied().collect::<Vec<_>>().join(".")))
    }
}

pub struct Router {
    patterns: Vec<SourcePattern>,
    known: HashMap<String, Rc<[usize]>>,
    name: String,
}

impl Router {
    /// Sources that make a table a day must not grow the cache for ever.
    const MAX_KNOWN: usize = 50_000;

    pub fn new(patterns: impl IntoIterator<Item = SourcePattern>) -> Self {
        Self { patterns: patterns.into_iter().collect(), known: HashMap::new(), name: String::new() }
    }

    /// The indexes of the patterns that match.
    pub fn route(&mut self, table: &Table) -> Rc<[usize]> {
        self.name.clear();
        for part in [table.database.as_deref(), table.schema.as_deref(), Some(&*table.name)] {
            self.name.extend([part.unwrap_or_default(), "\0"]);
        }
        if let Some(rules) = self.known.get(&self.name) {
            return rules.clone();
        }
        let rules: Rc<[usize]> =
            (0..self.patterns.len()).filter(|&index| self.patterns[index].matches(table)).collect();
        if self.known.len() == Self::MAX_KNOWN {
            self.known.clear();
        }
        if self.name.len() <= 256 {
            self.known.insert(self.name.clone(), rules.clone());
        }
        rules
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names_at_any_level() {
        let patterns = ["user_info", "shop_*.user_info_??", r"^user_info_\d+", "public.USER_INFO", "other.user_info"];
        let mut router = Router::new(patterns.map(|pattern| pattern.to_string().try_into().unwrap()));
        let mut route = |database: &str, schema: Option<&str>, name: &str| {
            router
                .route(&Table { database: Some(database.into()), schema: schema.map(Into::into), name: name.into() })
                .to_vec()
        };
        assert_eq!(route("shop", None, "user_info"), [0]);
        assert_eq!(route("shop_1", None, "user_info_07"), [1, 2]);
        assert_eq!(route("shop", Some("public"), "user_info"), [0, 3]);
        assert_eq!(route("shop_1", None, "user_info_extra"), [0; 0]);
    }
}
