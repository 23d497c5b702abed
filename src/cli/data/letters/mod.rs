//! Lists, shows and sends again the dead letters of the topic and of the table, as if they were in one place.

mod choice;
mod table;
mod topic;

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use choice::{Choice, Found, Id, Store};
use serde::Serialize;

use super::site::Site;
use super::{output, when};
use crate::config::Settings;
use crate::dead_letter::{Scope, Source};
use crate::error::Error;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the letters that have not been sent again
    List {
        #[command(flatten)]
        choice: Choice,
        /// Those that have been sent again, too
        #[arg(long)]
        all: bool,
        /// Only how many there are, by rule and reason
        #[arg(long)]
        counts: bool,
        /// Print a JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Show one letter with its original
    Show {
        /// As `list` prints it
        id: Id,
        /// Print a JSON object
        #[arg(long)]
        json: bool,
    },
    /// After a fix, offer letters once more, each to only the rule that refused it
    Resend {
        #[command(flatten)]
        choice: Choice,
        /// Say what would happen, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
}

#[derive(Serialize)]
struct Shown<'a> {
    id: String,
    written_at: String,
    rule: &'a str,
    reason: &'a str,
    message: &'a str,
    source: &'a Source,
    outcome: Option<&'a str>,
    #[serde(flatten)]
    scope: &'a Scope,
    #[serde(skip_serializing_if = "Option::is_none")]
    original: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    original_base64: Option<String>,
}

impl<'a> Shown<'a> {
    fn of(Found { id, written_at, outcome, letter }: &'a Found, settings: &Settings) -> Self {
        Self {
            id: id.to_string(),
            written_at: when::shown(*written_at, &settings.time_zone),
            rule: &letter.rule,
            reason: &letter.reason,
            message: &letter.message,
            source: &letter.source,
            outcome: outcome.as_deref(),
            scope: &letter.scope,
            original: None,
            original_base64: None,
        }
    }
}

/// How many letters fared how, by rule and outcome, with a word on the first.
#[derive(Default)]
struct Tally(BTreeMap<(String, String), (u64, String)>);

impl Tally {
    fn add(&mut self, rule: &str, what: &str, detail: &str) {
        self.0.entry((rule.into(), what.into())).or_insert_with(|| (0, detail.into())).0 += 1;
    }

    fn json(&self, what: &str) -> impl Iterator<Item = serde_json::Value> {
        self.0.iter().map(move |((rule, label), (count, detail))| {
            serde_json::json!({ "rule": rule, what: label, "count": count, "detail": detail })
        })
    }

    fn table(self, what: &str) -> String {
        let rows = self.0.into_iter().map(|((rule, what), (count, detail))| [count.to_string(), rule, what, detail]);
        output::table(["LETTERS", "RULE", what, "DETAIL"], rows)
    }
}

pub async fn run(settings: &Settings, command: Command) -> Result<String, Error> {
    match command {
        Command::List { choice, all, counts, json } => list(settings, &choice, all, counts, json).await,
        Command::Show { id, json } => show(settings, id, json).await,
        Command::Resend { choice, dry_run, json } => resend(settings, &choice, dry_run, json).await,
    }
}

async fn each(
    settings: &Settings,
    choice: &Choice,
    mut visit: impl FnMut(Found) -> Result<(), Error>,
) -> Result<(), Error> {
    let site = Site::read(settings, !choice.looks_in(Store::Table, settings)?).await?;
    if choice.looks_in(Store::Topic, settings)? {
        topic::read(settings, choice, &mut visit)?;
    }
    if let Some(database) = &site.database {
        table::read(settings, database, choice, visit).await?;
    }
    choice.check_all_found()
}

async fn list(settings: &Settings, choice: &Choice, all: bool, counts: bool, json: bool) -> Result<String, Error> {
    let mut tally = Tally::default();
    let visit = |found: Found| {
        if found.outcome.is_some() && !all {
            return Ok(());
        }
        let shown = Shown::of(&found, settings);
        let Shown { id, written_at, rule, reason, message, source, outcome, .. } = &shown;
        tally.add(rule, reason, message);
        let outcome = outcome.map(|outcome| format!("  [{outcome}]")).unwrap_or_default();
        match (counts, json) {
            (true, _) => Ok(()),
            (_, true) => output::line(&output::json(&shown)),
            _ => output::line(&output::one_line(&format!(
                "{id:16}  {written_at}  {rule}  {reason}  {}  {message}{outcome}",
                source.origin()
            ))),
        }
    };
    each(settings, choice, visit).await?;
    Ok(match (counts, json) {
        (true, true) => tally.json("reason").map(|group| format!("{group}\n")).collect(),
        (_, false) if tally.0.is_empty() => NONE.into(),
        (true, false) => tally.table("REASON"),
        (false, _) => String::new(),
    })
}

const NONE: &str = "There are no such dead letters.\n";

async fn show(settings: &Settings, id: Id, json: bool) -> Result<String, Error> {
    let mut text = String::new();
    let visit = |found: Found| {
        let bytes = &found.letter.original;
        let original = std::str::from_utf8(bytes).ok();
        let original_base64 = original.is_none().then(|| STANDARD.encode(bytes));
        let shown = Shown { original, original_base64, ..Shown::of(&found, settings) };
        if json {
            text = output::json(&shown) + "\n";
            return Ok(());
        }
        let changes: Vec<_> = shown.scope.changes.iter().map(u32::to_string).collect();
        for (name, value) in [
            ("written", &*shown.written_at),
            ("rule", shown.rule),
            ("join", shown.scope.join.as_deref().unwrap_or_default()),
            ("reason", shown.reason),
            ("message", shown.message),
            ("source", &shown.source.origin().to_string()),
            ("changes", &changes.join(", ")),
            ("outcome", shown.outcome.unwrap_or_default()),
            ("original", shown.original.unwrap_or_default()),
            ("base64", shown.original_base64.as_deref().unwrap_or_default()),
        ] {
            text.extend((!value.is_empty()).then(|| format!("{name:9}{}\n", output::one_line(value))));
        }
        Ok(())
    };
    each(settings, &Choice::of(id), visit).await.map(|()| text)
}

async fn resend(settings: &Settings, choice: &Choice, is_trial: bool, json: bool) -> Result<String, Error> {
    let (site, mut tally) = (Site::read(settings, false).await?, Tally::default());
    if choice.looks_in(Store::Topic, settings)? {
        topic::resend(settings, &site, choice, is_trial, &mut tally)?;
    }
    if let (true, Some(database)) = (choice.looks_in(Store::Table, settings)?, &site.database) {
        table::resend(settings, (&site, database), choice, is_trial, &mut tally).await?;
    }
    choice.check_all_found()?;
    Ok(match json {
        true => output::json(&tally.json("outcome").collect::<Vec<_>>()) + "\n",
        false if tally.0.is_empty() => NONE.into(),
        false => tally.table("OUTCOME") + if is_trial { "This was a dry run; nothing has changed.\n" } else { "" },
    })
}
