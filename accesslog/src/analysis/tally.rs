//! Adds up the offers of one group into its figures.

use super::usage::{SlotUsage, TRIGGERS};
use super::{Group, LoadEvidence, TriggerUse, Use};
use crate::{Friction, Trigger};

/// One skill of a menu within one group. After a refresh it may be several slots, and is observed
/// or choosable only if all of them are.
#[derive(Clone, Copy)]
pub(super) struct CountedOffer {
    /// The number of its list of keys.
    pub keys: usize,
    pub is_observed: bool,
    pub is_choosable: bool,
    pub is_routed: bool,
    pub in_scope: bool,
    pub runs_observed: bool,
    pub tokens: u64,
}

/// The counts of offers in one group so far.
#[derive(Default)]
pub(super) struct Tally {
    offered: u64,
    observed: u64,
    runs_unobserved: u64,
    /// The observed offers whose descriptions were up to the router, and those that it sent.
    routed: u64,
    sent: u64,
    choosable: u64,
    in_scope: u64,
    session_tokens: u64,
    loads: LoadCounts,
    carried: LoadCounts,
    used: LoadCounts,
    loaded_in_scope: u64,
    reported: u64,
    /// The loads of each of [`TRIGGERS`].
    by_trigger: [LoadCounts; TRIGGERS.len()],
    /// The loaded offers whose reads and runs would have been seen.
    followable: u64,
    followed: u64,
    abandonable: u64,
    abandoned: u64,
    tool_errors: Mean,
    interruptions: Mean,
    usage: SlotUsage,
}

/// The mean of a count that only some sessions have.
#[derive(Default)]
struct Mean {
    sum: u64,
    sessions: u64,
}

impl Mean {
    fn add(&mut self, count: Option<u32>) {
        if let Some(count) = count {
            self.sum += u64::from(count);
            self.sessions += 1;
        }
    }

    fn value(&self) -> Option<f64> {
        ratio(self.sum, self.sessions)
    }
}

/// How many offers were loaded, among the observed ones and among the choosable ones.
#[derive(Clone, Copy, Default)]
struct LoadCounts {
    observed: u64,
    choosable: u64,
}

impl LoadCounts {
    fn add(&mut self, offer: &CountedOffer, is_loaded: bool) {
        self.observed += u64::from(is_loaded);
        self.choosable += u64::from(is_loaded && offer.is_choosable);
    }
}

fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

impl Tally {
    /// Counts an offer once for each of `sessions`.
    pub fn add_offers(&mut self, offer: &CountedOffer, sessions: u64) {
        self.offered += sessions;
        self.observed += sessions * u64::from(offer.is_observed);
        self.runs_unobserved += sessions * u64::from(!offer.runs_observed);
        self.session_tokens += sessions * offer.tokens;
        if offer.is_routed {
            self.routed += sessions * u64::from(offer.is_observed);
        } else {
            self.add_choices(offer, sessions);
        }
    }

    fn add_choices(&mut self, offer: &CountedOffer, sessions: u64) {
        self.choosable += sessions * u64::from(offer.is_choosable);
        self.in_scope += sessions * u64::from(offer.is_choosable && offer.in_scope);
    }

    /// Counts what one session did with an offer. Of an unobserved one, only reads and runs count.
    pub fn add_usage(&mut self, offer: &CountedOffer, usage: &SlotUsage, friction: Friction) {
        self.session_tokens += usage.sent_tokens;
        if usage.is_sent {
            self.sent += u64::from(offer.is_observed);
            self.add_choices(offer, 1);
        }
        let is_withheld = offer.is_routed && !usage.is_sent;
        let offer = &CountedOffer { is_choosable: offer.is_choosable && !is_withheld, ..*offer };
        if !offer.is_observed {
            return self.usage.add(&SlotUsage { loads: 0, tokens: 0, ..*usage });
        }
        self.usage.add(usage);
        let is_loaded = usage.is_loaded_anew();
        self.loads.add(offer, is_loaded);
        self.carried.add(offer, usage.is_carried && !is_loaded);
        self.used.add(offer, usage.is_used());
        self.loaded_in_scope +=
            u64::from(usage.is_loaded() && offer.is_choosable && offer.in_scope);
        self.reported += u64::from(is_loaded && usage.is_reported);
        self.followable += u64::from(is_loaded && offer.runs_observed);
        self.followed += u64::from(usage.is_followed && offer.runs_observed);
        self.abandonable += u64::from(usage.is_abandoned.is_some());
        self.abandoned += u64::from(usage.is_abandoned == Some(true));
        if is_loaded {
            self.tool_errors.add(friction.tool_errors);
            self.interruptions.add(friction.interruptions);
        }
        for (trigger, counts) in TRIGGERS.into_iter().zip(&mut self.by_trigger) {
            counts.add(offer, usage.is_loaded_by(trigger));
        }
    }

    fn trigger_use(&self, trigger: Trigger, counts: LoadCounts) -> TriggerUse {
        let load_rate = match trigger {
            Trigger::Person | Trigger::Preload | Trigger::PlanItem => {
                ratio(counts.observed, self.observed)
            }
            Trigger::Model | Trigger::Nested | Trigger::Unknown => {
                ratio(counts.choosable, self.choosable)
            }
        };
        TriggerUse { trigger, loaded: counts.observed, load_rate }
    }

    pub fn into_figures(self, group: Group, price: Option<f64>) -> Use {
        let usage = self.usage;
        let loaded = self.loads.observed;
        let triggers = TRIGGERS.into_iter().zip(self.by_trigger);
        Use {
            group,
            offered: self.offered,
            unobserved: self.offered - self.observed,
            withheld: self.routed - self.sent,
            loaded,
            carried: self.carried.observed,
            used: self.used.observed,
            choosable: self.choosable,
            load_rate: ratio(self.loads.choosable + self.carried.choosable, self.choosable),
            use_rate: ratio(self.used.choosable, self.choosable),
            by_trigger: triggers
                .map(|(trigger, counts)| self.trigger_use(trigger, counts))
                .collect(),
            evidence: LoadEvidence { reported: self.reported, inferred: loaded - self.reported },
            in_scope: self.in_scope,
            missed: self.in_scope - self.loaded_in_scope,
            follow_through: ratio(self.followed, self.followable),
            abandonable: self.abandonable,
            abandoned: (self.abandonable > 0).then_some(self.abandoned),
            tool_errors_per_session: self.tool_errors.value(),
            interruptions_per_session: self.interruptions.value(),
            file_reads: usage.reads,
            runs_unobserved: self.runs_unobserved,
            script_runs: usage.runs,
            script_failures: (usage.runs == 0 || usage.unknown_exits < usage.runs)
                .then_some(usage.failures),
            script_exits_unknown: usage.unknown_exits,
            script_mean_ms: ratio(usage.total_ms, usage.timed_runs),
            script_longest_ms: (usage.timed_runs > 0).then_some(usage.longest_ms),
            tokens_per_session: ratio(self.session_tokens, self.offered).unwrap_or(0.0),
            tokens_per_load: ratio(usage.tokens, usage.loads),
            session_tokens: self.session_tokens,
            load_tokens: usage.tokens,
            dollars: price.map(|price| price * (self.session_tokens + usage.tokens) as f64 / 1e6),
        }
    }
}
