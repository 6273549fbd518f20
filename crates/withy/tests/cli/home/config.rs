//! The home, the database, `config.toml`, and text files as editors save them.

use std::fs;

use crate::world::World;

/// `text` as different editors save it.
fn spellings(text: &str) -> [String; 4] {
    let windows = text.replace('\n', "\r\n");
    [text.into(), text.trim_end().into(), format!("\u{feff}{windows}"), windows]
}

/// A world whose agents quit at once, which is enough to see what they were asked.
fn with_idle_agents() -> World {
    let world = World::with_gates();
    world.program("bin/codex", "#!/bin/sh\n");
    world.program("bin/claude", "#!/bin/sh\n");
    world
}

#[test]
fn the_home_is_private_whatever_the_umask() {
    let world = World::new();
    world.sh("umask 0; rm -r ../home; mkdir ../home; withy run -- true");
    assert_eq!(world.sh("stat -c %a ../home ../home/withy.db ../home/data/*/"), "700\n600\n700");
    assert_eq!(world.sh("find ../home/data -maxdepth 1 -perm /077"), "");
}

#[test]
fn without_withy_home_state_and_config_are_in_the_platform_directories() {
    let mut world = World::new();
    world.environment.retain(|(name, _)| name != "WITHY_HOME");
    world.withy("new one").ok().says("/user/.local/share/withy/trees/");
    world.write("user/.config/withy/config.toml", "[trees]\nroot = '~/elsewhere'\n");
    world.withy("new two").ok().says("/user/elsewhere/");
    assert_eq!(world.states("one"), "ready unchanged");
}

#[test]
fn a_directory_with_other_files_is_not_taken_for_a_home() {
    let world = World::new();
    world.write("home/notes.txt", "mine");
    world.withy("ls").exits(2).says("holds other files");
    assert_eq!(world.sh("ls ../home"), "config.toml\nnotes.txt");
}

#[test]
fn a_newer_database_is_refused_and_untouched() {
    let world = World::new();
    world.tree("one", "");
    let path = world.path("home/withy.db");
    let database = rusqlite::Connection::open(&path).unwrap();
    let mode: String = database.pragma_query_value(None, "journal_mode", |row| row.get(0)).unwrap();
    assert_eq!(mode, "wal");
    database.pragma_update(None, "user_version", 999).unwrap();
    drop(database);

    let before = fs::read(&path).unwrap();
    for args in ["ls", "new two", "run -- true"] {
        world.withy(args).exits(3).says("newer").says("upgrade Withy");
    }
    assert_eq!(fs::read(&path).unwrap(), before);
}

#[test]
fn a_damaged_database_is_named_and_untouched() {
    let world = World::new();
    world.withy("ls").ok();
    let rubbish = "not a database\n".repeat(100);
    world.write("home/withy.db", &rubbish);
    world.withy("ls").exits(1).says("withy.db");
    assert_eq!(world.read("home/withy.db"), rubbish);
}

#[test]
fn a_mistake_in_the_config_names_its_file_and_line() {
    let world = World::new();
    for text in spellings("# mine\n[trees]\nrot = '/x'\n") {
        world.write("home/config.toml", text);
        let run = world.withy("ls").exits(2).says("config.toml, line 3: unknown key `rot`");
        run.says("the nearest known key is `root`");
    }
    for text in ["[jobs]\nagent = 'nobody'", "[trees]\nroot = 'relative'", "\n[trees", "\njobs = 1"]
    {
        world.write("home/config.toml", text);
        world.withy("ls").exits(2).says("config.toml, line 2");
    }
}

#[test]
fn trees_never_go_inside_the_source() {
    let world = World::new();
    let root = world.path("app/trees");
    world.write("home/config.toml", format!("[trees]\nroot = '{}'", root.display()));
    world.changes_nothing("new", 2).says("inside the source");
}

#[test]
fn the_default_agent_is_the_configured_one_or_else_the_first_on_path() {
    let world = with_idle_agents();
    let agent = || world.withy("run --json task").json()[0]["job"]["agent"].clone();
    assert_eq!(agent(), "codex");
    for text in spellings("[jobs]\nagent = \"claude\"\n") {
        world.write("home/config.toml", text);
        assert_eq!(agent(), "claude");
    }
}

#[test]
fn a_task_reads_the_same_from_any_editor_and_from_standard_input() {
    let world = with_idle_agents();
    for text in spellings("Fix the größe\nin two lines\n") {
        world.write("task", text);
        let piped = world.run(
            world.withy_command("run --json -").stdin(fs::File::open(world.path("task")).unwrap()),
        );
        for run in [piped, world.withy("run --json --task-file ../task")] {
            let entry = &run.json()[0];
            let task = entry["job"]["task"].as_str().unwrap();
            assert_eq!(task.trim_end(), "Fix the größe\nin two lines");
            assert!(entry["name"].as_str().unwrap().starts_with("fix-größe"));
        }
    }
}

#[test]
fn a_task_that_is_no_text_or_endless_is_refused() {
    let world = with_idle_agents();
    world.write("task", b"caf\xe9");
    world.withy("run --task-file ../task").exits(2).says("is not UTF-8 text");
    world.withy("run --task-file /dev/zero").exits(2).says("it is a device");
    let mut endless = world.command("bash");
    world.run(endless.args(["-c", "withy run --task-file <(yes)"])).exits(2).says("is larger than");
}
