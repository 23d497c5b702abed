//! Loads new rows with COPY, which costs the server half of what an INSERT of the same rows does.

use std::pin::pin;

use bytes::Bytes;
use futures_util::SinkExt;

/// One row in COPY's text format.
pub struct Line<'a>(&'a mut Vec<u8>);

impl Line<'_> {
    #[inline]
    pub fn push(&mut self, value: Option<&str>) {
        match value.map(str::as_bytes) {
            None => self.0.extend_from_slice(b"\\N"),
            Some(text) if !text.iter().any(|byte| escape(*byte).is_some()) => self.0.extend_from_slice(text),
            Some(text) => text.iter().for_each(|&byte| match escape(byte) {
                Some(letter) => self.0.extend([b'\\', letter]),
                None => self.0.push(byte),
            }),
        }
        self.0.push(b'\t');
    }
}

#[inline]
fn escape(byte: u8) -> Option<u8> {
    match byte {
        b'\\' => Some(b'\\'),
        b'\t' => Some(b't'),
        b'\n' => Some(b'n'),
        b'\r' => Some(b'r'),
        _ => None,
    }
}

pub async fn copy<T>(
    transaction: &deadpool_postgres::Transaction<'_>,
    sql: &str,
    items: &[T],
    mut write: impl FnMut(&T, &mut Line),
) -> Result<(), tokio_postgres::Error> {
    let mut sink = pin!(transaction.copy_in(&transaction.prepare_cached(sql).await?).await?);
    for chunk in items.chunks(1024) {
        let mut text = Vec::with_capacity(128 * chunk.len());
        for item in chunk {
            write(item, &mut Line(&mut text));
            text.pop();
            text.push(b'\n');
        }
        sink.send(Bytes::from(text)).await?;
    }
    sink.finish().await.map(drop)
}
