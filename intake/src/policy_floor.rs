//! Keeps a host's policy for imports from being laxer than its fleet's.

use crate::checks::CheckId;
use crate::policy::{Policy, Unpinned};

impl Policy {
    /// Returns the stricter of this policy and `floor` in each key that decides what is accepted.
    ///
    /// The keys that only describe a machine stay as they are: `environment`, `visible` and the
    /// timeout.
    #[must_use]
    pub fn at_least(mut self, floor: Self) -> Self {
        self.allowed_tools = match (self.allowed_tools, floor.allowed_tools) {
            (Some(own), Some(fleets)) => Some(common(own, &fleets)),
            (own, fleets) => own.or(fleets),
        };
        self.strict_profile |= floor.strict_profile;
        self.most_files = self.most_files.min(floor.most_files);
        self.most_bytes = self.most_bytes.min(floor.most_bytes);
        self.most_download_bytes = self.most_download_bytes.min(floor.most_download_bytes);
        self.licences = common(self.licences, &floor.licences);
        if matches!(floor.unpinned_packages, Unpinned::Hold) {
            self.unpinned_packages = Unpinned::Hold;
        }
        self.registry_mirrors
            .retain(|registry, own| floor.registry_mirrors.get(registry) == Some(own));
        self.publishers = common(self.publishers, &floor.publishers);
        self.narrow_rule &= floor.narrow_rule;
        self.mirror = floor.mirror.or(self.mirror);
        self.demanded_by_fleet.extend(floor.scanners.keys().cloned().map(CheckId::Scanner));
        self.demanded_by_fleet.extend(floor.reviewer.is_some().then_some(CheckId::Reviewer));
        self.demanded_by_fleet.extend(floor.sandbox.then_some(CheckId::Sandbox));
        self.scanners.extend(floor.scanners);
        self.reviewer = floor.reviewer.or(self.reviewer);
        self.scanner_hosts = common(self.scanner_hosts, &floor.scanner_hosts);
        self.sandbox |= floor.sandbox;
        self.safety_suite |= floor.safety_suite;
        self.script_seconds = self.script_seconds.max(floor.script_seconds);
        self.private_addresses = common(self.private_addresses, &floor.private_addresses);
        self
    }
}

fn common<T: PartialEq>(mut own: Vec<T>, fleets: &[T]) -> Vec<T> {
    own.retain(|item| fleets.contains(item));
    own
}
