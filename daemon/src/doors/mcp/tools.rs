//! Plain tools, for hosts without the skills extension. None changes anything.

use lockmount_accesslog::analysis::{By, Filter, uses};
use lockmount_accesslog::{Log, Time, Trigger};
use lockmount_skill::SKILL_FILE;
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};

use super::client::{Client, Refusal};
use crate::doors::Shown;
use crate::text::one_line;

const MAX_FOUND: usize = 10;
const MAX_FILES_NAMED: usize = 100;
const USES_DAYS: u32 = 30;

pub fn all(has_uses: bool) -> Vec<Tool> {
    let text = |about: &str| json!({"type": "string", "description": about});
    let tool = |name, about, properties: Value, required: &[&str]| {
        let schema =
            [("type", json!("object")), ("properties", properties), ("required", json!(required))];
        let schema = JsonObject::from_iter(schema.map(|(key, value)| (key.into(), value)));
        Tool::new(name, about, schema)
            .annotate(ToolAnnotations::new().read_only(true).open_world(false))
    };
    let mut all = vec![
        tool(
            "skills_list",
            "List the skills, each with what it is for. Call it before you begin a task.",
            json!({}),
            &[],
        ),
        tool(
            "skills_get",
            "Load a skill's instructions, to follow them; or read one of its other files.",
            json!({"name": text("The skill's name"), "path": text("A file's path in the skill, if not its instructions")}),
            &["name"],
        ),
        tool(
            "skills_search",
            "Find skills by words in their names and descriptions.",
            json!({"query": text("A few words")}),
            &["query"],
        ),
    ];
    all.extend(has_uses.then(|| {
        tool(
            "skills_uses",
            "How often each skill was offered, loaded and run in the last 30 days.",
            json!({}),
            &[],
        )
    }));
    all
}

/// None if there is no such tool.
pub fn call(client: &Client, tool: &str, arguments: &Value) -> Option<Result<String, Refusal>> {
    let text = |key: &str| {
        arguments[key]
            .as_str()
            .map(str::trim)
            .ok_or_else(|| Refusal::Absent(format!("`{key}` must be given, as text.")))
    };
    Some(match tool {
        "skills_list" => choices(client)
            .map(|all| catalog(client, all.iter(), "There are no skills in this session.")),
        "skills_search" => text("query").and_then(|query| search(client, query)),
        "skills_get" => text("name").and_then(|name| {
            let path = if arguments["path"].is_null() {
                ""
            } else {
                text("path")?.trim_start_matches("./")
            };
            instructions(
                client,
                &name.to_lowercase(),
                if path.is_empty() { SKILL_FILE } else { path },
                Trigger::Model,
            )
        }),
        "skills_uses" if client.door.has_uses => figures(client),
        _ => return None,
    })
}

/// What the model may choose among.
fn choices(client: &Client) -> Result<Vec<Shown>, Refusal> {
    Ok(client.skills()?.into_iter().filter(|it| !it.fields.is_manual()).collect())
}

fn catalog<'a>(
    client: &Client,
    skills: impl Iterator<Item = &'a Shown> + Clone,
    or: &str,
) -> String {
    client.note_listed(skills.clone());
    let lines = String::from_iter(
        skills.map(|it| format!("- {}: {}\n", it.name, one_line(&it.fields.description))),
    );
    if lines.is_empty() { or.into() } else { lines }
}

/// A word counts for more in a name, and for less the more skills have it.
fn search(client: &Client, query: &str) -> Result<String, Refusal> {
    let (query, skills) = (query.to_lowercase(), choices(client)?);
    let texts = Vec::from_iter(
        skills.iter().map(|it| format!("{} {}", it.name, it.fields.description.to_lowercase())),
    );
    let mut scored = Vec::from_iter(skills.iter().map(|it| (0.0, it)));
    for word in query.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()).take(50) {
        let stem = word.strip_suffix('s').filter(|it| it.len() > 2).unwrap_or(word);
        // A short word, such as `a` or `go`, counts only as a whole part of a name.
        let holds = |at: &usize| match stem.len() {
            ..3 => skills[*at].name.split('-').any(|it| it == stem),
            _ => texts[*at].contains(stem),
        };
        let holders = Vec::from_iter((0..skills.len()).filter(holds));
        holders.iter().for_each(|at| {
            scored[*at].0 +=
                if skills[*at].name.contains(stem) { 2.0 } else { 1.0 } / holders.len() as f64
        });
    }
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let found = scored.into_iter().filter(|(score, _)| *score > 0.0).map(|(_, it)| it);
    Ok(catalog(
        client,
        found.take(MAX_FOUND),
        "No skill has those words; skills_list has them all.",
    ))
}

/// A file, and after `SKILL.md` the paths of the others.
pub fn instructions(
    client: &Client,
    name: &str,
    path: &str,
    trigger: Trigger,
) -> Result<String, Refusal> {
    let (skill, bytes) = client.read(name, path, trigger, true)?;
    let text = String::from_utf8_lossy(&bytes);
    let others = Vec::from_iter(
        skill
            .files
            .iter()
            .map(|file| &*file.path)
            .filter(|it| *it != SKILL_FILE)
            .take(MAX_FILES_NAMED),
    );
    Ok(match path == SKILL_FILE && !others.is_empty() {
        true => {
            format!("{text}\n\nskills_get reads its other files by `path`: {}", others.join(", "))
        }
        false => text.into(),
    })
}

/// Of this session's skills alone, and with no session's labels.
fn figures(client: &Client) -> Result<String, Refusal> {
    let (lock, choices, mut filter) = (client.lock()?, choices(client)?, Filter::default());
    filter.since = Some(Time::now().days_before(USES_DAYS));
    let facts = Log::open(client.door.cx.home.path()).and_then(|log| log.facts(&filter));
    let facts =
        facts.map_err(|error| Refusal::Failed(format!("The log cannot be read: {error}.")))?;
    let is_offered = |name: &str, origin: &str| {
        choices.iter().any(|it| it.name == name)
            && lock
                .skills()
                .iter()
                .any(|it| it.name.as_str() == name && it.origin.as_str() == origin)
    };
    let rows = uses(&facts, None, &[By::Skill], &Default::default());
    let rows = rows.iter().filter(|it| is_offered(it.text("skill"), it.text("origin"))).map(|it| {
        json!({
            "skill": it.text("skill"), "offered": it.offered, "unobserved": it.unobserved, "loaded": it.loaded,
            "load_rate": it.load_rate, "script_runs": it.script_runs, "script_failures": it.script_failures,
        })
    });
    Ok(Value::from_iter(rows).to_string())
}
