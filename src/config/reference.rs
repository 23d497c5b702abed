//! Keeps docs/settings.md what the settings' types say. `UPDATE_REFERENCE=1 cargo test --lib reference` writes it.

use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::{Layers, Settings};

const HEAD: &str = "# Settings

Every setting, as generated from the program's types. [Configuration](configuration.md) says where to write them.
The defaults are those without the preset, which is in [config/gmall.toml](../config/gmall.toml). `terrace config` shows
the values in force.
";

fn kind(schema: &Value) -> String {
    let first = schema["type"].as_str().or(schema["type"][0].as_str());
    match first.unwrap_or("string") {
        "array" => "list".into(),
        "object" => "table".into(),
        "integer" => "number".into(),
        "string" => "text".into(),
        other => other.into(),
    }
}

/// Each setting's key and schema. A table of named entries has `<name>` in its keys.
fn leaves<'a>(key: &str, schema: &'a Value, found: &mut Vec<(String, &'a Value)>) {
    let below = |name: &str| format!("{key}.{name}").trim_start_matches('.').to_owned();
    let entry = &schema["additionalProperties"];
    match schema["properties"].as_object() {
        Some(fields) => fields.iter().for_each(|(name, field)| leaves(&below(name), field, found)),
        None if entry["properties"].is_object() => leaves(&below("<name>"), entry, found),
        None => found.push((key.into(), schema)),
    }
}

fn reference() -> String {
    let generator = SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    let (schema, mut found) = (generator.into_root_schema_for::<Settings>().to_value(), Vec::new());
    leaves("", &schema, &mut found);
    let section = |key: &str| key.rsplit_once('.').map_or("", |(section, _)| section).to_owned();
    found.sort_by_key(|(key, _)| section(key));
    let presets_off = "logs.preset = false\nfacts.preset = false\ndimensions.preset = false";
    let defaults = Layers::from_toml("", presets_off).and_then(|layers| layers.entries()).unwrap();
    let mut text = String::from(HEAD);
    for settings in found.chunk_by(|one, next| section(&one.0) == section(&next.0)) {
        let title = section(&settings[0].0);
        text += &if title.is_empty() { String::new() } else { format!("\n## `[{title}]`\n") };
        text += "\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n";
        for (key, schema) in settings {
            let meaning = schema["description"].as_str().unwrap_or_else(|| panic!("{key} has no comment"));
            let stated = defaults.iter().find(|entry| entry.path.join(".") == *key);
            let default = match stated.map(|entry| entry.value.clone().try_deserialize().unwrap()) {
                _ if key.ends_with(".preset") => Value::Bool(true),
                stated => stated.or(schema["default"].as_bool().map(Value::Bool)).unwrap_or_default(),
            };
            let default = if default.is_null() { String::new() } else { format!("`{default}`") };
            let name = key.rsplit('.').next().unwrap();
            text += &format!("| `{name}` | {} | {default} | {} |\n", kind(schema), meaning.replace('\n', " "));
        }
    }
    text
}

#[test]
fn the_reference_is_what_the_types_say() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/settings.md");
    if std::env::var_os("UPDATE_REFERENCE").is_some() {
        std::fs::write(path, reference()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == reference(), "run this test with UPDATE_REFERENCE=1");
}
