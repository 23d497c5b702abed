//! Brings in rows from elsewhere. An import only adds what is not known yet, so it may run beside the daemon, be killed,
//! and run again.

mod dimension;
mod orders;

use std::io::Read;
use std::path::PathBuf;

use super::site::Site;
use super::when::When;
use crate::config::Settings;
use crate::error::Error;
use crate::export::Export;
use crate::postgres::QueryRows;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add rows to a dimension, for the keys that it has never had
    Dimension {
        name: String,
        #[command(flatten)]
        input: Input,
        /// Columns that the CSV lacks, which are then NULL
        #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
        without: Vec<String>,
        /// When the rows were exported. A key that was deleted before then is imported [default: none is]
        #[arg(long, value_name = "TIME")]
        as_of: Option<When>,
    },
    /// Add rows to a look-up table of the facts
    Lookup {
        name: String,
        #[command(flatten)]
        input: Input,
    },
    /// Tell the logs when devices first came, from the columns device and first_day
    FirstDays {
        #[command(flatten)]
        input: Input,
    },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("rows").required(true))]
pub struct Input {
    /// CSV with a header or JSON Lines, or - for standard input
    #[arg(group = "rows")]
    file: Option<PathBuf>,
    /// A query on postgres.url
    #[arg(long, value_name = "SQL", group = "rows")]
    query: Option<String>,
    /// What the CSV writes for NULL [default: nothing, or \N]
    #[arg(long, value_name = "TEXT", conflicts_with = "query")]
    null: Vec<String>,
}

impl Input {
    async fn open(self, settings: &Settings, site: &Site) -> Result<Export, Error> {
        let Some(path) = self.file else {
            let rows = site.database(settings)?.query_rows(&self.query.unwrap_or_default()).await?;
            return Ok(Export { name: "the query".into(), input: Box::new(rows), nulls: vec![QueryRows::NULL.into()] });
        };
        let name = if path.as_os_str() == "-" { "standard input".into() } else { path.display().to_string() };
        let unreadable = |error| Error::NoInput(format!("cannot read {name}: {error}"));
        let input: Box<dyn Read + Send> = match path.as_os_str() == "-" {
            true => Box::new(std::io::stdin()),
            false => Box::new(std::fs::File::open(&path).map_err(unreadable)?),
        };
        let nulls = if self.null.is_empty() { vec![String::new(), "\\N".into()] } else { self.null };
        Ok(Export { name, input, nulls })
    }
}

pub async fn run(settings: &Settings, command: Command) -> Result<String, Error> {
    let site = |input: &Input| Site::read(settings, input.query.is_none());
    match command {
        Command::Dimension { name, input, without, as_of } => {
            let site = Site::read(settings, false).await?;
            let (database, rule) = (site.database(settings)?, site.dimension(settings, &name)?);
            let as_of = as_of.map_or(i64::MIN, |time| time.millis(&settings.time_zone));
            dimension::run((settings, database), rule, input.open(settings, &site).await?, (&without, as_of)).await
        }
        Command::Lookup { name, input } => {
            let site = site(&input).await?;
            let export = input.open(settings, &site).await?;
            tokio::task::block_in_place(|| orders::lookup(settings, &name, export))
        }
        Command::FirstDays { input } => {
            let site = site(&input).await?;
            let export = input.open(settings, &site).await?;
            tokio::task::block_in_place(|| orders::first_days(settings, export))
        }
    }
}
