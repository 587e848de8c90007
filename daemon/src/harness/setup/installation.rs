//! Renders the setups that one session needs, and merges them with the user's own settings.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use lockmount_accesslog::Time;
use lockmount_skill::{Digest, SkillName};
use minijinja::value::Serde;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Need, PRELOAD_LEAD, SETUP_FOLDER, Setup, Variable};
use crate::error::{Error, Result, ResultExt};
use crate::harness::Profile;
use crate::harness::hook::{self, Known};
use crate::notice::Notices;

/// All that one session needs its harness to be given.
pub struct Needs<'a> {
    /// Where the command finds the view, which has the setup folder in it.
    pub view: &'a Path,
    /// What the hook is to know, or `None` if there is to be no hook.
    pub hook: Option<HookNeeds>,
    /// The text of the preloaded skills, which is empty if there are none.
    pub preload: String,
    /// What the model is to know for the whole session besides, which may be nothing.
    pub standing_text: String,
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
    /// The mount that the harness has attached to, if that may end before the harness does.
    pub attachment: Option<hook::Attachment>,
    /// The session's router, if it is to hear of prompts.
    pub router: Option<hook::route::Router>,
}

/// The files, arguments and variables that one session gives its harness.
#[derive(Clone, Default)]
pub struct Installation {
    /// The text of each file, by its path in the setup folder.
    pub files: BTreeMap<String, String>,
    /// The arguments to add to the harness's command line.
    pub arguments: Vec<String>,
    /// The environment variables to set, already combined with the user's values.
    pub environment: BTreeMap<String, OsString>,
    /// A folder of the harness's in which the setup folder must show as one more entry.
    pub entry_in: Option<PathBuf>,
    /// What the hook must find in the view, if a hook is installed.
    pub hook: Option<hook::Config>,
    /// The hook's command for each event. A preload that is itself a hook must repeat these.
    hook_commands: Value,
    /// What was added to the user's variables to make [`Self::environment`], in order.
    pub additions: Vec<Addition>,
}

/// What one setup has added to one environment variable.
#[derive(Clone, Serialize, Deserialize)]
pub struct Addition {
    name: String,
    variable: Variable,
    text: String,
}

