//! The content profile: only what a person can review, and not too much of it.

use std::collections::BTreeSet;

use lockmount_skill::text::{Text, extension};
use lockmount_skill::{Bundle, File, hidden};

use super::check::count;
use super::{Check, Policy, Verdict};
use crate::fetch::Fetched;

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
/// They stop at the profile's limit, past which the import is held anyway.
pub(super) fn readable<'a>(bundle: &'a Bundle, policy: &Policy) -> (Vec<Text<'a>>, Vec<&'a File>) {
    let (mut texts, mut unread) = (vec![bundle.spelled()], Vec::new());
    let mut room = if policy.strict_profile { policy.most_bytes } else { u64::MAX };
    for file in &bundle.files {
        let picture = || {
            is_picture(file)
                .then(|| Text::new(file.path.as_str(), String::from_utf8_lossy(&file.bytes)))
        };
        let left = room.checked_sub(file.bytes.len() as u64);
        room = left.unwrap_or(room);
        match left.and_then(|_| Text::of(file).or_else(picture)) {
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
    findings.extend(
        bundle
            .files
            .iter()
            .filter(|it| it.bytes.len() as u64 <= policy.most_bytes)
            .filter_map(fault),
    );
    findings.extend(invisible(&bundle.spelled()));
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
        return invisible(&text);
    } else {
        (!is_picture(file)).then_some("a binary")?
    };
    Some(format!("{path}: {what}"))
}

fn invisible(file: &Text) -> Option<String> {
    let (at, c) = hidden::characters(&file.text).next()?;
    Some(format!(
        "{}:{}: the invisible or bidirectional character U+{:04X}",
        file.path,
        file.line_at(at),
        u32::from(c)
    ))
}
