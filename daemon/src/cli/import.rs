//! `import`.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use lockmount_intake::import::{Change, Check, CheckId, Imported};
use lockmount_skill::{Route, SkillName, State};
use lockmount_store::Version;

use super::options::Format;
use super::output::{self, success_if};
use super::sandbox::AgentOptions;
use super::terminal;
use crate::error::Result;
use crate::home::Context;
use crate::home::indexes::IndexAddress;
use crate::ops::import::{self, Held, Imports, Updated};
use crate::ops::public_index::pack::{self, ImportedPack, Pack};
use crate::text::{count, some_of};

#[derive(clap::Args)]
pub struct Import {
    /// OWNER/REPO, a git URL, a folder, a zip, or a skills-lock.json, .skill-lock.json or apm.lock.yaml; with --index, NAME[@DIGEST]
    #[arg(required_unless_present_any = ["update", "pack"])]
    source: Option<String>,
    /// The public index that lists the skill or the pack, at a URL or in a folder
    #[arg(long, value_name = "URL", conflicts_with_all = ["update", "reference", "path", "skills"])]
    index: Option<String>,
    /// Import or update this pack of an index, and write its set
    #[arg(long, value_name = "NAME", value_parser = name, conflicts_with_all = ["source", "update", "reference", "path", "skills"])]
    pack: Option<SkillName>,
    /// The name of the pack's set [default: the pack's]
    #[arg(long = "as", value_name = "SET", value_parser = name, requires = "pack", conflicts_with_all = ["source", "update"])]
    pack_set: Option<SkillName>,
    /// Look upstream for every import and pack: check what has changed, and hold what has lost its owner or upstream
    #[arg(long, conflicts_with_all = ["source", "reference", "path"])]
    update: bool,
    /// A branch, tag or commit [default: the default branch]
    #[arg(long = "ref", value_name = "REF")]
    reference: Option<String>,
    /// Only the skills under this folder of it
    #[arg(long, value_name = "DIR")]
    path: Option<String>,
    /// Only this skill; may be repeated
    #[arg(long = "skill", value_name = "NAME")]
    skills: Vec<String>,
    /// A set that it must fit; may be repeated [default: all in the home]
    #[arg(long = "set", value_name = "NAME|FILE")]
    sets: Vec<OsString>,
    /// Run the checks, and store and mirror nothing
    #[arg(long)]
    dry_run: bool,
    /// Also run each skill's scripts and commands in the sandbox, beside decoy secrets
    #[arg(long)]
    sandbox: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    agent: AgentOptions,
}

fn name(text: &str) -> Result<SkillName, &'static str> {
    SkillName::try_from(text.to_owned()).map_err(|_| "use lower-case letters, digits and hyphens")
}

impl Import {
    pub fn run(self, cx: &Context) -> Result<ExitCode> {
        let Self { dry_run, format, .. } = self;
        let index = self.index.map(|index| IndexAddress::parse(&index, Path::new(".")));
        let request = import::Import {
            source: self.source.unwrap_or_default(),
            reference: self.reference,
            path: self.path,
            skills: self.skills,
            sets: self.sets,
            dry_run,
            sandbox: self.sandbox,
            agent: self.agent.into(),
            index: index.transpose()?,
        };
        if self.update {
            return run_update(cx, &request, format.json);
        }
        let is_pack = self.pack.is_some();
        let ImportedPack { imports, set } = match self.pack {
            Some(name) => pack::import(cx, &Pack { name, set: self.pack_set }, &request)?,
            None => ImportedPack { imports: import::import(cx, &request)?, set: None },
        };
        let news: Vec<_> =
            imports.imported.iter().filter(|skill| skill.change != Change::Unchanged).collect();
        if format.json {
            output::json(&imports.imported)?;
            imports.gone.iter().map(describe_gone).for_each(terminal::say);
        } else {
            news.iter().try_for_each(|imported| print_imported(imported, dry_run))?;
            imports.gone.iter().map(describe_gone).try_for_each(output::line)?;
        }
        if !imports.imported.is_empty() || imports.refused == 0 {
            say_totals(&imports, &news, dry_run);
        }
        if !imports.gone.is_empty() {
            terminal::hint("a skill that is gone stays in the store until `lockmount yank SKILL`");
        }
        match set {
            Some(set) => {
                terminal::say(format_args!("`--set {set}` gives the pack's allowed skills"))
            }
            None if is_pack && !dry_run => terminal::say("the pack's set is not written"),
            None => {}
        }
        Ok(success_if(imports.is_clean))
    }
}

fn run_update(cx: &Context, request: &import::Import, is_json: bool) -> Result<ExitCode> {
    let updated = import::update(cx, request)?;
    let Updated { skills, changed, held, unreachable, is_clean } = &updated;
    let verb = if request.dry_run { "would be" } else { "is" };
    if is_json {
        output::json(&updated)?;
    } else {
        changed.iter().try_for_each(|imported| print_update(imported, verb))?;
        for Held { version: Version { name, label, .. }, reason } in held {
            output::line(format_args!("{name} {label} {verb} held: {reason}"))?;
        }
    }
    let mut totals = Vec::new();
    if !changed.is_empty() {
        totals.push(format!("{} changed", changed.len()));
    }
    if !held.is_empty() {
        totals.push(format!("{} without an upstream", count(held.len(), "version")));
    }
    if !unreachable.is_empty() {
        totals.push(format!("{} not read, and left as before", count(unreachable.len(), "place")));
    }
    let totals = if totals.is_empty() { "nothing new".into() } else { totals.join("; ") };
    terminal::say(format_args!("looked for {}: {totals}", count(skills, "imported skill")));
    if !request.dry_run && changed.len() + held.len() > 0 {
        terminal::hint("`lockmount list --state held,candidate` shows what waits for review");
    }
    Ok(success_if(*is_clean))
}

