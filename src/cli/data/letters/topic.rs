//! The dead letters of logs and facts. One is sent again as an order in its task's inbox, under a key that names the
//! letter, so the inbox also says which letters have been sent.

use hashbrown::HashSet;

use super::Tally;
use super::choice::{Choice, Found, Id};
use crate::cli::data::site::Site;
use crate::config::Settings;
use crate::dead_letter::{Assembler, Letter};
use crate::error::Error;
use crate::facts::Facts;
use crate::kafka::Cluster;
use crate::kafka::inbox::{self, Inbox};
use crate::kafka::scan::{self, Scan};
use crate::logs::Logs;
use crate::order::{Action, Order, Resend};
use crate::outbox::Outbox;
use crate::pipeline::Pipeline;
use crate::progress::InputTopic;
use crate::record::Record;

const PIPELINES: [&str; 2] = [Logs::NAME, Facts::NAME];
/// A pipeline that only tries letters out is replaced after so many, since nothing frees what waits in it.
const TRIALS: usize = 10_000;

struct Letters<'a> {
    settings: &'a Settings,
    topic: [InputTopic; 1],
    sent: HashSet<Vec<u8>>,
    /// The orders for letters from before this time may have left the inboxes.
    known_since: i64,
}

impl<'a> Letters<'a> {
    fn open(settings: &'a Settings, cluster: &Cluster) -> Result<Option<Self>, Error> {
        let Some(topic) = cluster.topic(&settings.prefixed(&settings.output.dead_letters))? else { return Ok(None) };
        let (mut sent, mut known_since) = (HashSet::new(), i64::MIN);
        for pipeline in PIPELINES {
            let retention = inbox::keys(settings, cluster, pipeline, |key| _ = sent.insert(key.to_vec()))?;
            known_since =
                known_since.max(retention.map_or(i64::MIN, |span| jiff::Timestamp::now().as_millisecond() - span));
        }
        Ok(Some(Self { settings, topic: [topic], sent, known_since }))
    }

    /// A topic that is created again uses its offsets again, so its id is part of the key.
    fn key(&self, id: Id) -> String {
        format!("resend/{}/{id}", self.topic[0].id)
    }

    fn each(&self, choice: &Choice, mut visit: impl FnMut(Found) -> Result<(), Error>) -> Result<(), Error> {
        let Self { settings, topic, .. } = self;
        let mut stretches = match choice.since {
            Some(since) => scan::held_since(settings, topic, since.millis(&settings.time_zone))?,
            None => scan::held(topic),
        };
        for (lane, stretch) in stretches.iter_mut().enumerate().filter(|_| !choice.ids.is_empty()) {
            let named = choice.ids.iter().filter_map(|id| match *id {
                Id::Topic { partition, offset } if partition == lane => Some(offset),
                _ => None,
            });
            stretch.start = named.min().unwrap_or(stretch.end);
        }
        let mut assembler = Assembler::default();
        Scan::open(settings, topic, stretches)?.run(|record, key| {
            let whole = assembler.take(record, key.unwrap_or_default()).unwrap_or_else(|cause| {
                tracing::warn!(place = %record.origin, cause, "passing over a record that is not one of terrace's dead letters");
                None
            });
            let Some((offset, letter)) = whole else { return Ok(()) };
            let id = Id::Topic { partition: record.lane, offset };
            let outcome = self.sent.contains(self.key(id).as_bytes()).then(|| "sent".into());
            let found = Found { id, written_at: record.timestamp.unwrap_or(0), outcome, letter };
            if choice.takes(&found, settings) { visit(found) } else { Ok(()) }
        })
    }
}

pub fn read(settings: &Settings, choice: &Choice, visit: impl FnMut(Found) -> Result<(), Error>) -> Result<(), Error> {
    Letters::open(settings, &Cluster::connect(settings)?)?.map_or(Ok(()), |letters| letters.each(choice, visit))
}

pub fn resend(
    settings: &Settings,
    site: &Site,
    choice: &Choice,
    is_trial: bool,
    tally: &mut Tally,
) -> Result<(), Error> {
    let cluster = Cluster::connect(settings)?;
    // Before the keys are read, so that no earlier command can still commit.
    let inboxes = PIPELINES.iter().filter(|_| !is_trial).map(|pipeline| Inbox::open(settings, &cluster, pipeline));
    let mut inboxes: Vec<Inbox> = inboxes.collect::<Result<_, _>>()?;
    let Some(letters) = Letters::open(settings, &cluster)? else { return Ok(()) };
    let mut logs = Trial::new(settings, || Ok(Logs::new(settings)?))?;
    let mut facts = Trial::new(settings, || site.facts(settings))?;
    letters.each(choice, |Found { id, written_at, outcome, letter }| {
        let Letter { rule, source, scope, original, .. } = letter;
        let is_log = rule == Logs::NAME && !settings.changes.topics.iter().any(|input| input.matches(&source.topic));
        let is_final = scope.is_final;
        let order = Order { action: Action::Resend(Resend { rule: rule.clone(), source, scope }), body: &original };
        let (what, detail) = if outcome.is_some() {
            ("sent before", String::new())
        } else if is_final {
            ("not sent", "part of what the record gave has gone out already; reprocess the rule".into())
        } else if written_at < letters.known_since {
            ("not sent", "the inbox no longer shows whether a letter this old was sent".into())
        } else if let Some(cause) = if is_log { logs.refusal(&order)? } else { facts.refusal(&order)? } {
            ("still refused", cause)
        } else {
            inboxes.get_mut(usize::from(!is_log)).map(|inbox| inbox.send(letters.key(id), &order)).transpose()?;
            ("sent", "the daemon takes them from its inbox".into())
        };
        tally.add(&rule, what, &detail);
        Ok(())
    })?;
    Ok(inboxes.iter_mut().try_for_each(Inbox::commit)?)
}

/// Finds the letters that today's rules refuse at sight. Sending those would only make new letters.
struct Trial<P, F> {
    create: F,
    pipeline: P,
    outbox: Outbox,
    uses: usize,
}

impl<P: Pipeline, F: Fn() -> Result<P, Error>> Trial<P, F> {
    fn new(settings: &Settings, create: F) -> Result<Self, Error> {
        let mut pipeline = create()?;
        pipeline.open(&[]);
        Ok(Self { outbox: Outbox::for_trial(pipeline.topics(settings)), create, pipeline, uses: 0 })
    }

    fn refusal(&mut self, order: &Order) -> Result<Option<String>, Error> {
        self.uses += 1;
        if self.uses.is_multiple_of(TRIALS) {
            self.pipeline = (self.create)()?;
            self.pipeline.open(&[]);
        }
        self.outbox.clear();
        self.pipeline.obey(order, &mut self.outbox);
        let Action::Resend(resend) = &order.action else { return Ok(None) };
        let dead_letters = self.outbox.topics().len() - 1;
        let refusal = self.outbox.outputs().filter(|output| output.topic == dead_letters).find_map(|output| {
            let record = Record { value: Some(output.value), ..resend.record(&[]) };
            Assembler::default().take(&record, output.key).ok()?.map(|(_, letter)| letter)
        });
        // Of a record with several changes, those that pass now are worth sending.
        let is_whole = |letter: &Letter| letter.rule == resend.rule && letter.scope.changes == resend.scope.changes;
        Ok(refusal.filter(is_whole).map(|letter| format!("{}: {}", letter.reason, letter.message)))
    }
}
