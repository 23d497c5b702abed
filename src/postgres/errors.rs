//! Sorts PostgreSQL's errors into bad rows and outages.

use crate::failure::Failure;
use crate::store::StoreError;

pub fn outage(error: sqlx::Error) -> Failure {
    Failure::Outage(format!("PostgreSQL: {error}"))
}

/// Without the detail, which quotes rows.
pub fn said(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(refused), _) => format!("PostgreSQL: {} (SQLSTATE {})", refused.message(), refused.code().code()),
        (None, Some(cause)) => format!("PostgreSQL: {error}: {cause}"),
        (None, None) => format!("PostgreSQL: {error}"),
    }
}

impl From<tokio_postgres::Error> for StoreError {
    /// Only errors that are known to be about values blame a row. Whatever is not recognised is waited out.
    fn from(error: tokio_postgres::Error) -> Self {
        let code = error.code().map_or("", |code| code.code());
        match code.get(..2) {
            // Cardinality, data exceptions, constraints, and a value too large for its index.
            Some("21" | "22" | "23") => Self::BadRow(said(&error)),
            _ if matches!(code, "P0001" | "54000") && !said(&error).contains("wraparound") => {
                Self::BadRow(said(&error))
            }
            // The text search types call bad input a syntax error.
            _ if code == "42601"
                && error.as_db_error().is_some_and(|refused| refused.message().starts_with("syntax error in ts")) =>
            {
                Self::BadRow(said(&error))
            }
            _ => Failure::Outage(said(&error)).into(),
        }
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Outage(said(&error))
    }
}
