//! A row of the shop's database. Its first column is its primary key.

use std::borrow::Cow;

use crate::mock::object::Object;

#[derive(Clone, PartialEq)]
pub enum Cell {
    Null,
    Integer(i64),
    /// A decimal with two places. Money is in fen.
    Hundredths(u64),
    Text(Cow<'static, str>),
}

pub type Column = (&'static str, Cell);

pub struct Row {
    pub table: &'static str,
    pub columns: Vec<Column>,
}

/// `columns! { id: 1, name: "a" }`: an array of columns.
macro_rules! columns {
    ($($name:ident: $value:expr),+ $(,)?) => {
        [$((stringify!($name), $crate::mock::changes::row::Cell::from($value))),+]
    };
}

/// `row! { "table", id: 1, name: "a" }`
macro_rules! row {
    ($table:expr, $($columns:tt)+) => {
        $crate::mock::changes::row::Row {
            table: $table,
            columns: $crate::mock::changes::row::columns! { $($columns)+ }.into(),
        }
    };
}

pub(super) use {columns, row};

impl Row {
    pub fn key(&self) -> Cell {
        self.columns.first().map_or(Cell::Null, |(_, key)| key.clone())
    }

    /// Sets the columns, and returns the old values of those that changed.
    pub fn set(&mut self, new: impl IntoIterator<Item = Column>) -> Vec<Column> {
        let changed = new.into_iter().filter_map(|(name, value)| {
            let (_, cell) = self.columns.iter_mut().find(|(known, _)| *known == name)?;
            (*cell != value).then(|| (name, std::mem::replace(cell, value)))
        });
        changed.collect()
    }
}

impl Cell {
    pub fn write(&self, object: &mut Object, key: &str) {
        match self {
            Self::Null => object.raw(key, "null"),
            Self::Integer(value) => object.integer(key, *value),
            Self::Hundredths(value) => object.hundredths(key, *value),
            Self::Text(value) => object.text(key, value),
        };
    }
}

impl From<i64> for Cell {
    fn from(value: i64) -> Self {
        Self::Integer(value)
    }
}

impl From<&'static str> for Cell {
    fn from(value: &'static str) -> Self {
        Self::Text(value.into())
    }
}

impl From<String> for Cell {
    fn from(value: String) -> Self {
        Self::Text(value.into())
    }
}

impl<T: Into<Self>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, T::into)
    }
}
