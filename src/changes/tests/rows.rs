use super::*;

#[test]
fn the_old_row_is_the_new_one_overlaid_by_key_presence() {
    let (data, previous) = (r#"{"id":1,"a":2,"b":3}"#, r#"{"a":null,"b":3}"#);
    for record in [
        maxwell("update", &format!(r#""data":{data},"old":{previous}"#)),
        canal("UPDATE", &format!(r#""data":[{data}],"old":[{previous}]"#)),
    ] {
        let update = change(&record);
        assert_eq!(["id", "a", "b", "x"].map(|name| old(&update, name)), ["integer 1", "Null", "integer 3", "Missing"]);
        assert_eq!(["id", "a", "b", "x"].map(|name| update.may_have_changed(name)), [false, true, false, false]);
    }
}

#[test]
fn a_column_only_in_old_became_null_for_maxwell_and_is_missing_for_canal() {
    let record = maxwell("update", r#""data":{"id":1},"old":{"a":5}"#);
    let update = change(&record);
    assert_eq!([new(&update, "a"), old(&update, "a")], ["Null", "integer 5"]);
    assert_eq!(update.columns().collect::<Vec<_>>(), ["id", "a"]);
    let record = canal("UPDATE", r#""data":[{"a":"1"}],"old":[{"id":"5"}]"#);
    assert_eq!([new(&change(&record), "id"), old(&change(&record), "id")], ["Missing", "text 5"]);
}

#[test]
fn each_canal_row_pairs_with_its_own_old_row() {
    let record = canal("UPDATE", r#""data":[{"a":"1"}, {"a":"2"}, {"a":"3"}],"old":[{"a":"7"},null,{"a":"9"}]"#);
    assert_eq!(changes(&record).iter().map(|row| old(row, "a")).collect::<Vec<_>>(), ["text 7", "text 2", "text 9"]);
}

#[test]
fn nothing_precedes_an_insert_and_a_delete_keeps_its_last_row() {
    assert_eq!(old(&change(&maxwell("insert", r#""data":{"a":1}"#)), "a"), "Null");
    let record = debezium("d", r#"{"a":1,"b":null}"#, "null", MYSQL);
    let delete = change(&record);
    assert_eq!([new(&delete, "a"), old(&delete, "a"), new(&delete, "b")], ["integer 1", "integer 1", "Null"]);
    assert_eq!(new(&change(&debezium("d", "null", "null", POSTGRES)), "a"), "Missing");
}

#[test]
fn old_values_that_postgres_did_not_send_are_missing_not_null() {
    let old_b = |before, source| old(&change(&debezium("u", before, r#"{"id":1,"a":2,"b":3}"#, source)), "b");
    assert_eq!(old_b("null", POSTGRES), "Missing");
    assert_eq!(old_b(r#"{"id":1}"#, POSTGRES), "Missing");
    assert_eq!(old_b(r#"{"id":1,"a":null,"b":null}"#, POSTGRES), "Missing");
    assert_eq!(old_b(r#"{"id":1,"a":null,"b":null}"#, MYSQL), "Null");
    assert_eq!(old_b(r#"{"id":1,"a":2,"b":null}"#, POSTGRES), "Null");
    assert_eq!(old_b(r#"{"id":1,"a":7,"b":null}"#, POSTGRES), "Null");
    let record = debezium("d", r#"{"id":1,"a":null}"#, "null", POSTGRES);
    assert_eq!([new(&change(&record), "id"), new(&change(&record), "a")], ["integer 1", "Missing"]);
}

#[test]
fn names_match_exactly_or_else_by_a_unique_case_in_rows_of_any_width() {
    for width in [0, 200] {
        let filler: String = (0..width).map(|number| format!(r#""c{number}":{number},"#)).collect();
        let row = format!(r#""data":{{{filler}"Name":1,"name":2,"ID":3,"a\"b":4,"名称":5}},"old":{{"Name":0}}"#);
        let record = maxwell("update", &row);
        let update = change(&record);
        let found = ["Name", "name", "NAME", "id", "a\"b", "名称"].map(|name| new(&update, name));
        assert_eq!(found, ["integer 1", "integer 2", "Missing", "integer 3", "integer 4", "integer 5"]);
        assert_eq!(["Name", "name", "NAME"].map(|name| old(&update, name)), ["integer 0", "integer 2", "Missing"]);
        assert!((0..width).rev().all(|number| new(&update, &format!("C{number}")) == format!("integer {number}")));
    }
}

#[test]
fn types_are_parsed_once_and_a_full_cache_is_dropped() {
    let mut decoder = Decoder::default();
    let mut types_of = |length: usize| {
        let record = canal("INSERT", &format!(r#""data":[{{}}],"mysqlType":{{"c":"char({length})"}}"#));
        let Ok(Decoded::Changes(changes)) = decoder.decode(Some(record.as_bytes()), "", |_| true) else { panic!() };
        changes[0].origin.types.clone().unwrap()
    };
    let first = types_of(0);
    assert!(std::sync::Arc::ptr_eq(&first, &types_of(0)));
    (1..5000).for_each(|length| drop(types_of(length)));
    assert_eq!(std::sync::Arc::strong_count(&first), 1);
}
