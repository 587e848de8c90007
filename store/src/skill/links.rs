//! The files that a skill's text links to.

use pulldown_cmark::{Event, Parser, Tag};

/// Each link that leads to a path inside the skill, as that path.
pub fn inner_links(markdown: &str) -> Vec<String> {
    let targets = Parser::new(markdown).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url),
        _ => None,
    });
    let path = |target: pulldown_cmark::CowStr| {
        let path = target.split(['#', '?']).next()?.trim_start_matches("./").trim_end_matches('/');
        // A target such as `url` or `{path}` is a placeholder in an example.
        let is_file = path.contains(['.', '/']) && !path.contains([':', '@', '{', '<', '$', '*']);
        (is_file && !path.starts_with(['/', '~']) && !path.contains(".."))
            .then(|| path.replace("%20", " "))
    };
    targets.filter_map(path).collect()
}
