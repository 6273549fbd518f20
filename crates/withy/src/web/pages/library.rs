//! The panel of groups, templates and earlier convoys beside the launch form.

use maud::{Markup, html};
use serde_json::json;
use withy_jobs::{Group, Result, Template};

use super::launch::lines;
use super::widgets::{action, api, link};
use super::{Call, facts};

const MAX_RECENT_CONVOYS: u32 = 5;
const MAX_MEMBERS: usize = 100;

pub(super) fn panel(call: &Call) -> Result<Markup> {
    let service = &call.service;
    let groups = service.groups()?;
    let templates = service.templates()?;
    let earlier = service.recent_convoys(MAX_RECENT_CONVOYS)?;
    Ok(html! {
        div.library {
            @if !earlier.is_empty() {
                section #earlier {
                    h2 { "Reuse" }
                    @for id in &earlier { a.clip href=(link("/launch", [("from", id)])) { (facts::first_line(&service.task_of(id)?)) } }
                }
            }
            section #groups {
                h2 { "Groups" }
                @if groups.is_empty() { p.muted { "A group is a named set of repositories, for one task over all of them." } }
                @for one in &groups { (group(one)) }
                details #new-group { summary { "New group" } (add_to_group_form(None)) }
            }
            section #templates {
                h2 { "Templates" }
                @if templates.is_empty() { p.muted { "A template keeps a task that you give often." } }
                @for one in &templates { (template(one)) }
                details #new-template {
                    summary { "New template" }
                    form method="post" action=(api("/templates")) data-done="Saved." data-reset {
                        label.field { span { "Template name" } input name="name" required autocomplete="off"; }
                        label.field { span { "Text" } textarea name="text" rows="3" required {} }
                        button { "Save the template" }
                    }
                }
            }
        }
    })
}

fn group(Group { name, repos, .. }: &Group) -> Markup {
    let remove = format!("/groups/{name}/remove");
    html! {
        details id={ "members:" (name) } {
            summary { (name) span.count { (repos.len()) } }
            ul.members {
                @for member in repos.iter().take(MAX_MEMBERS) {
                    @let path = member.path.display().to_string();
                    li {
                        code.grow.clip title=(path) { (path) }
                        @if member.missing { span.removed { "missing" } }
                        (action(&remove, "Take out").with(json!({ "paths": [path] })).class("quiet"))
                    }
                }
                @if repos.len() > MAX_MEMBERS { li.muted { "and " (repos.len() - MAX_MEMBERS) " more" } }
            }
            (add_to_group_form(Some(name)))
            (action(&remove, "Delete the group").expecting(repos.iter().map(|member| member.path.to_string_lossy())).done("Deleted. No repository was touched.").class("quiet danger"))
        }
    }
}

fn add_to_group_form(group: Option<&str>) -> Markup {
    html! {
        form method="post" action=(api("/groups")) data-body=(json!({ "name": group })) data-reset {
            @if group.is_none() { label.field { span { "Group name" } input name="name" required autocomplete="off"; } }
            (lines("Repositories to add", "paths", None::<&str>, "~/src/app"))
            (lines("Or a directory to scan", "scan", None::<&str>, "~/src"))
            button { (if group.is_some() { "Add" } else { "Make the group" }) }
        }
    }
}

fn template(Template { name, text, .. }: &Template) -> Markup {
    html! {
        details id={ "template:" (name) } {
            summary { (name) }
            form method="post" action=(api("/templates")) data-body=(json!({ "name": name, "replace": true, "expect": [text] })) data-done="Saved." data-draft {
                textarea name="text" rows="4" required aria-label={ "Text of " (name) } { "\n" (text) }
                button { "Save" }
            }
            (action(format_args!("/templates/{name}/remove"), "Delete the template").expecting([text]).class("quiet danger"))
        }
    }
}
