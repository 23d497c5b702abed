//! Imports into the state of the facts or the logs, as orders in their inbox.

use indicatif::ProgressBar;
use jiff::civil::Date;

use crate::admin::words::count;
use crate::cli::data::when::When;
use crate::cli::data::{output, site};
use crate::config::{Fault, Settings};
use crate::error::Error;
use crate::export::{Export, Field, Stop, Wanted};
use crate::facts::Facts;
use crate::json;
use crate::kafka::Cluster;
use crate::kafka::inbox::Inbox;
use crate::logs::{Calendar, Logs, MAX_DEVICE_BYTES};
use crate::order::{Action, Order};
use crate::pipeline::Pipeline;
use crate::refusal::{Reason, Refusal, excerpt};
use crate::value::Kind;

const ORDER_BYTES: usize = 256 << 10;

/// Packs rows into orders, one a line.
struct Packer<A> {
    inbox: Inbox,
    action: A,
    body: Vec<u8>,
    progress: ProgressBar,
}

impl<A: Fn() -> Action> Packer<A> {
    fn open(settings: &Settings, pipeline: &str, action: A) -> Result<Self, Error> {
        let inbox = Inbox::open(settings, &Cluster::connect(settings)?, pipeline)?;
        Ok(Self { inbox, action, body: Vec::new(), progress: output::progress("rows", None) })
    }

    fn send(&mut self) -> Result<(), Error> {
        let body = std::mem::take(&mut self.body);
        Ok(self.inbox.send(String::new(), &Order { action: (self.action)(), body: &body })?)
    }

    /// Says whether an order went out.
    fn add(&mut self, row: &[u8]) -> Result<bool, Stop> {
        self.body.extend(row.iter().chain(b"\n"));
        self.progress.inc(1);
        let is_full = self.body.len() >= ORDER_BYTES;
        is_full.then(|| self.send()).transpose().map(|_| is_full).map_err(Stop::Failed)
    }

    fn finish(mut self, things: &str) -> Result<String, Error> {
        self.send()?;
        self.inbox.commit()?;
        Ok(format!(
            "Sent {} {things}. The daemon takes them now or at its next start.\n",
            count(self.progress.position())
        ))
    }
}

pub fn lookup(settings: &Settings, name: &str, export: Export) -> Result<String, Error> {
    let known = || settings.facts.enabled_lookups();
    let found = known().find(|(known, _)| *known == name);
    let (_, table) = found.ok_or_else(|| site::unknown("look-up table", name, known().map(|(name, _)| &**name)))?;
    let columns = [table.key_columns(), table.columns.to_vec()].concat();
    let wanted: Vec<_> = columns.iter().map(|name| Wanted { names: vec![name.clone()], is_needed: true }).collect();
    let mut packer = Packer::open(settings, Facts::NAME, || Action::Fill { lookup: name.into() })?;
    let mut trial = Facts::new(settings)?;
    export.read(&wanted, &mut |_, fields| {
        let mut row = vec![b'{'];
        for (column, field) in columns.iter().zip(fields) {
            // A fact shows the value, so a CSV's text stays text unless `facts.types` says otherwise.
            let kind = matches!(field, Field::Text(_)).then_some(Kind::Text);
            json::push_member(&mut row, column, field.value(kind, &settings.time_zone)?.as_ref());
        }
        row.push(b'}');
        trial.fill(name, json::utf8(&row)?)?;
        if packer.add(&row)? {
            trial = Facts::new(settings).map_err(|fault| Stop::Failed(fault.into()))?;
        }
        Ok(())
    })?;
    packer.finish(&format!("rows for {name}"))
}

pub fn first_days(settings: &Settings, export: Export) -> Result<String, Error> {
    let (fields, zone) = (&settings.logs.fields, &settings.time_zone);
    let device = fields.is_new.as_ref().and(fields.device.as_ref());
    let device = device.ok_or_else(|| Fault::new("logs.fields.is_new", "without it, no first days are kept"))?;
    let wanted = [["device", device.name()], ["first_day", "first_visit_date"]];
    let wanted = wanted.map(|names| Wanted { names: names.map(String::from).into(), is_needed: true });
    let (mut packer, mut calendar) =
        (Packer::open(settings, Logs::NAME, || Action::FirstDays)?, Calendar::new(zone.clone()));
    export.read(&wanted, &mut |_, fields| {
        let text = |at: usize| {
            fields[at].value(Some(Kind::Text), zone).map(|value| value.map(|value| value.text).unwrap_or_default())
        };
        let (device, day) = (text(0)?, text(1)?);
        if !(1..=MAX_DEVICE_BYTES).contains(&device.len()) {
            return Err(Refusal::new(Reason::NoDevice, format!("a device has 1 to {MAX_DEVICE_BYTES} bytes")).into());
        }
        let not_a_day = || Refusal::new(Reason::BadTime, format!("{} is not a day such as 2024-06-15", excerpt(&day)));
        let day = calendar.day(millis(day.trim(), settings).ok_or_else(not_a_day)?);
        packer.add(output::json(&(device, day)).as_bytes()).map(drop)
    })?;
    packer.finish("first days")
}

/// Of a date, a time, or epoch seconds or milliseconds.
fn millis(text: &str, settings: &Settings) -> Option<i64> {
    let wall = || text.parse().ok().or_else(|| Some(Date::strptime("%Y/%m/%d", text).ok()?.into())).map(When::Wall);
    let millis = match text.parse::<i64>() {
        Ok(number) if text.len() > 8 => super::super::when::epoch_millis(number),
        _ => text.parse().ok().map(When::Instant).or_else(wall)?.millis(&settings.time_zone),
    };
    (86_400_000..jiff::Timestamp::now().as_millisecond() + 86_400_000).contains(&millis).then_some(millis)
}
