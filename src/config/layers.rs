//! Stacks the defaults, the gmall preset, an environment's file and `TERRACE__` variables, and remembers which said what.

use std::path::{Path, PathBuf};

use config::{Config, ConfigError, Environment, File, FileFormat, Map, Source, Value, ValueKind};

use super::{Fault, Settings};

const DEFAULTS: &str = include_str!("../../config/default.toml");
const PRESET: &str = include_str!("../../config/gmall.toml");
/// A site's entry that has this key is a rule of its own. Without it, the entry adjusts the preset's.
const WHOLE_RULE: &str = "source";

/// What a site has set.
pub struct Layers {
    file_name: String,
    file: Config,
    variables: Config,
}

impl Layers {
    /// Without a named environment, `development.toml` is read if it is there.
    pub fn load(folder: Option<&Path>, environment: Option<&str>) -> Result<Self, String> {
        if let Some(folder) = folder.filter(|folder| !folder.is_dir()) {
            return Err(format!("the config folder {} does not exist\n  correct --config-dir", folder.display()));
        }
        let name = format!("{}.toml", environment.unwrap_or("development"));
        let folders = folder.map_or(vec![Path::new("config"), Path::new("/etc/terrace")], |folder| vec![folder]);
        let paths: Vec<PathBuf> = folders.iter().map(|folder| folder.join(&name)).collect();
        let mut layers = match paths.iter().find(|path| path.exists()) {
            Some(path) => {
                let name = path.display().to_string();
                let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read {name}: {error}"))?;
                Self::from_toml(&name, &text)?
            }
            None if environment.is_none() => Self::from_toml(&paths[0].display().to_string(), "")?,
            None => {
                let tried: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
                return Err(format!(
                    "there is no {}\n  create it, or correct --env or --config-dir",
                    tried.join(" or ")
                ));
            }
        };
        let variables = Environment::with_prefix("TERRACE").separator("__");
        layers.variables = build(variables).map_err(|error| format!("{error}\n  in a TERRACE__ variable"))?;
        Ok(layers)
    }

    pub fn from_toml(file_name: &str, text: &str) -> Result<Self, String> {
        let file = toml(text).map_err(|error| {
            // The parser quotes the line, which may hold a password.
            let error = error.to_string();
            let is_quotation =
                |line: &&str| line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|');
            let said: Vec<_> = error.lines().filter(|line| !is_quotation(line)).collect();
            format!("{}\n  in {file_name}", said.join(": "))
        })?;
        Ok(Self { file_name: file_name.into(), file, variables: Config::default() })
    }

    pub fn settings(&self) -> Result<Settings, String> {
        let (merged, own_tables) = self.merge().map_err(|error| format!("{error}\n  in {}", self.file_name))?;
        let mut settings: Settings = serde_path_to_error::deserialize(merged)
            .map_err(|error| self.explain(&misread(error.path().to_string(), error.into_inner())))?;
        settings.dimensions.written_by_site = own_tables;
        settings.check().map_err(|fault| self.explain(&fault))?;
        Ok(settings)
    }

    fn merge(&self) -> Result<(Config, Vec<String>), ConfigError> {
        let site = Config::builder().add_source(self.file.clone()).add_source(self.variables.clone()).build()?;
        let own_rules = |section: &str| -> Vec<String> {
            let rules = site.get_table(section).unwrap_or_default().into_iter();
            let is_whole = |rule: &Value| matches!(&rule.kind, ValueKind::Table(keys) if keys.contains_key(WHOLE_RULE));
            rules.filter(|(_, rule)| is_whole(rule)).map(|(name, _)| name).collect()
        };
        let mut stack = Config::builder().add_source(toml(DEFAULTS)?);
        for (part, mut preset) in toml(PRESET)?.collect()? {
            if site.get_bool(&format!("{part}.preset")).is_ok_and(|is_on| !is_on) {
                continue;
            }
            for (section, rules) in table(&mut preset).into_iter().flatten() {
                let replaced = own_rules(&format!("{part}.{section}"));
                table(rules).into_iter().for_each(|rules| rules.retain(|name, _| !replaced.contains(name)));
            }
            stack = stack.set_default(part, preset)?;
        }
        Ok((stack.add_source(site.clone()).build()?, own_rules("dimensions.tables")))
    }

    pub fn explain(&self, fault: &Fault) -> String {
        let said = |layer: &Config| layer.get::<Value>(&fault.key).ok();
        let place = match said(&self.variables) {
            Some(Value { kind: ValueKind::Table(_), .. }) if said(&self.file).is_some() => self.file_name.clone(),
            Some(_) => format!("the variable TERRACE__{}", fault.key.replace('.', "__").to_uppercase()),
            None => self.file_name.clone(),
        };
        let remedy = fault.remedy.as_ref().map(|remedy| format!("\n  {remedy}")).unwrap_or_default();
        format!("{}\n  in {place}, {}{remedy}", fault.message, fault.key)
    }
}

fn build(source: impl Source + Send + Sync + 'static) -> Result<Config, ConfigError> {
    Config::builder().add_source(source).build()
}

fn toml(text: &str) -> Result<Config, ConfigError> {
    build(File::from_str(text.strip_prefix('\u{feff}').unwrap_or(text), FileFormat::Toml))
}

fn table(value: &mut Value) -> Option<&mut Map<String, Value>> {
    match &mut value.kind {
        ValueKind::Table(table) => Some(table),
        _ => None,
    }
}

fn misread(key: String, error: ConfigError) -> Fault {
    let message = match error {
        ConfigError::At { error, .. } => return misread(key, *error),
        ConfigError::Type { expected, .. } => format!("expected {expected}"),
        other => other.to_string(),
    };
    // This one quotes the value, which may be a secret.
    if let Some((_, expected)) = message.rsplit_once(", expected ").filter(|_| message.starts_with("invalid type")) {
        return Fault::new(
            key,
            format!("expected {}", if expected.starts_with("struct") { "a section" } else { expected }),
        );
    }
    // serde words it as: unknown field `typed`, expected one of `a`, `b`
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(typed) if message.starts_with("unknown field") => {
            let known: Vec<_> = quoted.collect();
            Fault::new(key, format!("there is no setting {typed:?}"))
                .remedy(format!("the settings here are {}", known.join(", ")))
                .suggest(typed, known)
        }
        _ => Fault::new(key, message),
    }
}
