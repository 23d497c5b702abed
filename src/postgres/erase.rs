//! Removes a key from every table that its source feeds, and keeps it out. All of it is one transaction.

use std::collections::BTreeMap;

use hashbrown::HashSet;
use tokio_postgres::types::ToSql;

use super::transaction::Transaction;
use super::{Database, catalogue, targets};
use crate::dimensions::Rule;
use crate::dimensions::batch::Batch;
use crate::erasure::{Subject, key_hash};
use crate::failure::Failure;
use crate::store::{joined, quoted};

/// How many rows and dead letters each table loses.
pub type Erased = BTreeMap<String, (u64, usize)>;

impl Database {
    pub(super) async fn drop_erased(
        &self,
        store: &Transaction<'_>,
        rule: &Rule,
        batch: &mut Batch,
    ) -> Result<(), Failure> {
        let query = async |sql, parameters: &[&(dyn ToSql + Sync)]| {
            store.inner.query(&store.inner.prepare_cached(sql).await?, parameters).await
        };
        let sources = "SELECT id, source, key_columns FROM terrace.erased_sources WHERE schema_name = $1";
        for found in query(sources, &[&self.schema]).await? {
            let (id, subject): (i32, _) = (found.get(0), Subject { source: found.get(1), columns: found.get(2) });
            let places =
                subject.places(rule.columns.iter().map(|column| &*column.source).collect::<Vec<_>>().into_iter());
            let Some(places) = places.filter(|_| subject.is_read_by(rule.source.as_str())) else { continue };
            // Whichever are fewer are sent: the erased keys, or the batch's.
            let most = batch.changes.len() as i64 + 100;
            let mut erased =
                query("SELECT key_hash FROM terrace.erased_keys WHERE source_id = $1 LIMIT $2", &[&id, &most]).await?;
            if erased.len() as i64 == most {
                let mut keys: Vec<i64> = Vec::new();
                keys.extend(
                    batch
                        .changes
                        .iter()
                        .filter_map(|change| Some(batch.hash_of(change.row, places.iter().copied())? as i64)),
                );
                keys.extend(
                    batch.letters.iter().flat_map(|letter| subject.keys_in(&letter.text())).map(|key| key as i64),
                );
                let among = "SELECT key_hash FROM terrace.erased_keys WHERE source_id = $1 AND key_hash = ANY ($2)";
                erased = query(among, &[&id, &keys]).await?;
            }
            let erased: HashSet<u64> = erased.iter().map(|key| key.get::<_, i64>(0) as u64).collect();
            batch.drop_erased(&subject, &places, &erased);
        }
        Ok(())
    }

    /// Reaches the tables of `rules`, and those that had a rule once. A trial only counts.
    pub(crate) async fn erase(
        &self,
        (subject, key): (&Subject, &[String]),
        rules: &BTreeMap<String, Rule>,
        is_trial: bool,
    ) -> Result<Erased, Failure> {
        let (mut client, unreadable) = (self.client().await?, Rule::for_unreadable());
        let store = Transaction::begin(&mut client, self, &unreadable).await?;
        let note = "WITH source AS (
                INSERT INTO terrace.erased_sources AS s (schema_name, source, key_columns) VALUES ($1, $2, $3)
                ON CONFLICT (schema_name, source, key_columns) DO UPDATE SET source = s.source RETURNING id
            ) INSERT INTO terrace.erased_keys (source_id, key_hash) SELECT id, $4 FROM source ON CONFLICT DO NOTHING";
        store.run(note, &[&self.schema, &subject.source, &subject.columns, &(key_hash(key) as i64)]).await?;
        let mut erased = Erased::new();
        for (table, columns) in self.tables_of(&store, subject, rules).await? {
            self.hold(&store, &table).await?;
            let rows = self.delete_rows(&store, (&table, &columns), key).await?;
            let letters = self.delete_letters(&store, &table, (subject, key), false).await?;
            if rows > 0 {
                self.announce(&store, &table).await?;
            }
            erased.insert(table, (rows, letters));
        }
        let letters = self.delete_letters(&store, &unreadable.target, (subject, key), true).await?;
        erased.extend((letters > 0).then_some((unreadable.target, (0, letters))));
        if !is_trial {
            store.inner.commit().await?;
        }
        Ok(erased)
    }

    /// Each table that the subject feeds, with its own names for the subject's columns.
    async fn tables_of(
        &self,
        store: &Transaction<'_>,
        subject: &Subject,
        rules: &BTreeMap<String, Rule>,
    ) -> Result<BTreeMap<String, Vec<String>>, Failure> {
        let mut tables = BTreeMap::new();
        let mut note = |table: &str, source: &str, columns: Vec<(&str, &str)>| {
            let places = subject.places(columns.iter().map(|(_, source)| *source));
            let names = places.map(|places| places.iter().map(|at| columns[*at].0.to_owned()).collect());
            tables.extend(names.filter(|_| subject.is_read_by(source)).map(|names| (table.to_owned(), names)));
        };
        for (table, rule) in rules {
            note(
                table,
                rule.source.as_str(),
                rule.columns.iter().map(|column| (&*column.name, &*column.source)).collect(),
            );
        }
        let states = "SELECT table_name, state::text FROM terrace.targets WHERE schema_name = $1 AND state IS NOT NULL";
        for row in store.inner.query(states, &[&self.schema]).await? {
            let state = targets::decode(row.get(1), row.get(0))?;
            note(row.get(0), &state.source, state.columns.iter().map(|(name, source)| (&**name, &**source)).collect());
        }
        Ok(tables)
    }

    async fn delete_rows(
        &self,
        store: &Transaction<'_>,
        (table, columns): (&str, &[String]),
        key: &[String],
    ) -> Result<u64, Failure> {
        let name = self.qualified(table);
        let shape = catalogue::shape(&store.inner, &name).await?.unwrap_or_default();
        let Some(columns) = columns.iter().map(|name| shape.column(name)).collect::<Option<Vec<_>>>() else {
            return Ok(0);
        };
        let is_key = joined(&columns, " AND ", |at, column| {
            format!("{} = ($1::text[])[{}]::{}", quoted(&column.name), at + 1, column.sql_type)
        });
        let spelling = joined(&columns, ", ", |_, column| format!("{}::text", quoted(&column.name)));
        let delete = format!("DELETE FROM {name} WHERE {is_key} RETURNING ARRAY[{spelling}]");
        let deleted = store.inner.query(&delete, &[&key]).await.map_err(crate::store::StoreError::from)?;
        // The hash is of the text, so another spelling of the key would not keep it out.
        match deleted.iter().map(|row| row.get::<_, Vec<String>>(0)).find(|spelt| spelt != key) {
            Some(spelt) => {
                Err(Failure::NeedsPerson(format!("{table} spells that key {}; give it so", spelt.join(" "))))
            }
            None => Ok(deleted.len() as u64),
        }
    }

    async fn delete_letters(
        &self,
        store: &Transaction<'_>,
        rule: &str,
        (subject, key): (&Subject, &[String]),
        is_any_table: bool,
    ) -> Result<usize, Failure> {
        let mut ids = Vec::new();
        let find = self.letters((&[], Some(rule)), |stored| {
            let text = String::from_utf8_lossy(&stored.letter.original);
            let is_theirs =
                subject.keys_in(&text).contains(&key_hash(key)) && (!is_any_table || subject.is_named_in(&text));
            ids.extend(is_theirs.then_some(stored.id));
            Ok::<_, Failure>(())
        });
        find.await?;
        store.run("DELETE FROM terrace.dead_letters WHERE id = ANY ($1)", &[&ids]).await?;
        Ok(ids.len())
    }
}
