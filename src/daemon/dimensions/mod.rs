//! Runs one shard of the dimensions: opens the database, settles where a first run begins, and hands over to the roster.

mod reader;
mod roster;

use roster::Roster;
use tokio::runtime::Handle;

use super::{Control, Ending};
use crate::config::Settings;
use crate::dimensions::Rule;
use crate::failure::Failure;
use crate::kafka::{Cluster, Inputs, first_offsets};
use crate::postgres::{Database, FirstRun};
use crate::shard::Shard;
use crate::store::Applier;

pub const NAME: &str = "dimensions";

struct Context<'a> {
    settings: &'a Settings,
    control: &'a Control,
    runtime: &'a Handle,
    database: Database,
    applier: Applier,
}

/// Tables are dealt out by their names.
pub fn shards(settings: &Settings) -> Shard {
    let place = |table: &[u8], shards: usize| (xxhash_rust::xxh3::xxh3_64(table) % shards as u64) as usize;
    Shard { index: 0, count: settings.shards(), place }
}

fn first_run(
    Context { settings, control, runtime, database, .. }: &Context,
    inputs: &Inputs,
) -> Result<FirstRun, Failure> {
    loop {
        if let Some(first) =
            runtime.block_on(database.first_run(&settings.environment, control.accepted().environment))?
        {
            return Ok(first);
        }
        let rules = settings.dimensions.with_rows(&runtime.block_on(database.dimension_rules())?).rules;
        let tables = rules.into_keys().chain([Rule::for_unreadable().target]).collect();
        let first = FirstRun { tables, offsets: first_offsets(settings, NAME, &inputs.topics)? };
        runtime.block_on(database.claim(&settings.environment, &first))?;
    }
}

pub fn run(settings: &Settings, control: &Control, runtime: &Handle) -> Result<Ending, Failure> {
    // A session's name has room for 63 bytes, as has a schema's.
    let schema = xxhash_rust::xxh3::xxh3_64(settings.postgres.schema.as_bytes());
    let writer_name = format!("terrace {} {schema:016x}", control.shard.name(NAME));
    let database = runtime.block_on(Database::open_named(&settings.postgres, &writer_name))?;
    let applier = Applier::new(settings);
    let (cluster, topics_read) = (Cluster::connect(settings)?, runtime.block_on(database.topics_read())?);
    let inputs = cluster.inputs(&settings.changes.topics, |topic| topics_read.iter().any(|read| read == topic))?;
    let context = Context { settings, control, runtime, database, applier };
    let first = first_run(&context, &inputs)?;
    runtime.block_on(context.database.evict(&writer_name));
    Roster::new(&context, cluster, inputs, first).run()
}
