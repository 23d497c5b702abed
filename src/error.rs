//! Why a command failed, and the sysexits code that tells a script or systemd.

use std::fmt::Display;
use std::path::Path;

use crate::config::Fault;
use crate::failure::Failure;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// What was compared is not the same.
    #[error("{0}")]
    Differs(String),
    #[error("{0}")]
    Usage(String),
    /// An input holds something unusable. The message names the line.
    #[error("{0}")]
    BadInput(String),
    #[error("{0}")]
    NoInput(String),
    #[error("{0}")]
    Io(String),
    /// Bad config, with its place already in the message.
    #[error("{0}")]
    Config(String),
    #[error("{0}")]
    Setting(Fault),
    #[error(transparent)]
    Failure(#[from] Failure),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Setting(fault)
    }
}

impl Error {
    pub fn writing<E: Display>(path: &Path) -> impl FnOnce(E) -> Self {
        move |error| Self::Io(format!("cannot write {}: {error}", path.display()))
    }

    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Differs(_) => 1,
            Self::Usage(_) => 64,
            Self::BadInput(_) => 65,
            Self::NoInput(_) => 66,
            Self::Failure(Failure::Outage(_)) => 69,
            Self::Io(_) => 74,
            // A restart cannot help with these.
            Self::Config(_) | Self::Setting(_) | Self::Failure(Failure::NeedsPerson(_)) => 78,
        }
    }
}
