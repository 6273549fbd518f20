//! Time alone takes no work: what cleanup has saved stays while it is the only copy.

use crate::world::World;

const ALL_DUE: &str = "[gc]\nidle = '0s'\n[snapshots]\nkeep = '0s'\n";

/// The trees that `gc` keeps a snapshot of, after it has taken all that it may.
fn kept(world: &World) -> Vec<String> {
    world.await_quiet();
    world.configure(ALL_DUE);
    let collection = world.withy("gc --yes --json").ok().json();
    let name = |kept: &serde_json::Value| kept["name"].as_str().unwrap().to_owned();
    let names: Vec<_> = collection["kept"].as_array().unwrap().iter().map(name).collect();
    let left = world.withy("snapshots --json").ok().json();
    assert_eq!(left.as_array().unwrap().iter().map(name).collect::<Vec<_>>(), names);
    names
}

#[test]
fn slow_each_kind_of_work_keeps_its_snapshot_and_comes_back() {
    let world = World::new();
    let by_hand = [
        ("untracked", "echo hand > hand"),
        ("edited", "echo hand > README.md"),
        ("deleted", "rm README.md"),
        ("undone", "rm new"),
        ("executable", "chmod +x README.md"),
        ("ignored", "echo hand > .env"),
        ("staged", "echo hand > staged; git add staged; rm staged"),
        ("reset", "echo hand > lost; git add lost; git commit -qm lost; git reset -q --hard @~"),
    ];
    for (name, script) in by_hand {
        world.job(name, "", &format!("echo {name} > new")).ok();
        world.sh_in_tree(name, script);
    }
    world.job("detached", "--no-branch", "echo detached > new").ok();
    let names = [
        "untracked",
        "edited",
        "deleted",
        "undone",
        "executable",
        "ignored",
        "staged",
        "reset",
        "detached",
    ];
    let before = names.map(|name| world.describe_tree(&world.tree_path(name)));
    assert_eq!(kept(&world), names);
    world.collect_garbage();
    assert_eq!(kept(&world), names);
    world.withy("gc").ok().says("the file hand").says("withy forget untracked --force");
    world.withy("snapshots edited").ok().says("kept");

    world.configure("");
    for (name, before) in names.iter().zip(&before) {
        world.withy(&format!("restore {name}")).ok();
        world.assert_unchanged_tree(&world.tree_path(name), before);
    }
    // What the user has had back and removes again expires like any `rm`.
    world.withy("rm --all").ok();
    assert!(kept(&world).is_empty());
}

