//! The status page: one document with no script and nothing from elsewhere. The template escapes every text.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::board::LAG_SAMPLES;
use super::status::{Health, Lag, PipelineStatus, Status};
use super::words::{age, bytes, count, rate};

/// The partitions that are listed for a pipeline. The rest are summed.
const LISTED_PARTITIONS: usize = 6;

pub fn render(status: &Status, is_paused: bool) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                @if !is_paused { meta http-equiv="refresh" content="2"; }
                link rel="icon" href="data:,";
                title { "terrace · " (status.environment) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    h1 { "terrace" }
                    p { (status.environment) " · " (status.app_id) " · " (status.version) }
                    nav {
                        time { (status.at.strftime("%H:%M:%S UTC")) }
                        @if is_paused { a href="." { "Resume" } } @else { a href="?paused" { "Pause" } }
                        a href="metrics" { "Metrics" }
                        a href="status.json" { "JSON" }
                    }
                }
                @if let Some(cause) = &status.refused_config {
                    p.cause.stopped { "The new config was refused, and the old one stays: " (cause) }
                }
                @for pipeline in &status.pipelines { (section(pipeline, status)) }
            }
        }
    };
    page.into_string()
}

fn badge(health: &Health) -> Markup {
    html! { span.badge.(health.name()) { (health.name()) } }
}

fn section(pipeline: &PipelineStatus, status: &Status) -> Markup {
    let is_sharded = pipeline.tasks.len() > 1;
    html! {
        section id=(pipeline.name) {
            h2 {
                (pipeline.name)
                @for (shard, health) in pipeline.tasks.iter().enumerate() {
                    @if is_sharded { small { (shard) } }
                    (badge(health))
                }
            }
            @for (shard, health) in pipeline.tasks.iter().enumerate() {
                @if let Some(cause) = health.cause() {
                    p.cause.(health.name()) { @if is_sharded { "Shard " (shard) ": " } (cause) }
                }
            }
            @if *pipeline.health() == Health::Standby {
                p.quiet { "Another instance runs this pipeline. This one takes over if that one stops." }
            } @else {
                div.flow { (inputs(pipeline)) (middle(pipeline, status)) (outputs(pipeline)) }
                (dead_letters(pipeline, status))
            }
        }
    }
}

fn inputs(pipeline: &PipelineStatus) -> Markup {
    let mut lags: Vec<&Lag> = pipeline.lags.iter().collect();
    if lags.len() > LISTED_PARTITIONS {
        lags.sort_by_key(|lag| (!lag.holds_time_back, -lag.records));
    }
    let (listed, rest) = lags.split_at(lags.len().min(LISTED_PARTITIONS));
    html! {
        div.stage {
            h3 { "Input" }
            p.figure { (rate(pipeline.read.per_second)) small { (count(pipeline.read.total)) " read" } }
            @if !lags.is_empty() {
                table {
                    tr { th { "Partition" } th.number { "Lag" } }
                    @for lag in listed {
                        tr {
                            td { code { (lag.topic) ":" (lag.partition) } @if lag.holds_time_back { span.tag { "holds time back" } } }
                            td.number { (count(lag.records as u64)) }
                        }
                    }
                    @if !rest.is_empty() {
                        tr { td.quiet { (rest.len()) " more" } td.number { (count(rest.iter().map(|lag| lag.records as u64).sum())) } }
                    }
                }
            }
        }
    }
}

fn middle(pipeline: &PipelineStatus, status: &Status) -> Markup {
    let history = &pipeline.lag_history;
    let (peak, first) = (history.iter().copied().max().unwrap_or(0), LAG_SAMPLES - history.len());
    let point =
        |(at, lag): (usize, &i64)| format!("{},{:.1} ", first + at + 1, 39.0 - 37.0 * *lag as f64 / peak.max(1) as f64);
    let points: String = history.iter().enumerate().map(point).collect();
    html! {
        div.stage {
            h3 { "Lag" }
            p.figure { (count(pipeline.lag() as u64)) small { "at most " (count(peak as u64)) " in 5 min" } }
            svg viewBox={ "0 0 " (LAG_SAMPLES) " 40" } preserveAspectRatio="none" role="img" aria-label="Lag over the last five minutes" {
                polygon points={ (first + 1) ",40 " (points) (LAG_SAMPLES) ",40" } {}
                polyline points=(points) {}
            }
            dl {
                @if let Some(time) = pipeline.watermark { dt { "Event time" } dd title=(time) { (age(time, status.at)) " behind" } }
                @if let Some(time) = pipeline.committed_at { dt { "Last commit" } dd { (age(time, status.at)) " ago" } }
                @if pipeline.state_bytes > 0 { dt { "State" } dd { (bytes(pipeline.state_bytes)) } }
            }
        }
    }
}

fn outputs(pipeline: &PipelineStatus) -> Markup {
    let fastest = pipeline.outputs.iter().map(|output| output.written.per_second).fold(f64::EPSILON, f64::max);
    html! {
        div.stage {
            table.outputs {
                tr { th { h3 { "Output" } } th {} th.number { "Rate" } th.number { "Written" } }
                @for output in &pipeline.outputs {
                    tr {
                        td { code { (output.name) } }
                        td.bar {
                            @if output.health.cause().is_some() { (badge(&output.health)) }
                            @else { i style={ "width:" ((100.0 * output.written.per_second / fastest).ceil()) "%" } {} }
                        }
                        td.number { (rate(output.written.per_second)) }
                        td.number.quiet { (count(output.written.total)) }
                    }
                    @if let Some(cause) = output.health.cause() { tr { td colspan="4" { p.cause.(output.health.name()) { (cause) } } } }
                }
            }
        }
    }
}

fn dead_letters(pipeline: &PipelineStatus, status: &Status) -> Markup {
    html! {
        @if !pipeline.dead_letters.is_empty() {
            table.letters {
                tr { th { h3 { "Dead letters" } } th.number { "Rate" } th.number { "Refused" } th { "Latest" } }
                @for (reason, flow) in &pipeline.dead_letters {
                    tr {
                        td { code { (reason) } }
                        td.number { (rate(flow.per_second)) }
                        td.number.quiet { (count(flow.total)) }
                        td {
                            @for letter in pipeline.recent_dead_letters.iter().filter(|letter| letter.reason == *reason).take(2) {
                                div {
                                    code { (letter.source) } span.quiet { " " (letter.rule) ", " (age(letter.at, status.at)) " ago" }
                                    @if let Some(message) = &letter.message { div { (message) } }
                                    @if let Some(original) = &letter.original { pre { (original) } }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}
