//! The commands that fill, show and check the store.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use lockmount_accesslog::analysis::{By, Use, Wanted, uses};
use lockmount_store::skill::Route;
use lockmount_store::{Decision, FileEntry, Intake, Intent, State, Version};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::output::{self, Format, Table, or_blank, success_if, with_progress};
use super::uses::{Scope, side_by_side};
use crate::fleet::skills::announce;
use crate::home::{self, Home};
use crate::terminal::{self, count, escape, one_line};

#[derive(clap::Args)]
pub struct Add {
    /// A skill, or a folder with skills at any depth
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    format: Format,
}

impl Add {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        let (mut store, actor) = (home.store()?, home::actor());
        let report =
            with_progress("storing", |bar| store.add(&self.paths, Intent::Vouch, &actor, bar))?;
        report.warnings.iter().for_each(terminal::warn);
        report.refused.iter().for_each(terminal::error);
        for folder in &report.empty {
            terminal::error(format_args!("there is no SKILL.md under {}", folder.display()));
        }
        let is_pushed = report.added.is_empty()
            || announce(home, lockmount_store::remote::Scope::Versions, true)?;
        if self.format.json {
            output::json(&report.added)?;
        } else if !report.added.is_empty() {
            let rows = report.added.iter().map(|added| {
                let Version { name, label, digest, state, .. } = &added.version;
                let what = if added.new { "added" } else { "known" };
                [what.into(), name.to_string(), label.clone(), digest.short(), state.to_string()]
            });
            Table::new(rows).print()?;
        }
        if report.added.iter().any(|added| added.version.state != State::Allowed) {
            terminal::hint(
                "`lockmount decisions SKILL` says why one is not allowed, and `lockmount allow` overrules that",
            );
        }
        Ok(success_if(is_pushed && report.refused.is_empty() && report.empty.is_empty()))
    }
}

#[derive(clap::Args)]
pub struct List {
    #[command(flatten)]
    format: Format,
}

impl List {
    pub fn run(self, home: &Home) -> Result<()> {
        let versions = home.store()?.versions()?;
        if self.format.json {
            return output::json(&versions);
        } else if versions.is_empty() {
            terminal::say("the store is empty; `lockmount add PATH` fills it");
            return Ok(());
        }
        let rows = versions.iter().map(|version| {
            let Version { name, label, digest, state, description, .. } = version;
            let state = format!(
                "{state}{}{}",
                or_blank(version.head.then_some(", head")),
                or_blank(version.imported.then_some(", imported"))
            );
            [name.to_string(), label.clone(), digest.short(), state, one_line(description)]
        });
        Table::new(rows)
            .header(["NAME", "LABEL", "DIGEST", "STATE", "DESCRIPTION"])
            .fitted()
            .print()
    }
}

#[derive(clap::Args)]
pub struct Show {
    /// A name or an origin, with an optional @LABEL or @sha256:PREFIX
    skill: String,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    version: &'a Version,
    signed_by: &'a str,
    allowed_tools: &'a [String],
    frontmatter: &'a Map<String, Value>,
    manifest: &'a [FileEntry],
    decisions: &'a [Decision],
    intake: Option<Intake>,
    /// Of each version of its skill.
    uses: &'a [Use],
}

