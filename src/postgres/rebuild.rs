//! The SQL of a rebuild: making the new table, taking a copy's history back, and the swap.

use jiff::tz::TimeZone;
use tokio_postgres::types::ToSql;

use super::arrays::Moment;
use super::transaction::Transaction;
use super::{Database, catalogue, targets};
use crate::dimensions::Rule;
use crate::dimensions::batch::{Action, Batch, Staged};
use crate::dimensions::rows::Rows;
use crate::dimensions::shape::{Alteration, alterations};
use crate::dimensions::state::State;
use crate::failure::Failure;
use crate::progress::Progress;
use crate::store::{Store, StoreError, joined, quoted};

const VIEWS: &str = "FROM pg_depend d JOIN pg_rewrite r ON r.oid = d.objid JOIN pg_class v ON v.oid = r.ev_class
    WHERE d.classid = 'pg_rewrite'::regclass AND d.refobjid = to_regclass($1)";

impl Database {
    /// Refuses a table that has something which would not pass to the one that replaces it.
    pub async fn check_swap(&self, table: &str) -> Result<(), Failure> {
        let find = format!(
            "SELECT CASE WHEN relkind <> 'r' OR relhassubclass OR relispartition THEN 'partitions'
                WHEN relrowsecurity THEN 'row security'
                WHEN EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid) THEN 'triggers or foreign keys'
                WHEN EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = c.oid) THEN 'a publication'
                WHEN EXISTS (SELECT {VIEWS} AND v.relkind <> 'v') THEN 'materialized views or rules' END
            FROM pg_class c WHERE oid = to_regclass($1)"
        );
        let found = self.client().await?.query_opt(&find, &[&self.qualified(table)]).await?;
        found.and_then(|row| row.get::<_, Option<String>>(0)).map_or(Ok(()), |what| {
            Err(Failure::NeedsPerson(format!("{table} has {what}, which a swap would lose; rebuild it with --into")))
        })
    }

    /// Whether a table holds what an earlier rebuild of `live` left.
    pub async fn is_rebuild(&self, table: &str, live: &str) -> Result<bool, Failure> {
        let find = "SELECT FROM terrace.targets
            WHERE schema_name = $1 AND table_name = $2 AND state ->> 'rebuilds' = $3 AND to_regclass($4) IS NOT NULL";
        Ok(self.client().await?.execute(find, &[&self.schema, &table, &live, &self.qualified(table)]).await? > 0)
    }

    /// Drops what an earlier rebuild of `live` left under the rule's target, and begins afresh. Returns the new state.
    pub async fn begin_rebuild(
        &self,
        live: &str,
        rule: &Rule,
        mut state: State,
        is_copy: bool,
    ) -> Result<State, Failure> {
        let mut client = self.client().await?;
        let mut store = Transaction::begin(&mut client, self, rule).await?;
        // An erasure must either be in the copy or see the new table.
        store.inner.batch_execute("SET LOCAL lock_timeout = '30s'; LOCK terrace.erased_sources IN SHARE MODE").await?;
        let (table, earlier) = (&rule.target, self.hold_state(&store, &rule.target).await?);
        if store.shape(rule).await?.is_some() && earlier.rebuilds.as_deref() != Some(live) {
            return Err(Failure::NeedsPerson(format!(
                "table {table} exists, and is no rebuild of {live}; name another"
            )));
        }
        store.inner.batch_execute(&format!("DROP TABLE IF EXISTS {}", store.name)).await?;
        let forget = "WITH forgotten AS (DELETE FROM terrace.applied WHERE schema_name = $1 AND table_name = $2)
            DELETE FROM terrace.dead_letters WHERE schema_name = $1 AND rule = $2";
        store.run(forget, &[&self.schema, table]).await?;
        if is_copy {
            let cannot = |cause| {
                Failure::NeedsPerson(format!("cannot begin with a copy of {live}; use --from-scratch: {cause}"))
            };
            self.copy(&mut store, (live, rule), &mut state).await.map_err(|error| match error {
                StoreError::BadRow(cause) => cannot(cause),
                StoreError::Failure(failure) => failure,
            })?;
        }
        self.save(&store, table, &state).await?;
        store.shape(rule).await?.iter().for_each(|shape| state.adopt(shape));
        store.inner.commit().await?;
        Ok(state)
    }

    /// The copy gets the columns and the types that the rule has now.
    async fn copy(
        &self,
        store: &mut Transaction<'_>,
        (live, rule): (&str, &Rule),
        state: &mut State,
    ) -> Result<(), StoreError> {
        let (old, new) = (self.qualified(live), &store.name);
        let Some(shape) = catalogue::shape(&store.inner, &old).await? else { return Ok(()) };
        shape.check(&Rule { target: live.into(), ..rule.clone() }).map_err(StoreError::BadRow)?;
        let stored =
            "SELECT state::text FROM terrace.targets WHERE schema_name = $1 AND table_name = $2 AND state IS NOT NULL";
        let stored = store.inner.query_opt(stored, &[&self.schema, &live]).await?;
        state.copy_from(stored.map_or(Ok(State::default()), |row| targets::decode(row.get(0), live))?, rule);
        let room = if rule.history { 100 } else { super::statements::FILL_FACTOR };
        let copy = format!(
            "CREATE TABLE {new} (LIKE {old} INCLUDING ALL) WITH (fillfactor = {room});
            INSERT INTO {new} OVERRIDING SYSTEM VALUE SELECT * FROM {old}"
        );
        store.inner.batch_execute(&copy).await?;
        let mut needed = alterations(rule, Some(&shape), &Batch::new(rule), state);
        needed.extend(rule.columns.iter().filter_map(|column| {
            let (kind, actual) = (column.declared.kind?, shape.column(&column.name)?);
            (kind != actual.kind).then(|| Alteration::Widen(actual.name.clone(), kind))
        }));
        store.alter(rule, &needed).await
    }

    /// Gives the table `new` the name, the views, the grants and the bookkeeping of `live`, whose state must be held.
    /// The letters of the input from `from` on have been answered by the rebuild.
    pub(crate) async fn swap(
        &self,
        store: &Transaction<'_>,
        (live, new): (&str, &str),
        state: &mut State,
        from: &Progress,
    ) -> Result<(), Failure> {
        let (name, old) = (self.qualified(live), format!("_old_{:08x}", fastrand::u32(..)));
        let carried = format!(
            "SELECT DISTINCT format('CREATE OR REPLACE VIEW %s %s AS %s', v.oid::regclass,
                'WITH (' || array_to_string(v.reloptions, ', ') || ')', rtrim(pg_get_viewdef(v.oid), ';')) {VIEWS}
            UNION ALL SELECT format('GRANT %s ON %s TO %s %s', privilege_type, $1::text,
                CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
            FROM pg_class, aclexplode(relacl) WHERE oid = to_regclass($1)
            UNION ALL SELECT format('ALTER TABLE %s OWNER TO %s', $1::text, relowner::regrole) FROM pg_class WHERE oid = to_regclass($1)"
        );
        let carried =
            joined(&store.inner.query(&carried, &[&name]).await?, "", |_, row| row.get::<_, String>(0) + ";\n");
        let swap = format!(
            "ALTER TABLE IF EXISTS {name} RENAME TO {old}; ALTER TABLE {} RENAME TO {}; {carried} DROP TABLE IF EXISTS {}",
            self.qualified(new),
            quoted(live),
            self.qualified(&old)
        );
        store.inner.batch_execute(&swap).await.map_err(|error| match error.as_db_error() {
            Some(refused) if ["2B", "42"].contains(&&refused.code().code()[..2]) => Failure::NeedsPerson(format!(
                "cannot replace {live}: {}; drop what depends on it, and run this again",
                refused.message()
            )),
            _ => error.into(),
        })?;
        let from = serde_json::to_string(from).expect("its keys are strings");
        let settle = "UPDATE terrace.dead_letters SET outcome = 'read again', settled_at = now()
            WHERE schema_name = $1 AND rule = $2 AND outcome IS NULL
                AND source_offset >= ($3::text::jsonb -> source_topic -> 'offsets' -> source_partition)::bigint";
        store.run(settle, &[&self.schema, &live, &from]).await?;
        let hand_over = "WITH forgotten AS (DELETE FROM terrace.applied WHERE schema_name = $1 AND table_name = $2),
                remembered AS (UPDATE terrace.applied SET table_name = $2 WHERE schema_name = $1 AND table_name = $3),
                letters AS (UPDATE terrace.dead_letters SET rule = $2 WHERE schema_name = $1 AND rule = $3)
            DELETE FROM terrace.targets WHERE schema_name = $1 AND table_name = $3";
        store.run(hand_over, &[&self.schema, &live, &new]).await?;
        state.rebuilds = None;
        self.save(store, live, state).await?;
        self.announce(store, live).await
    }
}

