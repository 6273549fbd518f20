//! The overview of all jobs, with those that need attention first.

use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use serde_json::json;
use withy_jobs::{BoardSection, Result, Tally};
use withy_store::Id;

use super::widgets::{Paging, action, empty, link};
use super::{Call, Page, Section, facts};
use crate::term::count;

const NEWEST_CONVOYS: usize = 4;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Filter {
    #[serde(skip_serializing_if = "String::is_empty")]
    q: String,
    show: Option<BoardSection>,
    page: Option<usize>,
    /// The page of all open convoys, instead of the newest few.
    convoys: Option<usize>,
}

impl Filter {
    /// Returns a link to another section or page of the same search.
    fn link(&self, show: Option<BoardSection>, page: Option<usize>) -> String {
        link("/", Self { q: self.q.clone(), show, page, convoys: None })
    }
}

pub(super) fn page(call: &Call, filter: Filter) -> Result<Page> {
    let board = call.service.board(&filter.q)?;
    let jobs = |kind| board.sections.get(&kind).map_or(&[][..], Vec::as_slice);
    let total: usize = board.sections.values().map(Vec::len).sum();
    let sections =
        BoardSection::ALL.into_iter().filter(|&kind| filter.show.is_none_or(|only| only == kind));
    let sections: Vec<_> = sections.filter(|&kind| !jobs(kind).is_empty()).collect();
    let (urgent, others) =
        sections.split_at(sections.partition_point(|&it| it == BoardSection::Attention));
    let stranded = call.service.jobs_without_environment()?;

    let body = html! {
        h1.unseen { "Overview" }
        div.toolbar #filters {
            nav.chips aria-label="Filter" {
                a href=(filter.link(None, None)) aria-current=[filter.show.is_none().then_some("page")] { "All" span.count { (total) } }
                @for kind in BoardSection::ALL {
                    a href=(filter.link(Some(kind), None)) aria-current=[(filter.show == Some(kind)).then_some("page")] {
                        (title(kind)) span.count.urgent[kind == BoardSection::Attention && !jobs(kind).is_empty()] { (jobs(kind).len()) }
                    }
                }
            }
            (search(&filter.q, ("show", filter.show), "Search by task, name, repository, agent or status"))
        }
        @if !stranded.is_empty() {
            div.banner #stranded {
                p { (count(stranded.len(), "queued job")) " lost the environment to start with." }
                (action("/resume", "Resume with this server’s").with(json!({ "jobs": stranded })).done("Resumed."))
            }
        }
        @for &kind in urgent { (job_section(call, kind, jobs(kind), &filter)?) }
        @if filter.show.is_none() && !board.convoys.is_empty() { (convoys(call, &board.convoys, &filter)?) }
        @for &kind in others { (job_section(call, kind, jobs(kind), &filter)?) }
        @if sections.is_empty() { (empty_state(&filter)) }
    };
    Ok(Page { title: "Overview".into(), section: Section::Overview, body })
}

fn job_section(call: &Call, kind: BoardSection, jobs: &[Id], filter: &Filter) -> Result<Markup> {
    let paging = match filter.show {
        Some(_) => Paging { page: filter.page.unwrap_or(0), size: 100 },
        None => Paging { page: 0, size: if kind == BoardSection::Done { 10 } else { 25 } },
    };
    Ok(html! {
        section.board-section id={ "board-section-" (kind as u8) } {
            h2 { (title(kind)) }
            (facts::table(call, &call.entries(paging.of(jobs), false)?))
            @if filter.show.is_some() {
                (paging.links(jobs.len(), |page| filter.link(filter.show, Some(page))))
            } @else if jobs.len() > paging.size {
                p.paging { a href=(filter.link(Some(kind), None)) { "Show all " (jobs.len()) } }
            }
        }
    })
}

fn convoys(call: &Call, open: &[(Id, Tally)], filter: &Filter) -> Result<Markup> {
    let to =
        |page| link("/", Filter { q: filter.q.clone(), convoys: Some(page), ..Filter::default() });
    let paging = Paging {
        page: filter.convoys.unwrap_or(0),
        size: if filter.convoys.is_some() { 40 } else { NEWEST_CONVOYS },
    };
    Ok(html! {
        section.board-section #convoys {
            h2 { "Convoys" }
            div.convoys { @for (id, tally) in paging.of(open) { (convoy(call, id, tally)?) } }
            @if filter.convoys.is_some() { (paging.links(open.len(), to)) }
            @else if open.len() > paging.size { p.paging { a href=(to(0)) { "Show all " (open.len()) } } }
        }
    })
}

/// Renders the search form, which preserves the name and value of the page's other filter.
pub(super) fn search(
    words: &str,
    (name, value): (&str, Option<impl Serialize>),
    label: &str,
) -> Markup {
    html! {
        form.search role="search" {
            @if let Some(value) = json!(value).as_str() { input type="hidden" name=(name) value=(value); }
            input #search type="search" name="q" value=(words) placeholder=(label) aria-label=(label) autocomplete="off";
            kbd aria-hidden="true" { "/" }
        }
    }
}

fn title(kind: BoardSection) -> &'static str {
    match kind {
        BoardSection::Attention => "Needs attention",
        BoardSection::InProgress => "Under way",
        BoardSection::Review => "To review",
        BoardSection::Done => "Done",
    }
}

fn convoy(call: &Call, id: &Id, tally: &Tally) -> Result<Markup> {
    Ok(html! {
        a.card id={ "convoy-" (id) } href={ "/convoys/" (id) } {
            strong { (facts::first_line(&call.service.task_of(id)?)) }
            (facts::tally(tally))
        }
    })
}

fn empty_state(filter: &Filter) -> Markup {
    match filter.show {
        _ if !filter.q.is_empty() => empty(
            "No job matches",
            html! { "Try fewer words, or " a href="/" { "see all jobs" } "." },
        ),
        Some(_) => empty(
            "Nothing is here now",
            html! { a href="/" { "See all jobs" } " or " a href="/launch" { "launch one" } "." },
        ),
        None => empty(
            "No jobs yet",
            html! {
                p { "Give an agent a task. It works in a tree of its own, and your checkout stays as it is." }
                a.button.primary href="/launch" { "Launch a job" }
                p { "Or in a repository, run " code { "withy run \"Fix the failing test\"" } }
            },
        ),
    }
}
