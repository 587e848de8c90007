//! Gives a harness what one run needs, beside whatever settings it has: the hook, preloaded text,
//! the names of manual skills, or a folder of imported ones.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result};
use lockmount_accesslog::Time;
use lockmount_store::{Digest, SkillPath};
use minijinja::value::Serde;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Folder, Profile};
use crate::hook::{self, Known};
use crate::terminal::warn;

pub const PRELOAD_LEAD: &str = "These skills are loaded for this whole session. Follow them.\n\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Need {
    Hook,
    Preload,
    Manual,
    Imports,
    /// Keeps its work in the session, where the lock is all that it may have.
    Sealed,
}

/// The name of the setup's folder where it is an entry in one of the harness's.
pub const ENTRY: &str = "lockmount";

/// Texts are Jinja templates.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Setup {
    /// By their paths in the setup's folder.
    files: BTreeMap<String, String>,
    /// For some of those files, a JSON file that it stands in for, and so must include.
    includes: BTreeMap<String, Folder>,
    pub arguments: Vec<String>,
    environment: BTreeMap<String, Variable>,
    /// A folder of the harness's in which the setup's folder shows as one more entry.
    entry_in: Option<Folder>,
    /// Options of the user's that these arguments would displace, or that would turn them off. Each
    /// is the start of one argument, or of two with a space between them.
    unless_given: Vec<String>,
    /// The same for the user's settings.
    unless_set: Option<Setting>,
    /// The most text that can be preloaded in this way.
    pub most_bytes: Option<usize>,
    /// Where in the setup's folder imported skills go, if not in `skills`.
    skills: Option<SkillPath>,
}

/// A text in one of the harness's files.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Setting {
    file: Folder,
    pattern: String,
}

impl Setting {
    fn is_set(&self) -> Result<bool> {
        let Some(file) = self.file.path()?.filter(|file| file.is_file()) else { return Ok(false) };
        Ok(regex_lite::Regex::new(&self.pattern)?.is_match(&crate::config::decoded(&file)?))
    }
}

impl Setup {
    /// Whether the user's command line or settings rule it out.
    pub fn is_ruled_out(&self, command: &[OsString]) -> bool {
        let is_given = |at: usize| {
            let words = command[at..].iter().take(2).map(|word| word.to_string_lossy());
            let words = Vec::from_iter(words).join(" ");
            self.unless_given.iter().any(|start| words.starts_with(start))
        };
        (0..command.len()).any(is_given)
            || self.unless_set.as_ref().is_some_and(|setting| setting.is_set().unwrap_or(false))
    }

    pub fn skills(&self) -> &str {
        self.skills.as_ref().map_or("skills", SkillPath::as_str)
    }

    /// Where the harness finds imported skills, if the setup's folder is at `folder`.
    pub fn extra_folder(&self, folder: &Path) -> Result<String> {
        let entry = self
            .entry_in
            .as_ref()
            .map(Folder::path)
            .transpose()?
            .flatten()
            .map(|it| it.join(ENTRY));
        Ok(entry.as_deref().unwrap_or(folder).join(self.skills()).to_string_lossy().into_owned())
    }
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
    /// To a list with commas.
    Comma(String),
    /// Into a JSON object.
    Merge(String),
}

/// What the setups of one session add up to.
#[derive(Clone, Default)]
pub struct Installation {
    pub files: BTreeMap<String, String>,
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, OsString>,
    pub entry_in: Option<PathBuf>,
    /// The hook's command for each event, for a preload that is one more hook beside those.
    hook_commands: Value,
}

