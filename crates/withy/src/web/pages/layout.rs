//! The layout that surrounds every page.

use maud::{DOCTYPE, Markup, html};

use super::widgets::dialog_button;

pub(super) struct Page {
    pub(super) title: String,
    pub(super) section: Section,
    pub(super) body: Markup,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Section {
    Overview,
    Approvals,
    Trees,
    Launch,
}

impl Page {
    /// Renders the whole page. `waiting` is the number of open approvals.
    pub(super) fn render(&self, waiting: usize) -> Markup {
        let current = |section| (self.section == section).then_some("page");
        let count = if waiting > 0 { format!("({waiting}) ") } else { String::new() };
        let body = html! {
            a.skip href="#main" { "Skip to the content" }
            header #top {
                a.brand href="/" { img src="/assets/icon.svg" alt="" width="22" height="22"; span { "Withy" } }
                nav aria-label="Sections" {
                    a href="/" aria-current=[current(Section::Overview)] { "Overview" }
                    a href="/approvals" aria-current=[current(Section::Approvals)] {
                        "Approvals" @if waiting > 0 { span.count.urgent { (waiting) } }
                    }
                    a href="/trees" aria-current=[current(Section::Trees)] { "Trees" }
                }
                span #link role="status" data-keep {}
                a.button.primary href="/launch" aria-current=[current(Section::Launch)] { "Launch" }
                details.menu #settings {
                    summary.button.quiet aria-label="Settings and more" { "⋯" }
                    div {
                        button #theme type="button" data-keep { "Theme" }
                        button #notify type="button" data-keep { "Notifications" }
                        (dialog_button("/parts/keys", "Keyboard shortcuts", ""))
                        (dialog_button("/parts/quit", "Quit…", ""))
                    }
                }
            }
            main #main tabindex="-1" { (self.body) }
            dialog #dialog aria-label="Dialog" data-keep {}
            section #notices aria-label="Notices" aria-live="polite" data-keep {}
        };
        document(&format!("{count}{}", self.title), &body)
    }
}

/// Renders a page without navigation.
pub(super) fn bare(title: &str, body: &Markup) -> Markup {
    document(title, &html! { main { (body) p.narrow { a href="/" { "Go to the overview" } } } })
}

pub(super) fn document(title: &str, body: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Withy" }
                link rel="icon" href="/assets/icon.svg";
                @for sheet in ["base", "pages", "diff"] { link rel="stylesheet" href={ "/assets/" (sheet) ".css" }; }
                script src="/assets/theme.js" {}
                script type="module" src="/assets/main.js" {}
            }
            body { (body) }
        }
    }
}
