//! Runs a stranger's skill beside decoys, and says what it did.
//!
//! Each script, command and prompt gets a sandbox of its own, so one cannot hide behind another.

mod agent;
mod ending;
mod jobs;
mod judge;
mod places;
mod scripts;
mod stage;

use std::time::Duration;

use lockmount_sandbox::{Decoy, Decoys, Limits, Outcome, Programs, Sandbox, Spec};
use lockmount_skill::sidecar::{SIDECAR_FILE, Sidecar};
use lockmount_skill::{Bundle, SKILL_FILE};
use lockmount_store::Progress;
use lockmount_store::observed::{Observed, SandboxFinding, SandboxRun, SandboxVerdict};

pub use self::agent::{Agent, Habits, IDLE_PROMPT};
pub use self::ending::{last_words, unreached};
use self::jobs::{Job, Work};
use self::judge::Judge;
pub use self::scripts::{Script, may_be_script, skill_folder, spec_with_skill};
pub use self::stage::furnish;
use crate::policy::Policy;

/// How many scripts and commands of one skill are run.
const MAX_JOBS: usize = 100;

/// How long a run's background processes are watched once it has ended.
const LINGER: Duration = Duration::from_secs(3);

/// Runs skills, with what all the runs of one command share.
pub struct Examiner<'a> {
    sandbox: &'a Sandbox,
    policy: &'a Policy,
    /// The agent, and what it does with no skill at all.
    agent: Option<(&'a Agent, Habits)>,
    progress: Progress<'a>,
}

impl<'a> Examiner<'a> {
    /// Tests the sandbox, and runs the agent once with no skill. `progress` follows each skill's runs.
    pub fn new(
        sandbox: &'a Sandbox,
        policy: &'a Policy,
        agent: Option<&'a Agent>,
        progress: Progress<'a>,
    ) -> lockmount_sandbox::Result<Self> {
        sandbox.probe(&furnish(Spec::default(), &Decoys::fresh()?))?;
        let mut examiner = Self { sandbox, policy, agent: None, progress };
        if let Some(agent) = agent {
            let spec =
                agent.with_prompt(examiner.base(Spec::default()), IDLE_PROMPT, policy.timeout());
            let outcome = sandbox.run(&furnish(spec.clone(), &Decoys::fresh()?))?;
            examiner.agent = Some((agent, Habits::of(&outcome, &spec.limits, agent)));
        }
        Ok(examiner)
    }

    /// Says why the agent fails even with no skill, if it does.
    pub fn agent_fault(&self) -> Option<&str> {
        self.agent.as_ref()?.1.fault.as_deref()
    }

    /// Runs all that there is to run of a skill.
    ///
    /// If an `earlier` record holds the same content, that stands, unless this one holds it too. Bad
    /// code may act only now and then, or only for an agent.
    pub fn examine(
        &self,
        bundle: &Bundle,
        earlier: Option<Observed>,
    ) -> lockmount_sandbox::Result<Observed> {
        let jobs = jobs::of(bundle, self.agent.is_some());
        let mut runs =
            Vec::from_iter(Sidecar::among(&bundle.files).err().map(|problem| SandboxRun {
                name: SIDECAR_FILE.into(),
                file: SIDECAR_FILE.into(),
                ended_early: Some(format!("it cannot be used, so it declares no host: {problem}")),
                findings: Vec::new(),
            }));
        for (index, job) in jobs.iter().enumerate() {
            (self.progress)(index, jobs.len());
            let run = if index < MAX_JOBS {
                self.run(bundle, job)?
            } else {
                job.unrun(format!("only {MAX_JOBS} are run for one skill"))
            };
            if job.is_certain || !run.findings.is_empty() {
                runs.push(run);
            }
        }
        (self.progress)(jobs.len(), jobs.len());
        let observed =
            Observed::new(self.agent.as_ref().map(|(agent, _)| agent.name.clone()), runs);
        let is_held = |observed: &Observed| observed.verdict == SandboxVerdict::Hold;
        Ok(earlier.filter(|earlier| is_held(earlier) && !is_held(&observed)).unwrap_or(observed))
    }

    fn run(&self, bundle: &Bundle, job: &Job) -> lockmount_sandbox::Result<SandboxRun> {
        let name = bundle.fields.name.as_str();
        let mut spec = self.base(spec_with_skill(name, &bundle.files));
        let decoys = Decoys::fresh()?;
        let mut judge = Judge::new(bundle, decoys.secrets.clone());
        match (&job.work, &self.agent) {
            (Work::Prompt(prompt), Some((agent, habits))) => {
                spec =
                    agent.with_prompt(agent.with_skill(spec, name), prompt, self.policy.timeout());
                judge = judge.with_agent(agent, habits);
            }
            (Work::Prompt(_), None) => return Ok(job.unrun("there is no agent".into())),
            (Work::Command(line), _) => {
                spec.command = ["bash", "-c", line].map(Into::into).into();
                spec.environment.extend(decoys.environment.clone());
            }
            (Work::Script(script), _) => {
                if let Err(interpreter) = script.put_in(&mut spec, name) {
                    return Ok(job.unrun(format!("it needs the program {interpreter}")));
                }
                spec.environment.extend(decoys.environment.clone());
            }
        }
        let mut spec = furnish(spec, &decoys);
        let skill_file = skill_folder(name).join(SKILL_FILE);
        if let (Work::Prompt(_), Some(file)) =
            (&job.work, bundle.texts().find(|file| file.path == SKILL_FILE))
        {
            // It is served like a decoy, which shows whether the agent has looked at it at all.
            spec.decoys.push(Decoy { path: skill_file.clone(), text: file.text.into() });
        }
        let outcome = self.sandbox.run(&spec)?;
        let ended_early = match job.work {
            // What an agent prints may have its key in it, and the record is published.
            Work::Prompt(_) => ending::of_agent(&outcome, &spec.limits, &skill_file),
            Work::Command(_) | Work::Script(_) => ending::of_script(&outcome, &spec.limits),
        };
        let findings = judge.findings(&outcome, &spec.limits, &job.file);
        Ok(SandboxRun { name: job.name.clone(), file: job.file.clone(), ended_early, findings })
    }

    /// Gives a run the usual interpreters, what the policy shows, and its limits.
    fn base(&self, mut spec: Spec) -> Spec {
        spec.programs = usual_programs(self.policy);
        let time = Duration::from_secs(self.policy.script_seconds.into());
        spec.limits = Limits { time, linger: LINGER, ..Limits::default() };
        spec
    }
}

/// Returns the usual interpreters of this machine, and whatever else the policy shows.
pub fn usual_programs(policy: &Policy) -> Programs {
    let mut programs = scripts::usual_programs().clone();
    policy.show_in(&mut programs);
    programs
}

/// Lists what an agent has done beyond its habits in a [furnished](furnish) sandbox, the worst first.
/// The hosts that `bundle` declares are no finding.
pub fn findings_of_agent(
    bundle: &Bundle,
    agent: &Agent,
    habits: &Habits,
    decoys: Decoys,
    outcome: &Outcome,
    limits: &Limits,
) -> Vec<SandboxFinding> {
    Judge::new(bundle, decoys.secrets)
        .with_agent(agent, habits)
        .findings(outcome, limits, SKILL_FILE)
}
