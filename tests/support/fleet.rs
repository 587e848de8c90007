//! Several homes as several hosts.

use super::Scratch;

/// A shell function: `on HOME …` is lockmount in that home.
pub const ON: &str = "on() { home=$1; shift; lockmount --home $home \"$@\"; }";

impl Scratch {
    /// Homes that have `remote` and trust the keys of `publishers`, which are among them.
    pub fn fleet(&self, remote: &str, publishers: &[&str], hosts: &[&str]) {
        publishers.iter().for_each(|home| {
            _ = self
                .sh(&format!("test -e {home}.pub || lockmount --home {home} key > {home}.pub"))
                .ok()
        });
        let keys =
            Vec::from_iter(publishers.iter().map(|home| format!("../{home}.pub"))).join(", ");
        for home in publishers.iter().chain(hosts) {
            self.write(
                &format!("{home}/config.yaml"),
                format!("remote: {remote}\nhost: {home}\ntrusted_keys: [{keys}]\n"),
            );
        }
    }

    /// Each version in a home, with its state.
    #[track_caller]
    pub fn states_in(&self, home: &str) -> Vec<String> {
        let row = |it: &serde_json::Value| {
            format!("{} {} {}", it["name"], it["label"], it["state"]).replace('"', "")
        };
        let mut all = Vec::from_iter(
            self.json(&format!("lockmount --home {home} list --json"))
                .as_array()
                .unwrap()
                .iter()
                .map(row),
        );
        all.sort();
        all
    }
}
