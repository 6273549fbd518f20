//! `withy config`.

use serde_json::json;

use crate::world::World;

const FILE: &str = "home/config.toml";
const COMMENTED: &str = "\
# Mine.
gc = { idle = '3d' }

[jobs]
# The fan is loud.
limit   = 2 # at most

# The end.
";

#[test]
fn a_change_keeps_all_else_in_the_file() {
    let world = World::new();
    world.write("user/dotfiles/withy.toml", COMMENTED);
    world.sh("chmod 640 ~/dotfiles/withy.toml; ln -sf ~/dotfiles/withy.toml ../home/config.toml
              withy config set jobs.limit 8
              withy config set jobs.agent claude
              withy config set gc.landed 2h
              withy config set agents.claude.model 4
              withy config set agents.claude.args -- --max-turns=50 'a \"b\"'
              withy config set setup.env HOME");
    insta::assert_snapshot!(world.read("user/dotfiles/withy.toml"), @r#"
    # Mine.
    gc = { idle = '3d' , landed = "2h" }

    [jobs]
    # The fan is loud.
    limit   = 8 # at most
    agent = "claude"

    # The end.

    [agents.claude]
    model = "4"
    args = ["--max-turns=50", 'a "b"']

    [setup]
    env = ["HOME"]
    "#);
    assert_eq!(world.sh("stat -c %a ~/dotfiles/*"), "640");
    assert_eq!(world.sh("withy config get agents.claude.args"), "--max-turns=50\na \"b\"");

    world.sh("for key in jobs.limit jobs.agent gc.landed setup; do withy config unset $key; done");
    let left = world.read(FILE);
    assert!(left.contains("[jobs]\n# The fan is loud.\n# at most\n\n# The end.\n"), "{left}");
    assert!(!left.contains("landed") && !left.contains("setup"), "{left}");
    world.withy("config unset jobs.limit").ok().says("was not in");

    world.write(FILE, format!("\u{feff}{}", COMMENTED.replace('\n', "\r\n")));
    let before = world.read(FILE);
    world.withy("config set jobs.limit 3").ok();
    assert_eq!(world.read(FILE), before.replace("= 2", "= 3"));
}

#[test]
fn each_value_names_its_origin() {
    let world = World::new();
    world.write(FILE, "[setup]\ntimeout = '5m'\n[checks.test]\ncommand = 'make'\ntimeout = '1h'");
    world.withy("config set --local setup.timeout 10m").ok();
    world.withy("config set --local checks.test.command true").ok();
    insta::assert_snapshot!(world.withy("config origin setup.timeout").normalized(), @r#"
    exit 0
    --- stdout
    setup.timeout = "10m"
    How long the setup script may run.
      origin     $WORLD/app/.withy/config.toml:2
      overrides  $WORLD/home/config.toml:2
      default    "2m"
    --- stderr
    "#);
    let timeout = world.withy("config get checks.test.timeout --json").ok().json();
    assert_eq!((&timeout["value"], &timeout["origin"]), (&json!("30m"), &json!(null)));
    assert_eq!(world.sh_in("user", "withy config get checks.test.timeout"), "1h");
    world.withy("config set setup.timeout 6m").ok().says("overrides it");
    world.withy("config").ok().says("jobs.limit").never_says("agents.codex");
    world.withy("config show agents.codex").ok().says("agents.codex.model");
    world.withy("config get jobs.agent").exits(1).says("the first on PATH");
    world.withy("config get jobs").exits(2).says("is a table");
    world.withy("config show jobs.limt").exits(2).says("`jobs.limit`");
}

#[test]
fn nothing_wrong_is_written_and_a_wrong_file_can_be_repaired() {
    let world = World::new();
    let before = world.read(FILE);
    for (args, problem) in [
        ("jobs.limt 2", "the nearest known key is `limit`"),
        ("jobs.limit 0", "nonzero"),
        ("jobs.limit many", "invalid type"),
        ("jobs.agent nobody", "`agent` is one of"),
        ("jobs 2", "cannot be given a value"),
        ("disk.reserve.more 2", "cannot be given a value"),
        ("'jobs limit' 2", "is not a key"),
        ("trees.root here", "must start with"),
        ("gc.idle soon", "was not set"),
        ("--local jobs.limit 2", "unknown key `jobs`"),
    ] {
        world.withy(&format!("config set {args}")).exits(2).says(problem);
    }
    world.job("job", "", "withy config set fence.required true").exits(1);
    world.withy("logs job").says("a job cannot change the configuration");
    assert_eq!(world.read(FILE), before);
    assert!(!world.path("app/.withy").exists());

    world.write(FILE, "[jobs]\nlimit = 0\nlimt = 2\n");
    world.withy("config set jobs.limit none").exits(2);
    world.withy("config set jobs.limit 2").ok().says("still wrong");
    world.withy("config unset jobs.limt").ok().never_says("still wrong");
    world.withy("ls").ok();
}

#[test]
fn changes_at_the_same_moment_all_count() {
    let world = World::new();
    world.sh("rm -r ../home; for n in 1 2 3 4 5 6; do withy config set checks.c$n.command x & done; wait");
    assert_eq!(world.withy("config show checks --json").ok().json().as_array().unwrap().len(), 6);
}

#[test]
fn a_table_that_is_a_value_is_shown_whole() {
    let world = World::new();
    world.configure("[hosts.big]\nssh = 'big'\n\n[hosts.big.repos]\n'~/src' = '/srv/git'");
    let settings = world.withy("config show hosts.big.repos --json").ok().json();
    assert_eq!(settings[0]["value"], json!({ "~/src": "/srv/git" }));
    assert_eq!(settings[0]["origin"]["line"], 5);
}
