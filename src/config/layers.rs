//! Stacks the defaults, the gmall preset, an environment's file, its credentials and `TERRACE__` variables, and
//! remembers which said what.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use config::{Config, ConfigError, Environment, File, FileFormat, Map, Source, Value, ValueKind};

use super::{Fault, Settings, credentials};

const DEFAULTS: &str = include_str!("../../config/default.toml");
const PRESET: &str = include_str!("../../config/gmall.toml");
/// A site's entry that has this key is a rule of its own. Without it, the entry adjusts the preset's.
const WHOLE_RULE: &str = "source";

/// What a site has set.
pub struct Layers {
    file_name: String,
    file: Config,
    credentials: Config,
    variables: Config,
}

/// One value of the merged config. It may be a secret.
pub struct Entry {
    pub path: Vec<String>,
    pub value: Value,
    pub origin: String,
}

impl Layers {
    /// Without a named environment, `development.toml` is read if it is there.
    pub fn load(folder: Option<&Path>, environment: Option<&str>) -> Result<Self, String> {
        if let Some(folder) = folder.filter(|folder| !folder.is_dir()) {
            return Err(format!("the config folder {} does not exist\n  correct --config-dir", folder.display()));
        }
        let stem = environment.unwrap_or("development");
        let name = format!("{stem}.toml");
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
        let beside_file = || Path::new(&layers.file_name).with_file_name("credentials").join(stem);
        layers.credentials =
            credentials::read(&std::env::var_os("CREDENTIALS_DIRECTORY").map_or_else(beside_file, PathBuf::from))?;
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
        Ok(Self { file_name: file_name.into(), file, credentials: Config::default(), variables: Config::default() })
    }

    pub fn settings(&self) -> Result<Settings, String> {
        let (merged, own_tables) = self.merge().map_err(|error| format!("{error}\n  in {}", self.file_name))?;
        // The library would round it.
        let is_fraction = |(path, value): &(Vec<String>, Value)| {
            matches!(value.kind, ValueKind::Float(number) if number.fract() != 0.0) && path[0] != "kafka"
        };
        if let Some((path, _)) = leaves(self.file.cache.clone()).into_iter().find(is_fraction) {
            return Err(self.explain(&Fault::new(path.join("."), "no setting takes a fraction")));
        }
        let mut settings: Settings = serde_path_to_error::deserialize(merged)
            .map_err(|error| self.explain(&misread(error.path().to_string(), error.into_inner())))?;
        settings.dimensions.written_by_site = own_tables;
        settings.check().map_err(|fault| self.explain(&fault))?;
        Ok(settings)
    }

    /// Where a daemon listens, which can be told even of a config that it has refused.
    pub fn admin_address(&self) -> Result<SocketAddr, String> {
        let address = self.merge().and_then(|(merged, _)| merged.get("admin.listen"));
        address.map_err(|error| self.explain(&misread("admin.listen".into(), error)))
    }

    /// Every value of the merged config, sorted by key.
    pub fn entries(&self) -> Result<Vec<Entry>, String> {
        let paths = |layer: &Config| leaves(layer.cache.clone()).into_iter().map(|(path, _)| path).collect::<Vec<_>>();
        let read = || Ok((self.merge()?.0, paths(&toml(DEFAULTS)?)));
        let (merged, defaults) = read().map_err(|error: ConfigError| error.to_string())?;
        let (variables, credentials, file) = (paths(&self.variables), paths(&self.credentials), paths(&self.file));
        let entry = |(path, value): (Vec<String>, Value)| {
            let origin = match &path {
                path if variables.contains(path) => variable(&path.join(".")),
                path if credentials.contains(path) => credential(&path.join(".")),
                path if file.contains(path) => self.file_name.clone(),
                path if defaults.contains(path) => "the defaults".into(),
                _ => "the preset".into(),
            };
            Entry { path, value, origin }
        };
        let mut entries: Vec<_> = leaves(merged.cache).into_iter().map(entry).collect();
        entries.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(entries)
    }

    /// The other environments of the folder, each over the defaults. One that cannot be read cannot run either.
    pub(super) fn neighbours(&self) -> Vec<(String, Config)> {
        let own = Path::new(&self.file_name);
        let (Ok(own), Some(Ok(entries))) = (own.canonicalize(), own.parent().map(Path::read_dir)) else {
            return Vec::new();
        };
        let is_other = |path: &PathBuf| {
            path.extension().is_some_and(|end| end == "toml") && path.canonicalize().is_ok_and(|path| path != own)
        };
        let read = |path: PathBuf| {
            let text = std::fs::read_to_string(&path).ok().filter(|text| text != DEFAULTS && text != PRESET)?;
            Some((path.display().to_string(), Self::from_toml("", &text).ok()?.merge().ok()?.0))
        };
        entries.flatten().map(|entry| entry.path()).filter(is_other).filter_map(read).collect()
    }

    fn merge(&self) -> Result<(Config, Vec<String>), ConfigError> {
        let site = [&self.file, &self.credentials, &self.variables].into_iter().cloned();
        let site = site.fold(Config::builder(), |site, layer| site.add_source(layer)).build()?;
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
        let place = match (said(&self.variables), said(&self.credentials)) {
            (Some(Value { kind: ValueKind::Table(_), .. }), _)
            | (None, Some(Value { kind: ValueKind::Table(_), .. }))
                if said(&self.file).is_some() =>
            {
                self.file_name.clone()
            }
            (Some(_), _) => variable(&fault.key),
            (None, Some(_)) => credential(&fault.key),
            (None, None) => self.file_name.clone(),
        };
        let remedy = fault.remedy.as_ref().map(|remedy| format!("\n  {remedy}")).unwrap_or_default();
        format!("{}\n  in {place}, {}{remedy}", fault.message, fault.key)
    }
}

fn variable(key: &str) -> String {
    format!("the variable TERRACE__{}", key.replace('.', "__").to_uppercase())
}

fn credential(key: &str) -> String {
    format!("the credential {key}")
}

/// Every value that is not a section, with the keys that lead to it.
pub(super) fn leaves(value: Value) -> Vec<(Vec<String>, Value)> {
    let under = |(key, inner): (String, Value)| {
        leaves(inner).into_iter().map(move |(path, leaf)| ([vec![key.clone()], path].concat(), leaf))
    };
    match value.kind {
        ValueKind::Table(section) => section.into_iter().flat_map(under).collect(),
        ValueKind::Nil => Vec::new(),
        _ => vec![(Vec::new(), value)],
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
        _ if message.contains("socket address") => Fault::new(key, message).remedy("write it as in 127.0.0.1:9640"),
        _ => Fault::new(key, message),
    }
}
