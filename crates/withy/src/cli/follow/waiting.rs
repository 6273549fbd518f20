//! Keeps the user informed during `withy wait`: says what the jobs are blocked on, and asks.

use std::collections::{BTreeMap, HashSet};

use withy_jobs::{Blocker, Result, Service, Update};
use withy_os::Cancel;
use withy_store::{Id, TreeRecord};

use super::MIN_REPORTED_WAIT;
use super::prompter::Prompter;
use crate::term::{self, Text, WARNING, blocker};

/// What has been said to, and asked of, the user so far.
pub(in crate::cli) struct Waiting<'a> {
    service: &'a Service,
    ids: Vec<Id>,
    prompter: Option<Prompter>,
    /// Until this ends, routine waits are not worth a line.
    grace_period: Cancel,
    /// The blockers that have been reported, while they last.
    reported: HashSet<(Id, String)>,
}

impl<'a> Waiting<'a> {
    pub(in crate::cli) fn new(service: &'a Service, trees: &[TreeRecord]) -> Self {
        Self {
            service,
            ids: trees.iter().map(|tree| tree.id.clone()).collect(),
            prompter: term::is_interactive().then(Prompter::default),
            grace_period: Cancel::default().within(MIN_REPORTED_WAIT),
            reported: HashSet::new(),
        }
    }

    pub(in crate::cli) fn update(&mut self, update: &Update) -> Result<()> {
        let service = self.service;
        if let Some(prompter) = &mut self.prompter
            && let Some(request) = prompter.next(service, &self.ids, update)?
        {
            // Nothing else is printed meanwhile, as it would break into the prompt.
            prompter.put(service, &request, &service.handle(&request.job));
        } else if !update.is_quiet() {
            self.new_blockers()?.eprint();
        }
        Ok(())
    }

    /// Describes the blockers that have not been reported yet.
    fn new_blockers(&mut self) -> Result<Text> {
        let mut blockers = self.service.blockers(&self.ids)?;
        let is_early = self.grace_period.check().is_ok();
        let reported = std::mem::take(&mut self.reported);
        let mut new = BTreeMap::<_, Vec<_>>::new();
        for id in &self.ids {
            for blocker in blockers.remove(id).unwrap_or_default() {
                let key = match &blocker {
                    _ if is_early && blocker::is_routine(&blocker) => continue,
                    // `wait` returns despite an open merge, and then prints it.
                    Blocker::Merge { .. } => continue,
                    Blocker::Approval { request, .. } | Blocker::Answer { request, .. } => {
                        request.to_string()
                    }
                    // Without the jobs ahead of it, which change all the time.
                    other => blocker::purpose(other),
                };
                let seen = (id.clone(), key);
                if !reported.contains(&seen) {
                    new.entry(seen.1.clone()).or_default().push((id, blocker));
                }
                self.reported.insert(seen);
            }
        }
        let mut text = Text::default();
        for alike in new.values() {
            let [(id, first), others @ ..] = &alike[..] else { continue };
            blocker::describe(&mut text, &self.service.handle(id), first);
            if !others.is_empty() {
                text.line(WARNING, format_args!("  and {} more like it", others.len()));
            }
        }
        Ok(text)
    }
}