impl Show {
    pub fn run(self, home: &Home) -> Result<()> {
        let store = home.store()?;
        let trusted = store.trusted_version(&store.select(&self.skill)?)?;
        let (version, fields) = (&trusted.version, store.frontmatter(&trusted)?);
        let wanted = Wanted { skill: version.origin.as_str(), pin: None };
        let facts = super::log::open(home)?.facts(&self.scope.filter())?;
        let shown = Shown {
            uses: &uses(&facts, Some(wanted), &[By::Version], &home.config()?.analysis),
            version,
            signed_by: trusted.key.id(),
            allowed_tools: &fields.allowed_tools,
            frontmatter: &fields.fields,
            manifest: trusted.manifest.files(),
            intake: store.intake(version)?,
            decisions: &store.decisions(Some(&version.digest))?,
        };
        if self.format.json {
            return output::json(&shown);
        }
        let title = escape(format_args!("{} {}", version.name, version.label));
        output::print(format_args!("{title}\n{}\n", escape(one_line(&version.description))))?;
        let (listed, loaded) = (version.catalog_tokens, version.body_tokens);
        let mut facts = vec![
            ["origin".into(), version.origin.to_string()],
            ["digest".into(), version.digest.to_string()],
            ["state".into(), version.state.to_string()],
            ["signed by".into(), shown.signed_by.into()],
            ["tokens".into(), format!("about {listed} in every session, and {loaded} a load")],
        ];
        if !shown.allowed_tools.is_empty() {
            facts.push(["asks for".to_owned(), shown.allowed_tools.join(", ")]);
        }
        if let Some(Intake { repository: Some(repository), commit: Some(commit), path, .. }) =
            &shown.intake
        {
            facts.push(["fetched".into(), format!("/{path} of {repository} at {commit}")]);
        }
        if version.imported {
            let list = |routes| {
                Some(Route::list(routes)).filter(|it| !it.is_empty()).unwrap_or("nothing".into())
            };
            facts.push([
                "imported".into(),
                format!(
                    "turned off: {}; granted: {}",
                    list(&version.disarmed()),
                    list(&version.grants)
                ),
            ]);
        }
        Table::new(facts).print()?;
        if let Some(intake) = shown.intake.as_ref().filter(|it| !it.checks.is_empty()) {
            output::print("\nchecks, as signed")?;
            super::import::print_checks(&intake.checks)?;
        }
        if !shown.uses.is_empty() {
            output::print(format_args!("\nuse\n{}", side_by_side(shown.uses).indented().render()))?;
        }
        let files = shown.manifest.iter().map(|file| {
            let mode = or_blank(file.executable.then_some("executable"));
            [file.path.to_string(), count(file.size, "byte"), mode]
        });
        output::print(format_args!("\nfiles\n{}", Table::new(files).indented().render()))?;
        let decisions =
            shown.decisions.iter().map(|it @ Decision { time, actor, reason, .. }| {
                [time.clone(), super::decide::what(it), actor.clone(), reason.clone()]
            });
        output::print(format_args!("\ndecisions\n{}", Table::new(decisions).indented().render()))
    }
}

#[derive(clap::Args)]
pub struct Checkout {
    /// A name or an origin, with an optional @LABEL or @sha256:PREFIX
    skill: String,
    /// A new or empty folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    format: Format,
}

impl Checkout {
    pub fn run(self, home: &Home) -> Result<()> {
        let store = home.store()?;
        let trusted = store.trusted_version(&store.select(&self.skill)?)?;
        let proof = store.checkout(&trusted, &self.folder)?;
        if self.format.json {
            return output::json(&proof);
        }
        let Version { name, label, files, .. } = trusted.version;
        let (files, folder) = (count(files, "file"), self.folder.display());
        terminal::say(escape(format_args!("wrote {name} {label}, {files}, to {folder}")));
        terminal::say(format_args!(
            "check it with `lockmount verify`, or in that folder with:\n  \
             cosign verify-blob-attestation --key .lockmount/key.pub \\\n    \
             --signature .lockmount/origin.dsse.json --type {} \\\n    \
             --insecure-ignore-tlog .lockmount/manifest.json",
            proof.predicate_type
        ));
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Verify {
    /// A checkout to check instead of the store
    #[arg(value_name = "DIR")]
    checkout: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

impl Verify {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        let store = home.store()?;
        let audit = match &self.checkout {
            Some(folder) => (store.verify_checkout(folder))
                .with_context(|| format!("cannot verify the checkout in {}", folder.display()))?,
            None => with_progress("hashing", |bar| store.verify(bar))?,
        };
        if self.format.json {
            output::json(&audit)?;
            return Ok(success_if(audit.findings.is_empty()));
        }
        for finding in &audit.findings {
            let version =
                format!("{}@{}", or_blank(finding.skill.as_ref()), finding.digest.short());
            let place = [finding.skill.as_ref().map(|_| version), finding.path.clone()];
            let place = Vec::from_iter(place.into_iter().flatten()).join(" ");
            output::print(escape(format_args!("{place}: {}", finding.problem)))?;
        }
        let (versions, files) = (count(audit.versions, "version"), count(audit.files, "file"));
        let problems = count(audit.findings.len(), "problem");
        terminal::say(format_args!("checked {versions} and {files}: {problems}"));
        Ok(success_if(audit.findings.is_empty()))
    }
}

#[derive(clap::Args)]
pub struct Key {
    #[command(flatten)]
    format: Format,
}

impl Key {
    pub fn run(self, home: &Home) -> Result<()> {
        let key = home.store()?.public_key()?;
        match self.format.json {
            true => output::json(&json!({"id": key.id(), "pem": key.to_pem()})),
            false => output::print(key.to_pem().trim_end()),
        }
    }
}
