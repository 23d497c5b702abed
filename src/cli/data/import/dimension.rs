//! Imports into a dimension, a batch at a time between the daemon's batches. The next is read while the last is written.

use std::sync::Arc;

use hashbrown::HashSet;

use crate::admin::words::count;
use crate::cli::data::output;
use crate::config::Settings;
use crate::counts::{Counter, Counts};
use crate::dimensions::Rule;
use crate::dimensions::batch::{Action, Batch};
use crate::dimensions::import::Import;
use crate::dimensions::memory::EVERY_KEY;
use crate::error::Error;
use crate::export::{self, Export, Stop};
use crate::postgres::Database;
use crate::store::Applier;

pub async fn run(
    (settings, database): (&Settings, &Database),
    rule: Rule,
    export: Export,
    (without, as_of): (&[String], i64),
) -> Result<String, Error> {
    let (rule, file) = (Arc::new(rule), export.name.clone());
    let kinds = database.repair(&rule, true, async |_, state| Ok::<_, Error>(state.kinds(&rule))).await?;
    let mut import = Import::new(rule.clone(), kinds, settings.time_zone.clone());
    let (wanted, (sender, batches)) = (import.wanted(without), std::sync::mpsc::sync_channel(0));
    let reader = std::thread::spawn(move || {
        let send = |batch| sender.send(batch).map_err(|_| Error::Io("the import was called off".into()));
        export.read(&wanted, &mut |line, fields| match import.take(line, fields)? {
            true => send(import.cut()).map_err(Stop::Failed),
            false => Ok(()),
        })?;
        send(import.cut())
    });
    let (table, progress, mut counts) = (&rule.target, output::progress("rows", None), Counts::default());
    // A deleted row leaves nothing in the table, but its change is remembered.
    let (mut changed, mut page) = (HashSet::new(), 0);
    for mut batch in batches {
        let write = database.repair(&rule, false, async |store, state| {
            let note = |(time, key)| changed.extend((time >= as_of).then_some(key));
            database.remembered(store, (table, &mut page), note).await?;
            pass_over(&mut batch, &rule, &changed)?;
            if Applier::new(settings).apply(store, &rule, state, &mut batch).await? {
                store.analyze_if_grown(&rule).await.map_err(crate::failure::Failure::from)?;
                database.announce(store, table).await?;
            }
            let first = batch.letters.iter().min_by_key(|letter| letter.offset);
            first.map_or(Ok(()), |letter| Err(export::bad_line(&file, letter.offset as u64, &letter.refusal.message)))
        });
        write.await?;
        counts.absorb(batch.counts);
        progress.set_position(counts.total(Counter::Read));
    }
    reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    let (read, added) = (counts.total(Counter::Read), counts.total(Counter::Written));
    let mut said = format!("Added {} of {} rows to {table}.\n", count(added), count(read));
    for (amount, cause) in [
        (read - added - counts.total(Counter::Skipped), "the table has the key, or has had a change of it"),
        (counts.get(Counter::Skipped, "filtered"), "the rule's filter does not pass"),
        (counts.get(Counter::Skipped, "erased"), "the key was erased"),
    ] {
        said.extend((amount > 0).then(|| format!("Passed over {}: {cause}.\n", count(amount))));
    }
    Ok(said)
}

fn pass_over(batch: &mut Batch, rule: &Rule, changed: &HashSet<u64>) -> Result<(), Error> {
    if changed.contains(&EVERY_KEY) {
        return Err(Error::Usage(format!(
            "the source of {} has been truncated; if the export is newer than that, give its time with --as-of",
            rule.target
        )));
    }
    for index in (0..batch.changes.len()).filter(|_| !changed.is_empty()) {
        if batch.hash_of(batch.changes[index].row, 0..rule.key_len).is_some_and(|key| changed.contains(&key)) {
            batch.changes[index].action = Action::Nothing;
        }
    }
    Ok(())
}
