//! What a check has found.

use serde::Serialize;

use crate::failure::Failure;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    /// terrace runs, with a weaker result or less safety than it could have.
    Warning,
    /// Some of terrace's work would stop or wait.
    Error,
}

#[derive(Serialize)]
struct Finding {
    level: Level,
    subject: String,
    message: String,
}

#[derive(Default, Serialize)]
pub struct Report {
    findings: Vec<Finding>,
    #[serde(skip)]
    has_outage: bool,
}

impl Report {
    pub fn note(&mut self, level: Level, subject: &str, message: impl Into<String>) {
        self.findings.push(Finding { level, subject: subject.into(), message: message.into() });
    }

    /// One finding for all the names that something is true of, if there are any.
    pub fn note_all(&mut self, level: Level, subject: &str, names: &[impl AsRef<str>], message: &str) {
        let shown: Vec<&str> = names.iter().map(AsRef::as_ref).take(4).collect();
        let more =
            if names.len() > shown.len() { format!(" and {} more", names.len() - shown.len()) } else { String::new() };
        if !shown.is_empty() {
            self.note(level, subject, format!("{}{more}: {message}", shown.join(", ")));
        }
    }

    /// Takes the end of one server's checks.
    pub fn conclude(&mut self, subject: &str, outcome: Result<(), Failure>) {
        if let Err(failure) = outcome {
            self.has_outage |= matches!(failure, Failure::Outage(_));
            self.note(Level::Error, subject, failure.to_string());
        }
    }

    pub fn text(&self) -> String {
        let line = |Finding { level, subject, message }: &Finding| {
            format!("{:<8} {subject}: {message}\n", ["ok", "warning", "error"][*level as usize])
        };
        self.findings.iter().map(line).collect()
    }

    pub fn failure(&self) -> Option<Failure> {
        let said = match self.findings.iter().filter(|finding| finding.level == Level::Error).count() {
            0 => return None,
            1 => "1 check failed".into(),
            errors => format!("{errors} checks failed"),
        };
        Some(if self.has_outage { Failure::Outage(said) } else { Failure::NeedsPerson(said) })
    }
}
