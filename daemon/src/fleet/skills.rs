//! Keeps a home and its running sessions in step with a remote.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use lockmount_store::remote::{Index, Pulled, Scope};
use lockmount_store::{Error, Store};

use super::{Bucket, Patience, Url};
use crate::config::Config;
use crate::error::Refusal;
use crate::home::Home;
use crate::session::change::enforce;
use crate::terminal::{self, count, some_of};
use crate::{reserve, sets};

/// The one that is given, else the configured one, else the only one that the home has used.
pub fn chosen(home: &Home, given: Option<Url>) -> Result<Url> {
    if let Some(url) = given.or(home.config()?.remote) {
        return Ok(url);
    }
    match &home.registry()?.remotes()?[..] {
        [only] => only.url.parse().map_err(anyhow::Error::msg),
        [] => bail!(Refusal::new(
            "no remote is named",
            "give its URL, or put it under `remote` in config.yaml"
        )),
        all => bail!(Refusal::new(
            format!("this home has several remotes: {}", some_of(all.iter().map(|it| &it.url))),
            "give one's URL, or `lockmount pull --forget` the others"
        )),
    }
}

/// Pushes what was just decided to each of the home's remotes. Returns whether it reached them all.
/// With `is_local`, a home that only pulls is not expected to.
pub fn announce(home: &Home, scope: Scope, is_local: bool) -> Result<bool> {
    let known = home.registry()?.remotes()?;
    let mut remotes = Vec::from_iter(known.into_iter().map(|it| (it.url, Some(it.is_publisher))));
    match home.config().map(|config| config.remote) {
        Ok(Some(url)) if remotes.iter().all(|(known, _)| known != url.as_str()) => {
            remotes.push((url.to_string(), None))
        }
        Err(error) if remotes.is_empty() => {
            terminal::warn(format_args!("if this home has a remote, it is not told: {error:#}"))
        }
        _ => {}
    }
    let mut is_everywhere = true;
    for (url, is_publisher) in &remotes {
        let push = |scope| -> Result<_> {
            let bucket = Bucket::open(&url.parse().map_err(anyhow::Error::msg)?, Patience::Usual)?;
            Ok(home.store()?.push(&bucket, scope, &sets::vet, &|_, _| ())?)
        };
        let pushed = if is_local && *is_publisher == Some(false) {
            Err(Error::NotPublisher(url.clone()).into())
        } else {
            push(scope)
        };
        match pushed.as_ref().map_err(|error| (error, error.downcast_ref())) {
            Ok(pushed) => {
                terminal::note(format_args!("{url} has it, in index {}", pushed.serial));
                pushed.left_out.iter().for_each(terminal::warn);
                if let Some(Err(error)) = (scope == Scope::Decisions).then(|| push(Scope::Versions))
                {
                    terminal::warn(format_args!(
                        "earlier versions of this home's are still not pushed: {error:#}"
                    ));
                }
            }
            Err((_, Some(Error::NoIndex(_)))) if is_publisher.is_none() => {
                terminal::warn(format_args!(
                    "this is not pushed: {url} has no index until a publisher's `lockmount push`"
                ))
            }
            Err((error, Some(Error::NotPublisher(_)))) if is_local => {
                terminal::warn(format_args!("this holds on this host alone: {error}"))
            }
            Err((error, cause)) => {
                terminal::error(format_args!(
                    "NOT PUSHED, so no other host knows of this: {error:#}"
                ));
                terminal::hint(match cause {
                    Some(Error::NotPublisher(_)) => {
                        "it holds in this home; for the fleet, run this again in a publisher's"
                    }
                    _ => "it holds in this home; run `lockmount push` as soon as you can",
                });
                is_everywhere = false;
            }
        }
    }
    // An index may have brought another publisher's revocation.
    Ok((remotes.is_empty() || enforce(home)) && is_everywhere)
}

/// Why the home may be missing a revocation, if its settings say how old an index may be.
pub fn staleness(config: &Config, store: &Store) -> Result<Option<String>> {
    let Some(most) = config.max_index_age else { return Ok(None) };
    let mut remotes = store.remotes()?;
    remotes.retain(|it| config.remote.as_ref().is_none_or(|url| url.as_str() == it.url));
    let oldest = crate::age::rfc_3339(most.ago());
    Ok(match remotes.iter().min_by_key(|it| &it.signed) {
        None => Some("this home has `max_index_age`, and has pulled no index".into()),
        Some(it) => (it.signed < oldest).then(|| {
            format!(
                "the index of {} was signed at {}, which is past `max_index_age`",
                it.url, it.signed
            )
        }),
    })
}

