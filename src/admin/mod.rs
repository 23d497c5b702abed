//! Answers "is my data flowing, and if not, why?" as a page, as JSON, as metrics and as health checks. It only reads.

mod board;
mod metrics;
mod page;
mod server;
pub mod status;
pub mod words;

pub use board::Board;
pub use server::serve;
