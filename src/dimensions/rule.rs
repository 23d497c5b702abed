//! A dimension's rule, checked. Config files and rows of `terrace.table_process` both end as this.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::changes::Declared;
use crate::config::{Fault, Identifier, List, yes};
use crate::expression::Expression;
use crate::sources::SourcePattern;

const HISTORY_COLUMNS: [&str; 3] = ["valid_from", "valid_to", "is_current"];
const BOOKKEEPING_COLUMNS: [&str; 2] = ["_version", "_deleted"];
/// PostgreSQL allows 1,600, less our own.
const MAX_COLUMNS: usize = 1500;

/// A rule as it is written. Columns go by their names in the source.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Draft {
    /// Whether it runs.
    #[serde(default = "yes")]
    pub enabled: bool,
    /// The source table.
    pub source: String,
    /// Its key columns. Without it, `id`.
    #[serde(default)]
    pub key: List<String>,
    /// The columns to keep.
    pub columns: List<String>,
    /// Types, by column. Others are inferred.
    #[serde(default)]
    pub types: BTreeMap<String, String>,
    /// New names, by column.
    #[serde(default)]
    pub rename: BTreeMap<String, String>,
    /// A condition that a row must meet.
    pub filter: Option<String>,
    /// Whether it keeps a version for each change (type 2).
    #[serde(default)]
    pub history: bool,
    /// The columns whose changes make a version. Without it, all.
    pub track: Option<List<String>>,
    /// `remove`, `soft` or `ignore`. Without it, `remove`.
    pub on_delete: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnDelete {
    Remove,
    Soft,
    Ignore,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub target: String,
    pub source: SourcePattern,
    /// The key's columns come first.
    pub columns: Vec<Column>,
    pub key_len: usize,
    /// With what is declared for each column that it reads.
    pub filter: Option<(Expression, Vec<Declared>)>,
    pub history: bool,
    pub on_delete: OnDelete,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub source: String,
    pub name: Identifier,
    pub declared: Declared,
    pub is_tracked: bool,
}

impl Rule {
    const UNREADABLE: &str = "_unreadable";

    /// Owns the records whose table cannot be told, so that each is one dead letter, not one for every rule.
    pub fn for_unreadable() -> Self {
        let (target, source) = (Self::UNREADABLE.into(), SourcePattern::nothing());
        Self {
            target,
            source,
            columns: Vec::new(),
            key_len: 0,
            filter: None,
            history: false,
            on_delete: OnDelete::Remove,
        }
    }

    pub fn is_for_unreadable(&self) -> bool {
        self.target == Self::UNREADABLE
    }

    pub fn key(&self) -> &[Column] {
        &self.columns[..self.key_len]
    }

