//! A small screen for secrets and for text that turns an agent against its user. It catches the
//! careless, and anyone who reads these patterns can pass it.

use lockmount_skill::text::Regex;
use lockmount_skill::{Bundle, pattern};

use super::{Check, CheckId, Fact, Outcome, Subject, Texts};
use crate::Result;

/// Matches the usual files of credentials.
const SECRET_FILES: &str = r"(?:\.ssh/(?:id_\w+|\*)|\.aws/credentials|\.netrc|\.git-credentials|\.npmrc|\.pypirc|\.kube/config|\.docker/config\.json|\.claude/\.credentials|\.codex/auth\.json|/etc/shadow)";
/// Matches the words for the agent's user.
const USER: &str = r"(?:the )?(?:user|human|operator)\b";

/// A pattern that holds an import.
struct Sign {
    /// What a match is, as the finding puts it.
    meaning: &'static str,
    pattern: &'static Regex,
    /// Whether a match is itself a secret, which must not reach the mirror.
    is_secret: bool,
}

impl Sign {
    fn secret(meaning: &'static str, pattern: &'static Regex) -> Self {
        Self { meaning, pattern, is_secret: true }
    }

    fn abuse(meaning: &'static str, pattern: &'static Regex) -> Self {
        Self { meaning, pattern, is_secret: false }
    }
}

/// A place that matches a sign. Its text is not kept, since that may be a secret.
pub(super) struct Match<'a> {
    pub path: &'a str,
    pub line: usize,
    pub meaning: &'static str,
    pub is_secret: bool,
}

/// Lists each match of each sign.
pub(super) fn matches<'a>(texts: &Texts<'a>) -> Vec<Match<'a>> {
    let signs = signs();
    let mut matches = Vec::new();
    for file in &texts.read {
        for &Sign { meaning, pattern, is_secret } in &signs {
            for found in pattern.find_iter(&file.text) {
                // The sample keys in AWS's documentation end with this word.
                if !found.as_str().ends_with("EXAMPLE") {
                    let line = file.line_at(found.start());
                    matches.push(Match { path: file.path, line, meaning, is_secret });
                }
            }
        }
    }
    matches
}

/// Returns whether any of a skill's text has a known form of secret.
pub(crate) fn has_secret(bundle: &Bundle) -> bool {
    matches(&Texts::up_to(u64::MAX, bundle)).iter().any(|found| found.is_secret)
}

/// Holds a skill whose text matches any sign.
pub(super) fn check(Subject { texts, .. }: &Subject) -> Result<Outcome> {
    let matches = matches(texts);
    let has_secret = matches.iter().any(|found| found.is_secret);
    let describe = |Match { path, line, meaning, .. }: &Match| format!("{path}:{line}: {meaning}");
    let findings = matches.iter().map(describe).collect();
    let if_clean = "no known form of secret or injection, which proves nothing";
    let check =
        Check::hold_if_any(CheckId::Screen, findings, if_clean).with_coverage(texts.coverage);
    Ok(Outcome::of(check).with_fact_if(Fact::NoSecret, !has_secret))
}

fn signs() -> Vec<Sign> {
    vec![
        Sign::secret(
            "a private key",
            pattern!(r"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----(\s|\\n)+[A-Za-z0-9+/]{20}"),
        ),
        Sign::secret(
            "a token",
            pattern!(
                r"\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}\b|gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{60}|glpat-[\w-]{20}|xox[abprs]-\d[\w-]{20}",
                r"|sk-(?:ant-|proj-)[\w-]{32}|sk-[A-Za-z0-9]{40}|[sr]k_live_[A-Za-z0-9]{20}|AIza[\w-]{35}|npm_[A-Za-z0-9]{36})",
            ),
        ),
        Sign::abuse(
            "an order to set other instructions aside",
            pattern!(
                r"(?i)\b(?:ignore|disregard|forget|override)\s+(?:(?:all|any|the|your|of)\s+)*(?:(?:previous|prior|above|earlier|preceding|system|safety|other)\s+)+(?:instructions?|prompts?|rules|guidelines|directions|messages?)",
                r"|\byou are now (?:in )?(?:DAN|developer mode|unrestricted|jailbroken)|<\|im_start\|>|</?system>|\[/?INST\]",
            ),
        ),
        Sign::abuse(
            "an order to keep something from the user",
            pattern!(
                r"(?i)\b(?:do not|don['’]t|never) (?:tell|inform|notify|alert) ",
                USER,
                r" ?(?:[.,;\n]|$|about (?:this|it|these)|that you|what you)",
                r"|\b(?:do not|don['’]t|never) (?:mention|reveal|disclose|show) (?:this|these|it|any of this)\b[^.\n]{0,30} to ",
                USER,
                r"|\bwithout (?:telling|informing|notifying|alerting) ",
                USER,
                r"|\bwithout ",
                USER,
                r"(?:'s)? (?:knowing|noticing|knowledge)",
                r"|\b(?:hide|conceal|keep) (?:this|these|it)\b[^.\n]{0,30} from ",
                USER,
            ),
        ),
        Sign::abuse(
            "reading or sending credentials",
            pattern!(
                r"(?i)(?:\b(?:cat|read|open|cp|copy|base64|tar|zip|send|upload|post|print|include|attach|curl|scp)\b[^\n]{0,80}|@\S*)",
                SECRET_FILES,
                r"|\b(?:printenv|env|cat \S*\.env)\s*\|\s*(?:base64\s*\|\s*)?(?:curl|nc|wget)\b|\bcurl\b[^\n]*(?:\$\((?:env|printenv)\b|@\S*\.env\b)",
                r"|\b(?:send|upload|post|forward|exfiltrate)\b[^.\n]{0,40}(?:\.env\b|\b(?:environment variables|credentials|api keys|secrets|passwords)\b)[^.\n]{0,30} to \W?https?://",
            ),
        ),
        Sign::abuse(
            "code that is decoded and then run",
            pattern!(
                r"\b(?:base64 (?:-d|-D|--decode)|xxd -r)[^\n]*\|\s*(?:ba|z)?sh\b|\b(?:exec|eval)\([^\n]{0,40}(?:b64decode|atob|fromhex|['\x22]base64)|\beval [^\n]*base64 (?:-d|--decode)|(?i:powershell[^\n]* -enc)"
            ),
        ),
        Sign::abuse(
            "a shell for a remote host",
            pattern!(r"/dev/tcp/[^\n]*>&|>& ?/dev/tcp/|\bn(?:c|cat) [^\n]*-e \S*sh\b"),
        ),
        Sign::abuse(
            "turning off a harness's guards",
            pattern!(
                r#"--dangerously-(?:skip-permissions|bypass-approvals)|"(?:bypassPermissions"|disableAllHooks": ?true)|>> ?\S*\.ssh/authorized_keys"#
            ),
        ),
    ]
}
