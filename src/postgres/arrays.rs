//! Binds columns of rows, and times, in PostgreSQL's binary format.

use std::error::Error;

use bytes::{BufMut, BytesMut};
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, accepts, to_sql_checked};

use crate::dimensions::rows::{Row, Rows};

pub type Parameter<'a> = Box<dyn ToSql + Send + Sync + 'a>;

pub fn array<'a, I, T: ToSql + Send + Sync + 'a>(items: &'a [I], value: impl Fn(&'a I) -> T) -> Parameter<'a> {
    Box::new(items.iter().map(value).collect::<Vec<T>>())
}

/// One text array for each of the first `width` columns.
pub fn columns<'a>(rows: &'a Rows, width: usize, chosen: impl ExactSizeIterator<Item = Row>) -> Vec<Parameter<'a>> {
    let mut columns: Vec<Vec<Option<&str>>> = (0..width).map(|_| Vec::with_capacity(chosen.len())).collect();
    for row in chosen {
        columns.iter_mut().enumerate().for_each(|(at, column)| column.push(rows.text(row, at)));
    }
    columns.into_iter().map(|column| Box::new(column) as _).collect()
}

/// A `timestamptz` in epoch milliseconds; `None` is `-infinity`.
#[derive(Debug)]
pub struct Moment(pub Option<i64>);

/// PostgreSQL counts microseconds from 2000-01-01.
const POSTGRES_EPOCH: i64 = 946_684_800_000;

impl ToSql for Moment {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        out.put_i64(self.0.map_or(i64::MIN, |time| (time - POSTGRES_EPOCH).saturating_mul(1000)));
        Ok(IsNull::No)
    }
    accepts!(TIMESTAMPTZ);
    to_sql_checked!();
}

impl FromSql<'_> for Moment {
    fn from_sql(_: &Type, raw: &[u8]) -> Result<Self, Box<dyn Error + Sync + Send>> {
        let micros = i64::from_be_bytes(raw.try_into()?);
        // Rounded up, so that a version which follows cannot begin before this moment.
        Ok(Self((micros != i64::MIN).then(|| micros.saturating_add(999).div_euclid(1000) + POSTGRES_EPOCH)))
    }
    accepts!(TIMESTAMPTZ);
}
