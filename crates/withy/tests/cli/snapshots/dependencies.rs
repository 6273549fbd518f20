//! Edits in a directory of dependencies are work, and the rest of it is a cache.

use serde_json::Value;

use crate::world::{World, on_a_small_disk};

const INSTALL: &str = "mkdir -p node_modules/lib node_modules/other
    echo original | tee node_modules/lib/index.js node_modules/lib/old.js node_modules/other/index.js";
const EDIT: &str = "cd node_modules/lib; touch -r index.js $WORLD/time; printf O 1<> index.js
    touch -r $WORLD/time index.js; echo new > new.js; rm old.js";
const SHOW: &str = "cd node_modules; grep -r . | LC_ALL=C sort";
const ORIGINAL: &str = "lib/index.js:original\nlib/old.js:original\nother/index.js:original";
const EDITED: &str = "lib/index.js:Original\nlib/new.js:new\nother/index.js:original";

fn project() -> World {
    let world = World::new();
    world.sh("echo '{}' > package.json; touch requirements.txt
        printf 'node_modules\\n.venv\\n' >> .gitignore; git add .; git commit -qm project");
    world
}

fn with_copies() -> World {
    let world = project();
    world.sh(&format!("{INSTALL}; echo node_modules > .worktreeinclude"));
    world
}

/// Its script refuses to find half an install.
fn with_script() -> World {
    let world = project();
    let script =
        format!("#!/bin/sh -e\ntest ! -e ../../../../broken\nmkdir node_modules\n{INSTALL}\n");
    world.program("app/.withy/setup.sh", &script);
    world.withy("trust").ok();
    world
}

#[track_caller]
fn preview(world: &World, name: &str) -> Value {
    world.withy(&format!("rm {name} --dry-run --json")).ok().json()[0]["removal"].clone()
}

#[track_caller]
fn edits_come_back(world: &World) {
    let path = world.tree("work", "mkdir node_modules/.cache; touch node_modules/.cache/output");
    assert_eq!(preview(world, "work")["saved_files"], 0);
    world.sh_in(&path, EDIT);
    // The second time, the edits must not pass for a part of the install.
    for _ in 0..2 {
        assert_eq!(preview(world, "work")["saved_files"], 2);
        world.remove_and_collect("rm", "work");
        world.withy("restore work").ok().never_says("warning");
        assert_eq!(world.sh_in(&path, SHOW), EDITED);
    }
    world.withy("restore work --as fork").ok();
    assert_eq!(world.sh_in_tree("fork", SHOW), EDITED);
}

#[test]
fn edits_of_a_copy_come_back() {
    edits_come_back(&with_copies());
}

#[test]
fn edits_of_a_copy_come_back_on_tmpfs() {
    on_a_small_disk(|| edits_come_back(&with_copies()));
}

#[test]
fn slow_edits_of_what_the_script_installed_come_back_even_if_it_fails() {
    let world = with_script();
    edits_come_back(&world);
    world.sh("withy rm work; touch ../broken");
    world.withy("restore work").exits(1);
    assert_eq!(world.sh_in_tree("work", SHOW), "lib/index.js:Original\nlib/new.js:new");
}

#[test]
fn files_that_are_linked_from_a_store_stay_a_cache_when_others_link_them() {
    let world = project();
    // No hard link crosses the fence, so the store is in the tree.
    world.program(
        "app/.withy/setup.sh",
        "#!/bin/sh\nmkdir node_modules; cd node_modules; echo stored > store; ln store stored\n",
    );
    world.sh("withy trust; ln $(withy new one)/node_modules/store ../other");
    assert_eq!(preview(&world, "one")["saved_files"], 0);
}

#[test]
fn gc_and_close_save_them() {
    let world = with_copies();
    world.sh("git init -q --bare ../origin; git remote add origin ../origin");
    world.tree("closed", EDIT);
    world.job("collected", "", EDIT).ok();
    world.await_quiet();
    world.configure("[gc]\nidle = \"0s\"\n[close]\nenabled = true\n");
    world.sh("withy close closed --yes; withy gc --yes");
    world.configure("");
    for name in ["closed", "collected"] {
        assert_ne!(world.entry(name)["tree"], "ready");
        world.withy(&format!("restore {name}")).ok();
        assert_eq!(world.sh_in_tree(name, SHOW), EDITED);
    }
}

#[test]
fn slow_a_rewind_takes_edits_back_and_brings_them_again() {
    for world in [with_copies(), with_script()] {
        let path = world.tree("work", "");
        let before = world.sh("withy snapshot work");
        world.sh_in(&path, EDIT);
        let rewound = world.withy(&format!("restore work --snapshot {before}")).ok();
        assert_eq!(world.sh_in(&path, SHOW), ORIGINAL);
        world.collect_garbage();
        world.assert_no_leftovers();
        world.sh(rewound.stderr.split('`').nth(1).unwrap());
        assert_eq!(world.sh_in(&path, SHOW), EDITED);
    }
}

#[test]
fn slow_a_restore_that_is_killed_while_it_installs_keeps_the_edits() {
    let world = with_copies();
    let path = world.tree("work", EDIT);
    for point in 0.. {
        world.withy("rm work").ok();
        world.await_quiet();
        let run =
            world.run(world.withy_command("restore work").env("WITHY_CRASH", point.to_string()));
        if world.entry("work")["tree"] != "ready" {
            world.withy("restore work").ok();
        }
        assert_eq!(world.read(path.join("node_modules/lib/index.js")), "Original\n");
        if run.code == Some(0) {
            break;
        }
        // So that there is something to copy in the next round.
        world.sh_in(&path, "mkdir -p node_modules/.cache");
    }
}

#[test]
fn slow_what_npm_installed_in_the_tree_is_dropped_only_while_it_is_untouched() {
    let world = project();
    world.sh_in("", r#"for name in a b; do mkdir $name; echo original > $name/index.js
        echo "{\"name\": \"$name\", \"version\": \"1.0.0\"}" > $name/package.json; tar czf $name.tgz $name
    done"#);
    let install = |name| format!("npm install --offline --no-audit --no-fund $WORLD/{name}.tgz");
    world.job("job", "", &install("a")).ok();
    assert_eq!(preview(&world, "job")["dropped"][0]["path"], "node_modules");
    assert_eq!(preview(&world, "job")["saved_files"], 2, "package.json, and its lock");

    let fix = "sed -i s/original/fixed/ node_modules/a/index.js";
    world.sh_in_tree("job", &format!("{fix}; {}", install("b")));
    let path = world.tree_path("job");
    let before = world.describe_tree(&path);
    for _ in 0..2 {
        world.remove_and_collect("rm", "job");
        world.withy("restore job").ok().never_says("without");
        world.assert_unchanged_tree(&path, &before);
    }
}

#[test]
fn a_virtualenv_of_the_tree_is_saved_whole_or_over_the_budget_by_its_records() {
    let world = project();
    let path = world.tree(
        "work",
        r#"python3 -m venv --without-pip .venv; cd .venv/lib/*/site-packages; mkdir big big-1.dist-info
        head -c 200K /dev/urandom > big/data; echo 'print("original")' > big/__init__.py
        for file in big/*; do python3 -c 'import base64, hashlib, sys; data = open(sys.argv[1], "rb").read()
digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
print(f"{sys.argv[1]},sha256={digest},{len(data)}")' $file; done > big-1.dist-info/RECORD
        sed -i s/original/fixed/ big/__init__.py"#,
    );
    world.sh("withy snapshot work; withy restore work --as fork");
    let own = ". .venv/bin/activate; test $VIRTUAL_ENV = $PWD/.venv; python -Bc 'import big'; ls .venv/lib/*/*/big";
    assert_eq!(
        world.sh_in_tree("fork", &format!("export LC_ALL=C; {own}")),
        "fixed\n__init__.py\ndata"
    );

    world.configure("[snapshots]\nignored-budget = \"100KiB\"\n");
    world.remove_and_collect("rm", "work");
    world.withy("restore work").ok().says(".venv (a cache, 200.");
    assert_eq!(world.sh_in(&path, own), "fixed\n__init__.py");
}

#[test]
fn what_is_of_unknown_origin_and_over_the_budget_is_given_up_only_on_request() {
    let world = project();
    world.configure("[snapshots]\nignored-budget = \"4KiB\"\n");
    world.tree("work", "mkdir node_modules; seq 800 > node_modules/mine; seq 900 > .env");
    world.withy("rm work").exits(3).says("node_modules/mine");
    world.withy("rm work --force").ok().says("node_modules (ignored").never_says(".env (ignored");
}

#[test]
fn a_part_of_a_copy_that_did_not_fit_is_copied_again() {
    let world = World::new();
    world.configure("[snapshots]\nignored-budget = \"4KiB\"\n");
    world.sh("mkdir data.log; seq 9999 > data.log/big; touch data.log/small; echo data.log > .worktreeinclude");
    let path = world.tree("work", "echo mine > data.log/small");
    world.remove_and_collect("rm --force", "work");
    world.withy("restore work").ok().never_says("warning");
    assert_eq!(world.sh_in(&path, "tail -qn1 data.log/*"), "9999\nmine");
}

#[test]
fn the_undo_of_a_direct_job_brings_back_the_dependencies_of_the_source() {
    let world = project();
    world.sh(&format!("{INSTALL}; {EDIT}"));
    world.job("here", "--direct --yes", "rm -r node_modules/lib; echo x > node_modules/new").ok();
    world.withy("apply here --undo").ok();
    assert_eq!(world.sh(SHOW), EDITED);
}
