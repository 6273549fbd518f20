//! Measures Withy beside plain git, in one run. See `docs/performance.md`.
//!
//! Arguments choose among the parts and the file systems below; without any, all are taken.

#![allow(clippy::disallowed_methods, clippy::panic, clippy::print_stdout, clippy::unwrap_used)]

mod bench;
mod completion;
mod convoy;
mod corpus;
mod creation;
mod dashboard;
mod job;
mod land;
mod list;
mod provision;
mod queue;
mod scale;
mod snapshot;
mod volume;

use std::path::Path;

use corpus::Corpus;
use volume::Volume;

const PARTS: [(&str, fn()); 11] = [
    ("job", job::latency),
    ("isolation", job::isolation::overhead),
    ("refs", job::isolation::many_refs),
    ("flood", job::flood),
    ("convoy", convoy::run),
    ("land", land::run),
    ("queue", queue::run),
    ("dashboard", dashboard::run),
    ("ls", list::run),
    ("scale", scale::run),
    ("completion", completion::run),
];
/// A benchmark that runs on each file system. It takes a directory on it and its name.
type PartOnVolume = fn(&Path, &str);
const PARTS_ON_VOLUMES: [(&str, PartOnVolume); 4] = [
    ("snapshot", snapshot::run),
    ("provision", provision::run),
    ("medium", |place, name| creation::run(place, name, Corpus::Medium)),
    ("linux", |place, name| creation::run(place, name, Corpus::Linux)),
];
const FILE_SYSTEMS: [&str; 3] = ["ext4", "xfs", "btrfs"];

fn main() {
    let words = std::env::args().skip(1).filter(|arg| !arg.starts_with('-'));
    let (file_systems, parts): (Vec<_>, Vec<_>) =
        words.partition(|word| FILE_SYSTEMS.contains(&word.as_str()));
    let is_chosen =
        |chosen: &[String], name: &str| chosen.is_empty() || chosen.iter().any(|word| word == name);

    PARTS.iter().filter(|(name, _)| is_chosen(&parts, name)).for_each(|(_, part)| part());
    for (_, part) in PARTS_ON_VOLUMES.iter().filter(|(name, _)| is_chosen(&parts, name)) {
        for name in FILE_SYSTEMS.into_iter().filter(|name| is_chosen(&file_systems, name)) {
            match Volume::mount(name) {
                Some(volume) => part(&volume.path, name),
                None if name == "ext4" => {
                    part(Path::new(bench::SCRATCH_DIR), "the disk of the build")
                }
                None => println!("No {name} image can be mounted here."),
            }
        }
    }
}
