//! Tables that the site has made, altered, locked or built views on.

use super::{insert, site};
use crate::harness::eventually;

const RULE: &str = "dimensions.tables.d = { source = 't', columns = ['id', 'n', 'v'] }";
const ROWS: &str = "SELECT id, n, v FROM dim.d ORDER BY id";

#[test]
fn an_existing_table_is_used_as_it_is_under_its_views() {
    let site = site(RULE);
    site.sql("CREATE TABLE dim.d (note text DEFAULT 'ours', id int PRIMARY KEY, n numeric(4,2), v varchar(3)); CREATE VIEW seen AS SELECT * FROM dim.d");
    insert(
        &site,
        "t",
        1,
        &[
            r#"{"id":"01","n":1.005,"v":"名称名"}"#,
            r#"{"id":2,"v":"long"}"#,
            r#"{"id":3,"n":100}"#,
            r#"{"id":3000000000}"#,
        ],
    );
    site.catch_up("dimensions");
    assert_eq!(site.sql("SELECT * FROM seen"), ["ours|1|1.01|名称名"]);
    assert_eq!(
        site.sql("SELECT source_offset FROM terrace.dead_letters WHERE message LIKE '%does not fit%' ORDER BY 1"),
        ["1", "2", "3"]
    );
}

#[test]
fn a_table_with_the_wrong_key_stops_with_the_remedy_and_loses_nothing() {
    let site = site(RULE);
    site.sql("CREATE TABLE dim.d (id int, n int, v text PRIMARY KEY)");
    insert(&site, "t", 1, &[r#"{"id":1,"n":1,"v":"a"}"#]);
    let ran = site.spawn("run --until-caught-up --only dimensions").wait();
    assert!(ran.code == Some(78) && ran.said.contains("no primary key or unique index on (id)"), "{ran:?}");
    assert_eq!(site.sql("SELECT status FROM terrace.dimensions"), ["broken"]);
    site.sql("CREATE UNIQUE INDEX ON dim.d (id)");
    site.catch_up("dimensions");
    assert_eq!(site.sql(ROWS), ["1|1|a"]);
}

#[test]
fn a_row_that_the_database_refuses_is_found_in_a_few_statements() {
    let site = site(RULE);
    site.sql(
        "CREATE TABLE dim.d (id int PRIMARY KEY, n int CHECK (n <> 1234), v text); CREATE SEQUENCE statements;
        CREATE FUNCTION count_one() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM nextval('statements'); RETURN NULL; END $$;
        CREATE TRIGGER counting BEFORE INSERT ON dim.d FOR EACH STATEMENT EXECUTE FUNCTION count_one()",
    );
    let rows: Vec<String> = (0..4096).map(|id| format!(r#"{{"id":{id},"n":{id}}}"#)).collect();
    insert(&site, "t", 1, &rows.iter().map(String::as_str).collect::<Vec<_>>());
    site.catch_up("dimensions");
    assert_eq!(site.sql("SELECT count(*) FROM dim.d"), ["4095"]);
    assert_eq!(
        site.sql("SELECT reason, source_offset, message LIKE '%d_n_check%' FROM terrace.dead_letters"),
        ["refused_by_database|1234|t"]
    );
    assert_eq!(site.sql("SELECT last_value <= 32 FROM statements"), ["t"]);
}

#[test]
fn a_full_disk_or_a_lock_is_waited_out_and_holds_up_no_other_table() {
    let site = site(&format!("{RULE}\ndimensions.tables.other = {{ source = 't', columns = ['id'] }}"));
    site.sql(
        "CREATE TABLE dim.d (id int PRIMARY KEY, n int, v text);
        CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no space left' USING ERRCODE = 'disk_full'; END $$;
        CREATE TRIGGER no_space BEFORE INSERT ON dim.d FOR EACH ROW EXECUTE FUNCTION no_space()",
    );
    let daemon = site.spawn("run --only dimensions").when_ready();
    insert(&site, "t", 1, &[r#"{"id":1,"n":1,"v":"a"}"#]);
    eventually(|| daemon.readiness().1.contains("no space left"), true);
    assert_eq!(site.sql("SELECT sum(next_offset) FROM terrace.offsets WHERE table_name = 'd'"), ["0"]);

    let holder = site.session();
    holder.sql("BEGIN; DROP TRIGGER no_space ON dim.d").unwrap();
    eventually(|| daemon.readiness().1.contains("lock timeout"), true);
    insert(&site, "t", 2, &[r#"{"id":2,"n":2,"v":"b"}"#]);
    eventually(|| site.try_sql("SELECT id FROM dim.other ORDER BY id"), ["1", "2"]);
    holder.sql("COMMIT").unwrap();
    eventually(|| site.sql(ROWS), ["1|1|a", "2|2|b"]);
    assert_eq!(site.sql("SELECT count(*) FROM terrace.dead_letters"), ["0"]);
    daemon.when_ready();
}

#[test]
fn a_table_that_is_altered_or_dropped_meanwhile_is_taken_as_it_is_now() {
    let site = site(RULE);
    let _daemon = site.spawn("run --only dimensions");
    insert(&site, "t", 1, &[r#"{"id":1,"n":1,"v":"5"}"#]);
    eventually(|| site.try_sql(ROWS), ["1|1|5"]);
    site.sql("ALTER TABLE dim.d ALTER v TYPE int USING v::int, ADD ours text; CREATE VIEW pins AS SELECT n FROM dim.d");
    insert(&site, "t", 2, &[r#"{"id":2,"n":2,"v":"06"}"#, r#"{"id":3,"n":2.5,"v":"7"}"#]);
    eventually(|| site.sql(ROWS), ["1|1|5", "2|2|6"]);
    eventually(|| site.sql("SELECT message LIKE '%a view keeps the column%' FROM terrace.dead_letters"), ["t"]);

    site.sql("ALTER TABLE dim.d DROP v");
    insert(&site, "t", 4, &[r#"{"id":4,"n":4,"v":"8"}"#]);
    eventually(|| site.try_sql(ROWS), ["1|1|5", "2|2|06", "4|4|8"]);
    site.sql("DROP TABLE dim.d CASCADE");
    insert(&site, "t", 5, &[r#"{"id":5}"#]);
    eventually(|| site.try_sql(ROWS), ["1|1|5", "2|2|06", "3|2.5|7", "4|4|8", "5|∅|∅"]);
}

#[test]
fn an_index_allows_a_key_one_current_version() {
    let site = site("dimensions.tables.d = { source = 't', columns = ['id'], history = true }");
    insert(&site, "t", 1, &[r#"{"id":1}"#]);
    site.catch_up("dimensions");
    let second =
        site.session().sql("INSERT INTO dim.d (id, valid_from, is_current, _version) VALUES (1, now(), true, 2)");
    assert_eq!(second.unwrap_err().code(), Some(&tokio_postgres::error::SqlState::UNIQUE_VIOLATION));
}

#[test]
fn a_history_table_of_the_sites_own_is_continued() {
    let site = site("dimensions.tables.d = { source = 't', columns = ['id', 'v'], history = true }");
    site.sql(
        "CREATE TABLE dim.d (sk serial PRIMARY KEY, id int, v char(3), valid_from timestamp, valid_to timestamp, is_current boolean);
        CREATE INDEX ON dim.d (id); INSERT INTO dim.d VALUES (DEFAULT, 1, 'a', '1970-01-01', NULL, true)",
    );
    insert(&site, "t", 5, &[r#"{"id":1,"v":"a "}"#, r#"{"id":1,"v":"b"}"#]);
    site.catch_up("dimensions");
    assert_eq!(
        site.sql("SELECT sk, v::text, valid_to, is_current FROM dim.d ORDER BY sk"),
        ["1|a|1970-01-01 00:00:06|f", "2|b|∅|t"]
    );
}
