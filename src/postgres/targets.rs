//! Each dimension table's row in `terrace.targets`: where it has got to, and how it is doing.

use std::sync::Arc;

use super::Database;
use super::arrays::Moment;
use super::errors::outage;
use super::transaction::Transaction;
use crate::dimensions::Rule;
use crate::dimensions::batch::Batch;
use crate::dimensions::shape::{Shape, alterations};
use crate::dimensions::state::{FORMAT, State};
use crate::failure::{Accepted, Failure};
use crate::progress::{InputTopic, Progress};
use crate::store::{Applier, Store};

const CHANNEL: &str = "terrace_dimensions";
/// A batch of this many changes is a bulk load.
const BULK: usize = 50_000;

/// A rule, and its table's state as this writer last committed or read it.
#[derive(Clone)]
pub struct Target {
    pub rule: Arc<Rule>,
    pub state: State,
}

/// How far a batch takes its tables.
pub struct Reached {
    pub inputs: Vec<InputTopic>,
    pub offsets: Vec<i64>,
    /// Every change from before this source time has been read.
    pub source_time: Option<i64>,
}

#[derive(Clone, Copy)]
pub enum Status {
    Waiting,
    Broken,
    Paused,
}

fn json(state: &State) -> String {
    serde_json::to_string(state).expect("a state's keys are strings and numbers")
}

fn overtaken(rule: &Rule) -> Failure {
    Failure::Outage(format!(
        "the offsets of {} are not the ones that were read: another writer or a repair has had it, or the database was restored",
        rule.target
    ))
}

impl Database {
    /// Reads a table's state and settles where its rule goes on from. A table with no state begins at `first`.
    pub async fn resume(
        &self,
        rule: Arc<Rule>,
        first: &Progress,
        inputs: &[InputTopic],
        accepted: Accepted,
    ) -> Result<Target, Failure> {
        let mut client = self.client().await?;
        let mut store = Transaction::begin(&mut client, self, &rule).await?;
        let claim = "INSERT INTO terrace.targets (schema_name, table_name, status) VALUES ($1, $2, 'running')
            ON CONFLICT (schema_name, table_name) DO UPDATE SET status = 'running', detail = NULL RETURNING state::text";
        let claim = store.inner.prepare_cached(claim).await?;
        let stored = store.inner.query_one(&claim, &[&self.schema, &rule.target]).await?.get(0);
        let (mut state, shape) = self.take_up(&mut store, &rule, stored, State::beginning_at(first, inputs)).await?;
        // Only an import has had it so far.
        if state.inputs.0.is_empty() {
            state.inputs = first.clone();
        }
        state.resume(&rule, inputs, accepted)?;
        let needed = alterations(&rule, shape.as_ref(), &Batch::new(&rule), &mut state);
        store.alter(&rule, &needed).await?;
        self.save(&store, &rule.target, &state).await?;
        store.inner.commit().await?;
        Ok(Target { rule, state })
    }

    /// A stored state as it fits the table now. A table that must be filled afresh gets the state `fresh`.
    async fn take_up(
        &self,
        store: &mut Transaction<'_>,
        rule: &Rule,
        stored: Option<String>,
        fresh: State,
    ) -> Result<(State, Option<Shape>), Failure> {
        let mut state = stored.map_or(Ok(State::default()), |stored| decode(&stored, &rule.target))?;
        let shape = if rule.is_for_unreadable() { None } else { store.shape(rule).await? };
        shape.iter().try_for_each(|shape| shape.check(rule)).map_err(Failure::NeedsPerson)?;
        if shape.is_none() && state.has_table() || state.must_start_over(rule) {
            state = fresh;
            self.forget(store, &rule.target).await?;
        }
        shape.iter().for_each(|shape| state.adopt(shape));
        Ok((state, shape))
    }

    /// The table's input is read again, so what was known of it no longer counts.
    async fn forget(&self, store: &Transaction<'_>, table: &str) -> Result<(), Failure> {
        let forget = "WITH forgotten AS (DELETE FROM terrace.applied WHERE schema_name = $1 AND table_name = $2),
            settled AS (UPDATE terrace.dead_letters SET outcome = 'read again', settled_at = now()
                WHERE schema_name = $1 AND rule = $2 AND outcome IS NULL)
            UPDATE terrace.targets SET complete_to = NULL WHERE schema_name = $1 AND table_name = $2";
        Ok(store.run(forget, &[&self.schema, &table]).await.map(drop)?)
    }

