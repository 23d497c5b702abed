//! The facts beside plain SQL, and with rules and fills from a live database.

mod envelopes;
mod live;
mod oracle;
