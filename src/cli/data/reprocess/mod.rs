//! Runs today's rule over past input, beside the daemon.

mod table;

use std::fmt::Write;

use super::output;
use super::site::Site;
use super::when::Place;
use crate::admin::words::count;
use crate::cli::confirm::Confirmation;
use crate::config::{Settings, Start, TopicChoice, TopicName};
use crate::counts::{Counter, Counts};
use crate::error::Error;
use crate::facts::Facts;
use crate::gate::Span;
use crate::kafka::{Cluster, Rerun, scan};
use crate::logs::Logs;
use crate::pipeline::Pipeline;
use crate::progress::{InputTopic, Progress};

#[derive(clap::Args)]
pub struct Options {
    /// "logs", a fact's topic or a dimension
    rule: String,
    /// The first input to answer for: a time at which it reached Kafka, "group NAME" or "offsets …" [default: the earliest]
    #[arg(long, value_name = "PLACE")]
    from: Option<Place>,
    /// The first input not to answer for [default: the end]
    #[arg(long, value_name = "PLACE")]
    to: Option<Place>,
    /// For logs and facts: goes before the name of each topic that is written
    #[arg(long, conflicts_with_all = ["into", "from_scratch"])]
    prefix: Option<String>,
    /// For logs and facts: read from here, muted, to build joins and visitors [default: the earliest]
    #[arg(long, value_name = "PLACE", requires_all = ["prefix", "from"])]
    read_from: Option<Place>,
    /// For a dimension: leave the result in this table, and the live one as it is
    #[arg(long, value_name = "TABLE")]
    into: Option<String>,
    /// For a dimension: begin with an empty table, not with a copy of the live one
    #[arg(long)]
    from_scratch: bool,
    #[command(flatten)]
    confirmation: Confirmation,
}

pub async fn run(mut settings: Settings, options: &Options) -> Result<String, Error> {
    let (rule, is_logs) = (&*options.rule, options.rule == Logs::NAME);
    let site = Site::read(&settings, is_logs).await?;
    match (&options.prefix, is_logs || site.is_fact(&settings, rule)?) {
        (None, false) => table::run(&settings, &site, options).await,
        (Some(_), false) => Err(Error::Usage(format!("{rule} is a dimension, which takes --into and not --prefix"))),
        (Some(prefix), true) if !prefix.is_empty() => {
            let pipeline = if is_logs { Logs::NAME } else { Facts::NAME };
            let live = (settings.state_topic(pipeline), settings.inbox_topic(pipeline));
            let inputs = inputs(&settings, if is_logs { &settings.logs.topics } else { &settings.changes.topics })?;
            settings.output.prefix += prefix;
            settings.app_id = format!("{}.reprocess.{rule}", settings.app_id).try_into().map_err(Error::Usage)?;
            TopicName::try_from(settings.state_topic(pipeline)).map_err(Error::Usage)?;
            if is_logs {
                return rerun(&settings, options, (live, inputs), Logs::new(&settings)?);
            }
            settings.facts.only = Some(rule.into());
            let fills = crate::daemon::fills(&settings, site.database.as_ref()).await?;
            rerun(&settings, options, (live, inputs), Facts::with(&settings, &site.fact_rows, fills)?)
        }
        _ => {
            Err(Error::Usage("a topic cannot be rewritten; name new ones with --prefix, as in --prefix fixed_".into()))
        }
    }
}

fn inputs(settings: &Settings, choices: &[TopicChoice]) -> Result<Vec<InputTopic>, Error> {
    let inputs = Cluster::connect(settings)?.existing(choices)?;
    if inputs.is_empty() { Err(Error::NoInput("none of the input topics exists".into())) } else { Ok(inputs) }
}

impl Options {
    fn span(&self, settings: &Settings, inputs: &[InputTopic]) -> Result<Span, Error> {
        let find = |place: &Option<Place>, option, otherwise| {
            place.clone().unwrap_or(Place::Start(otherwise)).offsets(settings, option, inputs)
        };
        let span =
            Span { from: find(&self.from, "--from", Start::Earliest)?, to: find(&self.to, "--to", Start::Latest)? };
        if distance(&span.from, &span.to.by_lane(inputs), inputs) == 0 {
            return Err(Error::Usage(
                "the input has no records in that range; a time is when they reached Kafka".into(),
            ));
        }
        Ok(span)
    }
}

/// In offsets.
fn distance(from: &Progress, to: &[i64], inputs: &[InputTopic]) -> u64 {
    from.by_lane(inputs).iter().zip(to).map(|(from, to)| (to - from).max(0) as u64).sum()
}

fn ends(inputs: &[InputTopic]) -> Vec<i64> {
    scan::held(inputs).iter().map(|held| held.end).collect()
}

fn rerun(
    settings: &Settings,
    options: &Options,
    ((live_state, live_inbox), inputs): ((String, String), Vec<InputTopic>),
    pipeline: impl Pipeline,
) -> Result<String, Error> {
    let span = options.span(settings, &inputs)?;
    let first = options.read_from.clone().unwrap_or(Place::Start(Start::Earliest));
    let first = first.offsets(settings, "--read-from", &inputs)?;
    if distance(&span.from, &first.by_lane(&inputs), &inputs) > 0 {
        return Err(Error::Usage("--read-from lies after --from".into()));
    }
    let total = distance(&first, &ends(&inputs), &inputs);
    let progress = output::progress("records", Some(total));
    let rerun = Rerun { settings, live_state, live_inbox, inputs, first, span };
    let (counts, went_on) = rerun.run(pipeline, |left| progress.set_position(total.saturating_sub(left)))?;
    let note = "This went on from an earlier run with this prefix, whose range and results hold.\n";
    Ok(account(&counts) + if went_on { note } else { "" })
}

fn account(counts: &Counts) -> String {
    let mut said = format!("Done: {} records read.\n", count(counts.total(Counter::Read)));
    for (counter, words) in [(Counter::Written, "to"), (Counter::DeadLetters, "refused as")] {
        for (label, amount) in counts.labelled(counter) {
            let _ = writeln!(said, "{:>11} {words} {label}", count(amount));
        }
    }
    said
}
