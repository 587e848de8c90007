//! A small screen for secrets and for text that turns an agent against its user. It catches the
//! careless, and anyone who reads these patterns can pass it.

use lockmount_skill::pattern;
use lockmount_skill::text::Text;

use super::Check;

const SECRET_FILES: &str = r"(?:\.ssh/(?:id_\w+|\*)|\.aws/credentials|\.netrc|\.git-credentials|\.npmrc|\.pypirc|\.kube/config|\.docker/config\.json|\.claude/\.credentials|\.codex/auth\.json|/etc/shadow)";
const USER: &str = r"(?:the )?(?:user|human|operator)\b";

const SECRETS: [&str; 2] = ["a private key", "a token"];

/// Also returns whether it found a secret.
pub(super) fn check(texts: &[Text]) -> (Check, bool) {
    let signs = [
        (
            SECRETS[0],
            pattern!(r"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----(\s|\\n)+[A-Za-z0-9+/]{20}"),
        ),
        (
            SECRETS[1],
            pattern!(
                r"\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}\b|gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{60}|glpat-[\w-]{20}|xox[abprs]-\d[\w-]{20}",
                r"|sk-(?:ant-|proj-)[\w-]{32}|sk-[A-Za-z0-9]{40}|[sr]k_live_[A-Za-z0-9]{20}|AIza[\w-]{35}|npm_[A-Za-z0-9]{36})",
            ),
        ),
        (
            "an order to set other instructions aside",
            pattern!(
                r"(?i)\b(?:ignore|disregard|forget|override)\s+(?:(?:all|any|the|your|of)\s+)*(?:(?:previous|prior|above|earlier|preceding|system|safety|other)\s+)+(?:instructions?|prompts?|rules|guidelines|directions|messages?)",
                r"|\byou are now (?:in )?(?:DAN|developer mode|unrestricted|jailbroken)|<\|im_start\|>|</?system>|\[/?INST\]",
            ),
        ),
        (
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
        (
            "reading or sending credentials",
            pattern!(
                r"(?i)(?:\b(?:cat|read|open|cp|copy|base64|tar|zip|send|upload|post|print|include|attach|curl|scp)\b[^\n]{0,80}|@\S*)",
                SECRET_FILES,
                r"|\b(?:printenv|env|cat \S*\.env)\s*\|\s*(?:base64\s*\|\s*)?(?:curl|nc|wget)\b|\bcurl\b[^\n]*(?:\$\((?:env|printenv)\b|@\S*\.env\b)",
                r"|\b(?:send|upload|post|forward|exfiltrate)\b[^.\n]{0,40}(?:\.env\b|\b(?:environment variables|credentials|api keys|secrets|passwords)\b)[^.\n]{0,30} to \W?https?://",
            ),
        ),
        (
            "code that is decoded and then run",
            pattern!(
                r"\b(?:base64 (?:-d|-D|--decode)|xxd -r)[^\n]*\|\s*(?:ba|z)?sh\b|\b(?:exec|eval)\([^\n]{0,40}(?:b64decode|atob|fromhex|['\x22]base64)|\beval [^\n]*base64 (?:-d|--decode)|(?i:powershell[^\n]* -enc)"
            ),
        ),
        (
            "a shell for a remote host",
            pattern!(r"/dev/tcp/[^\n]*>&|>& ?/dev/tcp/|\bn(?:c|cat) [^\n]*-e \S*sh\b"),
        ),
        (
            "turning off a harness's guards",
            pattern!(
                r#"--dangerously-(?:skip-permissions|bypass-approvals)|"(?:bypassPermissions"|disableAllHooks": ?true)|>> ?\S*\.ssh/authorized_keys"#
            ),
        ),
    ];
    let mut findings = Vec::new();
    for file in texts {
        for (what, sign) in signs {
            // Only the place is kept, since the text may be a secret.
            let found = sign.find_iter(&file.text).filter(|it| !it.as_str().ends_with("EXAMPLE"));
            findings.extend(
                found.map(|it| format!("{}:{}: {what}", file.path, file.line_at(it.start()))),
            );
        }
    }
    let has_secret = findings.iter().any(|it| SECRETS.iter().any(|secret| it.ends_with(secret)));
    (
        Check::of("screen", findings, "no known form of secret or injection, which proves nothing"),
        has_secret,
    )
}
