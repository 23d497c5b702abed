use super::*;
use crate::changes::{Operation, Trace};
use crate::refusal::Reason;

fn summary(record: &str) -> (Operation, Option<i64>, Trace) {
    let change = change(record);
    (change.operation, change.time, change.trace)
}

fn position(record: &str) -> (u64, u128) {
    let Trace::Position { log, order } = change(record).trace else { panic!("{record} has no position") };
    (log, order)
}

/// The table that was asked about, and the time that was reported for it.
fn unwanted(record: &str) -> (String, Option<i64>) {
    let mut asked = String::new();
    let decoded = Decoder::default().decode(Some(record.as_bytes()), "fallback", |table| {
        let parts = [table.database.as_deref(), table.schema.as_deref(), Some(&table.name)];
        asked = parts.into_iter().flatten().collect::<Vec<_>>().join(".");
        false
    });
    let Ok(Decoded::OtherTable { time }) = decoded else { panic!("{record} gave {decoded:?}") };
    (asked, time)
}

#[test]
fn each_format_gives_its_operation_time_and_trace() {
    use Operation::{Delete, Insert, Snapshot, Truncate, Update};
    let time = Some(1_700_000_000_000);
    let clock = |clock| Trace::Snapshot { clock };
    let cases = [
        (maxwell("insert", r#""xid":1,"xoffset":0,"data":{}"#), (Insert, time, Trace::Transaction)),
        (maxwell("UPDATE", r#""data":{},"xid":1,"commit":true"#), (Update, time, Trace::Transaction)),
        (maxwell("delete", r#""xid":1,"data":{}"#), (Delete, time, Trace::Time)),
        (maxwell("bootstrap-insert", r#""data":{}"#), (Snapshot, time, clock(1_700_000_000_000))),
        (canal("delete", r#""data":[{}]"#), (Delete, time, Trace::Time)),
        (canal("TRUNCATE", r#""data":null"#).replace("false", "true"), (Truncate, time, Trace::Time)),
        (debezium("r", "null", "{}", MYSQL), (Snapshot, Some(5000), clock(9000))),
        (debezium("c", "null", "{}", r#""ts_ms":0,"snapshot":"true""#), (Snapshot, Some(9000), clock(9000))),
        (
            debezium("c", "null", "{}", r#""ts_ms":7,"snapshot":"false","file":"","pos":0"#),
            (Insert, Some(7), Trace::Time),
        ),
        (debezium("t", "null", "null", r#""ts_ms":7"#), (Truncate, Some(7), Trace::Time)),
        (r#"{"after":{},"op":"r"}"#.into(), (Snapshot, None, Trace::None)),
        (r#"{"data":[{}],"type":"INSERT"}"#.into(), (Insert, None, Trace::None)),
        (r#"{"data":{},"type":"INSERT"}"#.into(), (Insert, None, Trace::None)),
    ];
    for (record, expected) in cases {
        assert_eq!(summary(&record), expected, "{record}");
    }
}

#[test]
fn positions_compare_as_numbers_within_one_log() {
    let at = |place: &str| position(&maxwell("insert", &format!(r#""position":"{place}","server_id":1,"data":{{}}"#)));
    assert!(at("bin.999999:900") < at("bin.1000000:4"));
    assert_eq!(at("bin.000010:77").1, 10 << 64 | 77);
    assert_eq!(at("bin.000010:77"), position(&debezium("c", "null", "{}", MYSQL)));
    let failed_over = MYSQL.replace(r#""server_id":1"#, r#""server_id":2"#);
    assert_ne!(at("bin.000010:77").0, position(&debezium("c", "null", "{}", &failed_over)).0);
    assert_eq!(position(&debezium("c", "null", "{}", POSTGRES)).1, 200);
}

#[test]
fn unwanted_tables_give_their_live_time_and_their_rows_are_not_read() {
    let item = |time| ("shop.item".to_owned(), time);
    assert_eq!(unwanted(&maxwell("insert", r#""data":{ not even JSON"#)), item(Some(1_700_000_000_000)));
    assert_eq!(unwanted(&maxwell("bootstrap-insert", r#""data":{}"#)), item(None));
    assert_eq!(unwanted(&canal("INSERT", r#""data":[7]"#)), item(Some(1_700_000_000_000)));
    assert_eq!(unwanted(&canal("TRUNCATE", r#""data":null"#)), item(Some(1_700_000_000_000)));
    assert_eq!(unwanted(&debezium("r", "null", "{}", MYSQL)), item(None));
    assert_eq!(unwanted(&debezium("u", "1", "2", POSTGRES)), ("shop.public.item".to_owned(), Some(5000)));
    assert_eq!(unwanted(r#"{"before":null,"after":{},"op":"c"}"#), ("fallback".to_owned(), None));
}

#[test]
fn records_that_are_no_change_are_skipped_by_name() {
    let cases = [
        (" \r\n", "blank"),
        ("null", "tombstone"),
        (r#"{"schema":null,"payload":null}"#, "tombstone"),
        (r#"{"ts_ms":1}"#, "heartbeat"),
        (r#"{"payload":{"ts_ms":1},"schema":{}}"#, "heartbeat"),
        (r#"{"status":"END","id":"7:1","ts_ms":1,"event_count":2,"data_collections":[]}"#, "marker"),
        (r#"{"source":{},"databaseName":"shop","ddl":"DROP TABLE t"}"#, "ddl"),
        (r#"{"op":"m","source":{},"message":{}}"#, "marker"),
        (r#"{"type":"database-create","database":"shop","ts":1700000000000,"sql":""}"#, "ddl"),
        (&maxwell("bootstrap-start", r#""data":{}"#), "marker"),
        (&canal("QUERY", r#""data":null"#), "marker"),
        (&canal("QUERY", r#""data":null"#).replace("false", "true"), "ddl"),
    ];
    for (record, expected) in cases {
        assert!(matches!(decode(record), Ok(Decoded::Skipped(what)) if what == expected), "{record}");
    }
    assert!(matches!(Decoder::default().decode(None, "", |_| true), Ok(Decoded::Skipped("tombstone"))));
}

#[test]
fn unusable_records_are_refused_without_quoting_their_values() {
    let cases = [
        (r#"{"id":1,"type":"secret"}"#, Reason::UnknownEnvelope),
        (r#"{"id":"1","status":"END","name":"secret"}"#, Reason::UnknownEnvelope),
        (r#"{"data":{},"type":"secret"}"#, Reason::UnknownEnvelope),
        ("\0\0\0\0\u{1}secret", Reason::UnknownEnvelope),
        (&maxwell("insert", r#""encrypted":{"bytes":"secret"}"#), Reason::UnknownEnvelope),
        (r#"["secret"]"#, Reason::NotAnObject),
        (&(maxwell("insert", r#""data":{}"#) + "secret"), Reason::NotJson),
        (&maxwell("insert", r#""data":{},"table":"secret""#), Reason::DuplicateKey),
        (&maxwell("insert", r#""data":{},"data":{}"#), Reason::DuplicateKey),
        (&maxwell("insert", r#""data":"secret""#), Reason::BadEnvelope),
        (&maxwell("insert", r#""data":{}"#).replace("1700000000", "1700000000000"), Reason::BadTime),
        (&debezium("c", "null", "{}", r#""ts_ms":-1"#), Reason::BadTime),
        (&debezium("u", "{}", "null", MYSQL), Reason::BadEnvelope),
        (&canal("INSERT", r#""data":null"#), Reason::BadEnvelope),
        (&canal("UPDATE", r#""data":[{},{}],"old":[{"a":"secret"}]"#), Reason::BadEnvelope),
        (&canal("INSERT", &format!(r#""data":[{}{{}}]"#, "{},".repeat(100_000))), Reason::TooManyElements),
        (&" ".repeat((64 << 20) + 1), Reason::TooLarge),
    ];
    for (record, reason) in cases {
        let refusal = decode(record).unwrap_err();
        assert_eq!(refusal.reason, reason, "{}", refusal.message);
        assert!(!refusal.message.contains("secret"), "{}", refusal.message);
    }
}

#[test]
fn layout_and_key_order_change_nothing() {
    let usual = maxwell("insert", r#""xid":3,"commit":true,"data":{"op":"d","payload":1}"#);
    let odd = "\u{feff} { \"data\" : {\"op\":\"d\",\"payload\":1} , \"commit\": true, \"xid\": 3,\r\n\
               \"ts\": 1700000000, \"type\": \"insert\", \"t\\u0061ble\": \"item\", \"database\": \"shop\" }\r\n";
    assert_eq!(summary(odd), summary(&usual));
    assert_eq!(change(odd).fingerprint(), change(&usual).fingerprint());
    assert_eq!(new(&change(odd), "op"), "text d");
}

#[test]
fn a_resend_has_the_same_fingerprint_and_another_change_does_not() {
    let fingerprint = |record: &str| changes(record).last().unwrap().fingerprint();
    let update = debezium("u", r#"{"a":1}"#, r#"{"a":2}"#, MYSQL);
    assert_eq!(fingerprint(&update), fingerprint(&update.replace("9000", "9999")));
    for (from, to) in
        [(":77", ":78"), (r#"w":0"#, r#"w":1"#), ("5000", "6000"), ("1}", "3}"), ("2}", "3}"), ("item", "x")]
    {
        assert_ne!(fingerprint(&update), fingerprint(&update.replace(from, to)), "{from}");
    }
    let insert = |place: &str| fingerprint(&maxwell("insert", &format!(r#"{place},"data":{{}}"#)));
    assert_ne!(insert(r#""xid":1,"xoffset":0"#), insert(r#""xid":1,"commit":true"#));
    assert_ne!(insert(r#""xid":1,"xoffset":0"#), insert(r#""xid":2,"xoffset":0"#));
    let bootstrap = maxwell("bootstrap-insert", r#""data":{"a":1}"#);
    assert_eq!(fingerprint(&bootstrap), fingerprint(&bootstrap.replace("1700", "1800")));
    assert_eq!(
        fingerprint(&canal("UPDATE", r#""id":1,"ts":1,"data":[{"a":"1"},{"a":"2"}],"old":[{"b":"0"},{"b":"0"}]"#)),
        fingerprint(&canal("UPDATE", r#""id":2,"ts":2,"data":[{"a":"2"}],"old":[{}]"#)),
    );
}

#[test]
fn stored_hashes_never_change() {
    let update = debezium("u", r#"{"a":1}"#, r#"{"a":2}"#, MYSQL);
    assert_eq!((position(&update).0, change(&update).fingerprint()), (6880852544149416337, 15038067745130537299));
}

#[test]
fn no_damage_to_a_record_causes_a_panic() {
    let decimal = r#""type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}"#;
    let records = [
        maxwell("update", r#""position":"b.1:2","data":{"c":"é\ud83d","d":1},"old":{"c":1.5}"#),
        canal("UPDATE", r#""data":[{"c":"1"}],"old":[{"c":"2"}],"mysqlType":{"c":"set('a','é')"}"#),
        wrapped(decimal, &debezium("u", r#"{"c":null}"#, r#"{"c":"BNI="}"#, POSTGRES)),
    ];
    let mut decoder = Decoder::default();
    for record in records {
        for (index, byte) in (0..record.len()).flat_map(|index| b" \"\\{}[],:9-'\xff".map(|byte| (index, byte))) {
            let mut damaged = record.clone().into_bytes();
            damaged[index] = byte;
            if let Ok(Decoded::Changes(changes)) = decoder.decode(Some(&damaged), "", |_| true) {
                assert!(changes.iter().all(|change| !new(change, "c").is_empty() && !old(change, "c").is_empty()));
            }
            assert!(decoder.decode(Some(&record.as_bytes()[..index.max(1)]), "", |_| true).is_err());
        }
    }
}
