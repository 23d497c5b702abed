//! terrace as its users run it, against real Kafka and PostgreSQL. `scripts/test` starts the servers.

mod harness;
mod kills;
