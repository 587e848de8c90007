//! The fields at the top of a `SKILL.md`.

use serde_json::{Map, Value};

use crate::value::{self, Node, Shape};
use crate::yaml::{self, Problem};
use crate::{MAX_FRONTMATTER_BYTES, SkillName, repair};

pub const MAX_DESCRIPTION_CHARS: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub struct Frontmatter {
    pub name: SkillName,
    pub description: String,
    /// `metadata.version`, else `version`.
    pub version: Option<String>,
    pub allowed_tools: Vec<String>,
    /// Every field, known or not, with each scalar as the text that was typed.
    pub fields: Map<String, Value>,
    /// The text after the closing fence.
    pub body: String,
    pub warnings: Vec<Problem>,
    /// Whether any parser finds this name and description in the bytes, with no mending.
    pub is_regular: bool,
    /// The YAML, mended, and the line in it of each top-level key.
    pub(super) source: String,
    pub(super) keys: Vec<(String, usize)>,
}

impl Frontmatter {
    /// The text of an entry under `metadata`.
    pub fn metadata(&self, key: &str) -> Option<String> {
        let text = self.fields.get("metadata")?.get(key)?.as_str()?.trim();
        (!text.is_empty()).then(|| text.to_owned())
    }

    /// The line of a top-level field, or else the first.
    pub fn line(&self, key: &str) -> usize {
        self.keys.iter().find(|(known, _)| known == key).map_or(1, |(_, line)| *line)
    }

    pub fn is_manual(&self) -> bool {
        let value = self.fields.get(crate::MANUAL_FIELD).and_then(Value::as_str);
        value.is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// Its fields as a YAML parser gives them, with numbers and booleans.
    pub fn typed(&self) -> Map<String, Value> {
        yaml::parse(&self.source).unwrap_or_else(|_| self.fields.clone())
    }

    /// Reads a whole `SKILL.md`. `folder` names the skill if the file does not.
    pub fn parse(bytes: &[u8], folder: &str) -> Result<Self, Problem> {
        let text = yaml::decode(bytes)?;
        let (source, body) = split(&text)?;
        let mut warnings = Vec::new();
        let fields = Fields::parse(source.clone(), &mut warnings)?;

        let description = fields.text("description", &mut warnings)?;
        let (description, line) = description.ok_or_else(|| {
            Problem::new(fields.line("description"), "the frontmatter has no description")
        })?;
        let length = description.chars().count();
        if length > MAX_DESCRIPTION_CHARS {
            let message = format!(
                "the description has {length} characters; harnesses may cut it at \
                 {MAX_DESCRIPTION_CHARS}"
            );
            warnings.push(Problem::new(line, message).coded("description-too-long"));
        }
        let name = choose_name(fields.text("name", &mut warnings)?, folder, &mut warnings)?;

        let is_regular = bytes.starts_with(format!("---{source}---\n").as_bytes())
            && fields.source == source
            && fields.string("name") == Some(name.as_str())
            && fields.string("description").is_some();
        let key = |(key, _): &(Node, Node)| {
            (value::key_of(key, &fields.source), key.referenced.line() as usize)
        };
        let keys = fields.entries.iter().map(key).collect();
        let (fields, source) = (fields.to_json(), fields.source);
        let nested = fields.get("metadata").and_then(|metadata| metadata.get("version"));
        let label =
            |value: &Value| Some(value.as_str()?.trim().to_owned()).filter(|v| !v.is_empty());
        let version = nested.and_then(label).or_else(|| fields.get("version").and_then(label));
        Ok(Self {
            name,
            description,
            version,
            allowed_tools: fields.get("allowed-tools").map(tools).unwrap_or_default(),
            fields,
            body: body.to_owned(),
            warnings,
            is_regular,
            source,
            keys,
        })
    }
}

/// The YAML and the body. The YAML starts at the top of the file, so its lines keep their numbers.
fn split(text: &str) -> Result<(String, &str), Problem> {
    let is_fence = |line: &str| line.trim_end() == "---";
    let too_long = |line| Problem::new(line, "the frontmatter is over the limit of 64 KiB");
    let mut lines = text.split_inclusive('\n').zip(1..).scan(0, |end, (line, number)| {
        *end += line.len();
        Some((line, number, *end))
    });
    let (_, first, start) = (lines.find(|(line, ..)| !line.trim().is_empty()))
        .filter(|(line, ..)| is_fence(line))
        .ok_or_else(|| Problem::new(1, "there is no frontmatter: it starts with a `---` line"))?;
    if start > MAX_FRONTMATTER_BYTES {
        return Err(too_long(first));
    }
    let (fence, _, end) = (lines.find(|(line, ..)| is_fence(line)))
        .ok_or_else(|| Problem::new(first, "the frontmatter has no closing `---` line"))?;
    let source = &text[start..end - fence.len()];
    if source.len() > MAX_FRONTMATTER_BYTES {
        return Err(too_long(first));
    }
    Ok(("\n".repeat(first) + source, &text[end..]))
}

struct Fields {
    source: String,
    entries: Vec<(Node, Node)>,
}

impl Fields {
    fn parse(mut source: String, warnings: &mut Vec<Problem>) -> Result<Self, Problem> {
        let root: Node = yaml::parse(&source).or_else(|_| {
            source = repair::quote_broken_values(&source, warnings);
            yaml::parse(&source)
        })?;
        let line = root.referenced.line().max(1) as usize;
        match root.value {
            Shape::Map(entries) => Ok(Self { source, entries }),
            Shape::Null => Ok(Self { source, entries: Vec::new() }),
            _ => Err(Problem::new(line, "the frontmatter is not made of `key: value` lines")),
        }
    }

