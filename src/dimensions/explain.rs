//! Says what each rule makes of one record, up to the database's door.

use std::sync::Arc;

use jiff::tz::TimeZone;

use super::batch::Action;
use super::stage::{Arrival, Feed};
use super::{OnDelete, Rule};
use crate::explanation::{self, Outcome, Verdict};
use crate::json;
use crate::record::Record;
use crate::sources::Router;

const PIPELINE: &str = "dimensions";

pub fn explain(rules: Vec<Rule>, record: &Record, zone: &TimeZone) -> Vec<Verdict> {
    let (table, changes) = match explanation::changes(record, PIPELINE) {
        Ok(decoded) => decoded,
        Err(verdict) => return vec![verdict],
    };
    let routed = Router::new(rules.iter().map(|rule| rule.source.clone())).route(&table);
    let mut verdicts = Vec::new();
    for rule in routed.iter().map(|&index| Arc::new(rules[index].clone())) {
        for (number, change) in changes.iter().enumerate() {
            let arrival = Arrival { change, number, record, source: 0, time: change.time.unwrap_or(0), zone };
            let mut feed = Feed::from_beginning(rule.clone());
            feed.stage(&arrival);
            verdicts.push(verdict(&feed, &arrival));
        }
    }
    if verdicts.is_empty() { vec![explanation::unread(PIPELINE, &table)] } else { verdicts }
}

fn verdict(feed: &Feed, arrival: &Arrival) -> Verdict {
    let Feed { rule, batch, .. } = feed;
    if let Some(letter) = batch.letters.first() {
        return Verdict::refusal(&rule.target, &letter.refusal);
    }
    let Some(staged) = batch.changes.first() else {
        return Verdict::new(&rule.target, Outcome::Skips, "on_delete is \"ignore\"");
    };
    let removal = match rule.on_delete {
        _ if rule.history => "closed",
        OnDelete::Soft => "marked as deleted",
        _ => "deleted",
    };
    let written = if rule.history { "a new version, if a tracked column has changed" } else { "the row" };
    let (outcome, why) = match (staged.action, feed.why_filtered(arrival)) {
        (Action::Truncate, _) => (Outcome::Removes, format!("every current row is {removal}")),
        (Action::Remove, Some(why)) => (Outcome::Removes, format!("the row is {removal}: {why}")),
        (Action::Remove, None) => (Outcome::Removes, format!("the row is {removal}")),
        (Action::Move(_), _) => (Outcome::Writes, format!("{written}; the row of its old key is {removal}")),
        (Action::Patch, _) => (Outcome::Writes, format!("{written}, if the table has its key")),
        _ => (Outcome::Writes, written.into()),
    };
    let mut row = b"{".to_vec();
    for (at, column) in rule.columns.iter().enumerate().filter(|(at, _)| batch.rows.cells(staged.row)[*at].is_known()) {
        json::push_member(&mut row, &column.name, batch.rows.value(staged.row, at).as_ref());
    }
    row.push(b'}');
    Verdict::new(&rule.target, outcome, why).with_outputs((staged.action != Action::Truncate).then_some(&row[..]))
}
