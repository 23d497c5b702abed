use super::*;

fn compare(sides: [&[impl AsRef<str>]; 2], reading: &Reading) -> Report {
    let (mut comparison, key) = (Comparison::default(), ["id".into()]);
    let records =
        || sides.iter().enumerate().flat_map(|(side, texts)| texts.iter().map(move |text| (side, text.as_ref())));
    records().for_each(|(side, text)| comparison.count(side, &reading.fields(text)));
    comparison.differs();
    records().for_each(|(side, text)| comparison.keep(side, (reading.fields(text), text), &key));
    comparison.report(&key)
}

fn is_equal(one: &str, other: &str, reading: &Reading) -> bool {
    compare([&[one], &[other]], reading).unequal == [0, 0]
}

#[test]
fn values_are_compared_and_not_their_spelling() {
    let (strict, loose) = (Reading::default(), Reading { is_loose: true, ignored: vec!["a.b".into()] });
    assert!(is_equal(r#"{"a":1.10,"b":["\u7528",1e2,0.0]}"#, r#" {"b": ["用", 100, 0], "a": 1.1}"#, &strict));
    for (one, other, is_loosely_equal) in [
        (r#"{"a":"7.0"}"#, r#"{"a":7}"#, true),
        (r#"{"a":null}"#, "{}", true),
        (r#"{"a":{"b":[1],"c":1}}"#, r#"{"a":{"b":2,"c":1}}"#, true),
        (r#"{"a":[1,2]}"#, r#"{"a":[2,1]}"#, false),
        (r#"{"a":[]}"#, r#"{"a":{}}"#, false),
        (r#"{"x.y":1}"#, r#"{"x":{"y":1}}"#, false),
        ("12345678901234567890123", "12345678901234567890124", false),
        ("{junk", "{junk ", false),
    ] {
        assert_eq!([&strict, &loose].map(|reading| is_equal(one, other, reading)), [false, is_loosely_equal], "{one}");
    }
}

#[test]
fn differences_are_grouped_by_field_and_a_repeat_is_one_too() {
    let left = [r#"{"id":1,"n":1}"#, r#"{"id":1,"n":1}"#, r#"{"id":2,"n":2}"#, r#"{"id":3,"n":3,"m":0}"#];
    let right = [r#"{"id":4}"#, r#"{"id":3,"n":30}"#, r#"{"id":2,"n":20}"#, r#"{"id":1,"n":1}"#];
    let report = compare([&left, &right], &Reading::default());
    let counts: Vec<_> = report.fields.iter().map(|(path, group)| (&**path, group.count)).collect();
    assert_eq!((report.unequal, counts), ([3, 3], vec![("m", 1), ("n", 2)]));
    assert_eq!(report.fields["m"].examples, [Example { key: "id=3".into(), values: [Some("0".into()), None] }]);
    assert_eq!(report.alone.map(|group| group.examples), [[left[0]], [right[0]]]);
}

#[test]
fn a_sample_of_many_differences_keeps_counterparts_together() {
    let record = |id: usize, n: u8| format!(r#"{{"id":{id},"n":{n}}}"#);
    let (left, right): (Vec<_>, Vec<_>) = (0..=KEPT).map(|id| (record(id, 1), record(KEPT - id, 2))).unzip();
    let report = compare([&left, &right], &Reading::default());
    assert_eq!((report.unequal, report.is_whole), ([KEPT as u64 + 1; 2], false));
    assert_eq!((report.fields.len(), report.alone.map(|group| group.count)), (1, [0, 0]));
}