impl Installation {
    /// Returns the installation for one more start of a harness, inside the session whose view is
    /// at `view` and whose own installation had these arguments and additions.
    ///
    /// A variable that names the view has been inherited from the first start, and stays as it is.
    pub fn again(view: &Path, arguments: &[String], additions: &[Addition]) -> Result<Self> {
        let plain = view.to_string_lossy();
        let quoted = json!(plain).to_string();
        let names_view =
            |value: String| value.contains(&*plain) || value.contains(quoted.trim_matches('"'));
        let mut installation = Self { arguments: arguments.to_vec(), ..Self::default() };
        for Addition { name, variable, text } in additions {
            if !env::var(name).is_ok_and(names_view) {
                installation.add_variable(name, variable, text.clone())?;
            }
        }
        Ok(installation)
    }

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
        let mut text = needs.standing_text;
        if !needs.preload.is_empty() {
            text += &format!("{PRELOAD_LEAD}{}", needs.preload);
        }
        if let Some(setup) = setup_for(Need::Preload).filter(|_| !text.is_empty()) {
            let context = json!({
                "folder": folder,
                "text": text,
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
        needs: HookNeeds,
        view: &str,
    ) -> Result<()> {
        let setup = setup.ok_or_else(|| {
            Error::unsupported("this command does not start a session of the harness itself")
        })?;
        let mut context = hook.context(view)?;
        context["folder"] = format!("{view}/{SETUP_FOLDER}").into();
        let config = hook::Config {
            hook: hook.clone(),
            known: needs.known,
            notes: needs.notes,
            started: Time::now(),
            attachment: needs.attachment,
            router: needs.router,
        };
        // A path that is not UTF-8 has no form in JSON. That must fail here, as only a warning.
        config.to_json()?;
        self.add(setup, &context)?;
        self.hook_commands = context["commands"].take();
        self.hook = Some(config);
        Ok(())
    }

    /// Adds all of `setup`, or on an error none of it. `context` has the values for its templates.
    fn add(&mut self, setup: &Setup, context: &Value) -> Result<()> {
        let mut context = context.clone();
        for (name, folder) in &setup.paths {
            context["paths"][name] = json!(folder.path()?.as_deref().map(Path::to_string_lossy));
        }
        let mut included = BTreeMap::new();
        for (path, original) in &setup.includes {
            if let Some(original) = original.path()? {
                context["included_from"][path] =
                    json!(original.parent().map(Path::to_string_lossy));
                included.insert(path, original);
            }
        }
        let templates = template_engine();
        let render = |template: &str| templates.render_str(template, Serde(&context));

        let mut updated = self.clone();
        for (path, template) in &setup.files {
            updated.add_file(path, render(template)?, included.get(path).map(PathBuf::as_path))?;
        }
        for (name, variable) in &setup.environment {
            updated.add_variable(name, variable, render(variable.template())?)?;
        }
        for template in &setup.arguments {
            updated.arguments.push(render(template)?);
        }
        if let Some(parent) = setup.entry_parent()? {
            updated.entry_in = Some(parent);
        }
        *self = updated;
        Ok(())
    }

    /// Adds a file. If it takes the place of a JSON file `original`, it is merged with that file.
    fn add_file(&mut self, path: &str, text: String, original: Option<&Path>) -> Result<()> {
        let text = match (original, self.files.get(path)) {
            (None, _) => text,
            // An earlier setup has included the original already.
            (Some(_), Some(earlier)) => merged(earlier, &text)?,
            (Some(original), None) => match fs::read_to_string(original) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => text,
                read => read
                    .map_err(Error::from)
                    .and_then(|existing| merged(&existing, &text))
                    .with_context(|| format!("cannot read {}", original.display()))?,
            },
        };
        self.files.insert(path.to_owned(), text);
        Ok(())
    }

    /// Combines `added` with the value that an earlier setup or the user has given the variable.
    fn add_variable(&mut self, name: &str, variable: &Variable, added: String) -> Result<()> {
        let addition =
            Addition { name: name.into(), variable: variable.clone(), text: added.clone() };
        self.additions.push(addition);
        let existing = self.environment.remove(name).or_else(|| env::var_os(name));
        let value = match existing.filter(|value| !value.is_empty()) {
            None => added.into(),
            Some(existing) => match variable {
                Variable::Set(_) => added.into(),
                Variable::Default(_) => existing,
                Variable::Append(_) => [existing, added.into()].join(":".as_ref()),
                Variable::Comma(_) => [existing, added.into()].join(",".as_ref()),
                Variable::Merge(_) => merged(&existing.to_string_lossy(), &added)
                    .with_context(|| format!("cannot read ${name}"))?
                    .into(),
            },
        };
        self.environment.insert(name.to_owned(), value);
        Ok(())
    }
}

/// Returns a Jinja environment with the filters that profiles use. An unknown name is an error.
fn template_engine() -> minijinja::Environment<'static> {
    let mut engine = minijinja::Environment::new();
    engine.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
    engine.add_filter("json", |value: minijinja::Value| json!(value).to_string());
    engine.add_filter("sha256", |text: &str| Digest::of(text.as_bytes()).to_string());
    engine
        .add_filter("quoted", |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned());
    engine
}

/// Returns the JSON text `existing`, which may have comments, with `added` merged into it.
fn merged(existing: &str, added: &str) -> Result<String> {
    let existing = existing.trim_start_matches('\u{feff}');
    let mut all: Value = jsonc_parser::parse_to_serde_value(existing, &Default::default())?;
    merge(&mut all, serde_json::from_str(added)?);
    Ok(all.to_string())
}

/// Merges objects by key, and joins arrays. No existing value is replaced, unless it is null.
fn merge(existing: &mut Value, added: Value) {
    match (existing, added) {
        (Value::Object(existing), Value::Object(added)) => {
            for (key, value) in added {
                merge(existing.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(existing), Value::Array(added)) => existing.extend(added),
        (existing @ Value::Null, added) => *existing = added,
        _ => {}
    }
}
