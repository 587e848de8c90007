//! Finds a skill's eval files, and makes cases of them.

mod checks;
mod dialects;
mod examples;
mod fixtures;

use std::collections::HashSet;

use lockmount_skill::text::{excerpt, extension, file_name};
use lockmount_skill::{File, SkillName, SkillPath};

use self::dialects::{Document, Entry};
pub use self::examples::add_own_queries;
use self::fixtures::Fixtures;
use crate::{Case, Check, Kind, Test};

/// The most entries that a suite's files may hold together.
const MAX_ENTRIES: usize = 1000;

/// The longest prompt. A prompt is one argument of a command, of which Linux allows 128 KiB.
const MAX_PROMPT_BYTES: usize = 100 * 1024;

const MAX_ID_CHARS: usize = 60;

const MAX_NAME_CHARS: usize = 80;

/// The names that people give to eval files, with `_` for `-` and without the extension.
const USUAL_NAMES: [&str; 10] = [
    "eval_queries",
    "evals",
    "train_queries",
    "trigger_cases",
    "trigger_eval",
    "trigger_evals",
    "trigger_fixtures",
    "trigger_queries",
    "trigger_tests",
    "validation_queries",
];

/// Why a skill's evals cannot be run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}: {cause}")]
pub struct SuiteError {
    /// The eval file that is at fault.
    pub file: String,
    /// What is wrong, after the line or the entry where it is.
    pub cause: String,
}

/// The cases of one skill.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Suite {
    /// Its trigger and output cases, in the order of their files.
    pub cases: Vec<Case>,
    /// How many entries its files hold. An entry may give both a trigger and an output case.
    pub entries: usize,
    /// The files that were read.
    pub files: Vec<String>,
    /// What their author should know, each as a sentence that starts with the file.
    pub warnings: Vec<String>,
    /// How often a file asks for each query to be run.
    pub runs: Option<u32>,
}

/// Returns whether a run must not see this file of a skill, since it may give the answers away.
pub fn is_hidden(path: &SkillPath) -> bool {
    let path = path.as_str();
    let Some((folder, _)) = path.split_once('/') else { return has_usual_name(path) };
    // skill-creator keeps its results in `NAME-workspace/`.
    folder == "evals" || folder.ends_with("-workspace") || path == "benchmark/evals.json"
}

fn is_data(path: &str) -> bool {
    ["json", "jsonc", "yaml", "yml"].contains(&extension(path).as_str())
}

fn has_usual_name(path: &str) -> bool {
    let Some((stem, _)) = file_name(path).rsplit_once('.') else { return false };
    is_data(path) && USUAL_NAMES.contains(&stem.to_lowercase().replace('-', "_").as_str())
}

/// Returns whether a file of a skill lies where eval files are looked for.
fn may_be_eval_file(path: &str) -> bool {
    match path.rsplit_once('/') {
        None => has_usual_name(path),
        Some(("evals", _)) => is_data(path),
        Some(_) => path == "benchmark/evals.json",
    }
}

impl Suite {
    /// Reads the evals among a skill's `files`. A skill with none has an empty suite.
    ///
    /// `extra` are eval files from elsewhere, each with the name that messages show. If there are
    /// any, they are read in place of the skill's own. Fixtures always come from the skill.
    pub fn read(
        files: &[File],
        skill: &SkillName,
        extra: &[(String, Vec<u8>)],
    ) -> Result<Self, SuiteError> {
        let mut suite = Self::default();
        let documents = if extra.is_empty() {
            suite.find_documents(files)?
        } else {
            let read = extra.iter().map(|(name, bytes)| read_named(name, bytes));
            read.collect::<Result<_, _>>()?
        };
        let mut maker = CaseMaker { fixtures: Fixtures::new(files), ids: HashSet::new(), skill };
        for document in documents {
            let at_fault = |cause| SuiteError { file: document.file.clone(), cause };
            suite.entries += document.entries.len();
            if suite.entries > MAX_ENTRIES {
                return Err(at_fault(format!("a suite may have at most {MAX_ENTRIES} entries")));
            }
            for (entry, number) in document.entries.iter().zip(1..) {
                let place = match &entry.id {
                    Some(id) => format!("entry `{}`", excerpt(id, MAX_ID_CHARS)),
                    None => format!("entry {number}"),
                };
                let mut warnings = entry.slips.clone();
                let cases = maker.cases(&document, entry, number, &mut warnings);
                suite.cases.extend(cases.map_err(|cause| at_fault(format!("{place}: {cause}")))?);
                let placed =
                    warnings.iter().map(|text| format!("{}: {place}: {text}", document.file));
                suite.warnings.extend(placed);
            }
            suite.warnings.extend(warning_of_other_skill(&document, skill));
            suite.runs = suite.runs.max(document.runs);
            suite.files.push(document.file);
        }
        Ok(suite)
    }