#[test]
fn what_is_elsewhere_expires() {
    let world = World::new();
    world.sh("echo .env > .worktreeinclude; echo '*.txt eol=crlf' > .gitattributes
              mkdir in out; echo in > in/file; echo out > out/file
              git add .; git commit -qm include; echo first > .env");
    world.job("committed", "", r"printf 'agent\r\n' > new.txt; ln -s new.txt link").ok();
    world.job("narrow", "--sparse in", "true").ok();
    world.job("squashed", "", "echo squashed > squashed").ok();
    world.job("deleted", "", "echo deleted > deleted").ok();
    world.configure("[gc]\nidle = '0s'\n");
    world.withy("gc --yes").ok();
    world.sh("git merge -q --squash withy/squashed; git commit -qm squash; echo second > .env
              git branch -qD withy/squashed withy/deleted");
    world.collect_garbage();
    assert_eq!(kept(&world), ["deleted"]);
}

#[test]
fn only_force_gives_it_up() {
    let world = World::new();
    world.job("work", "--no-branch", "echo agent > new").ok();
    world.withy("forget work --force").exits(3).says("its tree still needs");
    world.withy("snapshots work").ok().says("turn");
    assert_eq!(kept(&world), ["work"]);
    world.withy("forget work").exits(3).says("--force");
    world.changes_nothing("forget work --force", 0);
    world.withy("gc --yes").ok();
    assert_eq!(world.sh("git for-each-ref refs/withy; find ../home/objects -type f"), "");
}

#[test]
fn a_held_or_missing_tree_keeps_its_snapshots() {
    let world = World::new();
    world.tree("held", "echo first > new; withy snapshot; withy hold; rm new");
    world.tree("missing", "withy snapshot; echo hand > new; withy snapshot; rm -r $PWD");
    world.configure(ALL_DUE);
    world.withy("gc --yes").ok().says("Deleted 1 expired").says("the file new");
    world.withy("restore missing --to ../out").ok();
    assert_eq!(world.read("out/new"), "hand\n");
    world.withy("release held").ok();
    world.withy("gc --yes").ok().says("Deleted 1 expired");
}

#[test]
fn what_a_direct_job_has_overwritten_stays_until_the_job_is_removed() {
    let world = World::new();
    world.sh("echo mine > README.md");
    world.job("harmless", "--direct --yes", "echo agent > new").ok();
    world.sh("echo mine too > README.md");
    world.job("careless", "--direct --yes", "git reset -q --hard").ok();
    world.await_quiet();
    world.configure(ALL_DUE);
    for _ in 0..2 {
        world.withy("gc --yes").ok().says("of careless").never_says("of harmless");
    }
    world.withy("apply careless --undo").ok();
    assert_eq!(world.sh("cat README.md; git reset -q --hard"), "mine too");
    world.withy("rm careless").ok();
    assert!(kept(&world).is_empty());
}

#[test]
fn slow_the_next_command_on_a_terminal_says_once_what_was_collected() {
    let world = World::new();
    world.job("work", "", "echo agent > new").ok();
    world.await_quiet();
    world.configure("[gc]\nidle = '0s'\n");
    world.make_due("gc");
    world.withy("ls").ok();
    world.await_quiet();
    world.withy("ls").ok().never_says("withy restore");
    world.on_terminal("withy ls").finish().ok().says("withy restore work");
    world.on_terminal("withy ls").finish().ok().never_says("withy restore");
}

#[test]
fn an_upload_stays_while_a_job_names_it() {
    let world = World::new();
    world.withy("ls").ok();
    for name in ["aaaaaaaa", "bbbbbbbb"] {
        world.write(format!("home/uploads/{name}/note"), "text");
    }
    let note = world.path("home/uploads/aaaaaaaa/note");
    world.job("work", "", &format!("cat {}", note.display())).ok();
    world.await_quiet();
    world.configure("[snapshots]\nkeep = '0s'\n");
    world.make_due("gc");
    world.withy("ls").ok();
    world.await_quiet();
    assert_eq!(world.sh("ls ../home/uploads"), "aaaaaaaa");
}

#[test]
fn doctor_hands_over_what_reached_the_old_directory_of_a_rewound_tree() {
    let world = World::new();
    let path = world.tree("work", "echo earlier > README.md");
    let rewind = format!("restore work --snapshot {}", world.withy("snapshot work").ok().stdout);
    let write = || drop(world.sh("cd ../home/trees/*/.trash-*; echo late > README.md"));
    world.interleave(&rewind, "restore.decided", write).finish().ok();
    world.await_quiet();
    world.withy("doctor").exits(1).says("README.md").never_says("--force");
    world.withy("doctor --yes").ok().says("lost+found");
    assert_eq!(world.sh("cat ../home/lost+found/work-*/README.md"), "late");
    assert_eq!(world.sh_in(path, "cat README.md"), "earlier");
    world.withy("doctor").ok();
}

#[test]
fn slow_edits_that_the_result_from_a_host_has_replaced_stay() {
    let (world, _model) = World::with_agents();
    let _host = world.host();
    world.tell("run --host big --agent claude --allow shell --name work", "SAY: one").ok();
    world.tell("send -d work", "ESCALATE: echo theirs > README.md; hold turn").ok();
    world.held_at("turn");
    world.sh_in_tree("work", "echo mine > README.md");
    world.open_gate("turn");
    world.withy("wait work").ok().says("conflict with these");
    world.await_no_host_sync();
    assert_eq!(kept(&world), ["work"]);
    let id = world.withy("snapshots work --json").ok().column("/id");
    world.withy("restore work").exits(1).says(&format!("--snapshot {id}"));
    world.configure("");
    let in_place = world.withy(&format!("restore work --snapshot {id}"));
    in_place.exits(3).says(&format!("--snapshot {id} --as NEW"));
    world.withy(&format!("restore work --snapshot {id} --as mine")).ok();
    assert_eq!(world.sh_in_tree("mine", "cat README.md"), "mine");
}
