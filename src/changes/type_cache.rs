//! Producers repeat a table's column types in every record. They are parsed once, and known again by their text.

use std::sync::Arc;

use foldhash::HashMap;

use super::column_type::ColumnTypes;
use crate::refusal::Refusal;

const MAX_ENTRIES: usize = 4096;
const MAX_TEXT_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct TypeCache {
    known: HashMap<Box<str>, Arc<ColumnTypes>>,
    text_bytes: usize,
}

impl TypeCache {
    /// There are no types unless `raw` is an object.
    pub fn get(
        &mut self,
        raw: &str,
        parse: fn(&str) -> Result<ColumnTypes, Refusal>,
    ) -> Result<Option<Arc<ColumnTypes>>, Refusal> {
        if !raw.starts_with('{') {
            return Ok(None);
        }
        if let Some(types) = self.known.get(raw) {
            return Ok(Some(Arc::clone(types)));
        }
        let types = Arc::new(parse(raw)?);
        // Starting afresh costs one parse for each live table, which is less than tracking their use would.
        if self.known.len() == MAX_ENTRIES || self.text_bytes + raw.len() > MAX_TEXT_BYTES {
            *self = Self::default();
        }
        self.text_bytes += raw.len();
        self.known.insert(raw.into(), Arc::clone(&types));
        Ok(Some(types))
    }
}
