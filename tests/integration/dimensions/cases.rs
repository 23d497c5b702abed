//! Faults that users of other sinks have met. Each case runs on both databases, in one batch and in many.

use super::both::{Applied, Both};
use super::maxwell;

const PLAIN: &str = "columns = ['id', 'v']";
const HISTORY: &str = "columns = ['id', 'v']\nhistory = true";

/// Reads changes written as `I1a@5`: operation, key, value and second. `p30` adds a binlog position, `x7` a transaction
/// id. `R` is a snapshot row.
fn changes(text: &str) -> Vec<String> {
    let change = |change: &str| {
        let (row, when) = change.split_once('@').unwrap();
        let (second, trace) = when.split_at(when.find(['p', 'x']).unwrap_or(when.len()));
        let trace = match trace.split_at(trace.len().min(1)) {
            ("p", position) => format!(r#""position":"bin.000001:{position}","#),
            ("x", xid) => format!(r#""xid":{xid},"commit":true,"#),
            _ => String::new(),
        };
        let operation = ["insert", "update", "delete", "bootstrap-insert"]["IUDR".find(&row[..1]).unwrap()];
        maxwell(
            "t",
            operation,
            second.parse().unwrap(),
            &format!(r#"{trace}"data":{{"id":{},"v":"{}"}}"#, &row[1..2], &row[2..]),
        )
    };
    text.split(' ').map(change).collect()
}

fn debezium(operation: &str, second: i64, lsn: i64, before: &str, after: &str) -> String {
    let source = format!(
        r#"{{"connector":"postgresql","name":"n","db":"shop","schema":"public","table":"t","ts_ms":{second}000,"lsn":{lsn}}}"#
    );
    format!(r#"{{"before":{before},"after":{after},"source":{source},"op":"{operation}","ts_ms":1700000000000}}"#)
}

fn canal(operation: &str, second: i64, types: &str, rows: &str) -> String {
    let is_ddl = operation == "TRUNCATE";
    format!(
        r#"{{"data":{rows},"database":"shop","es":{second}000,"isDdl":{is_ddl},"mysqlType":{types},"table":"t","ts":1,"type":"{operation}"}}"#
    )
}

fn inserts(rows: &[&str]) -> Vec<String> {
    rows.iter().zip(1..).map(|(row, second)| maxwell("t", "insert", second, &format!(r#""data":{row}"#))).collect()
}

fn rows(applied: &Applied) -> String {
    applied.select("SELECT * FROM {} ORDER BY id")
}

/// Checks a table without history and one with.
#[track_caller]
fn check(both: &Both, rule: &str, records: &[String], current: &str, versions: &str) {
    assert_eq!(both.however_cut(&format!("{PLAIN}\n{rule}"), records, rows), current);
    assert_eq!(both.however_cut(&format!("{HISTORY}\n{rule}"), records, |applied| applied.versions()), versions);
}

#[test]
fn changes_apply_in_arrival_order_and_versions_never_overlap() {
    let both = Both::new();
    for (input, current, versions) in [
        ("I1a@5 D1a@5", "", "1a[5,5)"),
        ("I1a@1 U1b@2", "1|b", "1a[1,2) 1b[2,∞)"),
        ("I1a@1 D1a@2 I1b@2", "1|b", "1a[1,2) 1b[2,∞)"),
        ("I1a@1 U1b@2 U1a@3", "1|a", "1a[1,2) 1b[2,3) 1a[3,∞)"),
        ("I1a@1 D1a@2 I1a@3", "1|a", "1a[1,2) 1a[3,∞)"),
        ("I1a@10 D1a@9", "", "1a[10,10)"),
        ("I1a@1 U1b@5 U1c@5 U1b@5 U1d@5", "1|d", "1a[1,5) 1b[5,5) 1c[5,5) 1b[5,5) 1d[5,∞)"),
        ("R1a@900 U1b@5", "1|b", "1a[-∞,5) 1b[5,∞)"),
        ("I1a@1 R1a@7 R1b@9", "1|b", "1a[1,9) 1b[9,∞)"),
        ("R2a@1 R1a@1 D2a@2 U1b@2 R2a@3 R1a@3", "1|a 2|a", "1a[-∞,2) 1b[2,3) 1a[3,∞) 2a[-∞,2) 2a[3,∞)"),
        ("U1a@1", "1|a", "1a[1,∞)"),
    ] {
        check(&both, "", &changes(input), current, versions);
    }
}

#[test]
fn a_resent_run_makes_no_false_version() {
    let both = Both::new();
    for input in [
        "I1a@1p10 U1b@2p20 I1a@1p10 U1b@2p20",
        "I1a@1x9 U1b@2x3 I1a@1x9 U1b@2x3",
        "I1a@1x9 U1b@2x3 I1a@1x9",
        "I1a@1 U1b@2 I1a@1 U1b@2",
    ] {
        check(&both, "", &changes(input), "1|b", "1a[1,2) 1b[2,∞)");
    }
    check(&both, "", &changes("I1a@2x1 U1b@2x2 I1a@2x1 U1b@2x2"), "1|b", "1a[2,2) 1b[2,∞)");
    check(&both, "", &changes("I1a@9 U1b@8 I1a@9 U1b@8"), "1|b", "1a[9,9) 1b[9,∞)");
    check(&both, "", &changes("R1a@1 U1b@2x5 R1a@1 U1b@2x5"), "1|b", "1a[-∞,2) 1b[2,∞)");
}

#[test]
fn an_older_position_changes_nothing_and_revives_nothing() {
    let both = Both::new();
    check(&both, "", &changes("U1c@3p30 U1b@4p20"), "1|c", "1c[3,∞)");
    check(&both, "", &changes("I1a@1p10 D1a@3p30 U1b@2p20"), "", "1a[1,3)");
    let two_keys =
        [debezium("c", 1, 200, "null", r#"{"id":1,"v":"a"}"#), debezium("c", 1, 150, "null", r#"{"id":2,"v":"b"}"#)];
    check(&both, "", &two_keys, "1|a 2|b", "1a[1,∞) 2b[1,∞)");
}

#[test]
fn a_log_that_was_started_afresh_is_not_taken_for_a_resend() {
    check(&Both::new(), "", &changes("U1a@3p900 U1b@5000p4"), "1|b", "1a[3,5000) 1b[5000,∞)");
}

#[test]
fn a_changed_key_moves_the_row() {
    let both = Both::new();
    for data in [r#"{"id":2,"v":"a"}"#, r#"{"id":2}"#] {
        let records =
            [changes("I1a@1"), vec![maxwell("t", "update", 2, &format!(r#""data":{data},"old":{{"id":1}}"#))]].concat();
        check(&both, "", &records, "2|a", "1a[1,2) 2a[2,∞)");
    }
}

#[test]
fn missing_null_and_unchanged_differ() {
    let both = Both::new();
    let update = |second, data| maxwell("t", "update", second, &format!(r#""data":{data}"#));
    let records = [
        inserts(&[r#"{"id":1,"a":1,"b":2}"#, r#"{"id":2,"a":1,"b":2}"#]),
        vec![update(3, r#"{"id":1,"b":3}"#), update(4, r#"{"id":2,"a":null}"#)],
    ];
    assert_eq!(both.however_cut("columns = ['id', 'a', 'b']", &records.concat(), rows), "1|1|3 2|∅|2");
}

#[test]
fn an_unavailable_value_is_kept_or_else_reported() {
    let both = Both::new();
    let unavailable =
        |id| debezium("u", 2, 20, "null", &format!(r#"{{"id":{id},"v":"b","doc":"__debezium_unavailable_value"}}"#));
    let records = [debezium("c", 1, 10, "null", r#"{"id":1,"v":"a","doc":"long"}"#), unavailable(1), unavailable(2)];
    let read = |applied: &Applied| {
        let [letter] = &applied.dead_letters()[..] else { panic!() };
        assert!(letter.starts_with("missing_value|2|") && letter.contains("REPLICA IDENTITY FULL"), "{letter}");
        applied.select("SELECT id, v, doc FROM {} ORDER BY id, v")
    };
    assert_eq!(both.however_cut("columns = ['id', 'v', 'doc']", &records, read), "1|b|long 2|b|∅");
    assert_eq!(
        both.however_cut("columns = ['id', 'v', 'doc']\nhistory = true", &records, read),
        "1|a|long 1|b|long 2|b|∅"
    );
}

#[test]
fn a_row_that_leaves_the_filter_is_removed_or_closed() {
    let update = |second, data| maxwell("t", "update", second, &format!(r#""data":{data}"#));
    let first = inserts(&[r#"{"id":1,"v":"a","n":20}"#, r#"{"id":2,"v":"a","n":11}"#, r#"{"id":3,"v":"a","n":null}"#]);
    let records = [
        first,
        vec![
            update(4, r#"{"id":1,"v":"a","n":5}"#),
            update(5, r#"{"id":2,"v":"b"}"#),
            update(6, r#"{"id":3,"v":"b"}"#),
        ],
    ];
    check(&Both::new(), "filter = 'n > 10'", &records.concat(), "2|b", "1a[1,4) 2a[2,5) 2b[5,∞)");
}

#[test]
fn a_tombstone_closes_nothing_twice() {
    let row = r#"{"id":1,"v":"a"}"#;
    check(
        &Both::new(),
        "",
        &[debezium("c", 1, 10, "null", row), debezium("d", 2, 20, row, "null"), String::new()],
        "",
        "1a[1,2)",
    );
}

#[test]
fn a_truncate_removes_what_came_before_it_even_when_all_is_sent_again() {
    let both = Both::new();
    let types = r#"{"id":"int","v":"text"}"#;
    let canal = [
        canal("INSERT", 1, types, r#"[{"id":"1","v":"a"}]"#),
        canal("TRUNCATE", 2, "null", "null"),
        canal("INSERT", 3, types, r#"[{"id":"2","v":"b"}]"#),
    ];
    let debezium = [
        debezium("c", 1, 10, "null", r#"{"id":1,"v":"a"}"#),
        debezium("t", 2, 20, "null", "null"),
        debezium("c", 3, 30, "null", r#"{"id":2,"v":"b"}"#),
    ];
    for run in [canal, debezium] {
        check(&both, "", &run, "2|b", "1a[1,2) 2b[3,∞)");
        check(&both, "", &[run.clone(), run.clone()].concat(), "2|b", "1a[1,2) 2b[3,∞)");
        let flags = |applied: &Applied| applied.select("SELECT id, CAST(_deleted AS integer) FROM {} ORDER BY id");
        assert_eq!(both.however_cut(&format!("{PLAIN}\non_delete = 'soft'"), &run, flags), "1|1 2|0");
    }
}

#[test]
fn a_delete_may_be_soft_or_ignored() {
    let (both, records) = (Both::new(), changes("I1a@1 I2a@1 D1a@2 D2a@2 D3a@2 I2b@3"));
    let flags = |applied: &Applied| applied.select("SELECT id, v, CAST(_deleted AS integer) FROM {} ORDER BY id");
    assert_eq!(both.however_cut(&format!("{PLAIN}\non_delete = 'soft'"), &records, flags), "1|a|1 2|b|0");
    check(&both, "on_delete = 'ignore'", &records, "1|a 2|b", "1a[1,∞) 2a[1,3) 2b[3,∞)");
}

#[test]
fn only_a_tracked_column_opens_a_version() {
    let records = inserts(&[
        r#"{"id":1,"v":1.10,"j":{"a":1,"b":"é"},"seen":1}"#,
        r#"{"id":1,"v":1.1,"j":{ "b":"\u00e9", "a":1.0 },"seen":2}"#,
        r#"{"id":1,"v":2.5,"j":null,"seen":3}"#,
        r#"{"id":1,"v":2.5,"j":null,"seen":4}"#,
    ]);
    let rule = "columns = ['id', 'v', 'j', 'seen']\nhistory = true\ntrack = ['v', 'j']\nrename = { seen = 'visits' }";
    let read = |applied: &Applied| {
        format!("{} {}", applied.versions(), applied.select("SELECT visits FROM {} ORDER BY _version"))
    };
    assert_eq!(Both::new().however_cut(rule, &records, read), "11.1[1,3) 12.5[3,∞) 2 4");
}

#[test]
fn a_nul_and_a_zero_date_land_and_are_counted() {
    let both = Both::new();
    let records = inserts(&[r#"{"id":1,"v":"a\u0000b","born":"0000-00-00","j":["\u0000\\u0000"]}"#]);
    let applied = both.apply("columns = ['id', 'v', 'born', 'j']\ntypes = { born = 'date' }", &[records]);
    assert_eq!(applied.select("SELECT v, born, j ->> 0 FROM {}"), "a\u{fffd}b|∅|\u{fffd}\\u0000");
    assert!(applied.counts.ends_with("repaired.nul_character=2 repaired.zero_date=1"), "{}", applied.counts);
}

#[test]
fn debezium_encodings_are_read_by_schema_or_setting_and_never_guessed() {
    let both = Both::new();
    let bare = debezium("c", 1, 10, "null", r#"{"id":1,"a":"BNI=","b":"nA==","day":19723}"#);
    let decimal = |name| {
        format!(
            r#"{{"field":"{name}","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{{"scale":"2"}}}}"#
        )
    };
    let fields = format!(
        r#"{{"field":"id","type":"int32"}},{},{},{{"field":"day","type":"int32","name":"io.debezium.time.Date"}}"#,
        decimal("a"),
        decimal("b")
    );
    let wrapped = format!(
        r#"{{"schema":{{"type":"struct","fields":[{{"field":"after","type":"struct","fields":[{fields}]}}]}},"payload":{bare}}}"#
    );
    let columns = "columns = ['id', 'a', 'b', 'day']";
    for (types, record) in [("", &wrapped), ("a = 'decimal(base64, 2)', b = 'decimal(base64, 2)', day = 'date'", &bare)]
    {
        let applied = both.apply(&format!("{columns}\ntypes = {{ {types} }}"), &[vec![record.clone()]]);
        assert_eq!(
            (rows(&applied), applied.types()),
            ("1|12.34|-1.00|2024-01-01".into(), "bigint, numeric, numeric, date".into())
        );
    }
    let letter = both.apply(&format!("{columns}\ntypes = {{ a = 'decimal' }}"), &[vec![bare]]).dead_letters().remove(0);
    assert!(
        letter.starts_with("ambiguous_value|0|") && letter.contains("decimal(base64") && letter.contains("BNI="),
        "{letter}"
    );
}

#[test]
fn types_widen_without_loss_and_numbers_stay_exact() {
    let records = inserts(&[
        r#"{"id":1,"big":1,"fine":2,"code":"007","late":null,"mixed":true}"#,
        r#"{"id":2,"big":18446744073709551615,"fine":0.10000000000000000001,"code":"7","late":5,"mixed":3}"#,
    ]);
    let read = |applied: &Applied| format!("{}: {}", applied.types(), rows(applied));
    assert_eq!(
        Both::new().however_cut("columns = ['id', 'big', 'fine', 'code', 'late', 'mixed']", &records, read),
        "bigint, numeric, numeric, text, bigint, text: 1|1|2|007|∅|true 2|18446744073709551615|0.10000000000000000001|7|5|3"
    );
}

#[test]
fn every_type_reads_back_as_it_was_written_and_opens_no_false_version() {
    let row = r#"{"id":1,"v":"a","ok":1,"x":49802965430927904,"at":"2024-06-15 08:00:00.250","on":"2024-06-15T08:00:00+08:00","raw":"AP8="}"#;
    let rule = "columns = ['id', 'v', 'ok', 'x', 'at', 'on', 'raw']\nhistory = true
        types = { ok = 'boolean', x = 'double', at = 'timestamp', on = 'timestamptz', raw = 'bytes' }";
    let read = |applied: &Applied| {
        assert!(applied.types().starts_with(
            "bigint, text, boolean, double precision, timestamp without time zone, timestamp with time zone, bytea"
        ));
        format!(
            "{} {}",
            applied.versions(),
            applied.select(r#"SELECT CAST(ok AS integer), CAST(x AS bigint) / 100, at, "on", length(raw) FROM {}"#)
        )
    };
    let expected = "1a[1,∞) 1|498029654309279|2024-06-15 08:00:00.25|2024-06-15 00:00:00+00|2";
    assert_eq!(Both::new().however_cut(rule, &inserts(&[row, row]), read), expected);
}

#[test]
fn canal_enums_sets_and_tiny_integers_mean_what_mysql_means() {
    let types = r#"{"id":"int","e":"enum('0','1')","s":"set('a','b','c')","t":"tinyint(1)"}"#;
    let record =
        canal("INSERT", 1, types, r#"[{"id":"1","e":"1","s":"5","t":"7"},{"id":"2","e":"2","s":"0","t":"0"}]"#);
    assert_eq!(Both::new().however_cut("columns = ['id', 'e', 's', 't']", &[record], rows), "1|0|a,c|7 2|1||0");
}

#[test]
fn names_and_values_stay_text_and_unlisted_columns_stay_out() {
    let records = inserts(&[
        r#"{"id":1,"order":"'); DROP TABLE x; --","Name":"\\N","a\"b":"{,}","名称":"NULL","$1?":"?","passwd":"secret"}"#,
    ]);
    let read = |applied: &Applied| applied.select(r#"SELECT "order", "Name", "a""b", "名称", "$1?" FROM {}"#);
    for history in [false, true] {
        let rule = format!(
            r#"history = {history}
            columns = ['id', 'order', 'Name', 'a"b', '名称', '$1?']"#
        );
        assert_eq!(Both::new().however_cut(&rule, &records, read), r"'); DROP TABLE x; --|\N|{,}|NULL|?");
    }
}

#[test]
fn a_bad_row_is_a_dead_letter_with_only_the_rules_columns_and_the_rest_land() {
    let records = inserts(&[
        r#"{"id":1,"n":1}"#,
        r#"{"id":2,"n":"x","passwd":"secret"}"#,
        r#"{"id":null,"n":2}"#,
        r#"{"id":3,"n":3}"#,
    ]);
    let read = |applied: &Applied| format!("{}\n{}", rows(applied), applied.dead_letters().join("\n"));
    assert_eq!(
        Both::new().however_cut("columns = ['id', 'n']\ntypes = { n = 'integer' }", &records, read),
        r#"1|1 3|3
bad_value|1|column "n": "x" is not a valid integer|{"operation":"upsert","ts":2000,"row":{"id":2,"n":"x"}}
no_key|2|column "id": it is part of the key, but is null or missing|{"operation":"upsert","ts":3000,"row":{"id":null,"n":2}}"#
    );
}

#[test]
fn a_composite_key_is_compared_part_by_part() {
    let records =
        inserts(&[r#"{"id":"a","k":"bc","v":1}"#, r#"{"id":"ab","k":"c","v":2}"#, r#"{"id":"a","k":"bc","v":3}"#]);
    assert_eq!(
        Both::new().however_cut("columns = ['v', 'id', 'k']\nkey = ['id', 'k']", &records, rows),
        "a|bc|3 ab|c|2"
    );
}

#[test]
fn many_inserts_land_whether_or_not_their_rows_are_there_already() {
    let both = Both::new();
    let batch = |ids: std::ops::Range<i64>, value: &str| {
        ids.map(|id| maxwell("t", "insert", id, &format!(r#""data":{{"id":{id},"v":"{value}"}}"#))).collect()
    };
    let applied = both.apply(PLAIN, &[batch(0..5000, r"\\N\t\r\n\\."), batch(4000..9000, "b")]);
    assert_eq!(applied.select("SELECT v, count(*) FROM {} GROUP BY v ORDER BY 2"), "\\N\t\r\n\\.|4000 b|5000");
    let applied = both.apply(HISTORY, &[batch(0..9000, "a"), batch(1000..10_000, "b")]);
    assert_eq!(
        applied.select("SELECT v, _version, count(valid_to), count(*) FROM {} GROUP BY 1, 2 ORDER BY 1, 2"),
        "a|1|8000|9000 b|1|0|1000 b|2|0|8000"
    );
}

#[test]
fn one_shards_truncate_does_not_empty_the_dimension() {
    let other_shard = |record: String| record.replace(r#""db":"shop""#, r#""db":"shop_2""#);
    let records =
        [debezium("c", 1, 10, "null", r#"{"id":1,"v":"a"}"#), other_shard(debezium("t", 2, 20, "null", "null"))];
    let read = |applied: &Applied| format!("{} {}", rows(applied), &applied.dead_letters().concat()[..20]);
    assert_eq!(Both::new().however_cut(PLAIN, &records, read), "1|a ambiguous_truncate|1");
}

#[test]
fn a_wild_time_makes_no_other_change_look_old() {
    let read = Both::new().however_cut(PLAIN, &changes("I2a@4000000000x1 I1a@10x2 D1a@9x3"), rows);
    assert_eq!(read, "2|a");
}

#[test]
fn a_column_that_the_source_lacks_is_counted_by_name() {
    let both = Both::new();
    let applied = both.apply("columns = ['id', 'nmae']", &[inserts(&[r#"{"id":1,"name":"a"}"#])]);
    assert!(applied.counts.ends_with("repaired.absent_column.nmae=1"), "{}", applied.counts);
}
