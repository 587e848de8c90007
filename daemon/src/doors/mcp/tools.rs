//! The tools through which a host without the skills extension gets skills. None changes anything.

use lockmount_accesslog::analysis::{By, Filter, uses};
use lockmount_accesslog::{Log, Time, Trigger};
use lockmount_evals::add_own_queries;
use lockmount_skill::SKILL_FILE;
use lockmount_skill::rank::{Document, Index, Query};
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};

use super::client::{Accept, Client, ReadFile, Refusal};
use super::pages::{self, Page};
use crate::doors::ServedSkill;
use crate::text::one_line;

const LIST: &str = "skills_list";
const GET: &str = "skills_get";
const SEARCH: &str = "skills_search";
const USES: &str = "skills_uses";

/// The most skills that a search returns.
const MAX_FOUND: usize = 10;

/// The most paths that are listed after a skill's instructions.
const MAX_FILES_NAMED: usize = 100;

/// How far back the figures of `skills_uses` go.
const USES_DAYS: u32 = 30;

/// Describes the tools to a host. `skills_uses` is among them only with `has_uses`.
pub(super) fn describe_all(has_uses: bool) -> Vec<Tool> {
    let text = |description: &str| json!({"type": "string", "description": description});
    let page = json!({"type": "integer", "minimum": 1, "description": "The page of a long result"});
    let mut tools = vec![
        describe(
            LIST,
            "List the skills, each with what it is for. Call it before you begin a task.",
            json!({"page": page}),
            &[],
        ),
        describe(
            GET,
            "Load a skill's instructions, to follow them; or read one of its other files.",
            json!({
                "name": text("The skill's name"),
                "path": text("A file's path in the skill, if not its instructions"),
                "page": page,
            }),
            &["name"],
        ),
        describe(
            SEARCH,
            "Find the skills that suit a task, the best first.",
            json!({"query": text("The task, or a few words")}),
            &["query"],
        ),
    ];
    if has_uses {
        let description = "How often each skill was offered, loaded and run in the last 30 days.";
        tools.push(describe(USES, description, json!({"page": page}), &[]));
    }
    tools
}

fn describe(
    name: &'static str,
    description: &'static str,
    properties: Value,
    required: &[&str],
) -> Tool {
    let mut schema = JsonObject::new();
    schema.insert("type".into(), json!("object"));
    schema.insert("properties".into(), properties);
    schema.insert("required".into(), json!(required));
    let annotations = ToolAnnotations::new().read_only(true).open_world(false);
    Tool::new(name, description, schema).annotate(annotations)
}

/// Calls a tool, and returns its text. Returns `None` if there is no such tool.
pub(super) fn call(
    client: &Client,
    tool: &str,
    arguments: &Value,
) -> Option<Result<String, Refusal>> {
    match tool {
        LIST => Some(list(client, arguments)),
        GET => Some(get(client, arguments)),
        SEARCH => Some(search(client, arguments)),
        USES if client.door.has_uses => Some(figures(client, arguments)),
        _ => None,
    }
}

fn text_argument<'a>(arguments: &'a Value, key: &str) -> Result<&'a str, Refusal> {
    let text = arguments[key].as_str().map(str::trim);
    text.ok_or_else(|| Refusal::Invalid(format!("`{key}` must be given, as text.")))
}

/// Returns the number of the page that is asked for. A model may write it as text.
fn page_argument(arguments: &Value) -> Result<usize, Refusal> {
    let number = match &arguments["page"] {
        Value::Null => Some(1),
        Value::String(text) => text.trim().parse().ok(),
        other => other.as_u64().and_then(|number| number.try_into().ok()),
    };
    number.ok_or_else(|| Refusal::Invalid("`page` must be a whole number, from 1 on.".into()))
}

fn list(client: &Client, arguments: &Value) -> Result<String, Refusal> {
    let skills = skills_for_model(client)?;
    if skills.is_empty() {
        return Ok("There are no skills in this session.".into());
    }
    let page = catalog(client, &Vec::from_iter(&skills), page_argument(arguments)?)?;
    Ok(page.content + &page.footer)
}

fn search(client: &Client, arguments: &Value) -> Result<String, Refusal> {
    let query = text_argument(arguments, "query")?;
    let mut skills = skills_for_model(client)?;
    for ServedSkill { name, frontmatter, files } in &mut skills {
        let files = files.iter().map(|file| (file.path.as_str(), file.size));
        let read = |path: &str| Some(client.read_unrecorded(name, path).ok()?.bytes);
        add_own_queries(frontmatter, name, files, read);
    }
    let index = Index::of(skills.iter().map(|skill| Document::of(&skill.name, &skill.frontmatter)));
    let hits = index.search(&Query::new(query)).into_iter().take(MAX_FOUND);
    let found: Vec<_> = hits.map(|hit| &skills[hit.position]).collect();
    if found.is_empty() {
        return Ok("No skill has those words; skills_list has them all.".into());
    }
    Ok(catalog(client, &found, 1)?.content)
}

