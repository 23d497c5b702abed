//! Runs the pipelines until a signal ends them, and starts them again under a new config on SIGHUP.

mod control;
mod crew;
mod dimensions;
mod facts;
mod keeper;
mod systemd;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use control::{Control, Ending, SURVEY_INTERVAL};
use crew::Crew;
pub use facts::fills;
use systemd::Systemd;
use tokio::signal::unix::{SignalKind, signal};

use crate::admin::{self, Board};
use crate::config::Settings;
use crate::error::Error;
use crate::failure::{Accepted, Failure};
use crate::postgres::Address;

const COUNTS_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Part {
    Logs,
    Facts,
    Dimensions,
}

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Run just these pipelines
    #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "logs,facts,dimensions")]
    only: Vec<Part>,
    /// Exit once everything that was in the input at the start is committed
    #[arg(long)]
    until_caught_up: bool,
    #[command(flatten)]
    accepted: Accepted,
}

/// `load` reads the config afresh.
pub async fn run(
    settings: Settings,
    mut options: Options,
    load: &dyn Fn() -> Result<Settings, Error>,
) -> Result<(), Error> {
    let mut settings = Arc::new(settings);
    crew::parts(&settings, &options)?;
    let listen = |kind| signal(kind).map_err(|error| Error::Io(format!("cannot listen for signals: {error}")));
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let mut hang_up = listen(SignalKind::hangup())?;
    let board = Arc::new(Board::new(&settings));
    let address = admin::serve(settings.admin.listen, board.clone()).await?;
    let instance = format!("{}:{}", gethostname::gethostname().display(), address.port());
    let (mut crew, mut systemd) = (Crew::start(&settings, &options, &instance)?, Systemd::new());
    board.show(&settings, crew.controls.clone());
    options.accepted = Accepted::default();
    let mut logged_at = Instant::now();
    loop {
        tokio::select! {
            () = tokio::time::sleep(systemd.interval()) => {}
            () = crew.has_ended() => break,
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hang_up.recv() => {
                systemd.reloading();
                match load().and_then(|new| check_reload(&settings, new, &options)) {
                    Ok(new) => {
                        tracing::info!("starting again under the new config");
                        crew.stop().await;
                        settings = Arc::new(new);
                        crew = Crew::start(&settings, &options, &instance)?;
                        board.show(&settings, crew.controls.clone());
                    }
                    Err(error) => {
                        tracing::error!(cause = %error, "the new config is refused, and the old one stays");
                        board.refuse_config(error.to_string());
                    }
                }
            }
        }
        systemd.tell(&crew.controls, &board.sample());
        if logged_at.elapsed() >= COUNTS_INTERVAL {
            crew.controls.iter().for_each(|control| control.log_counts());
            logged_at = Instant::now();
        }
    }
    systemd.stopping();
    if !crew.stop().await {
        tracing::warn!("exiting without a last commit; the next start does that work again");
    }
    crew.stops().map_or(Ok(()), |causes| Err(Failure::NeedsPerson(causes).into()))
}

/// Gives back to the system what the calling thread took for a backlog. The allocator would keep it for the next.
pub fn release_memory() {
    mimalloc::collect(true);
}

/// A reload must not turn into a first run, or into a stop.
fn check_reload(old: &Settings, new: Settings, options: &Options) -> Result<Settings, Error> {
    crew::parts(&new, options)?;
    let database =
        |settings: &Settings| Address::of(&settings.postgres).ok().map(|address| address.database().to_owned());
    let changes = [
        ("kafka.brokers", !old.kafka.brokers.iter().any(|broker| new.kafka.brokers.contains(broker))),
        ("the database of postgres.url", database(old).zip(database(&new)).is_some_and(|(old, new)| old != new)),
        ("admin.listen", old.admin.listen != new.admin.listen),
        ("admin.log_format", old.admin.log_format != new.admin.log_format),
        ("app_id", old.app_id != new.app_id),
        ("output.prefix", old.output.prefix != new.output.prefix),
        ("postgres.schema", old.postgres.schema != new.postgres.schema),
        ("shards", old.shards() != new.shards()),
    ];
    match changes.into_iter().find(|(_, has_changed)| *has_changed) {
        Some((key, _)) => Err(Error::Config(format!("{key} has changed, which takes a restart"))),
        None => Ok(new),
    }
}
