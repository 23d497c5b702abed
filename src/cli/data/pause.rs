//! Pauses and resumes one rule. A dimension keeps its offsets, and a fact's changes wait in the facts' state.

use super::site::Site;
use crate::config::Settings;
use crate::error::Error;
use crate::facts::Facts;
use crate::kafka::inbox::Inbox;
use crate::order::Action;
use crate::pipeline::Pipeline;

#[derive(clap::Args)]
pub struct Options {
    /// A fact's topic or a dimension
    rule: String,
}

pub async fn run(settings: &Settings, Options { rule }: Options, is_paused: bool) -> Result<String, Error> {
    let site = Site::read(settings, false).await?;
    let limit = if site.is_fact(settings, &rule)? {
        Inbox::tell(settings, Facts::NAME, Action::Pause { rule: rule.clone(), is_paused })?;
        "Its changes wait within facts.max_state_mib, and so do those of the facts that join it."
    } else {
        site.database(settings)?.set_paused(&rule, is_paused).await?;
        "Resume it before its input's retention ends."
    };
    Ok(if is_paused { format!("{rule} is paused. {limit}\n") } else { format!("{rule} catches up and goes on.\n") })
}
