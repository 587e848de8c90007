//! Findings as SARIF 2.1.0, which code hosts show beside the lines.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::Finding;

const NOT_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn of(findings: &[Finding]) -> Value {
    let result = |Finding { code, severity, file, line, message, snippet, .. }: &Finding| {
        let scheme = if file.starts_with('/') { "file://" } else { "" };
        let uri =
            format!("{scheme}{}", utf8_percent_encode(file.trim_start_matches("./"), NOT_IN_PATHS));
        let region = json!({"startLine": line, "snippet": {"text": snippet}});
        let place =
            json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}});
        json!({"ruleId": code, "level": severity, "message": {"text": message}, "locations": [place]})
    };
    let codes = BTreeSet::from_iter(findings.iter().map(|finding| finding.code));
    let rules = Vec::from_iter(codes.iter().map(|code| json!({"id": code})));
    let driver = json!({"name": "lockmount", "version": env!("CARGO_PKG_VERSION"), "rules": rules});
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": Vec::from_iter(findings.iter().map(result))}],
    })
}
