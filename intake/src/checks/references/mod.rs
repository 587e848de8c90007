//! Lists what a skill refers to outside itself. Such things can change after any review.

mod packages;
mod remote_content;
mod urls;

use std::collections::BTreeSet;
use std::fmt;

use lockmount_skill::text::{Text, excerpt};

use super::{Check, CheckId, Fact, Outcome, Subject, Verdict};
use crate::Result;

const MAX_REFERENCE_CHARS: usize = 120;
const MAX_HOST_LIST_CHARS: usize = 4000;

/// Holds a skill that names an unpinned package, or that acts on remote content. Other references
/// are only listed.
pub(super) fn check(Subject { texts, .. }: &Subject) -> Result<Outcome> {
    let mut found = References::default();
    for file in &texts.read {
        found.search(file);
    }
    let References { listed, hosts, faults } = found;
    let is_empty = listed.is_empty() && faults.is_empty();
    let verdict = if faults.is_empty() { Verdict::Pass } else { Verdict::Hold };
    let why = if is_empty {
        "there are none".into()
    } else if hosts.is_empty() {
        "no host is named".into()
    } else {
        let hosts: Vec<_> = hosts.into_iter().collect();
        format!("hosts: {}", excerpt(&hosts.join(", "), MAX_HOST_LIST_CHARS))
    };
    let listed = listed.iter().map(|(kind, target)| format!("{kind}: {target}")).collect();
    let check = Check::new(CheckId::References, verdict, why)
        .with_findings(faults)
        .with_findings(listed)
        .with_coverage(texts.coverage);
    Ok(Outcome::of(check).with_fact_if(Fact::NoReferences, is_empty))
}

/// What a reference leads to. The record lists references in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ReferenceKind {
    Download,
    Link,
    LocalOrExample,
    Package,
    Repository,
}

impl fmt::Display for ReferenceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Download => "download",
            Self::Link => "link",
            Self::LocalOrExample => "local or example",
            Self::Package => "package",
            Self::Repository => "repository",
        })
    }
}

/// The references of the files that have been searched.
#[derive(Default)]
struct References {
    listed: BTreeSet<(ReferenceKind, String)>,
    hosts: BTreeSet<String>,
    /// The findings that hold the import.
    faults: Vec<String>,
}

impl References {
    fn search(&mut self, file: &Text) {
        let shorten = |text: &str| excerpt(text, MAX_REFERENCE_CHARS);
        let place = |offset| format!("{}:{}", file.path, file.line_at(offset));
        for url in urls::urls_in(file) {
            self.listed.insert((url.kind(), shorten(&format!("{}{}", url.host, url.path))));
            self.hosts.insert(shorten(&url.host));
        }
        for repository in urls::repositories_in(&file.text) {
            let host = shorten(repository.host);
            let target = shorten(&format!("{host}/{}", repository.path));
            self.listed.insert((ReferenceKind::Repository, target));
            self.hosts.insert(host);
        }
        for package in packages::named_in(file) {
            let spec = shorten(&package.spec);
            if !package.is_pinned {
                let place = place(package.offset);
                self.faults.push(format!("{place}: the package {spec} is not pinned"));
            }
            self.listed.insert((ReferenceKind::Package, spec));
        }
        for found in remote_content::uses_in(&file.text) {
            self.faults.push(format!("{}: {}", place(found.offset), found.meaning));
        }
    }
}
