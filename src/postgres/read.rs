//! Reads the latest versions of a batch's keys.

use deadpool_postgres::GenericClient;

use super::arrays::{Moment, columns};
use super::chunks;
use super::statements::Statements;
use crate::dimensions::plan::Version;
use crate::dimensions::rows::{Row, Rows};
use crate::failure::Failure;
use crate::store::StoreError;

/// Small changes can touch large rows.
const MAX_BYTES: usize = 128 << 20;

pub struct Found {
    values: Rows,
    versions: Vec<(usize, Version)>,
}

pub async fn read(
    client: &impl GenericClient,
    statements: &Statements<'_>,
    rows: &Rows,
    keys: &[Row],
) -> Result<Found, StoreError> {
    let rule = statements.table.rule;
    let bind = |keys: &[Row]| {
        let mut parameters = columns(rows, rule.key_len, keys.iter().copied());
        parameters.push(Box::new(Vec::from_iter(0..keys.len() as i32)));
        parameters
    };
    let (mut values, mut versions, mut is_sound) = (Rows::new(rows.width()), Vec::new(), true);
    let mut is_too_much = false;
    let take = |first: usize, chunk: Vec<tokio_postgres::Row>| {
        for latest in chunk {
            is_too_much |= values.bytes() > MAX_BYTES;
            if is_too_much {
                return;
            }
            is_sound &= latest.get::<_, Option<bool>>(4) == Some(true);
            let time = |at| latest.get::<_, Option<Moment>>(at).and_then(|moment| moment.0);
            let number = latest.get::<_, Option<i32>>(3).unwrap_or(1);
            versions.push((
                first + latest.get::<_, i32>(0) as usize,
                Version { row: values.next_row(), from: time(1), to: time(2), number },
            ));
            (0..values.width()).for_each(|column| values.push_text(latest.get(5 + column)));
        }
    };
    chunks::run(client, || statements.read(), keys, bind, take).await?;
    if !is_sound {
        let message = format!("in table {}, is_current must be true exactly where valid_to is NULL", rule.target);
        return Err(Failure::NeedsPerson(message).into());
    }
    if is_too_much {
        return Err(StoreError::BadRow("the stored rows are too large to read at once".into()));
    }
    Ok(Found { values, versions })
}

impl Found {
    /// Adds the values to `rows`. `first` is the place of the first key that was read.
    pub fn add_to(self, rows: &mut Rows, first: usize) -> impl Iterator<Item = (usize, Version)> + use<> {
        let first_row = rows.next_row();
        rows.append(&self.values);
        self.versions
            .into_iter()
            .map(move |(place, version)| (first + place, Version { row: first_row + version.row, ..version }))
    }
}
