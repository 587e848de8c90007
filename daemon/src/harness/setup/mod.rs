//! Gives a harness what one run needs, beside whatever settings it has: the hook, preloaded text,
//! the names of manual skills, or a folder of imported ones.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use lockmount_accesslog::Time;
use lockmount_skill::{Digest, SkillName, SkillPath};
use minijinja::value::Serde;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Folder, Profile};
use crate::error::{Error, Result, ResultExt};
use crate::harness::hook::{self, Known};
use crate::notice::Notices;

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
        Ok(regex_lite::Regex::new(&self.pattern)?.is_match(&crate::home::text_file::read(&file)?))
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

/// The name of the setup's folder in the view.
pub const SETUP_FOLDER: &str = "setup";

/// All that one session needs its harness to be given.
pub struct Needs<'a> {
    /// Where the command finds the view, which has the setup's folder in it.
    pub view: &'a Path,
    /// What the hook is to know, or `None` if there is to be no hook.
    pub hook: Option<HookNeeds>,
    /// The text of the preloaded skills, which is empty if there are none.
    pub preload: String,
    /// The skills to hide from the model.
    pub manual: Vec<&'a SkillName>,
    /// Where the harness finds the imported skills, if they have a folder of their own.
    pub imports: Option<&'a str>,
    /// Whether the lock is all that the session may have.
    pub is_sealed: bool,
}

/// What a hook is to know of its session. See [`hook::Config`].
pub struct HookNeeds {
    /// The skills and the folders that the hook may name.
    pub known: Known,
    /// A folder that the hook may write to.
    pub notes: PathBuf,
    /// Set where the mount may end before the harness does.
    pub bound: Option<hook::Bound>,
}

/// What the setups of one session add up to.
#[derive(Clone, Default)]
pub struct Installation {
    pub files: BTreeMap<String, String>,
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, OsString>,
    pub entry_in: Option<PathBuf>,
    /// What the hook must find in the view, if a hook is installed.
    pub hook: Option<hook::Config>,
    /// The hook's command for each event, for a preload that is one more hook beside those.
    hook_commands: Value,
}

impl Installation {
    /// Works out the files, arguments and variables that give `command` what its session needs.
    ///
    /// Without its hook a session can go on, so that failure is only a warning. It cannot go on
    /// without what its lock promises.
    pub fn new(
        profile: &Profile,
        command: &[OsString],
        needs: Needs,
        notices: &Notices,
    ) -> Result<Self> {
        let mut installation = Self::default();
        let view = needs.view.to_string_lossy();
        let folder = format!("{view}/{SETUP_FOLDER}");
        let setup_for = |need| profile.setup_for(need, command);

        if let (Some(hook), Some(wanted)) = (&profile.hook, needs.hook)
            && let Err(error) = installation.add_hook(hook, setup_for(Need::Hook), wanted, &view)
        {
            notices.warn(error.context("the hook is not installed"));
        }
        if let Some(setup) = setup_for(Need::Preload).filter(|_| !needs.preload.is_empty()) {
            let context = json!({
                "folder": folder,
                "text": format!("{PRELOAD_LEAD}{}", needs.preload),
                "commands": installation.hook_commands.as_object().cloned().unwrap_or_default(),
            });
            installation.add(setup, &context).context("cannot preload")?;
        }
        if let Some(setup) = setup_for(Need::Manual).filter(|_| !needs.manual.is_empty()) {
            let context = json!({ "folder": folder, "names": needs.manual });
            installation.add(setup, &context).context("cannot hide the manual skills")?;
        }
        if let (Some(setup), Some(skills)) = (profile.setup.get(&Need::Imports), needs.imports) {
            let context = json!({ "folder": folder, "skills": skills });
            installation
                .add(setup, &context)
                .context("cannot set up the folder of imported skills")?;
        }
        if let Some(setup) = setup_for(Need::Sealed).filter(|_| needs.is_sealed) {
            installation.add(setup, &json!({ "folder": folder }))?;
        }
        Ok(installation)
    }

    fn add_hook(
        &mut self,
        hook: &hook::Hook,
        setup: Option<&Setup>,
        HookNeeds { known, notes, bound }: HookNeeds,
        view: &str,
    ) -> Result<()> {
        let setup = setup.ok_or_else(|| {
            Error::unsupported("this command does not start a session of the harness itself")
        })?;
        let mut context = hook.context(view)?;
        context["folder"] = format!("{view}/{SETUP_FOLDER}").into();
        let config = hook::Config { hook: hook.clone(), known, notes, started: Time::now(), bound };
        // A path that is not UTF-8 has no form in the hook's file.
        config.to_json()?;
        self.add(setup, &context)?;
        self.hook_commands = context["commands"].take();
        self.hook = Some(config);
        Ok(())
    }

    /// Adds all of `setup` or none. `context` is what its templates can name.
    fn add(&mut self, setup: &Setup, context: &Value) -> Result<()> {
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
                    read => read.map_err(Error::from).and_then(|read| merged(&read, &text)),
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