    pub(super) async fn save(&self, store: &Transaction<'_>, table: &str, state: &State) -> Result<(), Failure> {
        let save = "UPDATE terrace.targets SET state = $3::text::jsonb WHERE schema_name = $1 AND table_name = $2";
        Ok(store.run(save, &[&self.schema, &table, &json(state)]).await.map(drop)?)
    }

    /// Waits for the daemon's batch to end, and keeps its next one waiting. Returns the stored state.
    pub(super) async fn hold(&self, store: &Transaction<'_>, table: &str) -> Result<Option<String>, Failure> {
        store.inner.batch_execute("SET LOCAL lock_timeout = '30s'").await?;
        let hold = "INSERT INTO terrace.targets AS t (schema_name, table_name, status) VALUES ($1, $2, 'stopped')
            ON CONFLICT (schema_name, table_name) DO UPDATE SET status = t.status RETURNING state::text";
        Ok(store.inner.query_one(hold, &[&self.schema, &table]).await?.get(0))
    }

    pub(crate) async fn hold_state(&self, store: &Transaction<'_>, table: &str) -> Result<State, Failure> {
        self.hold(store, table).await?.map_or(Ok(State::default()), |stored| decode(&stored, table))
    }

    /// Runs `work` on a table between two of the daemon's batches, in one transaction. If the state has changed, the
    /// daemon resumes from it. A trial is rolled back.
    pub(crate) async fn repair<T, E: From<Failure>>(
        &self,
        rule: &Rule,
        is_trial: bool,
        work: impl AsyncFnOnce(&mut Transaction<'_>, &mut State) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut client = self.client().await?;
        let mut store = Transaction::begin(&mut client, self, rule).await?;
        let stored = self.hold(&store, &rule.target).await?;
        let (mut state, _) = self.take_up(&mut store, rule, stored, State::default()).await?;
        if state.lacks_columns_of(rule) {
            let table = &rule.target;
            let cause = format!("{table} has new columns; let the daemon fill them, and then run this again");
            return Err(Failure::NeedsPerson(cause).into());
        }
        let outcome = work(&mut store, &mut state).await?;
        if !is_trial {
            self.save(&store, &rule.target, &state).await?;
            store.inner.commit().await.map_err(Failure::from)?;
        }
        Ok(outcome)
    }

    /// Tells readers that a repair has changed a table.
    pub(crate) async fn announce(&self, store: &Transaction<'_>, table: &str) -> Result<(), Failure> {
        let stamp = "UPDATE terrace.targets SET changed_at = now() WHERE schema_name = $1 AND table_name = $2";
        store.run(stamp, &[&self.schema, &table]).await?;
        self.notify(store, table).await
    }

    async fn notify(&self, store: &Transaction<'_>, table: &str) -> Result<(), Failure> {
        let payload = serde_json::json!({ "schema": self.schema, "table": table }).to_string();
        Ok(store.run("SELECT pg_notify($1, $2)", &[&CHANNEL, &payload]).await.map(drop)?)
    }

    /// Each table's status and its detail, as `terrace.dimensions` shows them.
    pub async fn table_statuses(&self) -> Result<Vec<(String, String, Option<String>)>, Failure> {
        let query = sqlx::query_as("SELECT table_name, status, detail FROM terrace.dimensions WHERE schema_name = $1");
        query.bind(&self.schema).fetch_all(&self.control).await.map_err(outage)
    }

    /// Commits a batch and the offsets that it reaches. Returns the new state.
    pub async fn commit(
        &self,
        applier: &Applier,
        target: &Target,
        batch: &mut Batch,
        reached: &Reached,
    ) -> Result<State, Failure> {
        let (rule, mut state) = (&*target.rule, target.state.clone());
        let mut client = self.client().await?;
        let mut store = Transaction::begin(&mut client, self, rule).await?;
        // A repair takes the same lock first, so the two cannot deadlock over the table's rows.
        let hold = "SELECT FROM terrace.targets WHERE schema_name = $1 AND table_name = $2 AND state = $3::text::jsonb FOR UPDATE";
        if store.run(hold, &[&self.schema, &rule.target, &json(&state)]).await? != 1 {
            return Err(overtaken(rule));
        }
        let has_changed = applier.apply(&mut store, rule, &mut state, batch).await?;
        if batch.changes.len() >= BULK {
            store.analyze_if_grown(rule).await?;
        }
        state.advance(&reached.inputs, &reached.offsets);
        let save = "UPDATE terrace.targets SET state = $3::text::jsonb, complete_to = greatest(complete_to, $4),
                changed_at = CASE WHEN $5 THEN now() ELSE changed_at END
            WHERE schema_name = $1 AND table_name = $2";
        let time = reached.source_time.map(|time| Moment(Some(time)));
        store.run(save, &[&self.schema, &rule.target, &json(&state), &time, &has_changed]).await?;
        if has_changed {
            self.notify(&store, &rule.target).await?;
        }
        store.inner.commit().await?;
        Ok(state)
    }

    /// Moves on the offsets of tables for which a batch held nothing, all in one statement.
    pub async fn pass(&self, targets: &[&Target], reached: &Reached) -> Result<Vec<Result<State, Failure>>, Failure> {
        let mut states: Vec<State> = targets.iter().map(|target| target.state.clone()).collect();
        states.iter_mut().for_each(|state| state.advance(&reached.inputs, &reached.offsets));
        let swap = "UPDATE terrace.targets SET state = s.after::jsonb, complete_to = greatest(complete_to, to_timestamp($5::bigint / 1e3))
            FROM unnest($2::text[], $3::text[], $4::text[]) AS s (name, before, after)
            WHERE schema_name = $1 AND table_name = s.name AND state = s.before::jsonb RETURNING table_name";
        let names: Vec<&str> = targets.iter().map(|target| &*target.rule.target).collect();
        let before: Vec<String> = targets.iter().map(|target| json(&target.state)).collect();
        let after: Vec<String> = states.iter().map(json).collect();
        let query =
            sqlx::query_scalar(swap).bind(&self.schema).bind(names).bind(before).bind(after).bind(reached.source_time);
        let moved: Vec<String> = query.fetch_all(&self.control).await.map_err(outage)?;
        let outcome = |(target, state): (&&Target, State)| {
            if moved.contains(&target.rule.target) { Ok(state) } else { Err(overtaken(&target.rule)) }
        };
        Ok(targets.iter().zip(states).map(outcome).collect())
    }

    pub async fn set_status(&self, table: &str, status: Status, detail: &str) -> Result<(), Failure> {
        let status = ["waiting", "broken", "paused"][status as usize];
        let upsert = "INSERT INTO terrace.targets (schema_name, table_name, status, detail) VALUES ($1, $2, $3, $4)
            ON CONFLICT (schema_name, table_name) DO UPDATE SET status = excluded.status, detail = excluded.detail";
        sqlx::query(upsert)
            .bind(&self.schema)
            .bind(table)
            .bind(status)
            .bind(detail)
            .execute(&self.control)
            .await
            .map(drop)
            .map_err(outage)
    }

    /// Marks every table that has no rule now, and forgets those that never had a state.
    pub async fn stop_all_but(&self, tables: &[&str]) -> Result<(), Failure> {
        let stop = "WITH forgotten AS (DELETE FROM terrace.targets WHERE schema_name = $1 AND table_name <> ALL ($2) AND state IS NULL)
            UPDATE terrace.targets SET status = 'stopped', detail = 'it has no rule'
            WHERE schema_name = $1 AND table_name <> ALL ($2) AND state IS NOT NULL AND status <> 'stopped'";
        sqlx::query(stop).bind(&self.schema).bind(tables).execute(&self.control).await.map(drop).map_err(outage)
    }

    pub async fn topics_read(&self) -> Result<Vec<String>, Failure> {
        let query =
            sqlx::query_scalar("SELECT DISTINCT topic FROM terrace.offsets WHERE schema_name = $1").bind(&self.schema);
        query.fetch_all(&self.control).await.map_err(outage)
    }
}

pub(super) fn decode(stored: &str, table: &str) -> Result<State, Failure> {
    crate::versioned::decode(stored.as_bytes(), FORMAT)
        .map_err(|cause| Failure::NeedsPerson(format!("cannot read the state of {table}: {cause}")))
}