/// Logs what a pull did. Returns whether it was whole.
pub fn report(pulled: &Pulled) -> bool {
    pulled.warnings.iter().for_each(terminal::warn);
    pulled.refused.iter().for_each(terminal::error);
    if !pulled.refused.is_empty() {
        terminal::hint(
            "the sets stay as they were until a publisher yanks it, or runs `lockmount push --repair --sign`",
        );
    }
    pulled.refused.is_empty()
}

pub fn in_words(pulled: &Pulled) -> String {
    let sets = if pulled.sets.is_empty() {
        String::new()
    } else {
        format!("; sets: {}", some_of(&pulled.sets))
    };
    format!(
        "{} with {} ({}){sets}",
        count(pulled.versions, "version"),
        count(pulled.files, "new file"),
        indicatif::HumanBytes(pulled.bytes)
    )
}

/// Says a failure when it begins or changes, and when it is over.
#[derive(Default)]
struct Trouble(Option<String>);

impl Trouble {
    fn note<T>(&mut self, result: Result<T>) -> Option<T> {
        let now = result.as_ref().err().map(|error| format!("{error:#}"));
        match (&self.0, &now) {
            (Some(_), None) => terminal::note("it is in order again"),
            (before, Some(error)) if *before != now => {
                terminal::warn(format_args!("{error}; sessions go on from the local store"))
            }
            _ => {}
        }
        self.0 = now;
        result.ok()
    }
}

/// Polls for ever. Downloads and sessions each have their own threads, so that neither a large
/// version nor a stuck session holds up the next revocation.
pub fn watch(home: &Home, url: &Url, interval: Duration) -> Result<()> {
    let (quick, patient) =
        (Bucket::open(url, Patience::Little)?, Bucket::open(url, Patience::Usual)?);
    let ((downloads, due), is_unenforced) = (mpsc::channel(), AtomicBool::new(false));
    let (mut last, mut reaching, mut age) = (None::<Index>, Trouble::default(), Trouble::default());
    terminal::say(format_args!("watching {}", terminal::escape(url)));
    thread::scope(|scope| {
        scope.spawn(move || download(home, &patient, &due));
        loop {
            let started = Instant::now();
            // Opened anew, so that a key can be added without a restart.
            let loan = reserve::lend(home.path());
            let pulled =
                home.store().and_then(|mut store| Ok(store.pull_index(&quick, last.as_ref())?));
            drop(loan);
            if let Some((index, decisions)) =
                reaching.note(pulled).filter(|(index, _)| last.as_ref() != Some(index))
            {
                terminal::say(format_args!(
                    "index {}: {}",
                    index.serial,
                    count(decisions, "new decision")
                ));
                is_unenforced.store(true, Ordering::SeqCst);
                downloads.send(index.clone())?;
                last = Some(index);
            }
            if is_unenforced.swap(false, Ordering::SeqCst) {
                scope.spawn(|| is_unenforced.fetch_or(!enforce(home), Ordering::SeqCst));
            }
            let stale = home.config().and_then(|config| staleness(&config, &*home.registry()?));
            age.note(stale.ok().flatten().map_or(Ok(()), |why| Err(anyhow::Error::msg(why))));
            thread::sleep(interval.saturating_sub(started.elapsed()));
        }
    })
}

fn download(home: &Home, from: &Bucket, due: &mpsc::Receiver<Index>) {
    const RETRY: Duration = Duration::from_secs(15);
    let (mut trouble, mut unfinished) = (Trouble::default(), None);
    loop {
        let next = match unfinished.take() {
            Some(index) => due.recv_timeout(RETRY).unwrap_or(index),
            None => match due.recv() {
                Ok(index) => index,
                Err(_) => return,
            },
        };
        let index = due.try_iter().last().unwrap_or(next);
        let pulled = home
            .store()
            .and_then(|mut store| Ok(store.pull_versions(from, &index, false, &|_, _| ())?))
            .and_then(|pulled| {
                if pulled.versions + pulled.sets.len() > 0 {
                    terminal::say(terminal::escape(format_args!("pulled {}", in_words(&pulled))));
                }
                pulled.warnings.iter().for_each(terminal::warn);
                if pulled.refused.is_empty() { Ok(()) } else { bail!(some_of(&pulled.refused)) }
            });
        unfinished = trouble.note(pulled).is_none().then_some(index);
    }
}
