//! What producers send: logs, change envelopes and the values in them.

use jiff::tz::TimeZone;

use super::{assert_is_json, fuzz, fuzz_text, plan};
use crate::changes::{Declared, Decoded, Decoder, Field, Reading};
use crate::config::Settings;
use crate::facts::Facts;
use crate::logs::Logs;
use crate::mock::{self, Mocked};
use crate::pipeline::Pipeline;
use crate::pipeline::driver::Driver;
use crate::value::{Kind, Value};

const ENVELOPES: [&str; 5] = [
    r#"{"database":"shop","table":"item","type":"update","ts":1700000000,"xid":7,"xoffset":1,"position":"bin.000010:77",
        "data":{"id":1,"price":1.10,"at":"2024-06-15 08:00:00","tags":["a"],"raw":"AP8="},"old":{"price":2}}"#,
    r#"{"data":[{"e":"2","s":"5","b":"3","t":"2024-06-15 08:00:00.250","j":"[1]","d":"-1.10"}],"old":[{"e":"1"}],"isDdl":false,
        "mysqlType":{"e":"enum('a,b','It''s')","s":"set('a','b','c')","b":"bit(64)","t":"datetime(3)","j":"json",
        "d":"decimal(10,2) unsigned"},"pkNames":["e"],"database":"shop","es":1700000000000,"table":"item","type":"UPDATE"}"#,
    r#"{"before":{"n":19723},"after":{"n":1700000000000,"d":{"scale":3,"value":"BNI="},"u":"__debezium_unavailable_value"},"op":"u",
        "source":{"db":"shop","table":"item","connector":"mysql","ts_ms":5000,"server_id":1,"file":"bin.000010","pos":77,"row":0}}"#,
    r#"{"schema":{"type":"struct","fields":[{"type":"struct","field":"after","fields":[
        {"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"},"field":"d"},
        {"type":"bytes","name":"io.debezium.data.Bits","parameters":{"length":"16"},"field":"b"},
        {"type":"int32","name":"io.debezium.time.Date","field":"n"},{"type":"int64","name":"io.debezium.time.Time","field":"t"},
        {"type":"int64","name":"io.debezium.time.MicroTimestamp","field":"m"}]}]},
        "payload":{"after":{"d":"BNI=","b":"AQI=","n":19723,"t":36000000,"m":1700000000000000},"op":"c","ts_ms":9000,
        "source":{"db":"shop","table":"item","connector":"postgresql","ts_ms":5000,"txId":9,"lsn":200,"sequence":"[\"1\",\"200\"]"}}}"#,
    r#"{"before":null,"after":{"id":1},"op":"r","ts_ms":9000,"source":{"table":"item","ts_ms":0,"snapshot":"true"}}"#,
];

/// Whatever it is given, all that a pipeline writes is JSON.
fn fuzz_pipeline(pipeline: impl Pipeline, settings: &Settings, records: impl Iterator<Item = Mocked>) {
    let mut driver = Driver::new(pipeline, settings);
    fuzz(3000, &Vec::from_iter(records.map(|record| record.value)), |_, record| {
        let written = driver.feed(record);
        written.iter().for_each(|(_, value)| assert_is_json(value.as_bytes()));
        written.iter().any(|(topic, _)| **topic != *settings.output.dead_letters)
    });
    driver.finish().iter().for_each(|(_, value)| assert_is_json(value.as_bytes()));
}

#[test]
fn logs() {
    let settings = Settings::from_toml("");
    fuzz_pipeline(Logs::new(&settings).unwrap(), &settings, mock::logs(&plan(300)));
}

#[test]
fn facts() {
    let settings = Settings::from_toml("");
    fuzz_pipeline(Facts::new(&settings).unwrap(), &settings, mock::changes(&plan(2000)));
}

fn assert_writes_json(value: &Value) {
    let mut json = Vec::new();
    value.push_json(&mut json);
    assert_is_json(&json);
}

#[test]
fn envelopes() {
    let types = ["decimal(base64, 2)", "timestamp(ms)", "timestamptz(s)", "date", "bytes(hex)"]
        .map(|name| name.parse().unwrap());
    let (mut decoder, zone) = (Decoder::default(), &TimeZone::get("Asia/Shanghai").unwrap());
    fuzz(2000, &ENVELOPES, |_, record| {
        let Ok(Decoded::Changes(changes)) = decoder.decode(Some(record), "table", |_| true) else { return false };
        for (change, column) in changes.iter().flat_map(|change| change.columns().map(move |column| (change, column))) {
            for how in types.into_iter().chain([Declared::default()]).map(|declared| Reading { declared, zone }) {
                for field in [change.get(column, &how), change.old(column, &how)] {
                    let Ok(Field::Value(value)) = field else { continue };
                    assert_writes_json(&value);
                }
            }
        }
        true
    });
}

#[test]
fn values() {
    let zone = TimeZone::get("America/New_York").unwrap();
    let kinds: Vec<Kind> = Kind::names().filter_map(Kind::named).collect();
    let seeds = [
        "true",
        "-12",
        "1.10",
        "2.5e-3",
        "2024-03-10",
        "2024-03-10 02:30:00.25",
        "2024-06-15T08:00:00+08:00",
        "\\x00ff",
    ];
    fuzz_text(3000, &seeds, |text| {
        let convert = |value: Value<'_>, kind| Some(value.convert(kind, &zone).ok()??.into_owned());
        let read: Vec<Value> = kinds.iter().filter_map(|kind| convert(Value::new(Kind::Text, text), *kind)).collect();
        for value in &read {
            let again = convert(Value::new(Kind::Text, &*value.text), value.kind);
            // Bytes come as base64, and are held in hexadecimal.
            assert!(value.kind == Kind::Bytes || again.as_ref() == Some(value), "{value:?} reads back as {again:?}");
            kinds
                .iter()
                .filter_map(|kind| convert(value.borrowed(), *kind))
                .for_each(|value| assert_writes_json(&value));
        }
        read.iter().any(|value| value.kind.is_number())
    });
}
