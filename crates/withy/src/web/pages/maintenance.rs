//! Disk use, and the dialogs of gc and doctor.

use bytesize::ByteSize;
use maud::{Markup, html};
use withy_jobs::{DoctorRequest, GcRequest, Result};
use withy_trees::Collected;

use super::widgets::{action, advice, bar, dialog_footer, empty, error, problem, prose};
use super::{Call, NoQuery};
use crate::term::convoy::repo_name;
use crate::term::{count, sanitize};

const SHADES: [&str; 4] = ["shade-1", "shade-2", "shade-3", "shade-4"];

pub(super) fn disk(call: &Call, _: NoQuery) -> Result<Markup> {
    let disk = call.service.disk_use()?;
    let (largest, rest) = disk.trees.split_at(disk.trees.len().min(SHADES.len()));
    let named = largest.iter().zip(SHADES).map(|(it, shade)| {
        (shade, format!("{} ({})", repo_name(it.repo.as_path()), count(it.trees, "tree")), it.bytes)
    });
    let others = [
        ("shade-5", "Other trees", rest.iter().map(|it| it.bytes).sum()),
        ("shade-6", "Spares", disk.spares),
        ("shade-7", "Snapshots", disk.snapshots),
        ("idle", "Logs and records", disk.records),
    ];
    let mut shares: Vec<_> =
        named.chain(others.map(|(shade, name, bytes)| (shade, name.into(), bytes))).collect();
    shares.retain(|(.., bytes)| *bytes > 0);
    Ok(html! {
        section.card.disk aria-label="Disk use" {
            p {
                strong { (ByteSize(shares.iter().map(|(.., bytes)| bytes).sum())) } " used by Withy"
                span.muted { (ByteSize(disk.free)) " of " (ByteSize(disk.total)) " free" }
            }
            (bar(shares.iter().map(|(shade, _, bytes)| (*shade, *bytes))))
            ul.legend { @for (shade, name, bytes) in &shares { li class=(shade) { (name) " " span.muted { (ByteSize(*bytes)) } } } }
        }
    })
}

pub(super) fn gc(call: &Call, _: NoQuery) -> Result<Markup> {
    let collection = call.service.gc(&GcRequest::default())?;
    let is_any_due = collection.ids().next().is_some();
    Ok(html! {
        h2 { "What gc would do" }
        ul.rows.picks {
            @for Collected { tree, has_landed, outcome, .. } in &collection.trees {
                li {
                    a href={ "/trees/" (tree.id) } { (tree.name) }
                    span.muted.grow {
                        @match outcome {
                            Ok(bytes) => { (if *has_landed { "landed" } else { "idle" }) ": removed, restorably, to free " (ByteSize(*bytes)) }
                            Err(why) => { "kept: " (prose(&why.message)) }
                        }
                    }
                }
            }
            @for snapshots in collection.expired.chunk_by(|(a, _), (b, _)| a.id == b.id) {
                @let (tree, _) = &snapshots[0];
                li {
                    a href={ "/trees/" (tree.id) "/snapshots" } { (tree.name) }
                    span.muted.grow { (count(snapshots.len(), "expired snapshot")) ": deleted for good" }
                }
            }
            @for kept in &collection.kept {
                li {
                    a href={ "/trees/" (kept.tree.id) } { (kept.tree.name) }
                    span.muted.grow {
                        "its snapshot (" (ByteSize(kept.bytes)) ") is kept: it has the only copy of " (sanitize(&kept.work)) ". "
                        (advice(&kept.how_to_give_up()))
                    }
                }
            }
        }
        @for failure in &collection.errors { (error(failure)) }
        @if !is_any_due { (empty("Nothing is due", html! { "It runs by itself every hour, and never takes a held tree or one that you made." })) }
        (dialog_footer(html! { @if is_any_due { (action("/gc", "Collect now").expecting(collection.ids()).done("Collected.").class("primary")) } }))
    })
}

pub(super) fn doctor(call: &Call, _: NoQuery) -> Result<Markup> {
    let can_repair = "Doctor can repair this".into();
    let diagnosis = call.service.doctor(&DoctorRequest::default())?;
    let repairable = diagnosis.findings.iter().filter(|finding| finding.repairable).count();
    Ok(html! {
        h2 { "What doctor finds" }
        dl.fields {
            @for program in &diagnosis.programs {
                dt { (program.name) } dd { @match &program.version { Some(version) => (sanitize(version)), None => span.muted { "not available" } } }
            }
            dt { "fence" } dd { (sanitize(&diagnosis.fence.message)) @if let Some(hint) = &diagnosis.fence.hint { p.muted { (prose(hint)) } } }
        }
        @for finding in &diagnosis.findings { (problem(&finding.message, if finding.repairable { Some(&can_repair) } else { finding.hint.as_ref() })) }
        @if diagnosis.findings.is_empty() { p.note.neutral { "The records, git and the disk agree, and every snapshot is intact." } }
        (dialog_footer(html! { @if repairable > 0 { (action("/doctor", &format!("Repair {}", count(repairable, "finding"))).expecting(diagnosis.fingerprints()).open("/parts/doctor").class("primary")) } }))
    })
}