    pub(super) fn new(target: &str, draft: &Draft) -> Result<Self, Fault> {
        Identifier::try_from(target.to_owned()).map_err(|fault| Fault::new("", fault))?;
        if target.starts_with('_') {
            return Err(Fault::new("", format!("{target:?} starts with '_', which is kept for terrace's own names")));
        }
        let (names, key_len) = column_names(draft)?;
        let filter = draft.filter.as_deref().filter(|filter| !filter.trim().is_empty());
        let filter = filter
            .map(|filter| Expression::parse_condition(filter, &[]))
            .transpose()
            .map_err(|fault| Fault::new("filter", fault))?;
        let filtered: Vec<&str> = filter.iter().flat_map(Expression::columns).map(|column| &*column.name).collect();
        let check_kept = |key: &str, verb: &str, named: Vec<&String>, also: &[&str]| {
            let Some(name) = named.into_iter().find(|name| !names.iter().chain(also).any(|kept| same(kept, name)))
            else {
                return Ok(());
            };
            let message = format!("dimension {target:?} {verb} column {name:?}, which it does not keep");
            Err(Fault::new(key, message).suggest(name, names.iter().copied()))
        };
        check_kept("types", "gives a type to", draft.types.keys().collect(), &filtered)?;
        check_kept("rename", "renames", draft.rename.keys().collect(), &[])?;
        check_kept("track", "tracks", draft.track.iter().flat_map(|track| track.iter()).collect(), &[])?;
        if draft.track.is_some() && !draft.history {
            return Err(
                Fault::new("track", "only a dimension with history tracks columns").remedy("set history = true")
            );
        }
        let declared = |name: &str| match said_of(&draft.types, name) {
            Some(spelling) => spelling.parse().map_err(|fault: String| Fault::new(format!("types.{name}"), fault)),
            None => Ok(Declared::default()),
        };
        let mut columns: Vec<Column> = Vec::new();
        for source in names {
            let name = Identifier::try_from(said_of(&draft.rename, source).unwrap_or(source).to_owned())
                .map_err(|fault| Fault::new("columns", fault))?;
            let mut own = BOOKKEEPING_COLUMNS.iter().chain(HISTORY_COLUMNS.iter().filter(|_| draft.history));
            if own.any(|own| same(own, &name)) || columns.iter().any(|column| same(&column.name, &name)) {
                let message = format!("dimension {target:?} would have two columns called {:?}", &*name);
                return Err(Fault::new("columns", message).remedy("give it another name under `rename`"));
            }
            let is_tracked = draft.track.as_ref().is_none_or(|track| track.iter().any(|tracked| same(tracked, source)));
            columns.push(Column { source: source.into(), name, declared: declared(source)?, is_tracked });
        }
        let filter_types = filtered.into_iter().map(declared).collect::<Result<Vec<_>, _>>()?;
        Ok(Self {
            target: target.into(),
            source: draft.source.clone().try_into().map_err(|fault: String| Fault::new("source", fault))?,
            columns,
            key_len,
            filter: filter.map(|filter| (filter, filter_types)),
            history: draft.history,
            on_delete: on_delete(draft)?,
        })
    }
}

/// MySQL's column names ignore letter case, and so do SQLite's.
pub(super) fn same(one: &str, other: &str) -> bool {
    one.eq_ignore_ascii_case(other)
}

fn said_of<'a>(settings: &'a BTreeMap<String, String>, column: &str) -> Option<&'a str> {
    settings.iter().find(|(name, _)| same(name, column)).map(|(_, said)| &**said)
}

/// The key's columns, then the others, and how many the key has.
fn column_names(draft: &Draft) -> Result<(Vec<&str>, usize), Fault> {
    if !(1..=MAX_COLUMNS).contains(&draft.columns.len()) {
        return Err(Fault::new("columns", format!("a dimension keeps 1 to {MAX_COLUMNS} columns, listed by name")));
    }
    if draft.columns.iter().any(|name| name == "*") {
        return Err(Fault::new("columns", "only listed columns leave the source").remedy("replace * with their names"));
    }
    let listed = || draft.columns.iter().map(String::as_str);
    let key: Vec<&str> = if draft.key.is_empty() { vec!["id"] } else { draft.key.iter().map(String::as_str).collect() };
    let mut names = Vec::new();
    for part in &key {
        let absent = || {
            let fault = Fault::new("key", format!("the key column {part:?} is not among the columns"));
            fault.remedy("list it, or name another key").suggest(part, listed())
        };
        names.push(listed().find(|name| same(name, part)).ok_or_else(absent)?);
    }
    names.extend(listed().filter(|name| !key.iter().any(|part| same(name, part))));
    Ok((names, key.len()))
}

fn on_delete(draft: &Draft) -> Result<OnDelete, Fault> {
    match draft.on_delete.as_deref().map(|name| name.trim().to_lowercase()).as_deref() {
        None | Some("" | "remove") => Ok(OnDelete::Remove),
        Some("ignore") => Ok(OnDelete::Ignore),
        Some("soft") if !draft.history => Ok(OnDelete::Soft),
        Some("soft") => Err(Fault::new("on_delete", "history already keeps a deleted row, as a closed version")
            .remedy("leave on_delete out")),
        Some(other) => Err(Fault::new("on_delete", format!("{other:?} is not \"remove\", \"soft\" or \"ignore\""))),
    }
}
