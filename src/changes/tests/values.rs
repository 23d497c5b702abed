use super::*;

fn read(record: &str, declared: &str) -> String {
    shown(declared, |how| change(record).get("c", how))
}

fn from_maxwell(raw: &str) -> String {
    maxwell("insert", &format!(r#""data":{{"c":{raw}}}"#))
}

fn from_canal(mysql_type: &str, text: &str) -> String {
    canal("INSERT", &format!(r#""data":[{{"c":"{text}"}}],"mysqlType":{{"c":"{mysql_type}"}}"#))
}

fn from_debezium(raw: &str) -> String {
    debezium("u", "null", &format!(r#"{{"c":{raw}}}"#), POSTGRES)
}

fn from_schema(physical: &str, logical: &str, raw: &str) -> String {
    let column = format!(r#""type":"{physical}","name":"{logical}","parameters":{{"scale":"2","length":"16"}}"#);
    wrapped(&column, &from_debezium(raw))
}

#[test]
fn maxwell_values_are_exact() {
    let cases = [
        ("18446744073709551615", "", "decimal 18446744073709551615"),
        ("0.10000000000000000001", "", "decimal 0.10000000000000000001"),
        (r#""007""#, "", "text 007"),
        (r#""1234""#, "decimal(base64, 2)", "decimal 1234"),
        (r#"{"a":[1]}"#, "", r#"json {"a":[1]}"#),
        (r#""AP8=""#, "bytes", "bytes \\x00ff"),
        (r#""2024-06-15 08:00:00""#, "timestamptz", "timestamptz 2024-06-15 08:00:00+00"),
        (r#""0000-00-00""#, "date", "ZeroDate"),
        ("1700000000", "timestamptz(s)", "timestamptz 2023-11-14 22:13:20+00"),
        ("19723", "date", "bad_value"),
        (r#""x""#, "integer", "bad_value"),
        (r#""__debezium_unavailable_value""#, "", "text __debezium_unavailable_value"),
    ];
    for (raw, declared, expected) in cases {
        assert_eq!(read(&from_maxwell(raw), declared), expected, "{raw}");
    }
}

#[test]
fn canal_strings_take_the_kind_of_their_mysql_type() {
    let cases = [
        ("enum('0','1')", "1", "text 0"),
        ("ENUM('a,b','It''s')", "2", "text It's"),
        ("enum('a')", "0", "text "),
        ("enum('a')", "2", "bad_value"),
        ("set('a','b','c')", "5", "text a,c"),
        ("set('a')", "2", "bad_value"),
        ("tinyint(1)", "7", "integer 7"),
        ("bigint(20) unsigned", "1", "decimal 1"),
        ("bit(64)", "18446744073709551615", "decimal 18446744073709551615"),
        ("year(4)", "0000", "integer 0"),
        ("DECIMAL(10,2)", "-1.10", "decimal -1.10"),
        ("float", "1.0", "double 1"),
        ("blob", "\\u0000ÿ", "bytes \\x00ff"),
        ("json", "[1]", "json [1]"),
        ("json", "JSON_SET(@1, '$.a', 1)", "bad_value"),
        ("datetime(3)", "2024-06-15 08:00:00.250", "timestamp 2024-06-15 08:00:00.25"),
        ("timestamp", "2024-06-15 08:00:00", "timestamptz 2024-06-15 00:00:00+00"),
        ("datetime", "0000-00-00 00:00:00", "ZeroDate"),
        ("time", "-838:59:59", "text -838:59:59"),
        ("varchar(9)", "007", "text 007"),
    ];
    for (mysql_type, text, expected) in cases {
        assert_eq!(read(&from_canal(mysql_type, text), ""), expected, "{mysql_type}");
    }
    assert_eq!(read(&from_canal("tinyint(1)", "1"), "boolean"), "boolean true");
    assert_eq!(read(&from_canal("bigint", "1500"), "timestamp(ms)"), "timestamp 1970-01-01 00:00:01.5");
}

#[test]
fn a_schema_explains_debezium_values_and_flinks_plain_ones() {
    let decimal = "org.apache.kafka.connect.data.Decimal";
    let cases = [
        ("bytes", decimal, r#""BNI=""#, "decimal 12.34"),
        ("bytes", decimal, r#""nA==""#, "decimal -1.00"),
        ("bytes", decimal, "12", "decimal 12"),
        ("struct", "io.debezium.data.VariableScaleDecimal", r#"{"scale":3,"value":"BNI="}"#, "decimal 1.234"),
        ("bytes", "io.debezium.data.Bits", r#""AQI=""#, "integer 513"),
        ("string", "io.debezium.data.Json", r#""{\"a\":1}""#, r#"json {"a":1}"#),
        ("int32", "io.debezium.time.Date", "19723", "date 2024-01-01"),
        ("int32", "io.debezium.time.Date", r#""2024-01-01""#, "date 2024-01-01"),
        ("int64", "io.debezium.time.Timestamp", "-1", "timestamp 1969-12-31 23:59:59.999"),
        ("int64", "io.debezium.time.Timestamp", "253402300799000", "timestamp 9999-12-31 23:59:59"),
        ("int64", "io.debezium.time.Timestamp", "9223372036854775807", "bad_value"),
        ("int64", "io.debezium.time.MicroTimestamp", "9223372036825200000", "timestamp infinity"),
        ("int64", "io.debezium.time.MicroTime", "-90000500000", "text -25:00:00.5"),
        ("int32", "io.debezium.time.Time", "36000000", "text 10:00:00"),
        ("string", "io.debezium.time.IsoTimestamp", r#""2024-01-01T10:00:00Z""#, "timestamp 2024-01-01 10:00:00"),
        (
            "string",
            "io.debezium.time.ZonedTimestamp",
            r#""2024-01-01T10:00:00Z""#,
            "timestamptz 2024-01-01 10:00:00+00",
        ),
        ("double", "", "1", "double 1"),
        ("int16", "", "true", "integer 1"),
        ("bytes", "", r#""AP8=""#, "bytes \\x00ff"),
        ("array", "", "[1,2]", "json [1,2]"),
    ];
    for (physical, logical, raw, expected) in cases {
        assert_eq!(read(&from_schema(physical, logical, raw), ""), expected, "{logical} {raw}");
    }
}

#[test]
fn a_schemas_scale_and_unit_outrank_a_declaration() {
    let decimal = from_schema("bytes", "org.apache.kafka.connect.data.Decimal", r#""BNI=""#);
    assert_eq!(read(&decimal, "decimal(base64, 4)"), "decimal 12.34");
    assert_eq!(read(&from_schema("string", "", r#""1234""#), "decimal(base64, 4)"), "decimal 1234");
    let time = from_schema("int64", "io.debezium.time.Timestamp", "1000");
    assert_eq!(read(&time, "timestamp(us)"), "timestamp 1970-01-01 00:00:01");
}

#[test]
fn without_a_schema_nothing_is_guessed() {
    let cases = [
        (r#""BNI=""#, "", "text BNI="),
        (r#""BNI=""#, "decimal(10,2)", "ambiguous_value"),
        (r#""1234""#, "decimal", "ambiguous_value"),
        (r#""12.34""#, "decimal", "decimal 12.34"),
        (r#""1234""#, "decimal(text)", "decimal 1234"),
        (r#""BNI=""#, "decimal(base64, 2)", "decimal 12.34"),
        (r#""AP//////////""#, "decimal(base64, 0)", "decimal 18446744073709551615"),
        (r#"{"scale":1,"value":"BNI="}"#, "decimal", "decimal 123.4"),
        (r#"{"scale":999999999,"value":"BNI="}"#, "decimal", "bad_value"),
        ("19723", "date", "date 2024-01-01"),
        ("1700000000000", "date", "bad_value"),
        ("1700000000000", "timestamp", "ambiguous_value"),
        ("1700000000000", "timestamp(ms)", "timestamp 2023-11-14 22:13:20"),
        ("1700000000000", "timestamp(s)", "bad_value"),
        (r#""2024-06-15 08:00:00""#, "timestamp(ms)", "timestamp 2024-06-15 08:00:00"),
        (r#""00FF""#, "bytes(hex)", "bytes \\x00ff"),
    ];
    for (raw, declared, expected) in cases {
        assert_eq!(read(&from_debezium(raw), declared), expected, "{raw} as {declared}");
    }
}

#[test]
fn an_ambiguous_value_names_its_column_and_the_spellings_that_settle_it() {
    for (raw, declared, remedy) in
        [(r#""1234""#, "decimal", "\"decimal(text)\""), ("5", "timestamptz", "\"timestamptz(ms)\"")]
    {
        let how = Reading { declared: declared.parse().unwrap(), zone: &TimeZone::UTC };
        let message = change(&from_debezium(raw)).get("c", &how).unwrap_err().message;
        assert!(message.starts_with("column \"c\": ") && message.contains(remedy), "{message}");
    }
}

#[test]
fn the_unavailable_value_is_known_in_all_its_forms() {
    let text = "__debezium_unavailable_value";
    let hstore = format!(r#"{{"{text}":"{text}"}}"#);
    let forms = [
        format!("{text:?}"),
        format!("[{text:?}]"),
        r#""X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==""#.to_owned(),
        r#"["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]"#.to_owned(),
        format!("{:?}", text.as_bytes()),
        format!("{hstore:?}"),
        hstore,
    ];
    for raw in forms {
        assert_eq!(read(&from_debezium(&raw), "integer"), "Unavailable", "{raw}");
    }
    assert_eq!(read(&from_debezium(&format!(r#""{text}!""#)), ""), format!("text {text}!"));
}

#[test]
fn types_are_read_in_any_case_and_a_wrong_one_gets_a_suggestion() {
    let parse = str::parse::<Declared>;
    assert_eq!(parse(" NUMERIC (10, 2) "), parse("decimal"));
    assert_eq!(parse("varchar(255)"), parse("text"));
    assert_eq!(parse("DateTime(MS)"), parse("timestamp(ms)"));
    let cases = [
        ("decimel(10,2)", "decimal"),
        ("timestamp(mss)", "timestamp(ms)"),
        ("decimal(base64)", "decimal(base64, SCALE)"),
    ];
    for (typed, meant) in cases {
        let error = parse(typed).unwrap_err();
        assert!(error.contains("timestamptz(ns)") && error.ends_with(&format!("did you mean {meant:?}?")), "{error}");
    }
}
