//! Turns off the routes by which an imported skill would act unasked. It goes by the signed bytes
//! each time, and not by what the registry noted of them.

use lockmount_skill::routes::{SERVER_LIST, is_server_list, without_commands};
use lockmount_skill::{Frontmatter, Route, Routes, SKILL_FILE, without_mentions};
use lockmount_store::{Blobs, Result};
use serde_json::{Map, Value};

use crate::{Served, Serving};

pub(crate) struct Disarming<'a> {
    pub grants: &'a Routes,
    pub serving: &'a Serving,
}

impl Disarming<'_> {
    fn is_off(&self, route: Option<Route>) -> bool {
        route.is_some_and(|route| !self.grants.contains(&route))
    }

    /// Changes the body, and adds to `fields` what is to be removed. Returns each change in words.
    pub fn text(&self, text: &mut Frontmatter, fields: &mut Map<String, Value>) -> Vec<String> {
        let mut changes = Vec::new();
        for key in text.fields.keys().filter(|key| self.is_off(Route::of_field(key))) {
            fields.insert(key.clone(), Value::Null);
            changes.push(format!("`{key}` is left out, since it is imported"));
        }
        changes.extend(self.body(&mut text.body));
        if changes.is_empty() && !text.is_plain() {
            changes.push(
                "each field of its frontmatter is on one line, so that no parser finds more".into(),
            );
        }
        changes
    }

    /// Makes the commands and the mentions of a body plain text. Returns each change in words.
    pub fn body(&self, body: &mut String) -> Vec<String> {
        let mut changes = Vec::new();
        let inert = without_commands(body, self.serving.shell_anywhere);
        if self.is_off(Some(Route::Shell)) && inert != *body {
            *body = inert;
            changes.push(
                "a space after `!` makes its commands plain text, since it is imported".into(),
            );
        }
        let inert = without_mentions(body, self.serving.mentions_anywhere);
        if self.is_off(Some(Route::Mentions)) && inert != *body {
            *body = inert;
            let how = match self.serving.mentions_anywhere {
                true => "a space after `@`",
                false => "a backslash before `@`",
            };
            changes.push(format!("{how} keeps files from being attached, since it is imported"));
        }
        changes
    }

    /// All but its own `SKILL.md`.
    pub fn files(&self, served: &mut Served, blobs: &Blobs) -> Result<()> {
        for path in Vec::from_iter(served.files.iter().map(|file| file.path.clone())) {
            if self.is_off(Route::of_file(&path)) {
                served.leave_out(&path, "a plugin's file is left out, since it is imported");
            } else if path.ends_with(&format!("/{SKILL_FILE}")) {
                let Ok(mut text) =
                    Frontmatter::parse(&served.bytes(&path, blobs)?, served.name.as_str())
                else {
                    served.leave_out(
                        &path,
                        "it is left out, since it cannot be read and so not disarmed",
                    );
                    continue;
                };
                let mut fields = Map::new();
                let changes = self.text(&mut text, &mut fields);
                if !changes.is_empty() {
                    served.replace(&path, text.flattened(&fields));
                }
                changes.into_iter().for_each(|what| served.note(&path, what));
            } else if is_server_list(&path) && self.is_off(Some(Route::Plugins)) {
                let mut all = served.yaml(&path, blobs)?;
                if all.as_object_mut().is_none_or(|all| all.shift_remove(SERVER_LIST.1).is_some()) {
                    served.replace(&path, format!("{all:#}\n"));
                    served.note(
                        &path,
                        format!("`{}` is left out, since it is imported", SERVER_LIST.1),
                    );
                }
            }
        }
        Ok(())
    }
}
