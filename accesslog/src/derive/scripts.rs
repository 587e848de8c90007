//! Script runs, and the accesses that belong to them and not to the agent.

use std::collections::{HashMap, HashSet};

use crate::{Access, Op, Rules, Run};

pub(super) struct ScriptRun<'a> {
    pub open: &'a Access,
    pub exit: Option<&'a Access>,
}

#[derive(Default)]
pub(super) struct Scripts<'a> {
    pub runs: Vec<ScriptRun<'a>>,
    /// Opens of a script to run it, and whatever it or its children then did: its imports and
    /// data never reached the model.
    claimed: HashSet<usize>,
}

impl<'a> Scripts<'a> {
    pub fn find(accesses: &'a [Access], rules: &Rules) -> Self {
        let mut scripts = Self::default();
        // A process has several runs if one script `exec`s another.
        let mut running = HashMap::<u32, Vec<usize>>::new();
        let mut last_open = HashMap::<_, usize>::new();
        for (index, access) in accesses.iter().enumerate() {
            let caller = access.caller();
            if access.op == Op::Exit {
                for run in running.remove(&caller.pid).unwrap_or_default() {
                    scripts.runs[run].exit = Some(access);
                }
                continue;
            }
            let file = access.opened();
            let before = file.and_then(|file| last_open.insert(file, index));
            let before =
                before.filter(|&at| access.time.ms_since(accesses[at].time) <= rules.gap_ms);

            if file.is_some() && access.run.is_some() {
                scripts.claimed.insert(index);
                scripts.claimed.extend(before.filter(|&at| prepares(&accesses[at], access, rules)));
                // A subshell has its parent's command line, and so looks like its interpreter.
                let forks = caller.parents.iter().filter(|_| access.run == Some(Run::Interpreter));
                let mut own =
                    forks.chain([&caller.pid]).filter_map(|pid| running.get(pid)).flatten();
                if !own.any(|&run| scripts.runs[run].open.opened() == file) {
                    if access.caller.is_some() {
                        running.entry(caller.pid).or_default().push(scripts.runs.len());
                    }
                    scripts.runs.push(ScriptRun { open: access, exit: None });
                }
            } else {
                let mut lineage = std::iter::once(&caller.pid).chain(&caller.parents);
                // With no caller to go by, the open that follows an exec is the interpreter's.
                let follows_exec =
                    access.caller.is_none() && before.is_some_and(|at| accesses[at].run.is_some());
                if follows_exec || lineage.any(|pid| running.contains_key(pid)) {
                    scripts.claimed.insert(index);
                }
            }
        }
        scripts
    }

    pub fn of_the_agent(&self, accesses: &'a [Access]) -> impl Iterator<Item = &'a Access> {
        let indexed = accesses.iter().enumerate();
        indexed.filter(|(index, _)| !self.claimed.contains(index)).map(|(_, access)| access)
    }
}

/// Whether `read` was a launcher's look at the script that `run` starts.
fn prepares(read: &Access, run: &Access, rules: &Rules) -> bool {
    let reader = read.caller();
    rules.launchers.contains(&reader.program) && run.caller().is_or_descends_from(reader.pid)
}
