//! Every metric, in Prometheus's text format.

use std::fmt;

use jiff::Timestamp;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use super::Board;
use super::status::{Health, TaskReport};
use crate::counts::Counter;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Each counter's name, its label and its help.
const COUNTERS: [(Counter, &str, Option<&str>, &str); 8] = [
    (Counter::Read, "records_read", None, "Input records whose outcome is committed."),
    (Counter::Written, "records_written", Some("output"), "Records written to a topic, or changes applied to a table."),
    (Counter::Skipped, "records_skipped", Some("cause"), "Input records that were passed over."),
    (Counter::Repaired, "records_repaired", Some("repair"), "Values that were repaired."),
    (Counter::Late, "records_late", Some("cause"), "Logs that went to the late topic."),
    (Counter::DeadLetters, "dead_letters", Some("reason"), "Records that were refused."),
    (Counter::LookupMisses, "lookup_misses", Some("lookup"), "Facts whose look-up found no row."),
    (
        Counter::EventTime,
        "event_time_limits",
        Some("action"),
        "What event time did to stay within its limits, or left out.",
    ),
];

type Labels = Vec<(&'static str, String)>;

#[derive(Debug)]
struct Scrape {
    tasks: Vec<TaskReport>,
    is_config_loaded: bool,
}

pub fn render(board: &Board) -> String {
    let (mut registry, mut text) = (Registry::with_prefix("terrace"), String::new());
    let is_config_loaded = board.sample().refused_config.is_none();
    registry.register_collector(Box::new(Scrape { tasks: board.reports(), is_config_loaded }));
    prometheus_client::encoding::text::encode(&mut text, &registry).expect("a string takes any text");
    text
}

impl Scrape {
    /// One family, with the series that `series` gives for each task.
    fn family<'a, M: EncodeMetric, S: IntoIterator<Item = (Labels, M)>>(
        &'a self,
        encoder: &mut DescriptorEncoder,
        (name, help, kind): (&str, &str, MetricType),
        series: impl Fn(&'a TaskReport) -> S,
    ) -> fmt::Result {
        let mut family = encoder.encode_descriptor(name, help, None, kind)?;
        for task in &self.tasks {
            for (own, metric) in series(task) {
                let labels =
                    [vec![("pipeline", task.pipeline.into()), ("shard", task.shard.to_string())], own].concat();
                metric.encode(family.encode_family(&labels)?)?;
            }
        }
        Ok(())
    }

    fn gauge(
        &self,
        encoder: &mut DescriptorEncoder,
        [name, help]: [&str; 2],
        value: impl Fn(&TaskReport) -> Option<f64>,
    ) -> fmt::Result {
        self.family(encoder, (name, help, MetricType::Gauge), |task| {
            value(task).map(|value| (Vec::new(), ConstGauge::new(value)))
        })
    }
}

fn flag(labels: Labels, is_set: bool) -> (Labels, ConstGauge) {
    (labels, ConstGauge::new(i64::from(is_set)))
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        use MetricType::Gauge;
        let (encoder, now) = (&mut encoder, Timestamp::now().as_millisecond());
        let mut info = encoder.encode_descriptor("build_info", "The running version.", None, Gauge)?;
        ConstGauge::new(1_i64).encode(info.encode_family(&[("version", env!("CARGO_PKG_VERSION"))])?)?;
        let reload = encoder.encode_descriptor(
            "config_last_reload_successful",
            "0 while a refused config is on disk.",
            None,
            Gauge,
        )?;
        ConstGauge::new(i64::from(self.is_config_loaded)).encode(reload)?;
        for (counter, name, label, help) in COUNTERS {
            // The library writes OpenMetrics, whose counters lack `_total` in their headings. promtool wants it there too.
            self.family(encoder, (&format!("{name}_total"), help, MetricType::Counter), |task| {
                let amounts = if label.is_some() {
                    task.totals.labelled(counter)
                } else {
                    vec![("", task.totals.total(counter))]
                };
                amounts.into_iter().map(move |(value, amount)| {
                    (Vec::from_iter(label.map(|label| (label, value.into()))), ConstGauge::new(amount as i64))
                })
            })?;
        }
        self.family(encoder, ("task_state", "1 for the state that a task is in.", Gauge), |task| {
            Health::NAMES.map(|state| flag(vec![("state", state.into())], state == task.health.name()))
        })?;
        self.family(
            encoder,
            ("output_up", "0 while a topic's or table's rule is refused or failing.", Gauge),
            |task| {
                task.observation
                    .outputs
                    .iter()
                    .map(|output| flag(vec![("output", output.name.clone())], output.health.cause().is_none()))
            },
        )?;
        self.family(encoder, ("lag_records", "Offsets in an input partition past the last commit.", Gauge), |task| {
            task.observation.lags.iter().map(|lag| {
                (
                    vec![("topic", lag.topic.clone()), ("partition", lag.partition.to_string())],
                    ConstGauge::new(lag.records),
                )
            })
        })?;
        self.family(encoder, ("commit_duration_seconds", "How long commits take.", MetricType::Histogram), |task| {
            [(Vec::new(), task.commit_seconds.clone())]
        })?;
        self.gauge(encoder, ["last_commit_timestamp_seconds", "When a task last committed."], |task| {
            task.committed_at.map(|at| at.as_millisecond() as f64 / 1e3)
        })?;
        self.gauge(encoder, ["watermark_delay_seconds", "How far event time is behind the wall clock."], |task| {
            task.observation.gauges.watermark.map(|time| now.saturating_sub(time) as f64 / 1e3)
        })?;
        self.gauge(encoder, ["state_bytes", "The memory of a task's state."], |task| {
            Some(task.observation.gauges.state_bytes as f64)
        })?;
        self.gauge(encoder, ["devices", "The devices that a task knows."], |task| {
            task.observation.gauges.devices.map(|count| count as f64)
        })
    }
}
