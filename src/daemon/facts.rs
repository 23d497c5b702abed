//! Runs the facts with the rules of `terrace.table_process_dwd`, and starts them again from their last commit when a
//! row changes.
//!
//! The database is waited for once, at the start: changes read under the wrong rules could not be read again. From
//! then on the last rules that were seen hold, so an outage of the database holds up nothing.

use std::rc::Rc;
use std::sync::Arc;
use std::thread::Thread;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::watch;

use super::{Control, Ending};
use crate::config::{Fault, Settings};
use crate::facts::{Facts, Fill, RuleRow};
use crate::failure::Failure;
use crate::fill_files;
use crate::kafka::Task;
use crate::postgres::Database;

const RULES_INTERVAL: Duration = Duration::from_millis(250);
/// A connection that has gone dead must not end the following for good.
const RULES_DEADLINE: Duration = Duration::from_secs(10);

/// What outlasts the lives of the task.
pub struct Given {
    rows: watch::Receiver<Vec<RuleRow>>,
    fills: Rc<[Fill]>,
}

fn misconfigured(fault: Fault) -> Failure {
    Failure::NeedsPerson(format!("{}: {fault}", fault.key))
}

pub fn run(
    given: &mut Option<Given>,
    settings: &Settings,
    control: &Arc<Control>,
    runtime: &Handle,
) -> Result<Ending, Failure> {
    let given = match given {
        Some(given) => given,
        None => given.insert(runtime.block_on(gather(settings, control))?),
    };
    control.take_new_rules();
    let rows = given.rows.borrow().clone();
    let facts = Facts::with(settings, &rows, given.fills.clone()).map_err(misconfigured)?;
    for row in facts.refused_rows() {
        tracing::error!(topic = row.topic, cause = row.cause, "a row of terrace.table_process_dwd is refused");
    }
    Task::start(settings, control, &settings.changes.topics, facts)?.run()
}

/// The rows that the look-ups' files and tables give.
pub async fn fills(settings: &Settings, database: Option<&Database>) -> Result<Rc<[Fill]>, Failure> {
    let mut fills = fill_files::read(settings).map_err(misconfigured)?;
    let tables =
        settings.facts.enabled_lookups().filter_map(|(name, table)| Some((name, table, table.fill_table.as_ref()?)));
    for (name, table, place) in tables {
        let unset = || misconfigured(Fault::new(format!("facts.lookups.{name}.fill_table"), "it needs postgres.url"));
        let database = database.ok_or_else(unset)?;
        let rows = database.current_rows(place, &[table.key_columns(), table.columns.to_vec()].concat()).await;
        let rows =
            rows.map_err(|cause| Failure::Outage(format!("cannot read facts.lookups.{name}.fill_table: {cause}")))?;
        fills.push(Fill { lookup: name.clone(), place: place.clone(), rows });
    }
    Ok(fills.into())
}

async fn gather(settings: &Settings, control: &Arc<Control>) -> Result<Given, Failure> {
    if settings.postgres.url.is_none() {
        return Ok(Given { rows: watch::channel(Vec::new()).1, fills: fills(settings, None).await? });
    }
    let database = Database::open(&settings.postgres).await?;
    let fills = fills(settings, Some(&database)).await?;
    let (sender, rows) = watch::channel(database.fact_rules().await?);
    tokio::spawn(follow(database, sender, control.clone(), std::thread::current()));
    Ok(Given { rows, fills })
}

async fn follow(database: Database, known: watch::Sender<Vec<RuleRow>>, control: Arc<Control>, task: Thread) {
    let mut was_readable = true;
    while !known.is_closed() {
        tokio::time::sleep(RULES_INTERVAL).await;
        let read = tokio::time::timeout(RULES_DEADLINE, database.fact_rules()).await;
        let read = read.unwrap_or_else(|_| Err(Failure::Outage("PostgreSQL does not answer".into())));
        let had_been_readable = std::mem::replace(&mut was_readable, read.is_ok());
        match read {
            Ok(rows) if rows != *known.borrow() => {
                known.send_replace(rows);
                control.announce_new_rules();
                task.unpark();
            }
            Err(cause) if had_been_readable => tracing::warn!(%cause, "the facts go on with the rules last read"),
            _ => {}
        }
    }
}
