//! An editor saves a file after Withy has compared it, and before Withy replaces or removes it.

use std::fs;

use super::CRASHED;
use crate::world::{Run, World, until};

/// Saves a file as editors do.
const SAVE: &str = r#"save() { echo "$2" > "$WORLD/saving"; mv "$WORLD/saving" "$1"; }"#;
/// How a change affects a file, the file, and the last point before that happens.
const CHANGES: [(&str, &str, &str); 3] = [
    ("echo new > README.md", "README.md", "swap.temporary"),
    ("echo new > added", "added", "swap.temporary"),
    ("rm README.md", "README.md", "swap.removing"),
];

impl World {
    /// Runs `command`, runs `script` in `directory` at `point`, and crashes at the point `crash`.
    fn with_save(
        &self,
        command: &str,
        [point, crash]: [&str; 2],
        directory: &str,
        script: &str,
    ) -> Run {
        let paused = self.path("paused");
        let mut command = self.withy_command(command);
        command
            .env("WITHY_PAUSE", format!("{point}:{}", paused.display()))
            .env("WITHY_CRASH", crash);
        let started = self.start_command(&mut command);
        until(&format!("it is at {point}"), || paused.exists());
        self.sh_in(directory, &format!("{SAVE}; {script}"));
        // It may come to that point again.
        until("it has ended", || {
            let _ = fs::remove_file(&paused);
            !started.process().is_alive()
        });
        started.finish()
    }

    #[track_caller]
    fn has_only_the_save(&self, directory: &str, file: &str) {
        assert_eq!(self.sh_in(directory, &format!("cat {file}; find . -name '.withy-*'")), "mine");
    }
}

#[test]
fn an_apply_keeps_it_and_is_refused() {
    for (change, file, point) in CHANGES {
        let world = World::new();
        world.tree("work", change);
        let run = world.with_save("apply work", [point, ""], "app", &format!("save {file} mine"));
        run.exits(3).says("changed meanwhile").says("Nothing was changed");
        world.has_only_the_save("app", file);
    }
}

#[test]
fn it_is_returned_after_a_kill() {
    let [edit, _, removal] = CHANGES;
    for ((change, file, point), crash) in
        [(edit, "swap.displaced"), (edit, "swap.returned"), (removal, "swap.displaced")]
    {
        let world = World::new();
        world.tree("work", change);
        let save = format!("save {file} mine");
        world.with_save("apply work", [point, crash], "app", &save).exits(CRASHED);
        world.withy("ls").ok().never_says("warning");
        world.has_only_the_save("app", file);
        world.withy("apply work --undo").exits(1).says("no apply to undo");
    }
}

#[test]
fn it_gets_a_name_of_its_own_if_a_newer_save_has_its_place() {
    let world = World::new();
    world.tree("work", "echo new > README.md");
    let points = ["swap.temporary", "swap.displaced"];
    world.with_save("apply work", points, "app", "save README.md first").exits(CRASHED);
    world.sh("echo second > README.md");
    world.withy("show work").ok().says("README.md.saved-");
    assert_eq!(world.sh("cat README.md README.md.saved-*"), "second\nfirst");
}

#[test]
fn an_undo_keeps_it_and_names_it() {
    let [edit, addition, _] = CHANGES;
    for ((change, file, _), point) in [(edit, "swap.temporary"), (addition, "swap.removing")] {
        for prepare in [
            format!("withy run --name work -- sh -c '{change}'; withy apply work"),
            format!("withy run --name work --direct -- sh -c '{change}'"),
        ] {
            let world = World::new();
            world.sh(&prepare);
            let save = format!("save {file} mine");
            let run = world.with_save("apply work --undo", [point, ""], "app", &save);
            assert!(run.ok().says("edited meanwhile").stderr.contains(file));
            world.has_only_the_save("app", file);
        }
    }
}

#[test]
fn a_sync_keeps_it_and_is_refused() {
    for (change, file, point) in CHANGES {
        let world = World::new();
        let tree = world.tree("work", "");
        let tree = tree.to_str().unwrap();
        world.sh(&format!("{change}; git add -A; git commit -qm later"));
        world.with_save("sync work", [point, ""], tree, &format!("save {file} mine")).exits(3);
        world.has_only_the_save(tree, file);
    }
}

