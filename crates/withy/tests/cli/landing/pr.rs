//! `withy pr`, with the real `gh` and a stand-in for the API.

use serde_json::{Value, json};

use crate::world::{Forge, World};

fn published(host: &str) -> (World, Forge) {
    let mut world = World::new();
    let forge = world.start_forge();
    world.publish("app", host);
    (world, forge)
}

#[track_caller]
fn outcome(world: &World, args: &str) -> Value {
    world.withy(&format!("pr {args} --json")).ok().json()[0]["pull_request"]["outcome"].take()
}

fn remote(world: &World, script: &str) -> String {
    world.sh_in("forge/acme/app", script)
}

#[test]
fn slow_a_request_is_opened_once_and_then_updated() {
    let (world, forge) = published("github");
    world.sh(
        "git config push.default matching; git config remote.origin.mirror true; git tag -am v v",
    );
    world.hook("pre-push", "touch $WORLD/hooked");
    world.tree("work", "");
    world.withy("pr work").ok().says("no changes");
    world.sh_in_tree("work", "echo one > new");

    // The forge has made the request, and Withy dies before it can note anything.
    let (title, body) = ("--draft $(touch ../owned) {owner}", "@/etc/hostname\n`id` \"ü\"");
    let mut first = world.withy_command("pr work --draft");
    first.args([format!("--title={title}"), format!("--body={body}")]);
    world.run(first.env("WITHY_CRASH", "pr.opened")).exits(99);
    world.withy("pr work").ok().says("http://forge.localhost/1  up to date");
    let expected = json!({
        "project": "app", "number": 1, "state": "open", "draft": true,
        "title": title, "body": body, "head": "acme:withy/work", "base": "main",
    });
    assert_eq!(forge.requests(), [expected]);
    assert_eq!(
        remote(&world, "git for-each-ref --format='%(refname)'"),
        "refs/heads/main\nrefs/heads/withy/work"
    );
    assert!(world.path("hooked").exists());

    world.sh_in_tree("work", "echo two > new");
    assert_eq!(outcome(&world, "work"), "updated");
    assert_eq!(outcome(&world, "work --title Better"), "updated");
    let requests = forge.requests();
    assert_eq!(
        (requests.len(), &requests[0]["title"], &requests[0]["body"]),
        (1, &json!("Better"), &json!(body))
    );
    forge.0.lock().unwrap()[0]["state"] = json!("closed");
    assert_eq!(outcome(&world, "work"), "ended");

    world.sh_in_tree("work", "git reset -q --hard HEAD~; echo other > new");
    world.withy("pr work").exits(3).says("has commits that the tree lacks");
    world.withy("pr work --branch main").exits(3).says("already has a branch");
    assert_eq!(remote(&world, "git show withy/work:new; git rev-list --count main"), "two\n1");
    assert_eq!(outcome(&world, "work --branch second"), "opened");
    assert_eq!(outcome(&world, "work"), "up_to_date");
    assert_eq!(forge.requests()[1]["title"], "add new");
}

#[test]
fn slow_a_request_goes_into_the_target_whatever_is_checked_out() {
    let (world, forge) = published("github");
    world.tree("fix", "echo fix > fix");
    world.sh("git switch -qc feature; git commit -q --allow-empty -m unfinished");
    world.tree("part", "echo part > part");
    world.withy("pr part").exits(3).says("origin does not have its target, the branch feature");
    world.sh("git push -q origin feature; withy pr fix; git switch -q main; withy pr part");
    let bases: Vec<_> = forge.requests().iter().map(|request| request["base"].clone()).collect();
    assert_eq!(bases, ["main", "feature"]);
    world.withy("pr fix --onto feature").ok();
    assert_eq!(forge.requests()[0]["base"], "feature");
    assert_eq!(world.entry("fix")["target"], "feature");
}

#[test]
fn nothing_private_is_published() {
    let (world, forge) = published("github");
    world.sh(
        "echo .env > .worktreeinclude; git add .; git commit -qm include; git push -q origin main
              echo secret > .env",
    );
    world.tree("leak", "git add -f .env; git commit -qm oops; git rm -q .env; echo x > x");
    world.withy("pr leak").exits(3).says("\n  .env\n");
    world.job("self", "", "echo x > x; withy pr self").exits(1).says("a job cannot push");

    world.sh("echo private > notes; sed -i s/9/private/ src/lib.txt");
    world.job("carried", "--carry", "sed -i s/1/one/ src/lib.txt").ok();
    world.sh_in_tree("carried", "cd $(withy new child); echo x > x");
    world.withy("pr child").exits(3).says("uncommitted changes of yours");
    world.sh("git remote add lost http://github.localhost/acme/lost");
    world.withy("pr carried --remote lost").exits(1).says("Not Found");
    assert_eq!(
        (remote(&world, "git branch --format='%(refname:short)'"), forge.requests()),
        ("main".into(), vec![])
    );

    assert_eq!(outcome(&world, "carried"), "opened");
    assert_eq!(outcome(&world, "carried"), "up_to_date");
    world.sh_in_tree("carried", "echo more > README.md");
    assert_eq!(outcome(&world, "carried"), "updated");
    assert_eq!(remote(&world, "git diff --name-only main withy/carried"), "README.md\nsrc/lib.txt");
    assert!(!remote(&world, "git cat-file --batch-all-objects --batch").contains("private"));
    world.sh_in_tree("carried", "echo edited >> notes");
    world.withy("pr carried").exits(3).says("builds on your uncommitted changes");
}

#[test]
#[ignore = "needs glab"]
fn a_merge_request_is_opened_through_glab() {
    let (mut world, forge) = published("gitlab");
    world.use_pinned("glab");
    world.tree("work", "echo one > new");
    assert_eq!(outcome(&world, "work --draft --title Work --body /merge"), "opened");
    assert_eq!(outcome(&world, "work"), "up_to_date");
    assert_eq!(forge.requests()[0]["title"], "Draft: Work");
    assert_eq!(outcome(&world, "work --title Better"), "updated");
    let expected = json!({
        "project": "app", "number": 1, "state": "open", "title": "Better", "description": " /merge",
        "source_branch": "withy/work", "target_branch": "main", "target_project_id": 1,
    });
    assert_eq!(forge.requests(), [expected]);
}

#[test]
fn a_branch_that_git_would_not_make_is_not_pushed() {
    let (world, _forge) = published("github");
    world.tree("work", "echo one > new");
    world.withy("pr work --branch HEAD").exits(2);
    world.withy("pr work --branch=-x").exits(2);
}
