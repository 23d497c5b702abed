use super::*;

/// Each row as its line, `id` and `name`.
fn read(bytes: impl Into<Vec<u8>>) -> Result<Vec<String>, String> {
    let (input, nulls) = (Box::new(Cursor::new(bytes.into())), vec![String::new(), "\\N".into()]);
    let wanted = ["id", "name"].map(|name| Wanted { names: vec![name.into()], is_needed: true });
    let mut rows = Vec::new();
    let read = Export { name: "f".into(), input, nulls }.read(&wanted, &mut |line, fields| {
        let text = |at: usize| fields[at].value(None, &TimeZone::UTC).unwrap().map_or("∅".into(), |value| value.text);
        rows.push(format!("{line} {} {}", text(0), text(1)));
        Ok(())
    });
    read.map(|()| rows).map_err(|error| error.to_string())
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    for (saved, lines) in [
        ("id,name\n1,\"a;\n\"\"b\"\"\"\n2,\n", [2, 4]),
        ("\u{feff}\"ID\";\"Name\"\r\n1;\"a;\n\"\"b\"\"\"\r\n\r\n2;\r\n;\r\n", [2, 5]),
        ("sep=;\nextra; NAME ;id\nx;\"a;\n\"\"b\"\"\";1\n\n\ny;\\N;2", [3, 7]),
        ("u.id\tu.name\r1\t\"a;\n\"\"b\"\"\"\r2\t\r", [2, 3]),
        ("\u{feff}{\"ID\":1,\"name\":\"a;\\n\\\"b\\\"\"}\r\n\r\n{\"id\":2}", [1, 3]),
    ] {
        let expected = [format!("{} 1 a;\n\"b\"", lines[0]), format!("{} 2 ∅", lines[1])];
        assert_eq!(read(saved).unwrap(), expected, "{saved:?}");
    }
}

#[test]
fn a_fault_is_named_with_its_line() {
    for (saved, said) in [
        (&b"id,name\r\n1,\"a\r\nb\"\r\n2,b,c\r\n"[..], "line 4: it has 3 fields, and the header has 2"),
        (b"id,name\n1,a\n\n2,\"b\n3,c\n", "line 4: a quote is never closed"),
        (b"id,name\n1,\xd5\xc5\n", "line 2: it is not UTF-8"),
        (b"id,nane\n1,a\n", "line 1: the header has no column \"name\"; the nearest is \"nane\""),
        (b"id,name,NAME\n", "line 1: the header has \"name\" twice"),
        (b"\xff\xfei\0d\0", "line 1: it is UTF-16"),
        (b"{\"id\":1}\n{\"id\":", "line 2: the record is not JSON"),
        (b"{\"id\":1}{\"id\":2}", "line 1: something follows"),
        (b" \n", "line 1: it is empty"),
    ] {
        let error = read(saved).unwrap_err();
        assert!(error.contains(said), "{error}");
    }
}

#[test]
fn a_field_is_a_number_only_if_that_keeps_its_text() {
    let kind = |text| Field::Text(text).value(None, &TimeZone::UTC).unwrap().unwrap().kind;
    assert_eq!(["7", "-7", "1.50"].map(kind), [Kind::Integer, Kind::Integer, Kind::Decimal]);
    assert_eq!(["007", "+7", "1e3", "1.", "7 ", "2024-06-15", "null"].map(kind), [Kind::Text; 7]);
}
