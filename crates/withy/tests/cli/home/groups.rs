//! `withy group` and `withy template`.

use serde_json::json;

use crate::world::World;

#[test]
fn a_group_holds_each_repository_once_and_none_inside_another() {
    let world = World::new();
    world.configure(&format!("[trees]\nroot = {:?}", world.path("src/trees")));
    world.sh("mkdir -p ../src/broken/.git ../src/closed && chmod 0 ../src/closed
         for name in src/b src/b/inner src/deep/c away; do git clone -q . ../$name; done
         git clone -q --bare . ../src/d.git
         git -C ../src/b worktree add -q ../a-linked
         ln -s ../away ../src/link");
    let tree = world.tree("own", "true");
    insta::assert_snapshot!(world.withy("group add all ../src/b/src --scan ../src --scan ../src/deep").ok().stdout.replace(world.path("").to_str().unwrap(), ""), @r"
    Added 3 repositories to all, which has 3:
      src/b
      src/d.git
      src/deep/c
    ");
    let again = world.withy("group add all ../src/a-linked --scan ../src").ok().says("Added 0");
    again.says("src/broken").says("src/closed");

    world.withy("group add all . ../src/b/inner").exits(2).says("is inside");
    world.withy("group add all . ../user").exits(2);
    world.withy(&format!("group add all {}", tree.display())).exits(2).says("Withy's trees");
    world.withy("group add none --scan ../user").exits(2).says("no repository");
    world.job("edit", "", "withy group rm all").exits(1).says("a job cannot edit a group");
    world.withy("group rm all ../src/b .").exits(2).says("is not in all");

    world.sh("rm -rf ../src/deep");
    let member = |path: &str, missing| json!({ "path": world.path(path), "missing": missing });
    let repos = [member("src/b", false), member("src/d.git", false), member("src/deep/c", true)];
    assert_eq!(world.withy("group list --json").json(), json!([{ "name": "all", "repos": repos }]));
    world.withy("group remove all ../src/deep/c ../src/a-linked").ok().says("1 repository left");
    world.withy("group rm all").ok();
    world.withy("group show all").exits(2).says("no group");
    assert!(world.path("src/d.git/HEAD").exists());
}

#[test]
fn a_template_keeps_its_text() {
    let world = World::new();
    world.write("app/task.md", "\u{feff}Update $(it)\r\nand test\r\n");
    world.withy("template add bump --file task.md").ok();
    world.sh("rm task.md; echo 'From a pipe' | withy template add piped -");
    assert_eq!(world.withy("template show bump").ok().stdout, "Update $(it)\nand test\n");
    world.withy("template ls").ok().says("bump      Update $(it)…\npiped     From a pipe\n");

    world.withy("template add bump other").exits(3).says("--replace");
    world.withy("template add empty ' '").exits(2);
    world.withy("template add lost --file task.md").exits(2);
    world.job("edit", "", "withy template rm bump").exits(1).says("a job cannot edit a template");
    world.withy("template add bump other --replace").ok();
    world.withy("template rm piped").ok();
    world.withy("template rm piped").exits(2);
    assert_eq!(world.withy("template --json").json(), json!([{ "name": "bump", "text": "other" }]));
}