    fn find(&self, key: &str) -> Option<&(Node, Node)> {
        self.entries.iter().find(|(found, _)| matches!(&found.value, Shape::Text(k) if k == key))
    }

    /// The value of a field that YAML itself reads as text.
    fn string(&self, key: &str) -> Option<&str> {
        match &self.find(key)?.1.value {
            Shape::Text(text) => Some(text),
            _ => None,
        }
    }

    fn line(&self, key: &str) -> usize {
        self.find(key).map_or(1, |(key, _)| key.referenced.line() as usize)
    }

    /// The trimmed text of a field that is not empty, and its line.
    fn text(
        &self,
        key: &str,
        warnings: &mut Vec<Problem>,
    ) -> Result<Option<(String, usize)>, Problem> {
        let Some((_, node)) = self.find(key) else { return Ok(None) };
        let line = self.line(key);
        let text = match value::to_json(node, &self.source) {
            Value::Null => return Ok(None),
            Value::String(text) => text.trim().to_owned(),
            _ => return Err(Problem::new(line, format!("`{key}` must be text; quote it"))),
        };
        if let Some((typed, after)) = value::split(node, &self.source)
            && key == "description"
            && !typed.starts_with(['"', '\''])
            && !typed.ends_with('\n')
            && after.trim_start_matches([' ', '\t']).starts_with('#')
        {
            let message = "` #` starts a comment and cut the description short; quote the value";
            warnings.push(Problem::new(line, message).coded("description-cut"));
        }
        Ok((!text.is_empty()).then_some((text, line)))
    }

    fn to_json(&self) -> Map<String, Value> {
        let entry = |(key, node): &(Node, Node)| {
            (value::key_of(key, &self.source), value::to_json(node, &self.source))
        };
        self.entries.iter().map(entry).collect()
    }
}

fn choose_name(
    typed: Option<(String, usize)>,
    folder: &str,
    warnings: &mut Vec<Problem>,
) -> Result<SkillName, Problem> {
    let (typed, line) = typed.map_or((None, 1), |(text, line)| (Some(text), line));
    let name = (typed.as_deref().and_then(SkillName::nearest))
        .or_else(|| SkillName::nearest(folder))
        .ok_or_else(|| Problem::new(line, "neither `name` nor the folder gives a usable name"))?;
    let mut warn = |code, message| warnings.push(Problem::new(line, message).coded(code));
    match typed {
        None => warn(
            "name-invalid",
            format!("there is no `name`; served as `{name}`, after its folder"),
        ),
        Some(typed) if typed != name.as_str() => {
            warn("name-invalid", format!("`{typed}` is not a valid name; served as `{name}`"));
        }
        Some(typed) if typed != folder => {
            warn(
                "name-differs",
                format!("the name differs from the folder's, `{folder}`; served as `{name}`"),
            );
        }
        Some(_) => {}
    }
    if !name.as_str().is_ascii() {
        warn(
            "name-not-portable",
            format!("the name `{name}` is not portable: some harnesses take only ASCII"),
        );
    }
    Ok(name)
}

/// Splits at commas and spaces, but not inside parentheses: `Bash(gh issue:*)` is one tool.
fn tools(value: &Value) -> Vec<String> {
    let mut depth = 0_usize;
    let separates = |c: char| {
        match c {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && (c == ',' || c.is_whitespace())
    };
    match value {
        Value::Array(items) => items.iter().flat_map(tools).collect(),
        Value::String(text) => {
            text.split(separates).filter(|tool| !tool.is_empty()).map(str::to_owned).collect()
        }
        _ => Vec::new(),
    }
}
