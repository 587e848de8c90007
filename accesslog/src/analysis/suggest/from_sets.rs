//! Suggestions that need no session: from the sets, and from the skills' own text.

use super::{Edit, Kind, Listing, Stored, Suggestion};
use crate::analysis::Thresholds;

pub(super) fn suggest(
    stored: &[Stored],
    listings: &[Listing],
    thresholds: &Thresholds,
) -> Vec<Suggestion> {
    let mut all = Vec::from_iter(listings.iter().enumerate().filter_map(|(at, it)| of_pin(at, it)));
    all.extend(listings.iter().filter_map(of_trial));
    for Stored { skill, origin, digest, lines, broken_links } in stored {
        let skill = [skill, origin, digest].map(String::as_str);
        if *lines > thresholds.most_lines {
            let evidence = format!("its text has {lines} lines, and each load sends them all");
            all.push(Suggestion::on(
                Kind::Shorten,
                skill,
                "",
                evidence,
                "move detail into files that it links to",
            ));
        }
        all.extend(broken_links.iter().map(|path| {
            let evidence = format!("it names {path}, which it does not have");
            Suggestion::on(
                Kind::FixReference,
                skill,
                path,
                evidence,
                "restore that file, or correct the link",
            )
        }));
    }
    all
}

fn of_pin(
    at: usize,
    Listing { set, skill, origin, pin, state, is_tried, better, .. }: &Listing,
) -> Option<Suggestion> {
    let (kind, evidence) = match (pin, state.as_str()) {
        (Some(pin), "allowed") if !is_tried => {
            (Kind::Upgrade, format!("set {set} pins {pin}, and {} is allowed", better.as_ref()?))
        }
        (_, "allowed" | "candidate") => return None,
        (Some(pin), _) => (Kind::Security, format!("set {set} pins {pin}, which is {state}")),
        (None, _) => (Kind::Security, format!("set {set} names it, and it is {state}")),
    };
    let (change, edit) = match better {
        Some(better) => (format!("pin {better}"), Edit::Pin(better.clone())),
        None => ("take it out of the set: no version is allowed".into(), Edit::Remove),
    };
    let made = Suggestion::on(
        kind,
        [skill, origin, &format!("{pin:?} {better:?}")],
        set,
        evidence,
        change,
    );
    let is_mechanical = pin.is_some() || better.is_none();
    Some(Suggestion { edits: Vec::from_iter(is_mechanical.then_some((at, edit))), ..made })
}

fn of_trial(Listing { set, skill, origin, tried, .. }: &Listing) -> Option<Suggestion> {
    let (pin, state) =
        tried.as_ref().filter(|(_, state)| !["allowed", "candidate"].contains(&&**state))?;
    let evidence = format!("a trial in set {set} offers {pin}, which is {state}");
    Some(Suggestion::on(
        Kind::Security,
        [skill, origin, pin],
        &format!("{set} trial"),
        evidence,
        "end the trial",
    ))
}
