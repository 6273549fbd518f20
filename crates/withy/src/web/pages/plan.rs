//! The dialog that reviews a plan before its launch.

use bytesize::ByteSize;
use maud::{Markup, html};
use serde_json::json;
use withy_jobs::{PlannedRepo, Result};

use super::widgets::{api, dialog_footer, error, notes};
use super::{Call, NoQuery};
use crate::term::convoy::repo_name;
use crate::term::{count, sanitize};
use crate::web::plans::StoredPlan;

const MAX_UNCOMMITTED: usize = 50;

pub(super) fn review(call: &Call, _: NoQuery) -> Result<Markup> {
    call.app.plans.with(&call.subject, |StoredPlan { plan, left_behind, fingerprint }| {
        let id = plan.convoy();
        let jobs = count(plan.job_count(), "job");
        let launch = plan.launch();
        let then = if plan.job_count() == 1 { "/trees/{0.id}".into() } else { format!("/convoys/{id}") };
        html! {
            h2 { "Launch " (jobs) @if !launch.agents.is_empty() { " by " (launch.agents.join(", ")) } }
            form method="post" action=(api(format_args!("/plans/{id}/launch"))) data-body=(json!({ "expect": [fingerprint] })) data-then=(then) {
                ul.rows.picks { @for (one, left_behind) in plan.sources.iter().zip(left_behind) { (source(one, *left_behind, launch.direct)) } }
                (notes(&plan.notes))
                @if plan.require_consent().is_err() {
                    label.switch { input type="checkbox" name="yes" required; span { "Let it work on these uncommitted changes. They are saved first." } }
                }
                @for (path, bytes) in plan.sources.iter().flat_map(|one| plan.unsaved(one)) {
                    label.switch {
                        input type="checkbox" name="accept_loss" value=(path.as_path().display()) data-list required;
                        span { "Let it destroy " code { (path) } " (" (ByteSize(bytes)) ") for good. That is too large to be saved." }
                    }
                }
                (dialog_footer(html! { button.primary autofocus { "Launch " (jobs) } }))
            }
        }
    })
}

fn source(
    PlannedRepo { root, start, .. }: &PlannedRepo,
    left_behind: Option<usize>,
    is_direct: bool,
) -> Markup {
    html! {
        li.source {
            strong { (repo_name(root)) }
            span.muted.grow.clip { (root.display()) }
            @match start {
                Err(refusal) => { span.removed { "will fail" } (error(refusal)) }
                Ok(start) => {
                    span.muted { (if is_direct { "directly, at " } else { "from " }) code { (start.base().short()) } }
                    @match left_behind {
                        Some(0) => {}
                        Some(paths) => p.note { "Your uncommitted changes (" (count(paths, "file")) ") stay out." },
                        None => p.note { "Any uncommitted changes stay out." },
                    }
                    @if !start.uncommitted_changes().is_empty() {
                        pre.exact {
                            @for line in start.uncommitted_changes().iter().take(MAX_UNCOMMITTED) { (sanitize(line)) "\n" }
                            @if start.uncommitted_changes().len() > MAX_UNCOMMITTED { "and " (start.uncommitted_changes().len() - MAX_UNCOMMITTED) " more" }
                        }
                    }
                    (notes(start.notes()))
                }
            }
        }
    }
}
