//! Reads a scanner's SARIF log. It is read as plain JSON, so that one odd field loses no result.

use lockmount_skill::text::excerpt;
use percent_encoding::percent_decode_str;
use serde_json::Value;

const MAX_RESULT_CHARS: usize = 240;

/// What a finished scan has reported.
#[derive(Default)]
pub(super) struct SarifLog {
    /// The results of all its runs.
    pub results: Vec<SarifResult>,
    /// The files that the scanner says it read. It need not list any.
    artifacts: Vec<String>,
    /// The file of each complaint by the scanner, or `None` for a complaint that names no file.
    complaints: Vec<Option<String>>,
}

/// One thing that a scanner has found.
pub(super) struct SarifResult {
    /// The place, the message and the rule, in one line.
    pub description: String,
    /// Whether its level is `error` or `warning`.
    pub is_serious: bool,
}

impl SarifLog {
    /// Parses the log of a scan of `skill_folder`, or returns `None` unless every run finished.
    pub fn parse(text: &str, skill_folder: &str) -> Option<Self> {
        let json: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
        let runs = items(&json["runs"]);
        if runs.is_empty() || runs.iter().any(has_failed) {
            return None;
        }
        let mut log = Self::default();
        for run in runs {
            log.add_run(run, skill_folder);
        }
        Some(log)
    }

    fn add_run(&mut self, run: &Value, skill_folder: &str) {
        for result in items(&run["results"]) {
            self.results.push(SarifResult {
                description: describe(result, skill_folder),
                is_serious: ["error", "warning"].contains(&level(run, result)),
            });
        }
        for artifact in items(&run["artifacts"]) {
            self.artifacts.extend(path_in_skill(&artifact["location"], skill_folder));
        }
        for invocation in items(&run["invocations"]) {
            for notice in items(&invocation["toolExecutionNotifications"]) {
                if notice["level"] != "note" && notice["level"] != "none" {
                    let location = &notice["locations"][0]["physicalLocation"]["artifactLocation"];
                    self.complaints.push(path_in_skill(location, skill_folder));
                }
            }
        }
    }

    /// Returns whether the scanner read a file. It did, unless it leaves the file out of a list of
    /// files, complains of the file, or complains without naming any.
    pub fn has_scanned(&self, path: &str) -> bool {
        let is_listed =
            self.artifacts.is_empty() || self.artifacts.iter().any(|listed| listed == path);
        let has_complaint =
            self.complaints.iter().any(|file| file.as_ref().is_none_or(|file| file == path));
        is_listed && !has_complaint
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Returns whether a run did not scan. Such a run has no list of results, while a clean run has an
/// empty list.
fn has_failed(run: &Value) -> bool {
    let invocations = items(&run["invocations"]);
    !run["results"].is_array()
        || invocations.iter().any(|invocation| invocation["executionSuccessful"] == false)
}

/// Returns a result's own level, or else its rule's, or else SARIF's default.
fn level<'a>(run: &'a Value, result: &'a Value) -> &'a str {
    if let Some(level) = result["level"].as_str() {
        return level;
    }
    if matches!(result["kind"].as_str(), Some("pass" | "notApplicable" | "informational")) {
        return "none";
    }
    let rules = items(&run["tool"]["driver"]["rules"]);
    let rule = rules.iter().find(|rule| rule["id"] == result["ruleId"]);
    rule.and_then(|rule| rule["defaultConfiguration"]["level"].as_str()).unwrap_or("warning")
}

fn describe(result: &Value, skill_folder: &str) -> String {
    let location = &result["locations"][0]["physicalLocation"];
    let file = path_in_skill(&location["artifactLocation"], skill_folder);
    let place = match (file, location["region"]["startLine"].as_u64()) {
        (Some(file), Some(line)) => format!("{file}:{line}: "),
        (Some(file), None) => format!("{file}: "),
        (None, _) => String::new(),
    };
    let rule = result["ruleId"].as_str().unwrap_or_default();
    let message = result["message"]["text"].as_str().unwrap_or_default();
    excerpt(&format!("{place}{message} ({rule})"), MAX_RESULT_CHARS)
}

/// Returns the path of an artifact location within the skill. Its URI may be absolute or relative.
fn path_in_skill(location: &Value, skill_folder: &str) -> Option<String> {
    let uri = percent_decode_str(location["uri"].as_str()?).decode_utf8_lossy();
    let path = match uri.split_once(&format!("{skill_folder}/")) {
        Some((_, path)) => path,
        None => uri.trim_start_matches("./"),
    };
    Some(path.to_owned())
}