impl Transaction<'_> {
    /// Takes the history of each change's key back to just before that change, which is about to be applied again.
    pub async fn rewind(
        &mut self,
        rule: &Rule,
        (rows, changes): (&Rows, &[Staged]),
        zone: &TimeZone,
    ) -> Result<(), Failure> {
        let shape = self.shape(rule).await?.unwrap_or_default();
        let key: Vec<_> = rule.key().iter().filter_map(|column| shape.column(&column.name)).collect();
        // A key that its column cannot hold matches nothing.
        let part = |change: &Staged, at: usize| {
            Some(rows.value(change.row, at)?.convert(key[at].kind, zone).ok()??.text.into_owned())
        };
        let parts: Vec<Vec<Option<String>>> =
            (0..key.len()).map(|at| changes.iter().map(|change| part(change, at)).collect()).collect();
        let times: Vec<_> = changes.iter().map(|change| Moment(Some(change.time))).collect();
        let snapshots: Vec<_> = changes.iter().map(|change| change.action == Action::Snapshot).collect();
        let mut parameters: Vec<&(dyn ToSql + Sync)> = vec![&times, &snapshots];
        parameters.extend(parts.iter().map(|part| part as &(dyn ToSql + Sync)));
        let columns =
            joined(&key, ", ", |at, column| format!("unnest(${}::text[])::{} AS c{at}", at + 3, column.sql_type));
        let same_key = joined(&key, " AND ", |at, column| format!("t.{} = s.c{at}", quoted(&column.name)));
        let (name, source) = (
            &self.name,
            format!(
                "(SELECT unnest($1::timestamptz[]) AS time, unnest($2::boolean[]) AS is_snapshot, {columns}) AS s WHERE {same_key}"
            ),
        );
        // A snapshot's own version is the timeless one that it did not end.
        let delete = format!(
            "DELETE FROM {name} t USING {source} AND (t.valid_from >= s.time
                OR s.is_snapshot AND t.valid_from = '-infinity' AND coalesce(t.valid_to > s.time, true))"
        );
        let reopen =
            format!("UPDATE {name} t SET valid_to = NULL, is_current = true FROM {source} AND t.valid_to >= s.time");
        self.run(&delete, &parameters).await?;
        Ok(self.run(&reopen, &parameters).await.map(drop)?)
    }
}
