//! Which dead letters a command is about.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;

use crate::cli::data::when::When;
use crate::config::Settings;
use crate::dead_letter::Letter;
use crate::error::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Id {
    /// Where its first part lies in the dead-letter topic.
    Topic {
        partition: usize,
        offset: i64,
    },
    Table(i64),
}

impl std::str::FromStr for Id {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let id = match text.trim().split(':').collect::<Vec<_>>()[..] {
            ["topic", partition, offset] => partition
                .parse()
                .ok()
                .zip(offset.parse().ok())
                .map(|(partition, offset)| Self::Topic { partition, offset }),
            ["table", id] => id.parse().ok().map(Self::Table),
            _ => None,
        };
        id.ok_or("write it as `terrace dead-letters list` does: topic:2:517 or table:42")
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Topic { partition, offset } => write!(formatter, "topic:{partition}:{offset}"),
            Self::Table(id) => write!(formatter, "table:{id}"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Store {
    /// The letters of logs and facts
    Topic,
    /// The letters of dimensions
    Table,
}

pub struct Found {
    pub id: Id,
    /// In epoch milliseconds.
    pub written_at: i64,
    /// What became of it, once it has been sent again.
    pub outcome: Option<String>,
    pub letter: Letter,
}

#[derive(Default, clap::Args)]
pub struct Choice {
    /// Only these letters
    #[arg(value_name = "ID")]
    pub ids: Vec<Id>,
    /// Only this rule's: "logs", a fact's topic, a look-up table or a dimension
    #[arg(long)]
    pub rule: Option<String>,
    /// Only those with this reason, such as bad_value
    #[arg(long)]
    reason: Option<String>,
    /// Only those written from this time on, or in the last while, as in "2h"
    #[arg(long, value_name = "TIME")]
    pub since: Option<When>,
    /// Only those kept there
    #[arg(long = "in", value_name = "STORE", ignore_case = true)]
    store: Option<Store>,
    #[arg(skip)]
    met: RefCell<BTreeSet<Id>>,
}

impl Choice {
    pub fn of(id: Id) -> Self {
        Self { ids: vec![id], ..Self::default() }
    }

    /// The table is passed over where there is no database, unless it was asked for.
    pub fn looks_in(&self, store: Store, settings: &Settings) -> Result<bool, Error> {
        let is_named = self.ids.iter().any(|id| matches!(id, Id::Table(_)) == (store == Store::Table));
        if store == Store::Table && (is_named || self.store == Some(store)) {
            crate::postgres::url(&settings.postgres)?;
        }
        Ok(self.store.is_none_or(|chosen| chosen == store) && (self.ids.is_empty() || is_named))
    }

    pub fn takes(&self, Found { id, written_at, letter, .. }: &Found, settings: &Settings) -> bool {
        if !self.ids.is_empty() {
            if !self.ids.contains(id) {
                return false;
            }
            self.met.borrow_mut().insert(*id);
        }
        self.rule.as_ref().is_none_or(|rule| *rule == letter.rule)
            && self.reason.as_ref().is_none_or(|reason| reason.eq_ignore_ascii_case(&letter.reason))
            && self.since.is_none_or(|since| *written_at >= since.millis(&settings.time_zone))
    }

    pub fn check_all_found(&self) -> Result<(), Error> {
        let missing = self.ids.iter().find(|id| !self.met.borrow().contains(id));
        missing.map_or(Ok(()), |id| Err(Error::NoInput(format!("there is no dead letter {id}"))))
    }
}
