//! Snapshots outlive their repository, and put nothing into it that a push could publish.

use crate::world::World;

/// Commits, an abandoned one, and content that is only staged, only on disk, or ignored.
const WORK: &str = "echo lost > lost; git add lost; git commit -qm lost; git reset -q --hard @~
    echo committed > committed; git add committed; git commit -qm work
    echo staged > README.md; git add README.md; echo edited > README.md; echo secret > .env";
const CHECK_WORK: &str = "git show HEAD:committed :README.md HEAD@{2}:lost; cat README.md .env";
const ALL_WORK: &str = "committed\nstaged\nlost\nedited\nsecret";

fn with_origin() -> World {
    let world = World::new();
    world.sh(
        "git init -q --bare ../origin; git remote add origin ../origin; git push -q origin main",
    );
    world
}

fn clone_again(world: &World, directory: &str) {
    world.await_quiet();
    world.sh_in("", &format!("rm -rf app; git clone -q origin {directory}; mkdir -p app"));
}

fn stored_bytes(world: &World) -> u64 {
    world.await_quiet();
    world.sh("cat ../home/objects/* | wc -c").parse().unwrap()
}

/// Asserts that no ref leads to `text`, or to a commit of Withy's own.
#[track_caller]
fn assert_unreachable(world: &World, text: &str) {
    let all = "git rev-list --all --objects --no-object-names | git cat-file --batch";
    let found = world.sh(&format!("{all} | grep -a -e '{text}' -e 'Kept by Withy' || true"));
    assert_eq!(found, "");
}

