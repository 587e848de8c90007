//! Made-up sessions, entered as accesses and derived like any others.

use std::path::Path;

use lockmount_accesslog::{
    Access, Arm, Caller, Chosen, DerivationRules, End, Hook, Journal, Log, Offer, Op, Outcome,
    Ranking, Record, RoutedTokens, RouterInput, RouterMode, Routing, Run, Signal, SignalKind,
    Start, Time, Trigger,
};
use lockmount_skill::{Activation, Digest, Layer};

/// A repeatable source of chance.
pub struct Dice(pub u64);

impl Dice {
    /// Returns a number from 0 up to 1.
    pub fn roll(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// Returns true with the probability `chance`.
    pub fn falls(&mut self, chance: f64) -> bool {
        self.roll() < chance
    }
}

/// A session whose hook reports its loads.
pub struct Story {
    pub start: Start,
    accesses: Vec<Access>,
    pub seconds: f64,
    outcomes: Vec<Outcome>,
}

/// Returns the offer of `NAME` or `NAME@LABEL`, from `/skills/NAME`.
pub fn offer(skill: &str) -> Offer {
    let (name, label) = skill.split_once('@').unwrap_or((skill, "r1"));
    // The digest is the text itself, so that versions sort by their labels.
    let digest = format!("{:32}", format!("{name}@{label}")).into_bytes();
    let digest: [u8; 32] = digest.try_into().unwrap();
    Offer {
        skill: name.to_owned().try_into().unwrap(),
        origin: format!("/skills/{name}").into(),
        digest: Digest::from(digest),
        label: label.into(),
        activation: Activation::Auto,
        layer: Layer::Project,
        set: None,
        required: false,
        in_scope: false,
        contested: false,
        in_extra_folder: false,
        roots: Offer::first_root_only(),
        is_linked: false,
        since: None,
        until: None,
        files: 9,
        folders: 0,
        catalog_tokens: 20,
        body_tokens: 1000,
        routed: None,
    }
}

impl Story {
    /// Begins the session `sNUMBER`.
    pub fn new(number: usize, days_ago: f64, offers: impl IntoIterator<Item = Offer>) -> Self {
        let rules = DerivationRules {
            hook_sees_loads: true,
            mount_sees_loads: false,
            ..Default::default()
        };
        let start = Start {
            session: format!("s{number}").parse().unwrap(),
            time: Time(Time::now().0 - (days_ago * 86_400e6) as i64),
            harness: "claude-code".into(),
            lock: String::new(),
            lock_digest: Digest::of(b""),
            labels: Default::default(),
            repository: None,
            checkout: None,
            confined: true,
            hook: Hook::Silent,
            rules,
            offers: offers.into_iter().collect(),
            arms: Vec::new(),
            routing: None,
        };
        let mut story = Self { start, accesses: Vec::new(), seconds: 600.0, outcomes: Vec::new() };
        story.signal(SignalKind::Turn.into(), None, None);
        story
    }

    fn add(&mut self, access: Access) -> &mut Self {
        let time = Time(self.start.time.0 + 2_000_000 * (self.accesses.len() as i64 + 1));
        self.accesses.push(Access { time, ..access });
        self
    }

    pub fn signal(&mut self, signal: Signal, slot: Option<usize>, path: Option<&str>) -> &mut Self {
        self.add(Access {
            op: Op::Signal,
            signal: Some(signal),
            slot,
            path: path.map(Into::into),
            ..Access::default()
        })
    }

    pub fn label(&mut self, key: &str, value: &str) -> &mut Self {
        self.start.labels.insert(key.into(), value.into());
        self
    }

    pub fn load_by(&mut self, slot: usize, trigger: Trigger) -> &mut Self {
        self.signal(Signal { trigger: Some(trigger), ..SignalKind::Load.into() }, Some(slot), None)
    }

    pub fn load(&mut self, slot: usize) -> &mut Self {
        self.load_by(slot, Trigger::Model)
    }

    /// Adds a load that sends no body.
    pub fn load_again(&mut self, slot: usize) -> &mut Self {
        for kind in [SignalKind::Load, SignalKind::Repeat] {
            self.signal(Signal { call: Some(1), ..kind.into() }, Some(slot), None);
        }
        self
    }

    pub fn read(&mut self, slot: usize, path: &str) -> &mut Self {
        self.signal(SignalKind::Read.into(), Some(slot), Some(path))
    }

    /// Adds a script run that takes two seconds.
    pub fn run(&mut self, slot: usize, path: &str, code: i32) -> &mut Self {
        let caller = Some(Caller { pid: 9, program: "sh".into(), parents: Vec::new() });
        let open =
            Access { slot: Some(slot), path: Some(path.into()), caller, ..Access::default() };
        self.add(Access { run: Some(Run::Exec), ..open.clone() });
        self.add(Access { op: Op::Exit, exit_code: Some(code), ..open })
    }

    /// Adds a script run whose exit code the kernel does not give.
    pub fn run_without_code(&mut self, slot: usize, path: &str) -> &mut Self {
        self.run(slot, path, 0);
        self.accesses.last_mut().unwrap().exit_code = None;
        self
    }

