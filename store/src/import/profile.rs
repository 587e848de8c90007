//! The content profile: only what a person can review, and not too much of it.

use std::collections::BTreeSet;

use super::check::count;
use super::{Check, Policy, Verdict};
use crate::fetch::Fetched;
use crate::skill::text::{Text, extension};
use crate::skill::{Bundle, File, hidden};

/// By name alone, since some of these are text and a tool opens them by their names.
const OPAQUE: [(&str, &str); 4] = [
    ("an archive", "zip tar gz tgz bz2 xz zst 7z rar jar whl egg skill deb rpm dmg iso"),
    ("bytecode", "pyc pyo class wasm luac beam"),
    ("an office file", "doc docx docm dotx xls xlsx xlsm ppt pptx pptm odt ods odp rtf pdf"),
    ("a binary", "exe dll so dylib o a bin node"),
];

const IMAGES: [(&str, &[u8]); 6] = [
    ("png", b"\x89PNG\r\n\x1a\n"),
    ("jpg", b"\xff\xd8\xff"),
    ("jpeg", b"\xff\xd8\xff"),
    ("gif", b"GIF8"),
    ("webp", b"RIFF"),
    ("ico", b"\0\0\x01\0"),
];

fn is_picture(file: &File) -> bool {
    let own = extension(file.path.as_str());
    IMAGES.iter().any(|(known, start)| own == *known && file.bytes.starts_with(start))
}

/// The files that text checks can read, and the others. Of a picture they read any text in its bytes.
pub(super) fn readable(bundle: &Bundle) -> (Vec<Text<'_>>, Vec<&File>) {
    let (mut texts, mut unread) = (Vec::new(), Vec::new());
    for file in &bundle.files {
        match Text::of(file).or_else(|| {
            is_picture(file)
                .then(|| Text::new(file.path.as_str(), String::from_utf8_lossy(&file.bytes)))
        }) {
            Some(text) => texts.push(text),
            None => unread.push(file),
        }
    }
    (texts, unread)
}

pub(super) fn check(Fetched { bundle, links, litter, .. }: &Fetched, policy: &Policy) -> Check {
    if !policy.strict_profile {
        return Check::new("profile", Verdict::NotRun, "the policy turns it off");
    }
    let (files, bytes, mut findings) = (bundle.files.len(), bundle.bytes(), Vec::new());
    findings.extend(
        (files > policy.most_files)
            .then(|| format!("it has {files} files, and the limit is {}", policy.most_files)),
    );
    findings.extend(
        (bytes > policy.most_bytes)
            .then(|| format!("it has {bytes} bytes, and the limit is {}", policy.most_bytes)),
    );
    findings.extend(bundle.files.iter().filter_map(fault));
    findings.extend(links.iter().map(|path| format!("{path}: a link")));
    let left = litter.iter().filter_map(|path| {
        path.split('/').find(|name| ["node_modules", "__pycache__", ".venv"].contains(name))
    });
    findings.extend(
        BTreeSet::from_iter(left)
            .iter()
            .map(|name| format!("{name}: installed code or bytecode, which is not kept")),
    );
    Check::of("profile", findings, format!("{}, of text or images", count(files, "file")))
        .covering(bytes, bytes)
}

fn fault(file: &File) -> Option<String> {
    let (path, text) = (file.path.as_str(), Text::of(file));
    let own = extension(path);
    let what = if path.split('/').any(|name| name.starts_with('.')) {
        "a hidden file"
    } else if path.contains(|c: char| c.is_control() || hidden::is_invisible(c)) {
        "an invisible character in its name"
    } else if let Some((kind, _)) =
        OPAQUE.iter().find(|(_, all)| all.split(' ').any(|known| known == own))
    {
        kind
    } else if (is_picture(file) || own == "svg") && !path.starts_with("assets/") {
        "an image outside assets/"
    } else if let Some(text) = text {
        let (at, c) = hidden::characters(&text.text).next()?;
        return Some(format!(
            "{path}:{}: the invisible or bidirectional character U+{:04X}",
            text.line_at(at),
            u32::from(c)
        ));
    } else {
        (!is_picture(file)).then_some("a binary")?
    };
    Some(format!("{path}: {what}"))
}
