//! Finds the verdicts that the home's trusted indexes have for what is being imported.

use std::cell::RefCell;

use lockmount_intake::import::{CheckId, Verdict, Vouched, Voucher};
use lockmount_skill::Digest;

use super::format::Report;
use super::reader::PublicIndex;
use crate::error::{Error, Result};
use crate::home::Context;
use crate::home::indexes::IndexAddress;
use crate::ops::import::Import;

/// The trusted indexes of one import.
pub(in crate::ops) struct Vouchers<'a> {
    cx: &'a Context,
    /// The indexes that are not opened yet. An import that checks nothing asks no server.
    unopened: RefCell<Vec<IndexAddress>>,
    opened: RefCell<Vec<PublicIndex>>,
    /// Whether a person has asked to see the skills run, which no index's pass stands in for.
    wants_run: bool,
}

impl<'a> Vouchers<'a> {
    /// Takes the indexes of `config.yaml`, and the request's own, which may be a mirror of one.
    pub fn new(cx: &'a Context, request: &Import) -> Result<Self> {
        let configured = cx.home.config()?.indexes.into_iter().map(|index| index.address);
        let mut unopened = Vec::new();
        for address in request.index.clone().into_iter().chain(configured) {
            if !unopened.contains(&address) {
                unopened.push(address);
            }
        }
        let has_agent = request.agent.agent(cx)?.is_some();
        let wants_run = request.sandbox || has_agent;
        Ok(Self { cx, unopened: unopened.into(), opened: RefCell::default(), wants_run })
    }

    /// Returns the fresh verdicts of one index on `digest`: of one that holds it, or else the latest.
    ///
    /// An index that cannot be used gets one warning, and the home's own checks decide.
    pub fn vouch(&self, digest: &Digest) -> Option<Vouched> {
        let warn =
            |error: &Error| self.cx.notices.warn(format_args!("{error}; nothing of it is reused"));
        let mut opened = self.opened.borrow_mut();
        for address in self.unopened.take() {
            let index = PublicIndex::open(self.cx, &address).inspect_err(warn).ok().flatten();
            opened.extend(index.filter(|index| index.is_trusted));
        }
        let mut found = Vec::new();
        opened.retain(|index| {
            let Ok(entry) = index.entry_of(digest).inspect_err(warn) else { return false };
            let report = entry.map(|entry| entry.report).filter(Report::is_fresh);
            found.extend(report.map(|report| self.vouched(index, report)));
            true
        });
        found.into_iter().max_by_key(|Vouched { verdicts, voucher }| {
            (verdicts.iter().any(|(_, verdict)| *verdict == Verdict::Hold), voucher.checked)
        })
    }

    fn vouched(&self, index: &PublicIndex, report: Report) -> Vouched {
        let mut verdicts: Vec<_> =
            report.verdicts.into_iter().map(|one| (one.check, one.verdict)).collect();
        if self.wants_run {
            verdicts.retain(|one| *one != (CheckId::Sandbox, Verdict::Pass));
        }
        let key = index.key.id().to_owned();
        let voucher = Voucher { index: index.address.to_string(), key, checked: report.checked };
        Vouched { voucher, verdicts }
    }
}
