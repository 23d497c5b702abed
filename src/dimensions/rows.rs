//! Rows of one width, packed into one buffer: a batch holds a hundred thousand of them.

use crate::value::{Kind, Value};

/// A row's number.
pub type Row = usize;

#[derive(Clone, Copy, Debug)]
pub enum Cell {
    /// The change says nothing of the column.
    Missing,
    /// The change says that the column has a value, but not which.
    Unavailable,
    Null,
    Value {
        kind: Kind,
        start: u32,
        end: u32,
    },
}

impl Cell {
    pub fn is_known(self) -> bool {
        matches!(self, Self::Null | Self::Value { .. })
    }
}

#[derive(Debug, Default)]
pub struct Rows {
    width: usize,
    text: String,
    cells: Vec<Cell>,
}

impl Rows {
    pub fn new(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    pub fn with_same_room(&self) -> Self {
        let (text, cells) =
            (String::with_capacity(self.text.len() * 9 / 8), Vec::with_capacity(self.cells.len() * 9 / 8));
        Self { width: self.width, text, cells }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + size_of_val(&self.cells[..])
    }

    /// The number that the next row will have.
    pub fn next_row(&self) -> Row {
        self.cells.len() / self.width.max(1)
    }

    /// Stores a value, for a cell that is yet to be placed.
    #[inline]
    pub fn hold(&mut self, kind: Kind, text: &str) -> Cell {
        let offset = |length: usize| u32::try_from(length).expect("a batch is cut long before 4 GiB");
        let start = offset(self.text.len());
        self.text.push_str(text);
        Cell::Value { kind, start, end: offset(self.text.len()) }
    }

    /// Adds the next cell of the row that is being built.
    #[inline]
    pub fn push(&mut self, cell: Cell) {
        self.cells.push(cell);
    }

    pub fn push_text(&mut self, text: Option<&str>) {
        let cell = text.map_or(Cell::Null, |text| self.hold(Kind::Text, text));
        self.push(cell);
    }

    pub fn append(&mut self, other: &Self) {
        let Cell::Value { start: shift, .. } = self.hold(Kind::Text, &other.text) else { return };
        self.cells.extend(other.cells.iter().map(|&cell| match cell {
            Cell::Value { kind, start, end } => Cell::Value { kind, start: start + shift, end: end + shift },
            other => other,
        }));
    }

    pub fn extent(&self) -> (Row, usize) {
        (self.next_row(), self.text.len())
    }

    /// Drops all that was added since `extent`.
    pub fn shrink_to(&mut self, (row, text): (Row, usize)) {
        self.truncate(row);
        self.text.truncate(text);
    }

    /// Drops `row` and all after it, finished or not.
    pub fn truncate(&mut self, row: Row) {
        self.cells.truncate(row * self.width);
    }

    #[inline]
    pub fn cells(&self, row: Row) -> &[Cell] {
        &self.cells[row * self.width..][..self.width]
    }

    pub fn set(&mut self, row: Row, column: usize, cell: Cell) {
        self.cells[row * self.width + column] = cell;
    }

    #[inline]
    pub fn value(&self, row: Row, column: usize) -> Option<Value<'_>> {
        match self.cells[row * self.width + column] {
            Cell::Value { kind, start, end } => Some(Value::new(kind, &self.text[start as usize..end as usize])),
            _ => None,
        }
    }

    #[inline]
    pub fn text(&self, row: Row, column: usize) -> Option<&str> {
        match self.cells[row * self.width + column] {
            Cell::Value { start, end, .. } => Some(&self.text[start as usize..end as usize]),
            _ => None,
        }
    }

    /// A new row that has what `row` knows, and the rest from `base`.
    pub fn overlay(&mut self, row: Row, base: Row) -> Row {
        let merged = self.next_row();
        for column in 0..self.width {
            let cell = self.cells(row)[column];
            self.push(if cell.is_known() { cell } else { self.cells(base)[column] });
        }
        merged
    }
}
