//! Renders what a removal saves and drops, and how long the tree can be restored.

use bytesize::ByteSize;
use jiff::Timestamp;
use withy_jobs::PushedRef;

use withy_trees::{Dropped, DroppedKind, Links, Preview};

use super::summary::local_time;
use super::{ACCENT, DIM, PLAIN, Text, WARNING, count};

pub(crate) fn preview(text: &mut Text, preview: &Preview, [saves, drops, frees]: [&str; 3]) {
    let saved = count(preview.saved_files, "changed file");
    row(
        text,
        saves,
        format_args!(
            "{saved} ({}), with the index, HEAD and history",
            ByteSize(preview.saved_bytes)
        ),
    );
    preview.kept.iter().for_each(|kept| row(text, saves, kept));
    dropped(text, drops, &preview.dropped);
    row(text, frees, ByteSize(preview.freed_bytes));
    links(text, &preview.links);
}

pub(crate) fn dropped(text: &mut Text, label: &str, dropped: &[Dropped]) {
    for Dropped { path, bytes, kind, .. } in dropped {
        let kind = match kind {
            DroppedKind::Cache => "a cache",
            DroppedKind::Ignored => "ignored",
            _ => "a socket or device",
        };
        row(text, label, format_args!("{path} ({kind}, {})", ByteSize(*bytes)));
    }
}

pub(crate) fn links(text: &mut Text, links: &Links) {
    for link in &links.leaving {
        text.labelled(WARNING, "link out of the tree", link);
    }
    for problem in &links.unscanned {
        text.labelled(WARNING, "the search for links is incomplete", problem);
    }
}

pub(crate) fn publication(text: &mut Text, label: &str, publication: &[PushedRef]) {
    for PushedRef { name, commit, .. } in publication {
        row(
            text,
            label,
            format_args!(
                "{} to {} on origin",
                commit.short(),
                name.trim_start_matches("refs/heads/")
            ),
        );
    }
}

pub(crate) fn restorable(text: &mut Text, handle: &str, until: Timestamp) {
    text.put(PLAIN, format_args!("Restorable until {}, with ", local_time(until)))
        .line(ACCENT, format_args!("withy restore {handle}"));
}

fn row(text: &mut Text, label: &str, value: impl std::fmt::Display) {
    text.put(DIM, format_args!("  {label:11}")).line(PLAIN, value);
}
