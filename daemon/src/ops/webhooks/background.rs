//! The deliverer: a detached process that sends to one endpoint, and stays for the retries.
//!
//! Any number may be started. Only one at a time sends, and only one waits for a retry, so the others
//! end at once. Whoever gives up a duty looks for work again afterwards. A message that was queued
//! by a process which found the duty taken is therefore never left behind.

use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use lockmount_sandbox::sys;
use lockmount_skill::clock;
use lockmount_store::outbox::{Duty, Outbox};

use super::deliver::send;
use super::gather::{gather, is_full};
use super::schedule::next_due;
use super::{Webhooks, open_outbox};
use crate::error::{Result, ResultExt};
use crate::home::webhooks::Endpoint;
use crate::home::{Context, Home, env};
use crate::session::this_program;

/// The hidden command of a deliverer, which is followed by the home and the endpoint's name.
pub const COMMAND: &str = "__deliver";

/// How soon a waiting deliverer notices that the settings or the outbox have changed.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

static IS_ENABLED: AtomicBool = AtomicBool::new(false);

/// The deliverers that this process has started. One that runs for days must reap them.
static STARTED: Mutex<Vec<Child>> = Mutex::new(Vec::new());

/// Says that this program answers to [`COMMAND`]. In any other, [`wake`] does nothing, and the
/// program calls [`super::deliver`] itself.
pub fn enable() {
    IS_ENABLED.store(true, Ordering::Relaxed);
}

/// Starts a deliverer for each endpoint that needs one. It uses no network, and waits for no
/// deliverer. A failure is only a warning, since the next command finds the same work.
pub fn wake(cx: &Context) {
    if !IS_ENABLED.load(Ordering::Relaxed) {
        return;
    }
    // `subscribe` has warned if the outbox cannot be opened.
    let Ok(Some(Webhooks { endpoints, outbox })) = Webhooks::open(&cx.home) else { return };
    for endpoint in &endpoints {
        if let Err(error) = wake_one(&cx.home, &outbox, endpoint) {
            cx.notices.warn(error.context(format_args!("events wait for `{}`", endpoint.name)));
        }
    }
}

fn wake_one(home: &Home, outbox: &Outbox, endpoint: &Endpoint) -> Result<()> {
    let queue = outbox.queue(&endpoint.name);
    let subscription = queue.subscription()?;
    if subscription.is_gone {
        return Ok(());
    }
    let latest = home.open_store(Vec::new())?.position()?;
    let has_news = subscription.position.is_behind(latest) && !is_full(queue)?;
    let needs_deliverer = match next_due(queue)? {
        _ if has_news => true,
        Some(due) if due <= clock::now() => true,
        Some(_) => outbox.try_take(&endpoint.name, Duty::Waiting)?.is_some(),
        None => false,
    };
    if !needs_deliverer {
        return Ok(());
    }
    match endpoint.secrets() {
        Ok(_) => start(home, endpoint),
        // Once the news is in the outbox, later commands do not repeat the warning.
        Err(error) if has_news => {
            gather(home, outbox, endpoint)?;
            if queue.counts()?.waiting > 0 { Err(error) } else { Ok(()) }
        }
        Err(_) => Ok(()),
    }
}

fn start(home: &Home, endpoint: &Endpoint) -> Result<()> {
    let secrets = env::secrets().iter().filter(|(name, _)| name.starts_with(env::WEBHOOK_PREFIX));
    let mut command = this_program();
    command.arg(COMMAND).arg(home.path()).arg(&endpoint.name).envs(secrets).current_dir("/");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    sys::detach_child(&mut command);
    let mut started = STARTED.lock().unwrap_or_else(PoisonError::into_inner);
    started.retain_mut(|child| matches!(child.try_wait(), Ok(None)));
    started.push(command.spawn().context("cannot start a process")?);
    Ok(())
}

/// Is the deliverer of the endpoint `name`. It returns when that has nothing to wait for, is no
/// longer configured, or has another deliverer.
pub fn run(home: &Home, name: &str) -> Result<()> {
    // Whoever reads a pipe that the command was given must not wait for this process.
    drop(sys::take_all_inherited());
    let _ = nix::sys::prctl::set_name(c"lockmount-hooks");
    let mut waiting = None;
    let mut should_gather = true;
    // The settings are read each time, so that a mended URL or secret takes effect.
    while let Some(endpoint) = home.webhooks()?.into_iter().find(|endpoint| endpoint.name == name) {
        let outbox = open_outbox(home)?;
        let queue = outbox.queue(name);
        if std::mem::take(&mut should_gather) {
            gather(home, &outbox, &endpoint)?;
        }
        let mut pause = POLL_INTERVAL;
        match next_due(queue)?.map(|due| due - clock::now()) {
            None if waiting.take().is_some() => continue,
            None => break,
            Some(left @ 1..) => pause = pause.min(Duration::from_micros(left.cast_unsigned())),
            Some(_) => {
                if let Some(_sending) = outbox.try_take(name, Duty::Sending)? {
                    send(home, &outbox, &endpoint, false)?;
                    // If messages have failed for good, a full queue has room again.
                    should_gather = true;
                    continue;
                }
            }
        }
        if waiting.is_none() {
            let Some(duty) = outbox.try_take(name, Duty::Waiting)? else { break };
            waiting = Some(duty);
        }
        drop(outbox);
        thread::sleep(pause);
    }
    Ok(())
}
