//! Erases a key or a device. The database is changed here and now; the tasks are sent an order.

use super::site::{self, Site};
use crate::cli::confirm::Confirmation;
use crate::config::Settings;
use crate::erasure::{Subject, key_hash};
use crate::error::Error;
use crate::facts::Facts;
use crate::kafka::Cluster;
use crate::kafka::inbox::Inbox;
use crate::logs::{self, Logs};
use crate::order::Action;
use crate::pipeline::Pipeline;
use crate::sources::SourcePattern;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Remove a key of a source table from every dimension, look-up, join and dead letter in the database
    Key {
        /// A dimension or a look-up table that has the key
        table: String,
        /// A value for each of its key's columns
        #[arg(required = true, allow_negative_numbers = true)]
        key: Vec<String>,
        #[command(flatten)]
        confirmation: Confirmation,
    },
    /// Remove a device from the logs' state
    Device {
        id: String,
        #[command(flatten)]
        confirmation: Confirmation,
    },
}

pub async fn run(settings: &Settings, command: Command) -> Result<String, Error> {
    let pipeline = match command {
        Command::Key { table, key, confirmation } => {
            erase_key(settings, &table, &key, &confirmation).await?;
            Facts::NAME
        }
        Command::Device { id, confirmation } => {
            confirmation.ask(&format!(
                "This forgets the first day and the visits of the device {id:?}, and passes over its logs from now on."
            ))?;
            Inbox::tell(settings, Logs::NAME, Action::EraseDevice { hash: logs::device_hash(id.as_bytes()) })?;
            Logs::NAME
        }
    };
    Ok(format!(
        "Erased. The {pipeline} forget it with their next commit or, if they are not running, their next start.\n\
         Kafka keeps what it has: the input, output and dead-letter topics and {} until their retention ends, and {} \
         until it is compacted.\n",
        settings.inbox_topic(pipeline),
        settings.state_topic(pipeline)
    ))
}

fn subject(settings: &Settings, site: &Site, table: &str) -> Result<Subject, Error> {
    let dimensions = site.dimensions(settings);
    if let Some(rule) = dimensions.get(table) {
        let columns = rule.key().iter().map(|column| column.source.clone()).collect();
        return Ok(Subject { source: rule.source.as_str().into(), columns });
    }
    let known = dimensions.keys().chain(settings.facts.lookups.keys()).map(String::as_str);
    let lookup =
        settings.facts.lookups.get(table).ok_or_else(|| site::unknown("dimension or look-up", table, known))?;
    let source = SourcePattern::try_from(lookup.source.clone()).map_err(Error::Config)?;
    Ok(Subject { source: source.as_str().into(), columns: lookup.key_columns() })
}

async fn erase_key(settings: &Settings, table: &str, key: &[String], confirmation: &Confirmation) -> Result<(), Error> {
    let site = Site::read(settings, false).await?;
    let (subject, rules) = (subject(settings, &site, table)?, site.dimensions(settings));
    let columns = subject.columns.join(", ");
    if key.len() != subject.columns.len() {
        return Err(Error::Usage(format!("the key of {table} is ({columns}); give one value for each column")));
    }
    Cluster::connect(settings)?.reach()?;
    let mut plan = format!("This erases ({columns}) = ({}) of the source of {table}:\n", key.join(", "));
    if let Some(database) = &site.database {
        for (table, (rows, letters)) in database.erase((&subject, key), &rules, true).await? {
            plan += &format!("  from {table}: rows {rows}, dead letters {letters}\n");
        }
    }
    confirmation.ask(&(plan + "  from the look-ups and joins\nNo rule takes a change of that key again."))?;
    if let Some(database) = &site.database {
        database.erase((&subject, key), &rules, false).await?;
    }
    Ok(Inbox::tell(settings, Facts::NAME, Action::EraseKey { subject, hash: key_hash(key) })?)
}