#[test]
fn what_was_edited_after_it_arrived_is_named() {
    let both = "echo new | tee README.md > src/lib.txt";
    let edits = "echo mine | tee -a README.md >> src/lib.txt";
    for command in ["apply work", "sync work"] {
        let world = World::new();
        let (tree, mut directory) = (world.tree("work", ""), world.path("app"));
        if command == "apply work" {
            world.sh_in(tree, both);
        } else {
            world.sh(&format!("{both}; git commit -qam later"));
            directory = tree;
        }
        // The first file has arrived by then, and the second has not.
        let run =
            world.with_save(command, ["swap.displaced", ""], directory.to_str().unwrap(), edits);
        run.exits(1).says("  README.md").never_says("lib.txt").never_says("Nothing was changed");
        assert_eq!(world.sh_in(directory, "cat README.md; head -1 src/lib.txt"), "new\nmine\n1");
    }
}

#[test]
fn a_rewind_saves_it_with_the_rest_of_the_present() {
    let world = World::new();
    let tree = world.tree("work", "echo earlier > README.md");
    let earlier = world.withy("snapshot work").ok().stdout;
    let (rewind, directory) =
        (format!("restore work --snapshot {earlier}"), tree.to_str().unwrap());
    world.with_save(&rewind, ["restore.built", ""], directory, "save README.md mine").ok();
    assert_eq!(world.sh_in(&tree, "cat README.md"), "earlier");
    let present = world.withy("snapshots work --json").ok().json()[1]["id"].take();
    world.withy(&format!("restore work --snapshot {}", present.as_str().unwrap())).ok();
    world.has_only_the_save(directory, "README.md");
}

#[test]
fn a_rewind_keeps_what_reaches_the_displaced_directory_after_its_snapshot() {
    let world = World::new();
    let tree = world.tree("work", "echo earlier > README.md");
    let rewind = format!("restore work --snapshot {}", world.withy("snapshot work").ok().stdout);
    let (trees, save) = (tree.parent().unwrap().to_str().unwrap(), "save .trash-*/README.md mine");
    world.with_save(&rewind, ["restore.decided", ""], trees, save).ok();
    world.await_quiet();
    world.withy("gc --yes");
    assert_eq!(world.sh_in(trees, "cat .trash-*/README.md work/README.md"), "mine\nearlier");
    world.withy("doctor").exits(1).says(".trash-");
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_is_open_for_writing_is_not_replaced() {
    use std::io::Write;

    let change = "echo new > README.md";
    for (prepare, command) in [
        (format!("withy run --name work -- sh -c '{change}'"), "apply work"),
        (
            format!("withy run --name work -- sh -c '{change}'; withy apply work"),
            "apply work --undo",
        ),
        (format!("withy run --name work --direct -- sh -c '{change}'"), "apply work --undo"),
        (format!("withy new work; {change}; git commit -qam later"), "sync work"),
    ] {
        let world = World::new();
        world.sh(&prepare);
        let directory =
            if command == "sync work" { world.tree_path("work") } else { world.path("app") };
        let mut file = fs::File::options().append(true).open(directory.join("README.md")).unwrap();
        world.changes_nothing(command, 3).says("open for writing").says("  README.md");
        writeln!(file, "mine").unwrap();
        assert_eq!(world.sh_in(directory, "tail -1 README.md"), "mine");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn nor_is_one_that_is_opened_at_the_last_moment() {
    let world = World::with_gates();
    world.tree("work", "echo new > README.md");
    let writer = "exec 3>> README.md; (hold write; echo mine >&3) > /dev/null 2>&1 &";
    world.with_save("apply work", ["swap.temporary", ""], "app", writer).exits(3);
    world.open_gate("write");
    until("the write has arrived", || world.read("app/README.md").ends_with("mine\n"));
    assert_eq!(world.source_status(), " M README.md");
}