/// Prints a changed skill in one line. `show` and `diff` have the rest.
fn print_update(Imported { version, intake, updates, .. }: &Imported, verb: &str) -> Result<()> {
    let Version { name, digest, standing, .. } = version;
    let since = updates.as_ref().map(|label| format!(" since {label}")).unwrap_or_default();
    let reason = if intake.state == standing.state { &intake.decision } else { "as it was before" };
    output::line(format_args!(
        "{name}@{} has changed{since}, and {verb} {}: {reason}",
        digest.short(),
        standing.state.explained()
    ))
}

fn describe_gone(Version { name, label, origin, standing, .. }: &Version) -> String {
    format!("{name} {label} is gone from {origin}, and is still {}", standing.state)
}

/// Sums an import up. The `news` are those of its skills that are not as they were.
fn say_totals(imports: &Imports, news: &[&Imported], dry_run: bool) {
    let unchanged = imports.imported.len() - news.len();
    let revoked = describe_still_revoked(&imports.imported);
    if news.is_empty() && unchanged > 0 {
        let skills = count(unchanged, "skill");
        terminal::say(format_args!("nothing new: {skills} unchanged{revoked}"));
        return;
    }
    let in_state =
        |state| news.iter().filter(|skill| skill.version.standing.state == state).count();
    let candidates = in_state(State::Candidate);
    let held = in_state(State::Held);
    let others =
        if unchanged > 0 { format!("; {unchanged} more unchanged") } else { String::new() };
    terminal::say(format_args!(
        "{} {}: {} allowed, {}, {held} held{others}{revoked}",
        if dry_run { "would import" } else { "imported" },
        count(news.len(), "skill"),
        in_state(State::Allowed),
        count(candidates, "candidate")
    ));
    let is_obstacle =
        |check: &Check| check.id == CheckId::Portability && !check.findings.is_empty();
    let unportable =
        news.iter().filter(|skill| skill.intake.checks.iter().any(is_obstacle)).count();
    if unportable > 0 {
        terminal::warn(format_args!(
            "{} may not work as served; `portability` says where, and what to do",
            count(unportable, "skill")
        ));
    }
    if candidates + held > 0 && !dry_run {
        terminal::hint(
            "`lockmount checkout SKILL DIR` writes one out to read, and `lockmount allow SKILL` lets \
             it be served",
        );
    }
}

/// Names the unchanged skills that are still revoked, since they make the command fail.
fn describe_still_revoked(imported: &[Imported]) -> String {
    let unchanged = imported.iter().filter(|skill| skill.change == Change::Unchanged);
    let revoked: Vec<_> = unchanged
        .map(|skill| &skill.version)
        .filter(|version| version.standing.state.is_revoked())
        .map(|version| format!("{} is still {}", version.name, version.standing.state))
        .collect();
    if revoked.is_empty() { String::new() } else { format!(" ({})", some_of(&revoked)) }
}

fn print_imported(imported: &Imported, dry_run: bool) -> Result<()> {
    let Imported { version, change, intake, updates, diff } = imported;
    let digest = version.digest.short();
    // A dry run of a skill that names no version of its own has no label yet.
    let mut title = vec![version.name.as_str(), &version.label, &digest];
    title.retain(|part| !part.is_empty());
    let since_last = match change {
        Change::New | Change::Unchanged => "",
        Change::Changed => ", changed",
        Change::Rejudged => ", with the same files and another verdict",
    };
    output::line(format_args!("{} from {}{since_last}", title.join(" "), version.origin))?;
    print_checks(&intake.checks)?;
    if let (Some(label), Some(diff)) = (updates, diff) {
        output::line(format_args!("  changes since {label}, the last allowed version:"))?;
        for line in diff.lines() {
            output::line(format_args!("    {}", line.replace('\t', "    ")))?;
        }
    }
    let disarmed = version.disarmed();
    if !disarmed.is_empty() {
        output::line(format_args!("  served without: {}", Route::list(&disarmed)))?;
    }
    let mut state =
        format!("{} {}", if dry_run { "would be" } else { "is" }, version.standing.state);
    if intake.state != version.standing.state {
        state += &format!(", as it was before; by itself it would be {}", intake.state);
    }
    output::line(format_args!("  it {state}: {}", intake.decision))?;
    output::line("")
}

/// Prints each check with its verdict and its findings.
pub fn print_checks(checks: &[Check]) -> Result<()> {
    let width = checks.iter().map(|check| check.id.to_string().len()).max().unwrap_or(0);
    for Check { id, verdict, why, findings, .. } in checks {
        output::line(format_args!("  {:7}  {id:width$}  {why}", verdict.to_string()))?;
        for finding in findings {
            output::line(format_args!("  {:7}  {:width$}    {finding}", "", ""))?;
        }
    }
    Ok(())
}
