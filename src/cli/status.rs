//! `terrace status`: what a running daemon's status page shows, for a terminal.

use std::fmt::Write as _;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use crate::admin::status::Status;
use crate::admin::words::{age, bytes, count, rate};
use crate::error::Error;
use crate::failure::Failure;

const PATIENCE: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: u64 = 16 << 20;

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn fetch(address: SocketAddr) -> io::Result<Status> {
    let (mut stream, mut answer) = (TcpStream::connect_timeout(&address, PATIENCE)?, String::new());
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(b"GET /status.json HTTP/1.0\r\n\r\n")?;
    stream.take(MAX_ANSWER_BYTES).read_to_string(&mut answer)?;
    let body = answer.split_once("\r\n\r\n").map_or("", |(_, body)| body);
    serde_json::from_str(body).map_err(|_| io::Error::other("what answers there is not this version of terrace"))
}

pub fn run((environment, address): (&str, SocketAddr), options: &Options) -> Result<String, Error> {
    let status = fetch(address).map_err(|error| {
        Failure::Outage(format!("cannot reach the daemon of --env {environment} at {address} (admin.listen): {error}"))
    })?;
    if options.json {
        return Ok(serde_json::to_string_pretty(&status).expect("a status's keys are strings") + "\n");
    }
    let mut text = String::new();
    describe(&status, &mut text).expect("a string takes any text");
    Ok(text)
}

fn describe(status: &Status, text: &mut String) -> std::fmt::Result {
    writeln!(text, "terrace {}, environment {}, app_id {}", status.version, status.environment, status.app_id)?;
    if let Some(cause) = &status.refused_config {
        writeln!(text, "The new config was refused, and the old one stays: {cause}")?;
    }
    for pipeline in &status.pipelines {
        writeln!(text, "\n{}: {}", pipeline.name, pipeline.summary())?;
        for (shard, health) in pipeline.tasks.iter().enumerate().filter(|_| pipeline.tasks.len() > 1) {
            writeln!(text, "  shard {shard}: {health}")?;
        }
        if let Some(time) = pipeline.watermark {
            writeln!(text, "  event time is {} behind", age(time, status.at))?;
        }
        for lag in pipeline.lags.iter().filter(|lag| lag.holds_time_back) {
            writeln!(text, "  {}:{} holds time back", lag.topic, lag.partition)?;
        }
        if pipeline.state_bytes > 0 {
            writeln!(text, "  state takes {}", bytes(pipeline.state_bytes))?;
        }
        let outputs = pipeline.outputs.iter().map(|output| {
            (
                output.name.clone()
                    + &output.health.cause().map_or(String::new(), |_| format!(" is {}", output.health)),
                output.written,
            )
        });
        let refused = pipeline.dead_letters.iter().map(|(reason, flow)| (format!("dead letters: {reason}"), *flow));
        for (name, flow) in outputs.chain(refused) {
            writeln!(text, "{:>12} {:>14}  {name}", rate(flow.per_second), count(flow.total))?;
        }
    }
    Ok(())
}
