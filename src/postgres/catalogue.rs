//! Reads a table's shape from PostgreSQL's catalogue.

use deadpool_postgres::Transaction;
use tokio_postgres::types::Type;

use crate::dimensions::shape::{Column, Index, Limit, Shape};
use crate::value::Kind;

/// A domain counts as its base type. Names of types come without a length: a cast to one would cut text in silence.
const COLUMNS: &str = "
    SELECT a.attname::text, base.oid, base.modifier, format_type(base.oid, -1), a.attnotnull, a.atthasdef OR a.attidentity <> '',
        EXISTS (SELECT FROM pg_depend d WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = a.attrelid
            AND d.refobjsubid = a.attnum AND d.deptype = 'n'
            AND d.classid = ANY ('{pg_rewrite,pg_policy,pg_trigger,pg_attrdef,pg_constraint,pg_proc}'::regclass[]))
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid,
        LATERAL (SELECT CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.oid END,
            CASE t.typtype WHEN 'd' THEN t.typtypmod ELSE a.atttypmod END) AS base (oid, modifier)
    WHERE a.attrelid = to_regclass($1) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum";
const INDEXES: &str = "
    SELECT i.indisunique, ARRAY(
        SELECT coalesce((SELECT attname::text FROM pg_attribute WHERE attrelid = i.indrelid AND attnum = i.indkey[place]), '')
        FROM generate_series(0, i.indnkeyatts - 1) AS place ORDER BY place)
    FROM pg_index i WHERE i.indrelid = to_regclass($1) AND i.indisvalid AND i.indpred IS NULL";

/// `table` is quoted and qualified.
pub async fn shape(transaction: &Transaction<'_>, table: &str) -> Result<Option<Shape>, tokio_postgres::Error> {
    let rows = async |sql| transaction.query(&transaction.prepare_cached(sql).await?, &[&table]).await;
    let (columns, indexes) = tokio::try_join!(rows(COLUMNS), rows(INDEXES))?;
    let columns = columns.iter().map(|row| {
        let (kind, limit) = classify(Type::from_oid(row.get(1)).unwrap_or(Type::UNKNOWN), row.get(2));
        Column {
            name: row.get(0),
            kind,
            limit,
            sql_type: row.get(3),
            is_not_null: row.get(4),
            has_default: row.get(5),
            is_pinned: row.get(6),
        }
    });
    let indexes = indexes.iter().map(|row| Index { is_unique: row.get(0), columns: row.get(1) });
    Ok(Some(Shape { columns: columns.collect(), indexes: indexes.collect() }).filter(|shape| !shape.columns.is_empty()))
}

fn classify(base: Type, modifier: i32) -> (Kind, Limit) {
    // Lengths and precisions are stored with the size of a value's header added.
    let size = modifier - 4;
    let seconds = u32::try_from(modifier).map_or(Limit::None, Limit::SecondDigits);
    match base {
        Type::BOOL => (Kind::Boolean, Limit::None),
        Type::INT2 => (Kind::Integer, Limit::Range(i16::MIN.into()..=i16::MAX.into())),
        Type::INT4 => (Kind::Integer, Limit::Range(i32::MIN.into()..=i32::MAX.into())),
        Type::INT8 => (Kind::Integer, Limit::None),
        // The scale is the lowest 11 bits, with a sign.
        Type::NUMERIC if size >= 0 => {
            (Kind::Decimal, Limit::Digits { precision: (size >> 16).into(), scale: (size << 21 >> 21).into() })
        }
        Type::NUMERIC => (Kind::Decimal, Limit::None),
        Type::FLOAT4 => (Kind::Float, Limit::SinglePrecision),
        Type::FLOAT8 => (Kind::Float, Limit::None),
        Type::VARCHAR | Type::BPCHAR if size >= 0 => {
            (Kind::Text, Limit::Characters { most: size as usize, is_padded: base == Type::BPCHAR })
        }
        Type::DATE => (Kind::Date, Limit::None),
        Type::TIMESTAMP => (Kind::Timestamp, seconds),
        Type::TIMESTAMPTZ => (Kind::Instant, seconds),
        Type::JSON | Type::JSONB => (Kind::Json, Limit::None),
        Type::BYTEA => (Kind::Bytes, Limit::None),
        _ => (Kind::Text, Limit::None),
    }
}

pub fn sql_type(kind: Kind) -> &'static str {
    match kind {
        Kind::Boolean => "boolean",
        Kind::Integer => "bigint",
        Kind::Decimal => "numeric",
        Kind::Float => "double precision",
        Kind::Text => "text",
        Kind::Date => "date",
        Kind::Timestamp => "timestamp",
        Kind::Instant => "timestamptz",
        Kind::Json => "jsonb",
        Kind::Bytes => "bytea",
    }
}
