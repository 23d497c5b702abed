//! Date patterns in Java's style (`yyyy-MM-dd`) or with percent signs (`%Y-%m-%d`). A code that would quietly give
//! something other than it seems to, such as Java's week-based `YYYY` or twelve-hour `hh`, is refused.

use std::fmt::Write;

use jiff::civil::DateTime;

#[derive(Clone, Debug)]
pub struct DateFormat(Vec<Piece>);

#[derive(Clone, Copy, Debug)]
enum Piece {
    Letter(char),
    /// Padded with zeros to this width.
    Digits(Field, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Field {
    Year,
    ShortYear,
    Month,
    Day,
    Hour,
    Minute,
    Second,
    Fraction,
}

impl DateFormat {
    pub fn new(pattern: &str) -> Result<Self, String> {
        if pattern.contains('%') { percent_style(pattern) } else { java_style(pattern) }.map(Self)
    }

    pub fn apply(&self, wall: DateTime) -> String {
        let mut text = String::with_capacity(2 * self.0.len() + 2);
        for piece in &self.0 {
            match *piece {
                Piece::Letter(letter) => text.push(letter),
                Piece::Digits(field, width) => {
                    let _ = write!(text, "{:0width$}", field.of(wall, width));
                }
            }
        }
        text
    }
}

impl Field {
    fn of(self, wall: DateTime, width: usize) -> i32 {
        match self {
            Self::Year => wall.year().into(),
            Self::ShortYear => wall.year().rem_euclid(100).into(),
            Self::Month => wall.month().into(),
            Self::Day => wall.day().into(),
            Self::Hour => wall.hour().into(),
            Self::Minute => wall.minute().into(),
            Self::Second => wall.second().into(),
            Self::Fraction => wall.subsec_nanosecond() / 10_i32.pow(9 - width as u32),
        }
    }
}

fn java_style(pattern: &str) -> Result<Vec<Piece>, String> {
    let (mut pieces, mut is_quoted) = (Vec::new(), false);
    let mut letters = pattern.chars().peekable();
    while let Some(letter) = letters.next() {
        if letter == '\'' && letters.next_if_eq(&'\'').is_none() {
            is_quoted = !is_quoted;
        } else if is_quoted || !letter.is_ascii_alphabetic() {
            pieces.push(Piece::Letter(letter));
        } else {
            let width = 1 + std::iter::from_fn(|| letters.next_if_eq(&letter)).count();
            let field = match (letter, width) {
                ('y', 2) => Field::ShortYear,
                ('y', 1..=4) => Field::Year,
                ('M', 1..=2) => Field::Month,
                ('d', 1..=2) => Field::Day,
                ('H', 1..=2) => Field::Hour,
                ('m', 1..=2) => Field::Minute,
                ('s', 1..=2) => Field::Second,
                ('S', 1..=9) => Field::Fraction,
                _ => return Err(format!("the date code {} is not supported", letter.to_string().repeat(width))),
            };
            pieces.push(Piece::Digits(field, width));
        }
    }
    if is_quoted { Err("the date pattern has an unclosed quote".to_owned()) } else { Ok(pieces) }
}

fn percent_style(pattern: &str) -> Result<Vec<Piece>, String> {
    let (mut pieces, mut previous) = (Vec::new(), None);
    let mut letters = pattern.chars();
    while let Some(letter) = letters.next() {
        if letter != '%' {
            pieces.push(Piece::Letter(letter));
            continue;
        }
        let code = letters.next().ok_or("the date pattern ends in a lone %")?;
        let (field, width) = match code {
            '%' | 'F' | 'T' => {
                pieces.extend(java_style(match code {
                    'F' => "yyyy-MM-dd",
                    'T' => "HH:mm:ss",
                    _ => "%",
                })?);
                continue;
            }
            'Y' => (Field::Year, 4),
            'y' => (Field::ShortYear, 2),
            'm' => (Field::Month, 2),
            'd' => (Field::Day, 2),
            'H' => (Field::Hour, 2),
            'i' => (Field::Minute, 2),
            'S' => (Field::Second, 2),
            'f' => (Field::Fraction, 6),
            // MySQL and strftime disagree on these two, so they count only where the meaning is plain.
            'M' if previous == Some(Field::Hour) => (Field::Minute, 2),
            's' if previous == Some(Field::Minute) => (Field::Second, 2),
            'M' | 's' => return Err(format!("the date code %{code} is ambiguous here: use %m, %i or %S")),
            _ => return Err(format!("the date code %{code} is not supported")),
        };
        pieces.push(Piece::Digits(field, width));
        previous = Some(field);
    }
    Ok(pieces)
}
