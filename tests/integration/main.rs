//! terrace as its users run it, against real Kafka and PostgreSQL. `scripts/test` starts the servers.

mod commands;
mod dimensions;
mod event_time;
mod facts;
mod faults;
mod formats;
mod harness;
mod safeguards;
mod secured;
mod setup;
mod start;
mod systemd;
mod verbs;
mod watching;
