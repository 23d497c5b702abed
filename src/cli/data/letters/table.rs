//! The dead letters of dimensions. The command applies them itself, between two of the daemon's batches, and settles
//! them in the same transaction.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::Tally;
use super::choice::{Choice, Found, Id};
use crate::cli::data::site::Site;
use crate::config::Settings;
use crate::dimensions::Rule;
use crate::dimensions::batch::Description;
use crate::dimensions::resend::{Open, OpenLetters, Outcome, Resend};
use crate::error::Error;
use crate::failure::Failure;
use crate::kafka::Cluster;
use crate::kafka::scan::{self, Scan};
use crate::postgres::Database;
use crate::progress::{InputTopic, lanes};
use crate::record::Record;
use crate::store::Applier;

/// How many letters share a transaction.
const ROUND: usize = 50_000;
/// How many milliseconds sooner than a change a later one of its key may have reached another partition.
const SKEW: i64 = 3_600_000;

pub async fn read(
    settings: &Settings,
    database: &Database,
    choice: &Choice,
    mut visit: impl FnMut(Found) -> Result<(), Error>,
) -> Result<(), Error> {
    let ids: Vec<i64> =
        choice.ids.iter().filter_map(|id| if let Id::Table(id) = id { Some(*id) } else { None }).collect();
    let rule = choice.rule.as_deref().filter(|_| ids.is_empty());
    let letters = database.letters((&ids, rule), |stored| {
        let (id, written_at) = (Id::Table(stored.id), stored.written_at);
        let found = Found { id, written_at, outcome: stored.outcome, letter: stored.letter };
        if choice.takes(&found, settings) { visit(found) } else { Ok(()) }
    });
    letters.await
}

pub async fn resend(
    settings: &Settings,
    (site, database): (&Site, &Database),
    choice: &Choice,
    is_trial: bool,
    tally: &mut Tally,
) -> Result<(), Error> {
    let (rules, mut chosen) = (site.dimensions(settings), BTreeMap::<String, Vec<i64>>::new());
    let choose = |Found { id, outcome, letter, .. }| {
        match (id, outcome, rules.contains_key(&letter.rule)) {
            (_, Some(_), _) => tally.add(&letter.rule, "sent before", ""),
            (Id::Table(id), _, true) => chosen.entry(letter.rule).or_default().push(id),
            _ => tally.add(&letter.rule, "not sent", "no rule that is on has this name"),
        }
        Ok(())
    };
    read(settings, database, choice, choose).await?;
    for (table, ids) in chosen {
        let round = Round { settings, database, rule: Arc::new(rules[&table].clone()), is_trial };
        for ids in ids.chunks(ROUND) {
            round.run(ids.iter().copied().collect(), tally).await?;
        }
    }
    Ok(())
}

struct Round<'a> {
    settings: &'a Settings,
    database: &'a Database,
    rule: Arc<Rule>,
    is_trial: bool,
}

impl Round<'_> {
    async fn run(&self, chosen: BTreeSet<i64>, tally: &mut Tally) -> Result<(), Error> {
        let (Self { settings, database, rule, .. }, table) = (self, &self.rule.target);
        let (state, settled) = database
            .repair(rule, true, async |store, state| {
                Ok::<_, Error>((state.clone(), database.count_settled(store, table).await?))
            })
            .await?;
        if state.inputs.0.is_empty() {
            let detail = "the table has no row yet, so the daemon reads its input again under the changed rule";
            chosen.iter().for_each(|_| tally.add(table, "not sent", detail));
            return Ok(());
        }
        let inputs = Cluster::connect(settings)?.existing(&settings.changes.topics)?;
        let (letters, read) = (self.open_letters(&inputs, &chosen).await?, state.inputs.by_lane(&inputs));
        let mut resend = Resend::new(state.feed(rule, &inputs), &letters, settings.time_zone.clone());
        let own = resend.stretches(read.len());
        self.scan(&inputs, own.clone(), |record| resend.find(record))?;
        let since = scan::held_since(settings, &inputs, resend.earliest().map_or(i64::MAX, |time| time - SKEW))?;
        let start = |lane: usize| since[lane].start.min(if own[lane].is_empty() { i64::MAX } else { own[lane].start });
        self.scan(&inputs, (0..read.len()).map(|lane| start(lane)..read[lane]).collect(), |record| {
            resend.witness(record)
        })?;
        let apply = database.repair(rule, self.is_trial, async |store, state| {
            let now = state.inputs.by_lane(&inputs);
            if database.count_settled(store, table).await? != settled
                || now.iter().zip(&read).any(|(now, read)| now < read)
            {
                return Err(Failure::Outage(format!("something else is repairing {table}; run this again")));
            }
            self.scan(&inputs, read.iter().zip(now).map(|(read, now)| *read..now).collect(), |record| {
                resend.witness(record)
            })?;
            let mut batch = resend.stage();
            if Applier::new(settings).apply(store, rule, state, &mut batch).await? {
                database.announce(store, table).await?;
            }
            let outcomes = resend.outcomes(&batch);
            let settled = outcomes.iter().filter(|(_, outcome)| !matches!(outcome, Outcome::Gone | Outcome::Useless));
            database.settle(store, &settled.map(|(id, outcome)| (*id, words(outcome).0)).collect::<Vec<_>>()).await?;
            Ok(outcomes)
        });
        let outcomes = apply.await?;
        for (what, detail) in chosen.iter().map(|id| words(outcomes.get(id).unwrap_or(&Outcome::Gone))) {
            tally.add(table, what, &detail);
        }
        Ok(())
    }

    async fn open_letters(&self, inputs: &[InputTopic], chosen: &BTreeSet<i64>) -> Result<OpenLetters, Failure> {
        let mut open = OpenLetters::new();
        let letters = self.database.letters((&[], Some(&self.rule.target)), |stored| {
            let (source, id) = (&stored.letter.source, stored.id);
            let is_lane = |(topic, partition): (&InputTopic, usize)| {
                topic.name == source.topic && partition as i32 == source.partition
            };
            if let Some(lane) = lanes(inputs).position(is_lane).filter(|_| stored.outcome.is_none()) {
                let description = std::str::from_utf8(&stored.letter.original).ok().and_then(Description::of);
                open.entry((lane, source.offset)).or_default().push(Open {
                    id,
                    is_chosen: chosen.contains(&id),
                    description,
                });
            }
            Ok(())
        });
        letters.await.map(|()| open)
    }

    fn scan(
        &self,
        inputs: &[InputTopic],
        mut stretches: Vec<Range<i64>>,
        mut visit: impl FnMut(&Record),
    ) -> Result<(), Failure> {
        stretches
            .iter_mut()
            .zip(scan::held(inputs))
            .for_each(|(stretch, held)| stretch.start = stretch.start.max(held.start));
        if stretches.iter().all(Range::is_empty) {
            return Ok(());
        }
        Scan::open(self.settings, inputs, stretches)?.run(|record, _| {
            visit(record);
            Ok(())
        })
    }
}

fn words(outcome: &Outcome) -> (&'static str, String) {
    match outcome {
        Outcome::Applied => ("applied", String::new()),
        Outcome::Superseded => ("superseded", "the table has had a later change of the key".into()),
        Outcome::RefusedAgain(refusal) => ("refused again", format!("{}: {}", refusal.reason.code(), refusal.message)),
        Outcome::Gone => ("gone", "the rule's input no longer has the record; snapshot its row in the source".into()),
        Outcome::Useless => ("not sent", "the record itself is at fault; put the row right in the source".into()),
    }
}