/// Returns one page of a file. The first page counts as a read of the file, and a later page only
/// if no read of the file has been recorded, so that a long skill is not loaded several times.
fn get(client: &Client, arguments: &Value) -> Result<String, Refusal> {
    let name = text_argument(arguments, "name")?.to_lowercase();
    let path = if arguments["path"].is_null() {
        ""
    } else {
        text_argument(arguments, "path")?.trim_start_matches("./")
    };
    let path = if path.is_empty() { SKILL_FILE } else { path };
    let number = page_argument(arguments)?;
    let text = match number {
        1 => read_text(client, &name, path, Trigger::Model)?,
        _ => text_of(&client.read_unrecorded(&name, path)?, path),
    };
    let Page { content, footer } = pages::of_text(&text, number)?;
    if !client.has_read(&name, path) {
        client.read(&name, path, Trigger::Model, Accept::Text)?;
    }
    Ok(format!("{content}{footer}"))
}

fn skills_for_model(client: &Client) -> Result<Vec<ServedSkill>, Refusal> {
    Ok(client.skills()?.into_iter().filter(ServedSkill::is_for_model).collect())
}

/// Writes one page with a line for each skill, and records the skills on it as offered.
fn catalog(
    client: &Client,
    skills: &[&ServedSkill],
    number: usize,
) -> Result<Page<String>, Refusal> {
    let line = |skill: &&ServedSkill| {
        let description = one_line(&skill.frontmatter.description);
        format!("- {}: {}\n", skill.name, pages::clipped(&description))
    };
    let lines: Vec<_> = skills.iter().map(line).collect();
    let Page { content: positions, footer } = pages::of_items(&lines, number)?;
    client.record_listed(skills[positions.clone()].iter().copied());
    Ok(Page { content: lines[positions].concat(), footer })
}

/// Reads a text file of a skill, and records that `trigger` asked for it.
pub(super) fn read_text(
    client: &Client,
    name: &str,
    path: &str,
    trigger: Trigger,
) -> Result<String, Refusal> {
    Ok(text_of(&client.read(name, path, trigger, Accept::Text)?, path))
}

/// Returns the text of a file. After a `SKILL.md` come the paths of the skill's other files.
fn text_of(ReadFile { skill, bytes }: &ReadFile, path: &str) -> String {
    let text = String::from_utf8_lossy(bytes);
    let paths = skill.files.iter().map(|file| file.path.as_str());
    let others: Vec<_> = paths.filter(|path| *path != SKILL_FILE).take(MAX_FILES_NAMED).collect();
    if path != SKILL_FILE || others.is_empty() {
        return text.into();
    }
    format!("{text}\n\nskills_get reads its other files by `path`: {}", others.join(", "))
}

/// Returns the home's figures as JSON. They cover only this session's skills, and hold no labels.
fn figures(client: &Client, arguments: &Value) -> Result<String, Refusal> {
    let lock = client.current_lock()?;
    let skills = skills_for_model(client)?;
    let filter = Filter { since: Some(Time::now().days_before(USES_DAYS)), ..Filter::default() };
    let facts =
        Log::open(client.door.cx.home.path()).and_then(|log| log.summaries().facts(&filter));
    let facts =
        facts.map_err(|error| Refusal::Failed(format!("The log cannot be read: {error}.")))?;
    let is_offered = |name: &str, origin: &str| {
        let mut locked = lock.skills().iter();
        skills.iter().any(|skill| skill.name == name)
            && locked.any(|skill| skill.name.as_str() == name && skill.origin.as_str() == origin)
    };
    let rows = uses(&facts, None, &[By::Skill], &Default::default());
    let rows = rows.iter().filter(|row| {
        let skill = row.group.skill().zip(row.group.origin());
        skill.is_some_and(|(name, origin)| is_offered(name.as_str(), origin.as_str()))
    });
    let objects = rows.map(|row| {
        json!({
            "skill": row.group.skill(),
            "offered": row.offered,
            "unobserved": row.unobserved,
            "loaded": row.loaded,
            "used": row.used,
            "load_rate": row.load_rate,
            "runs_unobserved": row.runs_unobserved,
            "script_runs": row.script_runs,
            "script_failures": row.script_failures,
        })
    });
    let objects: Vec<_> = objects.map(|object| object.to_string()).collect();
    let Page { content: positions, footer } = pages::of_items(&objects, page_argument(arguments)?)?;
    Ok(format!("[{}]{footer}", objects[positions].join(",")))
}