impl Installation {
    /// Returns what the hook must find in `view`, or None if there is to be none. `folder` is the setup's.
    pub fn add_hook(
        &mut self,
        profile: &Profile,
        command: &[OsString],
        (view, folder): (&str, &str),
        known: impl FnOnce() -> Known,
        notes: PathBuf,
        bound: Option<hook::Bound>,
    ) -> Option<String> {
        let hook = profile.hook.as_ref()?;
        let setup = profile
            .setup_for(Need::Hook, command)
            .context("this command does not start a session of the harness itself");
        let installed = setup.and_then(|setup| {
            let mut context = hook.context(view)?;
            context["folder"] = folder.into();
            let config = serde_json::to_string(&hook::Config {
                hook: hook.clone(),
                known: known(),
                notes,
                started: Time::now(),
                bound,
            })?;
            self.add(setup, &context)?;
            self.hook_commands = context["commands"].take();
            Ok(config)
        });
        installed
            .inspect_err(|error| warn(format_args!("the hook is not installed: {error:#}")))
            .ok()
    }

    pub fn add_preload(&mut self, setup: &Setup, folder: &str, text: &str) -> Result<()> {
        let context = json!({
            "folder": folder,
            "text": format!("{PRELOAD_LEAD}{text}"),
            "commands": self.hook_commands.as_object().cloned().unwrap_or_default(),
        });
        if text.is_empty() { Ok(()) } else { self.add(setup, &context).context("cannot preload") }
    }

    /// Adds all of `setup` or none. `context` is what its templates can name.
    pub fn add(&mut self, setup: &Setup, context: &Value) -> Result<()> {
        let (mut all, mut context) = (self.clone(), context.clone());
        let mut included = BTreeMap::new();
        for (path, theirs) in &setup.includes {
            if let Some(theirs) = theirs.path()? {
                context["included_from"][path] =
                    json!(theirs.parent().map(|it| it.to_string_lossy()));
                included.insert(path, theirs);
            }
        }
        let mut templates = minijinja::Environment::new();
        templates.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
        templates.add_filter("json", |value: minijinja::Value| json!(value).to_string());
        templates.add_filter("sha256", |text: &str| Digest::of(text.as_bytes()).to_string());
        templates.add_filter("quoted", |text: &str| {
            shlex::try_quote(text).unwrap_or_default().into_owned()
        });
        let render = |template: &String| templates.render_str(template, Serde(&context));

        for (path, template) in &setup.files {
            let mut text = render(template)?;
            if let Some(earlier) = all.files.get(path).filter(|_| included.contains_key(path)) {
                text = merged(earlier, &text)?;
            } else if let Some(theirs) = included.get(path) {
                text = match fs::read_to_string(theirs) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(text),
                    read => read.map_err(Into::into).and_then(|read| merged(&read, &text)),
                }
                .with_context(|| format!("cannot read {}", theirs.display()))?;
            }
            all.files.insert(path.clone(), text);
        }
        for (name, variable) in &setup.environment {
            let (Variable::Set(ours)
            | Variable::Default(ours)
            | Variable::Append(ours)
            | Variable::Comma(ours)
            | Variable::Merge(ours)) = variable;
            let theirs = all.environment.remove(name).or_else(|| env::var_os(name));
            let value = match (variable, theirs.filter(|it| !it.is_empty()), render(ours)?) {
                (Variable::Default(_), Some(theirs), _) => theirs,
                (Variable::Append(_), Some(theirs), ours) => {
                    [theirs, ours.into()].join(":".as_ref())
                }
                (Variable::Comma(_), Some(theirs), ours) => {
                    [theirs, ours.into()].join(",".as_ref())
                }
                (Variable::Merge(_), Some(theirs), ours) => {
                    merged(&theirs.to_string_lossy(), &ours)
                        .with_context(|| format!("cannot read ${name}"))?
                        .into()
                }
                (.., ours) => ours.into(),
            };
            all.environment.insert(name.clone(), value);
        }
        all.arguments.extend(setup.arguments.iter().map(render).collect::<Result<Vec<_>, _>>()?);
        all.entry_in =
            setup.entry_in.as_ref().map(Folder::path).transpose()?.flatten().or(all.entry_in);
        *self = all;
        Ok(())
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
