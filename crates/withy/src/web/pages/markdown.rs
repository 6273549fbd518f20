//! Renders an agent's Markdown so that it can neither run nor load anything.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use crate::term::sanitize;

/// The level of all headings, below the page's own.
const HEADING: HeadingLevel = HeadingLevel::H2;

pub(super) fn markdown(text: &str) -> Markup {
    let text = sanitize(text);
    let mut links = Vec::new();
    let mut page = String::new();
    let make_safe = |event| {
        Some(match event {
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
            // An image becomes a link, and only a link to the web stays one.
            Event::Start(
                Tag::Link { link_type, dest_url, title, id }
                | Tag::Image { link_type, dest_url, title, id },
            ) => {
                let is_web =
                    ["https://", "http://"].iter().any(|scheme| dest_url.starts_with(scheme));
                links.push(is_web);
                is_web.then_some(Event::Start(Tag::Link { link_type, dest_url, title, id }))?
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                links.pop()?.then_some(Event::End(TagEnd::Link))?
            }
            Event::Start(Tag::Heading { .. }) => Event::Start(Tag::Heading {
                level: HEADING,
                id: None,
                classes: Vec::new(),
                attrs: Vec::new(),
            }),
            Event::End(TagEnd::Heading(_)) => Event::End(TagEnd::Heading(HEADING)),
            // Alignment would need a style attribute.
            Event::Start(Tag::Table(columns)) => {
                Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))
            }
            other => other,
        })
    };
    let events = Parser::new_ext(&text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    pulldown_cmark::html::push_html(&mut page, events.filter_map(make_safe));
    html! { div.markdown { (PreEscaped(page)) } }
}

#[cfg(test)]
mod tests {
    use super::markdown;

    #[test]
    fn it_formats_and_keeps_all_else_as_text() {
        let text = "# A\n**b** <img src=x> [c](javascript:alert(1)) ![d](https://e.example/\"f) <vb:x>\n\n<script>g</script>";
        insta::assert_snapshot!(markdown(text).0, @r#"
        <div class="markdown"><h2>A</h2>
        <p><strong>b</strong> &lt;img src=x&gt; c <a href="https://e.example/%22f">d</a> vb:x</p>
        <pre><code>&lt;script&gt;g&lt;/script&gt;</code></pre>
        </div>
        "#);
    }
}