    /// Says that the conversation with this hash begins or is resumed.
    pub fn converse(&mut self, kind: SignalKind, hash: u32) -> &mut Self {
        self.signal(Signal { conversation: Some(hash), ..kind.into() }, None, None)
    }

    /// Has the router choose from every offer. A withheld one has no entry in the catalog.
    pub fn route(&mut self, mode: RouterMode, input: RouterInput) -> &mut Self {
        self.start.routing = Some(Routing { mode, is_fixed: false, input });
        for offer in &mut self.start.offers {
            offer
                .routed
                .get_or_insert(RoutedTokens { unrouted: offer.catalog_tokens, withheld: 0 });
            if mode == RouterMode::On {
                offer.catalog_tokens = 0;
            }
        }
        self
    }

    /// Adds a ranking of slots, each with the tokens that were sent for it.
    pub fn rank(
        &mut self,
        conversation: Option<u32>,
        chosen: &[(usize, Option<u64>)],
    ) -> &mut Self {
        let chosen = chosen.iter().map(|&(slot, tokens)| Chosen { slot, tokens }).collect();
        self.add(Access::of_ranking(self.start.time, Ranking { conversation, chosen }))
    }

    pub fn ask_for(&mut self, name: &str) -> &mut Self {
        self.add(Access { op: Op::Miss, name: Some(name.into()), ..Access::default() })
    }

    pub fn arm(&mut self, trial: &str, skill: &Offer, share: f64, is_treated: bool) -> &mut Self {
        let Offer { skill, origin, digest: usual, .. } = skill.clone();
        self.start.arms.push(Arm {
            trial: trial.into(),
            share,
            is_treated,
            skill,
            origin,
            digest: None,
            usual,
        });
        self
    }

    pub fn outcome(&mut self, key: &str, value: impl ToString) -> &mut Self {
        self.outcomes.push(Outcome::parse(&self.start.session, key, &value.to_string()).unwrap());
        self
    }
}

/// Journals the stories as their sessions would have, and drains them into the home's log in order.
pub fn enter(home: &Path, stories: impl IntoIterator<Item = Story>) -> Log {
    std::fs::create_dir_all(home).unwrap();
    let mut sessions = Vec::new();
    let mut outcomes = Vec::new();
    for story in stories {
        let mut journal = Journal::begin(home, &story.start).unwrap();
        for access in story.accesses {
            assert!(journal.append(&Record::Access(access)));
        }
        let time = Time(story.start.time.0 + (story.seconds * 1e6) as i64);
        let end = End { time, exit_code: Some(0), dropped: 0, restarts: 0, abnormal: false };
        journal.close(&Record::End(end));
        sessions.push(story.start.session);
        outcomes.extend(story.outcomes);
    }
    let mut log = Log::open(home).unwrap();
    for session in &sessions {
        log.journals().drain(session).unwrap();
    }
    log.outcomes().record(&outcomes).unwrap();
    log
}

/// Returns four months of a team, with something for each part of the report.
pub fn team() -> Vec<Story> {
    let skills = [
        ("go-errors", 0.55, 38),
        ("ledger-entry@1.4.2", 0.35, 61),
        ("release-notes", 0.12, 27),
        ("sql-review", 0.22, 84),
        ("brand-voice", 0.0, 142),
        ("commit-message", 0.94, 22),
        ("retry-budget", 0.45, 49),
    ];
    let mut dice = Dice(7);
    let story = |number: usize| {
        let days_ago = 110.0 * dice.roll().powf(1.4);
        let is_treated = dice.falls(0.5);
        let is_hard = dice.falls(0.4);
        let mut offers = skills.map(|(name, _, tokens)| Offer {
            catalog_tokens: tokens,
            body_tokens: 2400 - tokens * 11,
            ..offer(name)
        });
        if days_ago < 30.0 {
            offers[1] = Offer { catalog_tokens: 55, ..offer("ledger-entry@1.5.0") };
        }
        let mut story =
            Story::new(number, days_ago, offers[..6 + usize::from(is_treated)].to_vec());
        story
            .arm("retries-2", &offers[6], 50.0, is_treated)
            .label("squad", ["payments", "web", "data"][number % 3]);
        for (slot, (_, rate, _)) in skills.iter().enumerate().take(story.start.offers.len()) {
            if dice.falls(if is_hard && slot == 3 { 0.5 } else { *rate }) {
                story.load(slot);
                match slot {
                    1 => story.run(
                        1,
                        "scripts/check.sh",
                        dice.falls(if days_ago < 30.0 { 0.4 } else { 0.03 }).into(),
                    ),
                    _ if dice.falls(0.1 * slot as f64 + 0.2) => {
                        story.read(slot, "references/guide.md")
                    }
                    _ => &mut story,
                };
            }
        }
        if dice.falls(0.02) {
            story.ask_for(["schema-migration", "schema-migrations"][number % 2]);
        }
        story.outcome(
            "merged",
            dice.falls(0.72 + 0.15 * f64::from(is_treated) - 0.35 * f64::from(is_hard)),
        );
        story
    };
    (0..1500).map(story).collect()
}
