//! The form that launches a convoy.

use std::fmt::Display;
use std::time::Duration;

use maud::{Markup, html};
use serde::Deserialize;
use withy_jobs::{CheckCommand, Launch, Result, Work};
use withy_os::raw::Bytes;

use super::widgets::{api, input, prose, select, switch};
use super::{Call, Page, Section, library};
use crate::term::convoy::repo_name;

const MAX_RECENT_REPOS: u32 = 8;

#[derive(Deserialize)]
pub(super) struct Reuse {
    /// The convoy whose settings fill the form.
    from: Option<String>,
}

pub(super) fn page(call: &Call, Reuse { from }: Reuse) -> Result<Page> {
    let launch = match &from {
        Some(convoy) => call.service.settings_to_reuse(convoy)?,
        None => Launch::new(Work::Task(String::new())),
    };
    let body = html! {
        div.launch {
            form #launch method="post" action=(api("/plans")) data-open="/parts/plans/{id}" data-bases {
                h1 { "Launch" @if let Some(from) = &from { span.tag { "as " (from) } } }
                (work(call, &launch)?)
                (repository_fields(call, &launch)?)
                (agents(call, &launch)?)
                (run_settings(&launch))
                (advanced_settings(&launch))
                div.choices { button.primary { "Review and launch…" } }
            }
            (library::panel(call)?)
        }
    };
    Ok(Page { title: "Launch".into(), section: Section::Launch, body })
}

/// Returns the repository that the server was started in, and the most recently used ones.
pub(super) fn repositories(call: &Call) -> Result<Vec<String>> {
    let mut sources = call.service.recent_sources(MAX_RECENT_REPOS)?;
    sources.retain(|source| source.is_dir() && Some(source) != call.app.repository.as_ref());
    Ok(call
        .app
        .repository
        .iter()
        .chain(&sources)
        .map(|source| source.display().to_string())
        .collect())
}

pub(super) fn base_picker() -> Markup {
    html! {
        label.field { span { "Base" } input name="base" list="bases" placeholder="HEAD" autocomplete="off" spellcheck="false"; }
        datalist #bases data-keep {}
    }
}

fn work(call: &Call, launch: &Launch) -> Result<Markup> {
    let (task, command) = match &launch.work {
        Work::Task(task) => (task.as_str(), None),
        Work::Command { program, args } => {
            ("", Some(shell_line([program].into_iter().chain(args))))
        }
    };
    let templates = call.service.templates()?;
    Ok(html! {
        fieldset #work {
            legend { "What" }
            div.toolbar {
                div.segments.grow {
                    label { input type="radio" name="_kind" value="task" checked[command.is_none()]; "A task for agents" }
                    label { input #as-command type="radio" name="_kind" value="command" checked[command.is_some()]; "A command" }
                }
                @if !templates.is_empty() {
                    select.for-task #template aria-label="Fill in a template" {
                        option value="" { "Template…" }
                        @for template in &templates { option value=(template.text) { (template.name) } }
                    }
                }
            }
            // An HTML parser drops a textarea's first newline.
            div.for-task #task-field data-optional { textarea #task name="task" rows="6" aria-label="Task" placeholder="Describe the change, as you would to a colleague" autofocus { "\n" (task) } }
            div.for-command data-optional { input.mono name="command" value=[command] aria-label="Command" placeholder="cargo fmt --all" autocomplete="off" spellcheck="false"; }
            div.for-task #attachments data-optional {
                label.field { span { "Attachments" } input type="file" name="attach" multiple; }
                @for path in &launch.attach { label.switch { input type="checkbox" name="attach" value=(path) data-list checked; code { (path) } } }
            }
        }
    })
}

fn repository_fields(call: &Call, launch: &Launch) -> Result<Markup> {
    // Normalized like the known paths, so that none is offered twice.
    let plain = |repo: &Bytes| {
        withy_os::real_path(repo.as_path())
            .map_or(repo.to_string(), |path| path.display().to_string())
    };
    let chosen = launch.repos.iter().map(plain).collect::<Vec<_>>();
    let known = repositories(call)?;
    let offered = chosen.iter().chain(known.iter().filter(|repo| !chosen.contains(repo)));
    let is_chosen = |repo: &String| {
        chosen.contains(repo)
            || (chosen.is_empty() && call.app.repository.as_deref() == Some(repo.as_ref()))
    };
    Ok(html! {
        fieldset #where {
            legend { "Where" }
            div.options {
                @for group in call.service.groups()? {
                    label.option id={ "group:" (group.name) } {
                        input type="checkbox" name="groups" value=(group.name) data-list data-member=[group.repos.iter().find(|it| !it.missing).map(|it| it.path.display())];
                        span { strong { (group.name) } small { "group of " (group.repos.len()) } }
                    }
                }
                @for repo in offered {
                    label.option id={ "repo:" (repo) } title=(repo) {
                        input type="checkbox" name="repos" value=(repo) data-list checked[is_chosen(repo)];
                        span { strong { (repo_name(repo.as_ref())) } small { (repo) } }
                    }
                }
            }
            (lines("Other repositories, a path on each line", "repos", None::<&str>, "~/src/app"))
            div.segments {
                label { input type="radio" name="direct" value="false" data-json checked[!launch.direct]; "Isolated, in new trees" }
                label { input #direct type="radio" name="direct" value="true" data-json checked[launch.direct]; "Direct, in the checkout" }
            }
            div.grid.for-trees data-optional { (host_picker(call, launch)) (base_picker()) (switch("Start from my uncommitted changes", "carry", launch.placement.carry)) }
            p.muted.for-direct { "The agent edits your own checkout. That is saved first, so its work can be undone." }
        }
    })
}

