//! A team whose sessions go through a rollout, and are judged by the real guards.

use lockmount_skill::{Digest, SkillName};

use crate::Time;
use crate::analysis::facts::{MenuItem, RecordedOutcome, SessionFacts, TrialArm};
use crate::analysis::guards::guards_among;
use crate::analysis::usage::SlotUsage;
use crate::analysis::{Direction, Facts, Settings, Stage, Step};

const SESSIONS_PER_DAY: usize = 100;

/// What is true of the two versions. In each pair, the usual version comes first.
#[derive(Clone, Copy)]
pub(super) struct World {
    pub stages: &'static [f64],
    /// After this many sessions, the rollout is taken as it stands.
    pub max_sessions: usize,
    /// The share of sessions that load the skill, and then run its script if it has one.
    pub load_rate: f64,
    pub body_tokens: [u64; 2],
    /// The share of sessions in which the script fails, if there is a script.
    pub failure_rates: [Option<f64>; 2],
    /// The share of sessions whose work is merged, if that is a configured outcome.
    pub merge_rates: Option<[f64; 2]>,
    /// How long it takes to learn that work was not merged. A merge is known at once.
    pub bad_news_days: [f64; 2],
    /// Whether, in both arms, merges fall by 20 points from the fifth day on, the script fails in
    /// half of the sixth day's sessions, and a failed script is tried five times.
    pub has_drift: bool,
}

/// How a rollout ended.
pub(super) struct Ending {
    /// The last step. Only a complete rollout ends with [`Step::Advance`].
    pub step: Step,
    pub sessions: usize,
    /// How many treated sessions ran the script.
    pub treated_runners: usize,
}

/// A repeatable source of chance, which is SplitMix64.
pub(super) struct Dice(pub u64);

impl Dice {
    /// Returns a number from 0 up to 1.
    pub fn roll(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) >> 11) as f64 / (1_u64 << 53) as f64
    }

    pub fn falls(&mut self, chance: f64) -> bool {
        self.roll() < chance
    }
}

fn start_of(session: usize) -> Time {
    Time((86_400_000_000 / SESSIONS_PER_DAY * session) as i64)
}

fn offer(label: &str) -> MenuItem {
    MenuItem {
        skill: SkillName::try_from("ledger".to_owned()).unwrap().into(),
        origin: "/skills/ledger".to_owned().into(),
        digest: Digest::of(label.as_bytes()).into(),
        label: label.into(),
        set: None,
        is_observed: true,
        is_choice: true,
        is_routed: false,
        is_name_only: false,
        in_scope: false,
        reads_observed: true,
        runs_observed: true,
        tokens: 40,
    }
}

impl World {
    /// Plays one rollout. Unless it `looks_always`, the looks grow rarer after 200 sessions.
    pub fn play(&self, seed: u64, looks_always: bool) -> Ending {
        let mut dice = Dice(seed);
        let mut facts =
            Facts { menus: vec![vec![offer("1")], vec![offer("2")]], ..Facts::default() };
        let origin = offer("1").origin;
        let mut settings = Settings { price: Some(3.0), ..Settings::default() };
        settings.directions.extend(self.merge_rates.map(|_| ("merged".into(), Direction::Higher)));
        // For each session, the outcomes that arrive just after it, with the sessions they are of.
        let mut news = vec![Vec::new(); self.max_sessions];
        let mut stages = self.stages;
        let mut since = start_of(0);
        let mut ending = Ending { step: Step::Wait, sessions: 0, treated_runners: 0 };
        for number in 0..self.max_sessions {
            let session = self.session(number, stages[0], &facts, &mut dice);
            let arm = session.menu;
            ending.sessions += 1;
            ending.treated_runners +=
                usize::from(arm == 1 && session.usage.iter().any(|usage| usage.runs > 0));
            facts.sessions.push(session);
            if let Some((arrival, value)) = self.merge(number, arm, &mut dice)
                && let Some(arrivals) = news.get_mut(arrival)
            {
                arrivals.push((number, value));
            }
            for &(session, value) in &news[number] {
                let outcome = RecordedOutcome { key: "merged".into(), value, is_boolean: true };
                facts.sessions[session].outcomes.push(outcome);
            }
            let stride = if ending.sessions < 200 { 5 } else { 100 };
            if !looks_always && !ending.sessions.is_multiple_of(stride) {
                continue;
            }
            let now = start_of(number + 1);
            let stage = Stage {
                trial: "rollout",
                origin: &origin,
                share: stages[0],
                next_share: stages.get(1).copied().unwrap_or(100.0),
                has_scripts: self.failure_rates[1].is_some(),
                since,
                now,
            };
            let arms = facts.sessions.iter().map(|session| (session, &session.arms[0]));
            match Step::of(&guards_among(&facts, arms.collect(), &stage, &settings)) {
                Step::Advance if stages.len() > 1 => (stages, since) = (&stages[1..], now),
                Step::Wait | Step::LeaveToPerson(_) => {}
                step @ (Step::Advance | Step::RollBack(_)) => return Ending { step, ..ending },
            }
        }
        ending
    }

    /// Draws a session. Its menu is 1 if it is treated, and 0 if it is a control.
    fn session(&self, number: usize, share: f64, facts: &Facts, dice: &mut Dice) -> SessionFacts {
        let is_treated = dice.falls(share / 100.0);
        let arm = usize::from(is_treated);
        let mut usage = SlotUsage { tokens: self.body_tokens[arm], ..SlotUsage::default() };
        if let Some(rate) = self.failure_rates[arm] {
            let is_outage = self.has_drift && number / SESSIONS_PER_DAY == 5;
            let has_failed = dice.falls(if is_outage { 0.5 } else { rate });
            usage.runs = if has_failed && self.has_drift { 5 } else { 1 };
            usage.failures = if has_failed { usage.runs } else { 0 };
        }
        let [usual, tried] = [0, 1].map(|menu| &facts.menus[menu][0]);
        SessionFacts {
            started: start_of(number),
            ended: Some(start_of(number + 1)),
            menu: arm,
            usage: dice.falls(self.load_rate).then_some(usage).into_iter().collect(),
            arms: vec![TrialArm {
                trial: "rollout".into(),
                share,
                is_treated,
                skill: usual.skill.clone(),
                origin: usual.origin.clone(),
                digest: Some(tried.digest.clone()),
                usual: usual.digest.clone(),
            }],
            ..SessionFacts::default()
        }
    }

    /// Draws whether a session's work is merged, with the session after which that is known.
    fn merge(&self, number: usize, arm: usize, dice: &mut Dice) -> Option<(usize, f64)> {
        let fall = if self.has_drift && number / SESSIONS_PER_DAY >= 4 { 0.2 } else { 0.0 };
        if dice.falls(self.merge_rates?[arm] - fall) {
            return Some((number, 1.0));
        }
        Some((number + (self.bad_news_days[arm] * SESSIONS_PER_DAY as f64) as usize, 0.0))
    }
}
