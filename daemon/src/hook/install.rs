//! Gives a harness the hook for one run, beside whatever hooks it has.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result};
use lockmount_lockfile::ServedFile;
use lockmount_store::Digest;
use minijinja::value::Serde;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::rule::Rule;
use super::transcript::Transcript;
use super::{COMMAND, CONFIG, Config};
use crate::harness::Folder;
use crate::home::folder_in;

/// In the view.
const FOLDER: &str = "hook";

/// Texts are Jinja templates.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    /// By their paths in the hook's folder.
    #[serde(default)]
    files: BTreeMap<String, String>,
    /// For some of those files, a JSON file that it stands in for, and so must include.
    #[serde(default)]
    includes: BTreeMap<String, Folder>,
    #[serde(default)]
    arguments: Vec<String>,
    #[serde(default)]
    environment: BTreeMap<String, Variable>,
    /// A folder of the harness's in which the hook's folder shows as one more entry.
    entry_in: Option<Folder>,
    pub(super) events: BTreeMap<String, Event>,
    pub(super) transcript: Option<Transcript>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Event {
    /// The tools that the harness should run it for.
    matcher: Option<String>,
    #[serde(default)]
    pub rules: Vec<Rule>,
}

/// How a value goes with the one that the user may have set.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Variable {
    Set(String),
    /// Only if it is unset.
    Default(String),
    /// To a list like `PATH`.
    Append(String),
    /// Into a JSON object.
    Merge(String),
}

pub struct Installation {
    pub files: Vec<ServedFile>,
    pub arguments: Vec<String>,
    pub environment: Vec<(OsString, OsString)>,
    /// A folder, and what shows in it.
    pub entry: Option<(PathBuf, PathBuf)>,
}

impl Hook {
    pub fn install(&self, view: &Path, config: &Config) -> Result<Installation> {
        let of_events = self.events.values().flat_map(|event| &event.rules);
        of_events
            .chain(self.transcript.iter().flat_map(|it| &it.rules))
            .try_for_each(Rule::check)?;
        let context = self.context(view)?;
        let mut templates = minijinja::Environment::new();
        templates.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
        templates.add_filter("json", |value: minijinja::Value| json!(value).to_string());
        templates.add_filter("sha256", |text: &str| Digest::of(text.as_bytes()).to_string());
        let render = |template: &String| templates.render_str(template, Serde(&context));

        let mut files = vec![ServedFile::text(CONFIG, serde_json::to_string(config)?)];
        for (path, template) in &self.files {
            let mut text = render(template)?;
            if let Some(theirs) = self.includes.get(path).map(Folder::path).transpose()?.flatten() {
                text = match fs::read_to_string(&theirs) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(text),
                    read => read.map_err(Into::into).and_then(|read| merged(&read, &text)),
                }
                .with_context(|| format!("cannot read {}", theirs.display()))?;
            }
            files.push(ServedFile::text(format!("{FOLDER}/{path}"), text));
        }
        let mut environment = Vec::new();
        for (name, variable) in &self.environment {
            let value = match (variable, folder_in(name).map(OsString::from)) {
                (Variable::Default(_), Some(_)) => continue,
                (Variable::Append(ours), Some(theirs)) => {
                    [theirs, render(ours)?.into()].join(":".as_ref())
                }
                (Variable::Merge(ours), Some(theirs)) => {
                    merged(&theirs.to_string_lossy(), &render(ours)?)
                        .with_context(|| format!("cannot read ${name}"))?
                        .into()
                }
                (
                    Variable::Set(ours)
                    | Variable::Default(ours)
                    | Variable::Append(ours)
                    | Variable::Merge(ours),
                    _,
                ) => render(ours)?.into(),
            };
            environment.push((name.into(), value));
        }
        let entry_in = self.entry_in.as_ref().map(Folder::path).transpose()?.flatten();
        Ok(Installation {
            files,
            arguments: self.arguments.iter().map(render).collect::<Result<_, _>>()?,
            environment,
            entry: entry_in.map(|folder| (folder, view.join(FOLDER))),
        })
    }

    /// What a template can name.
    fn context(&self, view: &Path) -> Result<Value> {
        let program = env::current_exe()?;
        let text = |path: &Path| {
            path.to_str()
                .map(str::to_owned)
                .with_context(|| format!("{} is not UTF-8", path.display()))
        };
        let words = [text(&program)?, COMMAND.into(), text(view)?];
        let (mut commands, mut hooks) = (Map::new(), Map::new());
        for (name, event) in &self.events {
            let line = shlex::try_join(words.iter().chain([name]).map(String::as_str))?;
            // Not even a missing lockmount may fail the harness.
            let command = format!("{line} 2>/dev/null || true");
            let mut group = json!({ "hooks": [{ "type": "command", "command": command }] });
            if let Some(matcher) = &event.matcher {
                group["matcher"] = matcher.as_str().into();
            }
            hooks.insert(name.clone(), json!([group]));
            commands.insert(name.clone(), command.into());
        }
        let mut originals = Map::new();
        for (path, theirs) in &self.includes {
            originals.extend(
                theirs.path()?.and_then(|it| Some((path.clone(), json!(it.parent()?.to_str()?)))),
            );
        }
        let folder = text(&view.join(FOLDER))?;
        Ok(
            json!({ "folder": folder, "words": words, "commands": commands, "hooks": hooks, "included_from": originals }),
        )
    }
}

/// Their JSON, which may have comments, with ours added. No value of theirs is replaced.
fn merged(theirs: &str, ours: &str) -> Result<String> {
    fn add(theirs: &mut Value, ours: Value) {
        match (theirs, ours) {
            (Value::Object(theirs), Value::Object(ours)) => {
                ours.into_iter()
                    .for_each(|(key, ours)| add(theirs.entry(key).or_insert(Value::Null), ours));
            }
            (Value::Array(theirs), Value::Array(ours)) => theirs.extend(ours),
            (theirs @ Value::Null, ours) => *theirs = ours,
            _ => {}
        }
    }
    let theirs = theirs.trim_start_matches('\u{feff}');
    let mut all: Value = jsonc_parser::parse_to_serde_value(theirs, &Default::default())?;
    add(&mut all, serde_json::from_str(ours)?);
    Ok(all.to_string())
}
