//! Reads the column types out of the schema that Kafka Connect wraps around a Debezium change.

use super::bad_envelope;
use super::column_type::{ColumnType, ColumnTypes};
use super::declared::Unit;
use super::envelope::pick;
use crate::json;
use crate::refusal::{Refusal, excerpt};
use crate::value::Kind;

pub fn parse(schema: &str) -> Result<ColumnTypes, Refusal> {
    for part in fields(schema)? {
        let [name] = pick(part, ["field"])?;
        if matches!(&*json::text(name), "before" | "after") {
            return row_types(part);
        }
    }
    Ok(ColumnTypes::default())
}

fn fields(structure: &str) -> Result<Vec<&str>, Refusal> {
    let [fields] = pick(structure, ["fields"])?;
    if fields.starts_with('[') { json::elements(fields) } else { Ok(Vec::new()) }
}

fn row_types(row: &str) -> Result<ColumnTypes, Refusal> {
    let mut types = Vec::new();
    for field in fields(row)? {
        let [column, physical, logical, parameters] = pick(field, ["field", "type", "name", "parameters"])?;
        let column = json::text(column);
        let column_type = logical_type(&json::text(logical), parameters, &column)?
            .or_else(|| physical_kind(&json::text(physical)).map(ColumnType::Plain));
        types.extend(column_type.map(|column_type| (column.into_owned().into(), column_type)));
    }
    Ok(ColumnTypes::new(types))
}

fn logical_type(name: &str, parameters: &str, column: &str) -> Result<Option<ColumnType>, Refusal> {
    const PACKAGES: [&str; 3] = ["org.apache.kafka.connect.data.", "io.debezium.time.", "io.debezium.data."];
    let Some(name) = PACKAGES.iter().find_map(|package| name.strip_prefix(package)) else { return Ok(None) };
    let [scale, length] = pick(parameters, ["scale", "length"])?.map(|raw| json::text(raw).parse::<i64>().ok());
    let no_scale = || bad_envelope(format!("the schema gives no scale for the decimal column {}", excerpt(column)));
    Ok(Some(match name {
        "Decimal" => ColumnType::Decimal { scale: scale.ok_or_else(no_scale)? },
        "VariableScaleDecimal" => ColumnType::VariableDecimal,
        "Bits" if length.is_some_and(|bits| bits < 64) => ColumnType::Bits(Kind::Integer),
        "Bits" => ColumnType::Bits(Kind::Decimal),
        "Json" => ColumnType::JsonText,
        "Date" => ColumnType::Days,
        "Time" => ColumnType::Time(Unit::Milliseconds),
        "MicroTime" => ColumnType::Time(Unit::Microseconds),
        "NanoTime" => ColumnType::Time(Unit::Nanoseconds),
        "Timestamp" => ColumnType::Timestamp(Unit::Milliseconds),
        "MicroTimestamp" => ColumnType::Timestamp(Unit::Microseconds),
        "NanoTimestamp" => ColumnType::Timestamp(Unit::Nanoseconds),
        "ZonedTimestamp" => ColumnType::Plain(Kind::Instant),
        "IsoDate" => ColumnType::Zoneless(Kind::Date),
        "IsoTime" => ColumnType::Zoneless(Kind::Text),
        "IsoTimestamp" => ColumnType::Zoneless(Kind::Timestamp),
        _ => return Ok(None),
    }))
}

fn physical_kind(name: &str) -> Option<Kind> {
    Some(match name {
        "boolean" => Kind::Boolean,
        "int8" | "int16" | "int32" | "int64" => Kind::Integer,
        "float" | "float32" | "double" | "float64" => Kind::Float,
        "string" => Kind::Text,
        "bytes" => Kind::Bytes,
        "array" | "map" | "struct" => Kind::Json,
        _ => return None,
    })
}
