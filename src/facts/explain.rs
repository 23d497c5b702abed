//! Says what each rule, join and look-up makes of one record.

use super::Facts;
use super::emit::Driver;
use super::intake::Listener;
use super::output;
use crate::changes::Change;
use crate::explanation::{self, Outcome, Verdict};
use crate::pipeline::Pipeline;
use crate::record::Record;
use crate::refusal::Refusal;

impl Facts {
    pub fn explain(&mut self, record: &Record) -> Vec<Verdict> {
        let (table, changes) = match explanation::changes(record, Self::NAME) {
            Ok(decoded) => decoded,
            Err(verdict) => return vec![verdict],
        };
        let mut verdicts = Vec::new();
        for &index in &*self.router.route(&table) {
            let listener = self.listeners[index];
            let name = match listener.name(&self.joiner, &self.refused_rows) {
                (rule, Some(join)) => format!("{rule}, join {join}"),
                (name, None) => name.into(),
            };
            for change in &changes {
                let verdict = self.judge(&name, listener, change, record);
                verdicts.push(verdict.unwrap_or_else(|refusal| Verdict::refusal(&name, &refusal)));
            }
        }
        if verdicts.is_empty() { vec![explanation::unread(Self::NAME, &table)] } else { verdicts }
    }

    fn judge(&mut self, name: &str, listener: Listener, change: &Change, record: &Record) -> Result<Verdict, Refusal> {
        let time = change.time.or(record.timestamp).unwrap_or(0);
        if let Some(selection) = listener.selection(&self.joiner) {
            if !selection.wants(change)? {
                return Ok(Verdict::new(name, Outcome::Skips, selection.why_not(change)));
            }
            if let Listener::Side { rule, join } = listener {
                let (read, mut refused) = (|column: &str| selection.table.value(change, column), None);
                let kept = self.joiner.rules[rule].joins[join].keep(&selection.table.zone, read, &mut refused)?;
                return refused.map_or(Ok(()), Err).map(|()| match kept {
                    Some(_) => Verdict::new(name, Outcome::Keeps, "for the changes that it may join"),
                    None => Verdict::new(name, Outcome::Skips, "its side of `on` is NULL, which meets nothing"),
                });
            }
        }
        match listener {
            Listener::Rule(rule) => self.preview(name, &Driver { rule, change, record, time, since: time }),
            Listener::Refused(row) => Err(self.refused_rows[row].refusal()),
            Listener::Lookup(table) => self.joiner.lookups[table]
                .apply(change, time)
                .map(|()| Verdict::new(name, Outcome::Keeps, "as a row of this look-up table")),
            Listener::Side { .. } => Ok(Verdict::new(name, Outcome::Skips, "it joins facts, not changes")),
        }
    }

    fn preview(&self, name: &str, driver: &Driver) -> Result<Verdict, Refusal> {
        let rule = &self.joiner.rules[driver.rule];
        self.joiner.matches(driver)?;
        let others = vec![None; rule.joins.len() + rule.lookups.len()];
        let (inputs, mut row) = (self.joiner.inputs(driver, &others), Vec::new());
        output::write(&rule.output.row(inputs)?, &mut row);
        let joins = rule.joins.iter().map(|join| format!("the join {}", join.name));
        let lookups =
            rule.lookups.iter().map(|lookup| format!("the look-up in {}", self.joiner.lookups[lookup.table].name));
        let awaited = joins.chain(lookups).collect::<Vec<_>>().join(", ");
        let verdict = match rule.written_to {
            None => Verdict::new(name, Outcome::Keeps, "the rule is turned off, and serves those that join it"),
            Some(_) if rule.waits() => Verdict::new(name, Outcome::Waits, format!("for {awaited}, shown here as null")),
            Some(_) => Verdict::new(name, Outcome::Writes, format!("under the key {}", rule.output.key(inputs)?)),
        };
        Ok(verdict.with_outputs([&row[..]]))
    }
}