fn host_picker(call: &Call, launch: &Launch) -> Markup {
    let hosts = call.service.hosts().into_iter().map(|host| (host, host));
    let options: Vec<_> = [("", "This one")].into_iter().chain(hosts).collect();
    html! { @if options.len() > 1 { (select("Machine", "host", &options, &launch.host)) } }
}

fn agents(call: &Call, launch: &Launch) -> Result<Markup> {
    let agents = call.service.agents()?;
    Ok(html! {
        fieldset.for-task #who data-optional {
            legend { "Who" }
            div.options.short {
                @for agent in &agents {
                    @let is_chosen = if launch.agents.is_empty() { agent.default } else { launch.agents.contains(&agent.name) };
                    label.option id={ "agent:" (agent.name) } title=[(!agent.installed).then_some(agent.hint)] {
                        input type="checkbox" name="agents" value=(agent.name) data-list checked[is_chosen && agent.installed] disabled[!agent.installed];
                        span { strong { (agent.name) } small { (if agent.installed { "installed" } else { "not installed" }) } }
                    }
                }
            }
            @if !agents.iter().any(|agent| agent.installed) {
                div.note {
                    p { "No agent is on this server’s PATH. Install one, or launch a command." }
                    @for agent in &agents { p { strong { (agent.name) } ": " (prose(agent.hint)) } }
                }
            }
            div.grid {
                (input("Model", "model", launch.model.as_ref(), "The agent’s own"))
                (select("Reviewer (Codex)", "reviewer", &[("", "As configured"), ("auto_review", "Automatic"), ("user", "You")], launch.reviewer))
                (number("Rounds to fix a failed check", "fix", Some(launch.fixes).filter(|&fixes| fixes > 0), 0, "0"))
            }
        }
    })
}

fn run_settings(launch: &Launch) -> Markup {
    let check = match &launch.check {
        Some(CheckCommand::Line(line)) => Some(line.clone()),
        Some(CheckCommand::Words(words)) => Some(shell_line(words)),
        _ => None,
    };
    let levels = [
        ("", "As configured"),
        ("read", "Read only"),
        ("write", "Write in its tree"),
        ("full", "Full"),
    ];
    html! {
        fieldset #how {
            legend { "How" }
            div.grid {
                (select("Access", "access", &levels, launch.access))
                (number("Attempts", "attempts", Some(launch.attempts), 1, "1"))
                (number("At most at once", "limit", launch.limit, 1, "As configured"))
            }
            (input("Check", "check", check, "A command that judges each result, such as make test"))
        }
    }
}

fn advanced_settings(launch: &Launch) -> Markup {
    let duration = |duration: Option<Duration>| duration.map(humantime::format_duration);
    let preset =
        if let Some(CheckCommand::Preset(name)) = &launch.check { Some(name) } else { None };
    html! {
        details #more-options {
            summary { "More settings" }
            div.grid {
                (input("Name", "name", None::<&str>, "Made from the task"))
                (input("Timeout of a turn", "timeout", duration(launch.timeout), "None"))
                (input("Check preset", "check_preset", preset, "None"))
                (input("Timeout of a check", "check_timeout", duration(launch.check_timeout), "30m"))
            }
            (lines("Allowed unasked, a rule on each line", "allow", &launch.allow, "shell:cargo test *"))
            (lines("Check out only these directories", "sparse", &launch.placement.sparse, "All"))
            (switch("Use no branch", "no_branch", launch.placement.detached))
            (switch("Skip the default check", "no_check", launch.no_check))
            (switch("Leave the changes uncommitted", "no_checkpoint", !launch.checkpoint))
            (switch("Skip `.withy/setup.sh`", "no_setup", launch.placement.no_setup))
            (switch("Lift the fence, so that it can write to your checkout and other trees", "no_fence", !launch.fence))
        }
    }
}

fn number(label: &str, name: &str, value: Option<u32>, min: u32, placeholder: &str) -> Markup {
    html! { label.field { span { (label) } input type="number" name=(name) value=[value] min=(min) placeholder=(placeholder); } }
}

/// Renders a field for a list, with one item per line.
pub(super) fn lines(
    label: &str,
    name: &str,
    items: impl IntoIterator<Item = impl Display>,
    placeholder: &str,
) -> Markup {
    html! {
        label.field {
            span { (label) }
            textarea.mono name=(name) rows="1" data-list placeholder=(placeholder) spellcheck="false" { @for item in items { (item) "\n" } }
        }
    }
}

fn shell_line<'a>(words: impl IntoIterator<Item = &'a Bytes>) -> String {
    let words: Vec<_> = words.into_iter().map(|word| String::from_utf8_lossy(word)).collect();
    shlex::try_join(words.iter().map(AsRef::as_ref)).unwrap_or_default()
}