    /// Reads the skill's own eval files. A file with an unusual name may be anything, so it is
    /// taken only if it has the shape of one and is no fixture.
    fn find_documents(&mut self, files: &[File]) -> Result<Vec<Document>, SuiteError> {
        let mut found =
            Vec::from_iter(files.iter().filter(|file| may_be_eval_file(file.path.as_str())));
        found.sort_by_key(|file| (!has_usual_name(file.path.as_str()), &file.path));
        let mut documents: Vec<Document> = Vec::new();
        for file in found {
            let path = file.path.as_str();
            if has_usual_name(path) {
                documents.push(read_named(path, &file.bytes)?);
            } else if !documents.iter().any(|document| names_fixture(document, path)) {
                match Document::read(path, &file.bytes) {
                    Ok(document) => documents.extend(document.filter(Document::has_expectations)),
                    Err(cause) => self.warnings.push(format!("{path} was left out: {cause}")),
                }
            }
        }
        Ok(documents)
    }
}

/// Reads a file that is meant to be an eval file.
fn read_named(name: &str, bytes: &[u8]) -> Result<Document, SuiteError> {
    let no_shape = r#"it holds no list of evals, such as {"evals": [{"prompt": "..."}]}"#;
    Document::read(name, bytes)
        .and_then(|document| document.ok_or_else(|| no_shape.to_owned()))
        .map_err(|cause| SuiteError { file: name.to_owned(), cause })
}

fn names_fixture(document: &Document, path: &str) -> bool {
    let mut named = document.entries.iter().flat_map(|entry| entry.files.iter().flatten());
    named.any(|name| fixtures::sources_of(name).iter().any(|source| source == path))
}

/// Warns of a file whose entries all expect some other skill, as they do after a rename.
fn warning_of_other_skill(document: &Document, skill: &SkillName) -> Option<String> {
    let expected = document.entries.iter().flat_map(|entry| entry.expected_skills.iter().flatten());
    let other = expected.clone().next()?;
    expected.clone().all(|name| !document.is_about(name, skill.as_str())).then(|| {
        format!(
            "{}: its entries expect `{}` and never `{skill}`, so none should load the skill",
            document.file,
            excerpt(other, MAX_NAME_CHARS)
        )
    })
}

/// Makes the cases of one suite.
struct CaseMaker<'a> {
    fixtures: Fixtures<'a>,
    /// The ids that are taken, in lower case, since some file systems ignore the case.
    ids: HashSet<(Kind, String)>,
    skill: &'a SkillName,
}

impl CaseMaker<'_> {
    fn cases(
        &mut self,
        document: &Document,
        entry: &Entry,
        number: usize,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Case>, String> {
        let should_trigger = document.should_trigger(entry, self.skill.as_str());
        let mut checks = checks::read(&entry.checks, self.fixtures.files, warnings)?;
        if checks.is_empty() && should_trigger != Some(false) {
            let expected = entry.expected_output.clone();
            checks.extend(expected.map(|text| Check { text, test: Test::Prose }));
        }
        let mut kinds = Vec::from_iter(should_trigger.map(|_| Kind::Trigger));
        if should_trigger.is_none() || !checks.is_empty() {
            kinds.push(Kind::Output);
        }
        if should_trigger.is_none() && checks.is_empty() {
            warnings.push("it has no checks and no expected output, so it is not graded".into());
        }

        let mut cases = Vec::new();
        for kind in kinds {
            let (fixtures, prompt) = self.fixtures.place(entry)?;
            if prompt.len() > MAX_PROMPT_BYTES {
                let limit = MAX_PROMPT_BYTES / 1024;
                return Err(format!("its prompt is over {limit} KiB; move data to a fixture"));
            }
            let is_trigger = kind == Kind::Trigger;
            cases.push(Case {
                kind,
                id: self.new_id(kind, entry.id.as_deref(), number),
                name: excerpt(entry.name.as_ref().unwrap_or(&entry.prompt), MAX_NAME_CHARS),
                prompt,
                fixtures,
                should_trigger,
                split: entry.split.filter(|_| is_trigger),
                expected_output: entry.expected_output.clone().filter(|_| !is_trigger),
                checks: if is_trigger { Vec::new() } else { checks.clone() },
            });
        }
        Ok(cases)
    }

    fn new_id(&mut self, kind: Kind, wanted: Option<&str>, number: usize) -> String {
        let wanted = wanted.map(folder_name).filter(|id| !id.is_empty());
        let wanted = wanted.unwrap_or_else(|| number.to_string());
        let mut id = wanted.clone();
        let mut copies = 1;
        while !self.ids.insert((kind, id.to_lowercase())) {
            copies += 1;
            id = format!("{wanted}-{copies}");
        }
        id
    }
}

/// Makes a short name of `text` that needs no quotes in a path or a link. It may be empty.
pub(crate) fn folder_name(text: &str) -> String {
    let is_separator =
        |character: char| !character.is_ascii_alphanumeric() && !"._".contains(character);
    let words = Vec::from_iter(text.split(is_separator).filter(|word| !word.is_empty()));
    let name: String = words.join("-").chars().take(MAX_ID_CHARS).collect();
    name.trim_matches(['.', '-']).to_owned()
}
