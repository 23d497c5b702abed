//! Reads Canal's `mysqlType`: each column's type as `SHOW CREATE TABLE` spells it, in either case.

use super::column_type::{ColumnType, ColumnTypes};
use crate::json;
use crate::refusal::Refusal;
use crate::value::Kind;

pub fn parse(raw: &str) -> Result<ColumnTypes, Refusal> {
    let typed = json::members(raw)?
        .into_iter()
        .filter_map(|(name, spelling)| Some((name.into_owned().into(), column_type(&json::string(spelling)?))));
    Ok(ColumnTypes::new(typed.collect()))
}

fn column_type(spelling: &str) -> ColumnType {
    let lower = spelling.trim().to_ascii_lowercase();
    let name = lower.split(['(', ' ']).next().unwrap_or_default();
    let is_unsigned = lower.contains("unsigned") || lower.contains("zerofill");
    ColumnType::Plain(match name {
        "enum" if lower.contains('\'') => return ColumnType::Enum(labels(spelling)),
        "set" if lower.contains('\'') => return ColumnType::Set(labels(spelling)),
        "json" => return ColumnType::JsonText,
        "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" | "geometry" | "point"
        | "linestring" | "polygon" | "multipoint" | "multilinestring" | "multipolygon" | "geometrycollection"
        | "geomcollection" => return ColumnType::Latin1Bytes,
        "bigint" if is_unsigned => Kind::Decimal,
        "bit" if lower.contains("64") => Kind::Decimal,
        "decimal" | "numeric" | "dec" | "fixed" | "serial" => Kind::Decimal,
        // MySQL's booleans are `tinyint(1)`, which holds any tinyint.
        "tinyint" | "smallint" | "mediumint" | "int" | "integer" | "bigint" | "bit" | "year" | "bool" | "boolean" => {
            Kind::Integer
        }
        "float" | "double" | "real" => Kind::Float,
        "date" => Kind::Date,
        "datetime" => Kind::Timestamp,
        "timestamp" => Kind::Instant,
        _ => Kind::Text,
    })
}

/// The SQL strings in `enum('a','it''s')`.
fn labels(spelling: &str) -> Box<[String]> {
    let mut labels = Vec::new();
    let mut characters = spelling.chars().peekable();
    while characters.any(|character| character == '\'') {
        let mut label = String::new();
        while let Some(character) = characters.next() {
            match character {
                '\'' if characters.next_if_eq(&'\'').is_none() => break,
                '\\' => label.extend(characters.next().map(unescaped)),
                _ => label.push(character),
            }
        }
        labels.push(label);
    }
    labels.into()
}

fn unescaped(character: char) -> char {
    match character {
        '0' => '\0',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        _ => character,
    }
}
