use std::time::Duration;

use super::{Layers, Settings};
use crate::dimensions::RuleRow;

fn error(config: &str) -> String {
    Layers::from_toml("config/production.toml", config).and_then(|layers| layers.settings()).unwrap_err()
}

#[test]
fn a_fault_names_file_key_and_remedy() {
    assert_eq!(
        error(
            "[dimensions.tables.dim_sku]\nsource = 'sku'\ncolumns = ['id', 'price']\nhistory = true\ntrack = ['prise']"
        ),
        "dimension \"dim_sku\" tracks column \"prise\", which it does not keep\n  \
         in config/production.toml, dimensions.tables.dim_sku.track\n  did you mean \"price\"?"
    );
}

#[test]
fn bad_config_is_refused_by_key() {
    let long = format!("dimensions.tables.d = {{ source = 's', columns = ['id', '{}'] }}", "名".repeat(22));
    for (config, key, said) in [
        ("kafka.broker = 'x'", "kafka.broker", "did you mean \"brokers\"?"),
        ("[Kafka]\nbrokers = 'x'", "Kafka", "did you mean \"kafka\"?"),
        ("commit_interval = 500", "commit_interval", "such as \"500ms\""),
        ("commit_interval = '1 month'", "commit_interval", "such as \"500ms\""),
        ("start.logs = '2024-06-15 08:00'", "start.logs", "with its offset"),
        ("output.retention = '3M'", "output.retention", "minutes or months"),
        ("shards = 1.7", "shards", "fraction"),
        ("kafka.brokers = 'a:1 b:2'", "kafka.brokers", "with commas"),
        ("kafka.brokers = 'a:b'", "kafka.brokers", "host:port"),
        ("admin.listen = 'localhost:1'", "admin.listen", "127.0.0.1:9640"),
        ("admin.log_format = 'xml'", "admin.log_format", "`text` or `json`"),
        ("time_zone = 'CST'", "time_zone", "Asia/Shanghai"),
        ("output.partitions = 0", "output.partitions", "at least one"),
        ("output.partitions = 'many'", "output.partitions", "expected an integer"),
        ("output.prefix = 'my trial/'", "output.prefix", "cannot name a Kafka topic"),
        ("logs.routes.page.topic = 'topic_log'", "logs.routes.page.topic", "both read and write"),
        ("logs.routes.page.with = ['ts']", "logs.routes.page.each", "name the array"),
        ("logs.preset = false\nlogs.routes.all.topic = 'all'", "logs.fields.device", "must be told"),
        ("facts.rules.f = { source = 't', filter = 'a >' }", "facts.rules.f.filter", "^"),
        ("dimensions.tables.dim_sku_inf.enabled = false", "dimensions.tables.dim_sku_inf", "source"),
        (
            "dimensions.tables.d = { source = 's', columns = ['code'] }",
            "dimensions.tables.d.key",
            "not among the columns",
        ),
        (&long, "dimensions.tables.d.columns", "63 bytes"),
    ] {
        let error = error(config);
        assert!(error.contains(&format!("in config/production.toml, {key}")) && error.contains(said), "{error}");
    }
}

#[test]
fn no_message_shows_a_password() {
    for config in [
        "postgres.url = \"postgres://u:hunter2@h/d",
        "postgres.url = 'postgres://u:hunter2@h:x/d'",
        "postgres = 'postgres://u:hunter2@h'",
        "postgres.url = 'postgres://h/d?user=u&password=x@hunter2'",
        "postgres.url = 'postgres://h/d&password=hunter2'",
    ] {
        let error = error(config);
        assert!(error.contains("config/production.toml") && !error.contains("hunter2"), "{error}");
    }
    assert!(!format!("{:?}", Settings::from_toml("postgres.url = 'postgres://u:hunter2@h/d'")).contains("hunter2"));
}

#[test]
fn a_file_saved_on_windows_reads_like_any_other() {
    let settings = Settings::from_toml(
        "\u{feff}commit_interval = '2S'\r\nadmin.log_format = 'JSON'\r\n\r\n[kafka]\r\nbrokers = 'a:1, b:2'\r\n",
    );
    assert_eq!(
        (settings.commit_interval.0, settings.kafka.brokers.join("+")),
        (Duration::from_secs(2), "a:1+b:2".into())
    );
}

#[test]
fn one_line_turns_off_any_part_of_the_preset() {
    let tables = |config| Settings::from_toml(config).dimensions.rules().unwrap().len();
    assert_eq!(
        [tables(""), tables("dimensions.tables.dim_base_dic.enabled = false"), tables("dimensions.preset = false")],
        [15, 14, 0]
    );
    let settings = Settings::from_toml("logs.preset = false\nfacts.preset = false");
    assert_eq!(settings.logs.outputs().count() + settings.facts.outputs().count(), 0);
}

#[test]
fn a_rule_with_a_source_replaces_the_presets_and_one_without_adjusts_it() {
    let user = |config| Settings::from_toml(config).dimensions.rules().unwrap().remove("dim_user_info").unwrap();
    let own = user("dimensions.tables.dim_user_info = { source = 'users', columns = ['Name', 'id'] }");
    assert_eq!(
        (own.history, own.columns.iter().map(|column| &*column.name).collect::<Vec<_>>()),
        (false, vec!["id", "Name"])
    );
    let adjusted = user("dimensions.tables.dim_user_info.track = ['user_level']");
    assert_eq!((adjusted.history, adjusted.columns.iter().filter(|column| column.is_tracked).count()), (true, 1));
}

#[test]
fn a_row_overrides_the_presets_columns_but_not_a_rule_of_the_site() {
    let row = |table: &str, columns: &str| RuleRow {
        source_table: "t".into(),
        sink_table: table.into(),
        sink_columns: Some(columns.into()),
        ..RuleRow::default()
    };
    let settings = Settings::from_toml("dimensions.tables.dim_own = { source = 'own', columns = ['id'] }");
    let book = settings.dimensions.with_rows(&[
        row("DIM_USER_INFO", " id ,birthday,\r\n"),
        row("dim_own", "id,x"),
        row("dim_bad", "x"),
        row("dim_base_dic", "dic_code"),
    ]);
    let user = &book.rules["dim_user_info"];
    assert_eq!((user.history, user.columns.len(), user.columns[1].declared), (true, 2, "date".parse().unwrap()));
    assert_eq!((book.rules["dim_own"].columns.len(), &*book.rules["dim_base_dic"].key()[0].name), (1, "dic_code"));
    assert_eq!(book.broken.keys().collect::<Vec<_>>(), ["dim_bad", "dim_own"]);
}
