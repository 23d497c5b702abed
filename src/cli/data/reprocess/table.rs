//! Rebuilds a dimension in a table beside it, and swaps that in. Until the swap commits, the live table is as it was, so
//! a rebuild that is killed simply begins again.

use std::sync::Arc;

use hashbrown::HashSet;

use super::{Options, account, distance, ends, inputs};
use crate::cli::data::output;
use crate::cli::data::site::Site;
use crate::config::{Identifier, Settings};
use crate::counts::{Counter, Counts};
use crate::dimensions::Rule;
use crate::dimensions::batch::Batch;
use crate::dimensions::intake::Intake;
use crate::dimensions::state::State;
use crate::error::Error;
use crate::failure::Failure;
use crate::kafka::scan::{self, Scan};
use crate::postgres::{Database, Transaction};
use crate::progress::InputTopic;
use crate::store::Applier;

struct Rebuild<'a> {
    settings: &'a Settings,
    database: &'a Database,
    /// The live rule, with the new table as its target.
    rule: Arc<Rule>,
    inputs: Vec<InputTopic>,
    /// For a copy with history: the keys whose versions have been taken back to where the input begins.
    rewound: Option<HashSet<u64>>,
    counts: Counts,
}

struct Reading {
    scan: Option<Scan>,
    intake: Intake,
}

pub async fn run(settings: &Settings, site: &Site, options: &Options) -> Result<String, Error> {
    let (database, live) = (site.database(settings)?, site.dimension(settings, &options.rule)?);
    let (name, swaps) = (&live.target, options.into.is_none());
    if swaps && options.to.is_some() {
        return Err(Error::Usage("a table that ends at --to cannot go live; name another with --into".into()));
    }
    let target = options.into.clone().unwrap_or_else(|| format!("_new_{}", &name[..name.floor_char_boundary(58)]));
    Identifier::try_from(target.clone()).map_err(Error::Usage)?;
    if site.dimensions(settings).contains_key(&target) || !swaps && target.starts_with('_') {
        return Err(Error::Usage(format!("terrace has another use for the table {target}")));
    }
    let inputs = inputs(settings, &settings.changes.topics)?;
    let (span, is_copy) = (options.span(settings, &inputs)?, !options.from_scratch && options.to.is_none());
    if swaps {
        database.check_swap(name).await?;
        let (amount, kept) = (
            distance(&span.from, &ends(&inputs), &inputs),
            match is_copy {
                true => "Rows and versions from before them are kept.",
                false => "Rows and versions that they do not give, imported ones too, are lost.",
            },
        );
        let plan = format!("This applies today's rule to {amount} input records, and replaces {name} by the result.");
        options.confirmation.ask(&format!("{plan}\n{kept}"))?;
    } else if database.is_rebuild(&target, name).await? {
        options.confirmation.ask(&format!("This replaces the earlier result in {target}."))?;
    }
    let rule = Arc::new(Rule { target, ..live.clone() });
    let state = State::for_rebuild(&rule, name, &span.from, &inputs)?;
    let mut state = database.begin_rebuild(name, &rule, state, is_copy).await?;
    let rewound = (rule.history && state.has_table()).then(HashSet::new);
    let mut rebuild = Rebuild { settings, database, rule: rule.clone(), inputs, rewound, counts: Counts::default() };
    // The second round takes what came during the first, so that little is left for the swap.
    for _ in 0..if options.to.is_some() { 1 } else { 2 } {
        rebuild.inputs = super::inputs(settings, &settings.changes.topics)?;
        let until = if options.to.is_some() { span.to.by_lane(&rebuild.inputs) } else { ends(&rebuild.inputs) };
        state = rebuild.catch_up(state, &until).await?;
    }
    if !state.has_table() {
        return Err(Error::NoInput(format!("that input gives {name} no row; see why with `terrace explain`")));
    }
    if swaps {
        database
            .repair(&rule, false, async |store, state| {
                let until = database.hold_state(store, name).await?.inputs.by_lane(&rebuild.inputs);
                let mut reading = rebuild.open(state, &until)?;
                while let Some(next) = reading.next()? {
                    rebuild.apply(store, state, next).await?;
                }
                database.swap(store, (name, &rule.target), state, &span.from).await
            })
            .await?;
    }
    let end = format!("That table has replaced {name}, and the daemon carries on with it.\n");
    Ok(account(&rebuild.counts) + if swaps { &end } else { "" })
}

impl Reading {
    /// A batch, and the offsets that it reaches.
    fn next(&mut self) -> Result<Option<(Batch, Vec<i64>)>, Failure> {
        let Some(mut scan) = self.scan.take() else { return Ok(None) };
        let mut is_due = true;
        while is_due && !self.intake.is_full() {
            is_due = scan.step(|record, _| _ = self.intake.take(record))?;
        }
        let (mut batch, offsets) = (self.intake.cut().remove(0), scan.offsets());
        batch.counts.add(Counter::Read, "", std::mem::take(&mut self.intake.counts).total(Counter::Read));
        self.scan = is_due.then_some(scan);
        Ok(Some((batch, offsets)))
    }
}

impl Rebuild<'_> {
    fn open(&self, state: &State, until: &[i64]) -> Result<Reading, Failure> {
        let feed = state.feed(&self.rule, &self.inputs);
        let stretches: Vec<_> = feed.start.iter().zip(until).map(|(start, end)| *start..*end).collect();
        if stretches.iter().zip(scan::held(&self.inputs)).any(|(stretch, held)| stretch.start < held.start) {
            return Err(Failure::Outage(
                "retention has deleted input that the rebuild had yet to read; run it again".into(),
            ));
        }
        let is_due = stretches.iter().any(|stretch| !stretch.is_empty());
        let scan = is_due.then(|| Scan::open(self.settings, &self.inputs, stretches)).transpose()?;
        Ok(Reading { scan, intake: Intake::new(vec![feed], self.settings.time_zone.clone()) })
    }

    async fn catch_up(&mut self, mut reached: State, until: &[i64]) -> Result<State, Failure> {
        let (mut reading, total) = (self.open(&reached, until)?, distance(&reached.inputs, until, &self.inputs));
        let (progress, database, rule) = (output::progress("records", Some(total)), self.database, self.rule.clone());
        while let Some(next) = reading.next()? {
            let apply = database.repair(&rule, false, async |store, state| {
                if state.inputs != reached.inputs {
                    return Err(Failure::Outage(format!("another command is rebuilding {}", rule.target)));
                }
                self.apply(store, state, next).await.map(|()| state.clone())
            });
            reached = apply.await?;
            progress.set_position(total - distance(&reached.inputs, until, &self.inputs));
        }
        Ok(reached)
    }

    async fn apply(
        &mut self,
        store: &mut Transaction<'_>,
        state: &mut State,
        (mut batch, offsets): (Batch, Vec<i64>),
    ) -> Result<(), Failure> {
        let rule = &*self.rule;
        if let Some(rewound) = &mut self.rewound {
            let mut firsts = batch.changes.clone();
            firsts.retain(|change| batch.hash_of(change.row, 0..rule.key_len).is_some_and(|key| rewound.insert(key)));
            store.rewind(rule, (&batch.rows, &firsts), &self.settings.time_zone).await?;
        }
        Applier::new(self.settings).apply(store, rule, state, &mut batch).await?;
        store.analyze_if_grown(rule).await?;
        state.advance(&self.inputs, &offsets);
        self.counts.absorb(batch.counts);
        Ok(())
    }
}