#[test]
fn slow_a_new_clone_at_the_same_path_gets_all_back() {
    let world = with_origin();
    world.sh("git switch -qc topic; echo topic > topic; git add .; git commit -qm topic
              git push -q origin topic; git commit -q --allow-empty -m unpushed");
    let path = world.tree("work", WORK);
    world.tree("other", "git commit -q --allow-empty -m other");
    let before = world.describe_tree(&path);
    world.withy("rm work other").ok();
    world.sh("git -C ../origin branch -qD topic; git -C ../origin gc -q --prune=now");
    clone_again(&world, "app");
    world.withy("restore work").ok();
    world.assert_unchanged_tree(&path, &before);
    assert_eq!(world.sh_in(&path, CHECK_WORK), ALL_WORK);
    world.await_quiet();
    world.sh("git fsck --no-dangling; withy doctor");
}

#[test]
fn slow_a_clone_at_another_path_is_found_and_a_stranger_is_not() {
    let world = with_origin();
    let path = world.tree("work", WORK);
    world.tree("live", &format!("{WORK}; withy snapshot"));
    world.withy("rm work").ok();
    clone_again(&world, "again");
    world.sh_in("", "git init -q stranger; git -C stranger commit -q --allow-empty -m other");
    let restore = |directory: &str, args: &str| {
        world
            .run(world.withy_command(&format!("restore {args}")).current_dir(world.path(directory)))
    };
    restore("stranger", "work").exits(3).says("is gone").says("--to DIR");
    restore("again", "work").ok().says("again");
    assert_eq!(world.sh_in(&path, CHECK_WORK), ALL_WORK);
    assert_eq!(world.sh_in("again", "git log -1 --format=%s withy/work"), "work");
    let fork = restore("again", "live --as fork").ok().stdout;
    assert_eq!(world.sh_in(fork.trim_end(), "git show :README.md; cat .env"), "staged\nsecret");
}

#[test]
fn a_directory_gets_all_that_the_home_holds() {
    let world = with_origin();
    world.tree("work", WORK);
    world.withy("rm work").ok();
    world.withy("restore work --to src").exits(3).says("not empty");
    world.withy("restore work --to ../whole").ok().never_says("warning");
    assert_eq!(world.sh_in("whole", CHECK_WORK), ALL_WORK);
    assert_eq!(world.sh_in("whole", "git fsck --no-dangling; git status -s"), "MM README.md");

    world.await_quiet();
    world.sh("rm -rf .git ../origin");
    world.withy("restore work --to ../rest").ok().says("src/lib.txt");
    assert_eq!(
        world.sh_in("rest", "git show :README.md HEAD:committed; cat .env"),
        "staged\ncommitted\nsecret"
    );
    assert_eq!(world.sh_in("rest", "git log --format=%s; ls"), "work\nREADME.md\ncommitted\nsrc");
}

#[test]
fn the_api_writes_to_a_directory_too() {
    let world = World::new();
    world.tree("work", &format!("{WORK}; withy snapshot"));
    let to = world.path("out");
    let exported = world.dashboard().post("/trees/work/export", serde_json::json!({ "to": to }));
    assert_eq!(exported["missing"], serde_json::json!([]));
    assert_eq!(world.sh_in(&to, CHECK_WORK), ALL_WORK);
}

#[test]
fn a_directory_gets_its_own_submodules_in_any_format() {
    let world = World::empty();
    // Before 2.45, git has no reftable and ignores this.
    world.sh("export GIT_DEFAULT_HASH=sha256 GIT_DEFAULT_REF_FORMAT=reftable
              git init -q ../inner; git -C ../inner commit -q --allow-empty -m inner
              git init -q; git submodule -q add ../inner; git commit -qm base");
    let work = "git -C inner commit -q --allow-empty -m more; git switch -q --detach
                git commit -qam detached";
    world.tree("work", work);
    world.withy("rm work").ok();
    world.await_quiet();
    world.sh("rm -rf .git ../inner");
    world.withy("restore work --to ../out").ok();
    let logs = "git status -s; git log --format=%s; git -C inner log --format=%s";
    assert_eq!(world.sh_in("out", logs), "detached\nbase\nmore\ninner");
}

#[test]
fn slow_without_a_remote_the_home_has_the_history_once() {
    // The second is too large to wait for.
    for size in [1 << 20, 9 << 20] {
        let world = World::new();
        world.sh(&format!("head -c {size} /dev/urandom > big; git add big; git commit -qm big"));
        world.tree("first", "withy snapshot");
        let once = stored_bytes(&world);
        assert!(once > size);
        world.sh("git commit -q --allow-empty -m later");
        world.tree("work", WORK);
        world.withy("rm first work").ok();
        assert!(stored_bytes(&world) < once + size / 2);

        world.sh("rm -rf .git");
        world.withy("restore work --to ../out").ok().never_says("warning");
        assert_eq!(world.sh_in("out", CHECK_WORK), ALL_WORK);
        let log = "git fsck --no-dangling; cmp big ../app/big; git log --format=%s";
        assert_eq!(world.sh_in("out", log), "work\nlater\nbig\nbase");
    }
}

#[test]
fn what_a_remote_has_is_not_stored_and_the_rest_only_once() {
    let world = with_origin();
    let add = |name| format!("head -c 1M /dev/urandom > {name}; git add .; git commit -qm {name}");
    world.sh(&format!("{}; git push -q origin main; {}", add("pushed"), add("unpushed")));
    world.tree("one", &format!("{}; git rm -q own; git commit -qm gone", add("own")));
    world.sh_in_tree("one", "withy snapshot; git commit -q --allow-empty -m more; withy snapshot");
    world.sh("git commit -q --allow-empty -m later");
    world.tree("two", "echo new > new; git add new; git write-tree; withy snapshot");
    assert_eq!(stored_bytes(&world) >> 20, 2);
}

#[test]
fn lfs_content_that_was_never_uploaded_comes_back() {
    let world = with_origin();
    world.sh("git config --global lfs.storage elsewhere
              git lfs install --skip-repo; git lfs track '*.bin'; git add .; git commit -qm lfs
              git push -q origin main; echo unpushed > a.bin; git add .; git commit -qm a");
    let work = "git rm -q a.bin; echo own > b.bin; git add .; git commit -qm b; echo more > b.bin";
    let path = world.tree("work", work);
    world.withy("rm work").ok();
    clone_again(&world, "app");
    world.withy("restore work").ok();
    let show = "for name in @~:a.bin @:b.bin; do git cat-file --filters $name; done";
    assert_eq!(world.sh_in(&path, show), "unpushed\nown");
}

#[test]
fn no_ref_leads_to_what_the_user_has_not_committed() {
    let world = with_origin();
    world.sh("echo private 1 > README.md; git stash -q; echo private 2 > README.md; git stash -q
              echo private 3 > README.md; git add .; echo private 4 > README.md");
    let during = "cd $WITHY_SOURCE_TREE_PATH
        git rev-list --glob=refs/withy --objects --no-object-names | git cat-file --batch
        git branch side";
    world.job("watched", "--no-fence", during).ok().says("side is new").never_says("private");
    world.job("direct", "--direct --yes", "git reset -q --hard").ok();
    world.tree("work", "echo private 5 > new; git add new; withy snapshot; git reset -q");
    world.sh("git stash clear");
    world.collect_garbage();
    assert_unreachable(&world, "private");

    world.withy("diff direct").ok().says("-private 4");
    world.collect_garbage();
    world.withy("apply direct --undo").ok();
    assert_eq!(world.sh("git show :README.md; cat README.md"), "private 3\nprivate 4");
    let fork = world.withy("restore work --as fork").ok().stdout;
    assert_eq!(world.sh_in(fork.trim_end(), "git show :new"), "private 5");
    let stash = "cd ../home/data/*/before-*; git -C $OLDPWD bundle unbundle $PWD/uncommitted.bundle
        git -C $OLDPWD show $(awk '/stash@.1/ {print $1}' refs):README.md";
    assert_eq!(world.sh(stash), "private 1");
}

#[test]
fn slow_the_refs_of_earlier_versions_are_converted() {
    let world = with_origin();
    let path = world.tree("work", WORK);
    let before = world.describe_tree(&path);
    let ids = "git rev-parse HEAD HEAD@{2} :README.md | xargs";
    let objects = world.sh_in(&path, ids);
    world.withy("discard work").ok();
    world.await_quiet();
    let id = world.entry("work")["id"].as_str().unwrap().to_owned();
    let snapshot =
        world.sh("git for-each-ref --format='%(refname)' refs/withy/snapshots | cut -d/ -f4");
    let file = format!("home/data/{id}/snapshots/{snapshot}.json");
    let mut fields: serde_json::Map<_, _> = serde_json::from_str(&world.read(&file)).unwrap();
    fields.retain(|name, _| name != "backup" && name != "checksum");
    world.write(&file, serde_json::Value::Object(fields).to_string());
    world.sh(&format!(
        r#"set -- {objects}; tree=$(printf '100644 blob %s\tx\n' $3 | git mktree)
        holder=$(git commit-tree -p $1 -p $2 -m 'Kept by Withy' $tree)
        git for-each-ref --format='delete %(refname)' refs/withy/snapshots | git update-ref --stdin
        for name in snapshots/{snapshot}/objects trees/{id}/before-turn trees/{id}/twin; do
            git update-ref refs/withy/$name $holder
        done
        rm -r ../home/backups"#
    ));
    world.withy("ls").ok();
    world.collect_garbage();
    assert_unreachable(&world, "staged");
    assert!(world.path(format!("home/data/{id}/before-turn/commits.bundle")).exists());
    clone_again(&world, "app");
    world.withy("restore work").ok();
    world.assert_unchanged_tree(&path, &before);
}
