//! Runs one statement over many items, a chunk at a time. The next chunks are encoded and sent while the server works.

use deadpool_postgres::GenericClient;
use futures_util::TryStreamExt;
use futures_util::stream::FuturesOrdered;
use tokio_postgres::{Error, Row};

use super::arrays::Parameter;

/// Few enough rows to stay in the server's processor cache.
const CHUNK: usize = 4096;
const IN_FLIGHT: usize = 3;

/// `take` is given each chunk's place in `items` and its rows, in order.
pub async fn run<'p, T>(
    client: &impl GenericClient,
    sql: impl FnOnce() -> String,
    items: &'p [T],
    bind: impl Fn(&'p [T]) -> Vec<Parameter<'p>>,
    mut take: impl FnMut(usize, Vec<Row>),
) -> Result<(), Error> {
    if items.is_empty() {
        return Ok(());
    }
    let statement = client.prepare_cached(&sql()).await?;
    let run =
        async |parameters: Vec<Parameter<'p>>| client.query_raw(&statement, parameters).await?.try_collect().await;
    let (mut chunks, mut running) = (items.chunks(CHUNK), FuturesOrdered::new());
    for first in (0..items.len()).step_by(CHUNK) {
        for chunk in chunks.by_ref().take(IN_FLIGHT - running.len()) {
            running.push_back(run(bind(chunk)));
        }
        take(first, running.try_next().await?.unwrap_or_default());
    }
    Ok(())
}
