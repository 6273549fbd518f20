//! `--host`: jobs on another machine, through a real sshd.

use std::fs;

use serde_json::{Value, json};

use crate::world::{Host, Process, World, until};

const TOUCH: &str = "ESCALATE: touch $WORLD/done";

/// The statuses of the host's own jobs, in order of the alphabet.
fn statuses_on(host: &Host) -> Vec<String> {
    let jobs = host.withy("ls --json").ok().json();
    let status = |entry: &Value| entry["job"]["status"].as_str().unwrap().to_owned();
    let mut statuses: Vec<_> = jobs.as_array().unwrap().iter().map(status).collect();
    statuses.sort();
    statuses
}

fn path_on_host(world: &World, name: &str) -> String {
    world.entry(name)["job"]["remote"]["path"].as_str().unwrap().to_owned()
}

/// Keeps the keeper away, which would start other host syncs with the variables of the last.
fn keep_keeper_away(world: &World) -> fs::File {
    world.await_quiet();
    fs::create_dir_all(world.path("home/locks")).unwrap();
    let keeper = fs::File::create(world.path("home/locks/keeper")).unwrap();
    keeper.lock().unwrap();
    keeper
}

/// Runs `withy ARGS`, and waits until the host sync which that has started dies at `point`.
fn kill_host_sync_at(world: &World, point: &str, args: &str) {
    world.await_no_host_sync();
    world.write("home/keeper.log", "");
    world.run(world.withy_command(args).env("WITHY_CRASH", point)).ok();
    until(point, || world.read("home/keeper.log").contains(point));
    world.await_no_host_sync();
}

#[test]
fn slow_a_job_takes_an_unpushed_base_along_and_its_result_is_applied_here() {
    let world = World::with_gates();
    let host = world.host();
    world.sh("echo unpushed > README.md && git commit -qam unpushed && echo carried > dirty");
    let script = r#"cat ../README.md ../dirty; echo "$HOME" >&2
        echo one > 'a $(b)'; git add .; git commit -qm own; head -c 5000000 /dev/urandom > large
        sha1sum large > sum; rm lib.txt"#;
    let run =
        world.job("job", "--host big --repo src --carry --check 'test -s sum' --json", script);
    let entry = run.ok().says("unpushed").says("carried").json()[0].take();
    assert_eq!((&entry["tree"], &entry["changes"]), (&json!("ready"), &json!("changed")));
    assert_eq!(
        (&entry["job"]["host"], &entry["check"]["state"]),
        (&json!("big"), &json!("passed"))
    );
    assert_eq!(
        world.withy("logs job --raw").ok().stderr.trim(),
        world.path("far").to_str().unwrap()
    );
    world.withy("ls").ok().says("HOST").says("big");
    assert_eq!(world.read("far/commands"), "__host\n__host\n");

    // All that follows needs no host.
    host.disconnect();
    assert_eq!(world.sh("git log -2 --format=%s withy/job"), "Save worktree changes\nown");
    world.withy("diff job --stat").ok().says("4 files changed");
    world.withy("apply job").ok();
    assert_eq!(world.sh_in("app/src", "sha1sum -c sum; cat 'a $(b)'"), "large: OK\none");
    assert!(!world.path("app/src/lib.txt").exists());
    assert_eq!(world.sh_in("far/app", "git status -s; git branch; cat README.md"), "* main\nold");
}

#[test]
fn slow_a_convoy_goes_on_within_its_limit_while_the_connection_is_cut_and_nothing_here_waits() {
    let world = World::with_gates();
    let host = world.host();
    host.configure("[jobs]\nlimit = 1", "");
    let script = "echo before; echo $WITHY_NAME > file; hold $WITHY_NAME; echo after";
    world.job("job", "-d --host big --attempts 2 --limit 1", script).ok();
    let follower = world.start("logs -f job-1");
    follower.await_output("before");
    world.held_at("job-1");
    until("the host has both", || statuses_on(&host) == ["queued", "running"]);
    world.withy("diff job-1").ok().says("+job-1");

    host.hang();
    world.await_status("job-1", "unknown");
    until("the host sync hangs", || host.has_connection());
    assert_eq!(world.entry("job-2")["changes"], "unknown");
    world.withy("show job-2").ok().says("big cannot be reached");
    world.withy("diff job-1").exits(1).says("big cannot be reached");
    world.job("local", "", "true").ok();
    world.withy("ls").ok().says("unknown");
    world.open_gate("job-1");
    world.open_gate("job-2");
    until("both have ended there", || statuses_on(&host) == ["succeeded"; 2]);

    host.reconnect();
    world.withy("wait job-1 job-2").ok();
    let log = follower.finish().ok().says("big answers again").stdout;
    assert_eq!((log.matches("before").count(), log.matches("after").count()), (1, 1), "{log}");
    assert_eq!(world.sh_in_tree("job-2", "cat file"), "job-2");
}

#[test]
fn slow_a_request_whose_answer_is_lost_starts_one_job_and_a_dead_host_sync_loses_none() {
    let world = World::with_gates();
    let host = world.host();
    // The host dies once it has recorded the job, and each host sync once it has heard so.
    world.write("far/variables", "WITHY_CRASH=host.recorded");
    let mut run = world.withy_command("run -d --host big --name job -- sh -c");
    run.arg("echo ran >> $WORLD/runs; echo work > file").env("WITHY_CRASH", "host-sync.started");
    world.run(&mut run).ok();
    until("the host sync has died", || world.read("home/keeper.log").contains("host-sync.started"));
    assert!(world.read("far/commands").lines().count() > 2);

    // Others die as they make the tree, clear away half a tree, and put the result into it.
    let _keeper = keep_keeper_away(&world);
    for point in [
        "create.pinned",
        "create.claimed",
        "remove.decided",
        "sync.switched",
        "sync.head",
        "host-sync.fetched",
    ] {
        kill_host_sync_at(&world, point, "ls");
    }
    world.withy("wait job").ok();
    assert_eq!((world.read("runs").as_str(), statuses_on(&host).len()), ("ran\n", 1));
    assert_eq!(world.sh_in_tree("job", "cat file; git status -s"), "work");
}

#[test]
fn slow_a_stop_reaches_the_host_now_or_later_and_a_lost_host_can_be_given_up() {
    let world = World::with_gates();
    let host = world.host();
    world.job("job", "-d --host big --attempts 3", "echo work > file; hold $WITHY_NAME").ok();
    let [now, later, never] = ["job-1", "job-2", "job-3"].map(|gate| world.held_at(gate));
    world.withy("stop job-1").ok();
    assert!(!now.is_alive());
    assert_eq!(world.sh_in_tree("job-1", "cat file"), "work");

    host.disconnect();
    world.await_status("job-3", "unknown");
    world.withy("stop job-2").exits(1).says("may still be running").says("rm job-2 --force");
    world.withy("rm job-3").exits(3);
    world.withy("rm job-3 --force").ok();
    host.reconnect();
    world.await_status("job-2", "cancelled");
    assert_eq!([later, never].map(Process::is_alive), [false, true]);
    world.open_gate("job-3");
    world.withy("resume job-3").ok().says("1 job");
    world.withy("wait job-3").ok();
    assert_eq!(world.sh_in_tree("job-3", "cat file"), "work");

    // With its runner there dead, the job is lost, and a stop ends what it has left.
    world.job("orphan", "-d --host big", "exec hold orphan").ok();
    let orphan = world.held_at("orphan");
    orphan.parent("__runner").kill();
    world.await_status("orphan", "lost");
    assert!(orphan.is_alive());
    world.sh_in(path_on_host(&world, "orphan"), "echo late > file");
    world.withy("stop orphan").ok();
    assert!(!orphan.is_alive());
    assert_eq!(world.sh_in_tree("orphan", "cat file"), "late");
    world.withy("run --host big --timeout 1s -- hold slow").exits(1).says("timed out after 1s");
}

#[test]
fn slow_an_agent_is_supervised_and_told_more_from_here() {
    let (world, _model) = World::with_agents();
    let host = world.host();
    host.configure("[approvals]\ndeny = ['shell:mkdir *']", "");
    world.write("far/home/config.toml", "[disk]\nreserve = 0\n[agents.claude]\naccess = 'full'");
    world.write("picture.gif", "GIF89a\x01\0\x01\0\0\0\0;");
    let task = format!("{TOUCH}\n{TOUCH}\nESCALATE: mkdir $WORLD/denied\nSAY: {{images}} image");
    world.tell("run -d --host big --agent claude --name job --attach ../picture.gif", &task).ok();
    assert_eq!(world.answer("job", "approve --job")["action"], "run `touch $WORLD/done`");
    world.withy("wait job").ok().says("1 image").says("rule `shell:mkdir *` forbids");
    assert_eq!(world.sh("ls ../far/home/uploads/*"), "picture.gif");
    assert!(world.path("done").exists() && !world.path("denied").exists());

    // Its next turn sees what was done to its tree here, and the host dies as it takes the message.
    world.sh("echo synced > synced && git add . && git commit -qm synced && withy sync job");
    world.sh_in_tree("job", "echo mine > mine");
    world.write("far/variables", "WITHY_CRASH=host.message-recorded");
    let message = "ESCALATE: cat synced mine > theirs; hold turn\nSAY: task {tasks}<commit-message>Add theirs</commit-message>";
    world.tell("send -d job --reviewer user", message).ok();
    world.answer("job", "approve");
    world.held_at("turn");
    world.sh_in_tree("job", "echo meanwhile > README.md");
    world.open_gate("turn");
    let job = world.withy("wait job --json").ok().json()[0]["job"].take();
    assert_eq!((&job["answer"], &job["reviewer"]), (&json!("task 2"), &json!("user")), "{job:#}");
    assert_eq!(job["commit_message"], "Add theirs");
    assert_eq!(world.sh_in_tree("job", "cat theirs README.md"), "synced\nmine\nmeanwhile");
    world.withy("diff job --stat").ok().says("3 files changed").never_says("synced");
    assert_eq!(world.withy("logs job").ok().stdout.matches("message: ESCALATE").count(), 1);
}

#[test]
fn slow_edits_that_are_made_while_a_message_is_repeated_are_kept() {
    let (world, _model) = World::with_agents();
    let host = world.host();
    world.tell("run --host big --agent claude --allow shell --name job", "SAY: one").ok();
    let _keeper = keep_keeper_away(&world);
    host.configure("[gc]\nidle = '0s'", "");
    let tree = world.tree_path("job");
    world.write(tree.join("before"), "before\n");
    let send = "send -d job 'ESCALATE: echo theirs > theirs; hold turn'";
    kill_host_sync_at(&world, "host-sync.sent", send);
    world.write(tree.join("after"), "after\n");

    // Neither a dead host sync nor a long turn is a reason to take the tree away.
    world.withy("rm job --force").exits(3).says("still running");
    world.withy("gc --yes").ok();
    assert_eq!(world.entry("job")["tree"], "ready");
    world.open_gate("turn");
    world.withy("wait job").ok();
    assert_eq!(world.sh_in_tree("job", "cat before after theirs"), "before\nafter\ntheirs");
}

#[test]
fn slow_a_forced_removal_that_only_gives_the_job_up_says_so() {
    let (world, _model) = World::with_agents();
    let host = world.host();
    world.tell("run --host big --agent claude --allow shell --name job", "SAY: one").ok();
    world.tell("send -d job", "ESCALATE: hold turn").ok();
    world.held_at("turn");
    host.disconnect();
    world.await_status("job", "unknown");
    let tree = world.tree_path("job");
    let occupant = world.start_command(world.command("hold").arg("inside").current_dir(tree));
    world.held_at("inside");
    world.withy("rm job --force").exits(1).says("given up").never_says("Nothing was changed");
    world.open_gate("inside");
    occupant.finish().ok();
    world.withy("rm job --force").ok();
    world.open_gate("turn");
}

#[test]
fn slow_a_host_keeps_work_until_it_has_come_back() {
    let (world, _model) = World::with_agents();
    let host = world.host();
    world.tell("run --host big --agent claude --allow shell --name job", "SAY: one").ok();
    world.tell("send -d job", "ESCALATE: echo theirs > README.md; hold turn").ok();
    world.held_at("turn");

    // For a while, the host's name leads to a home that does not know the job.
    world.write("far/variables", format!("WITHY_HOME={}", world.path("far/other").display()));
    host.reconnect();
    world
        .withy("wait job")
        .exits(1)
        .says("big has no record of it")
        .says(&format!("withy resume {}", world.entry("job")["id"].as_str().unwrap()));
    world.await_no_host_sync();
    fs::remove_file(world.path("far/variables")).unwrap();
    world.withy("resume job").ok().says("1 job");

    world.sh_in_tree("job", "git switch -qc other");
    world.open_gate("turn");
    world.withy("wait job").exits(1).says("was not brought here");
    assert_eq!(host.withy("show job --json").ok().json()["held"], true);

    world.sh_in_tree("job", "git switch -q withy/job; echo mine > README.md");
    let sent = world.tell("send job", "SAY: three").ok();
    sent.says("did not see what was edited here").says("conflict with these; the snapshot");
    assert_eq!(world.sh_in_tree("job", "cat README.md"), "theirs");
    assert_eq!(host.withy("show job --json").ok().json()["held"], false);

    let nested = world.job("nested", "--host big", "git init -q own; echo work > own/file");
    nested.ok().says("on big: left out, and still in the tree: own").says("stays held");
    assert_eq!(host.withy("show nested --json").ok().json()["held"], true);

    let stash = world.job("stash", "--host big", "echo work > README.md; git stash -q").ok();
    stash.says("on big: your repository does not get").says("stash entry 0").says("stays held");
    assert_eq!(host.withy("show stash --json").ok().json()["held"], true);
}

#[test]
fn deny_rules_from_here_also_bind_the_jobs_that_a_job_starts_there() {
    let (world, _model) = World::with_agents();
    let host = world.host();
    host.configure("[approvals]\ndeny = ['shell:mkdir *']", "");
    let script = "withy run --agent claude --allow 'shell:*' 'ESCALATE: mkdir $WORLD/denied'";
    world.job("parent", "--host big --access full", script).says("rule `shell:mkdir *` forbids");
    assert!(!world.path("denied").exists());
}

#[test]
fn the_dashboard_launches_on_a_host_that_shares_the_repository() {
    let world = World::with_gates();
    let host = world.host();
    host.configure("", "repos = {}");
    let dashboard = world.dashboard();
    assert!(dashboard.call("GET /launch", "").text(200).contains(r#"<option value="big""#));
    let new = |name, access| json!({ "host": "big", "name": name, "access": access, "command": "touch file" });
    dashboard.post("/convoys", new("writer", "write"));
    dashboard.post("/convoys", new("reader", "read"));
    world.withy("wait writer").ok().says("1 file changed");
    world.withy("wait reader").exits(1).says("without changes");
    assert_eq!(
        dashboard.refuses("/convoys", json!({ "host": "-V", "command": "true" })),
        "400 unknown-host"
    );
}

#[test]
fn slow_large_files_travel_both_ways_and_a_result_that_is_left_there_is_fetched_later() {
    let world = World::with_gates();
    let _host = world.host();
    world.sh("git lfs install --skip-repo && cp ~/.gitconfig ../far && git lfs track '*.bin'
              echo here > here.bin && git add . && git commit -qm large");
    world.sh_in("far/app", "git remote remove origin");
    world.job("job", "-d --host big", "cat here.bin here.bin > there.bin; hold job").ok();
    world.held_at("job");
    let place = world.tree_path("job");
    world.write(place.join("obstacle"), "");
    world.open_gate("job");
    world
        .withy("wait job")
        .exits(1)
        .says("was not brought here")
        .says(&format!("withy resume {}", world.entry("job")["id"].as_str().unwrap()));

    fs::remove_dir_all(&place).unwrap();
    world.withy("resume job").ok().says("1 job");
    world.withy("wait job").ok();
    world.withy("apply job").ok();
    assert_eq!(world.read("app/there.bin"), "here\nhere\n");
}

#[test]
fn what_a_host_cannot_do_is_named_before_anything_is_recorded() {
    let world = World::with_gates();
    let host = world.host();
    let run = || world.withy("run --host big -- true");
    world.withy("run --host small -- true").exits(2).says("no host called `small`").says("big");
    world.withy("run --host big --direct -- true").exits(2);
    world.withy("run --host big --agent nobody task").exits(2).says("on big: there is no agent");
    for destination in ["-V", "me@-V", "big -V", ""] {
        world.configure(&format!("[hosts.big]\nssh = '{destination}'"));
        run().exits(2).says("line 2: `ssh` is one destination");
    }

    host.configure("", "withy = '~/nowhere/withy'");
    run().exits(1).says("big cannot run Withy");
    host.configure("", "withy = 'echo welcome; echo withy-host 9.9.9; cat > /dev/null; :'");
    run().exits(1).says("big has Withy 9.9.9 and this machine has");
    let older =
        "[ $1 = --version ] && echo withy 0.0.1 || { echo \"unrecognized '$1'\" >&2; exit 2; }";
    world.program("far/bin/older", &format!("#!/bin/sh\n{older}\n"));
    host.configure("", "withy = 'older'");
    run().exits(1).says("big has Withy 0.0.1");
    host.configure("", "");
    world.write("far/variables", format!("WITHY_HOME={}", world.path("home").display()));
    run().exits(2).says("this machine's home too");
    fs::remove_file(world.path("far/variables")).unwrap();

    world.program("far/app/.withy/setup.sh", "#!/bin/sh\n");
    run().exits(3).says("on big: ").says("is not trusted");
    world.sh("mv ../far/app ../far/moved");
    run().exits(2).says("the repository was not found").says("`repos` under `[hosts.big]`");
    host.disconnect();
    run().exits(1).says("big cannot be reached");
    assert_eq!(world.withy("ls --all --json").ok().json(), json!([]));
}

#[test]
fn a_job_gains_nothing_through_a_host() {
    let world = World::with_gates();
    let host = world.host();
    let refused = "a job cannot start a job on another machine";
    world.job("asker", "--access full", "withy run --host big -- true").exits(1).says(refused);
    world.job("server", "--no-fence", "withy __host < /dev/null").exits(1).says("a job cannot");
    assert!(!host.has_connection());

    // The user's own ssh forwards their agent.
    let show = "echo agent=${SSH_AUTH_SOCK:+forwarded}.";
    let with_agent =
        |command: &str| world.sh(&format!("TMPDIR=$WORLD ssh-agent {command} '{show}' 2>&1"));
    assert!(with_agent("ssh big").contains("agent=forwarded."));
    assert!(with_agent("withy run --host big -- sh -c").contains("agent=."));

    // Every session of a shared connection gets the agent that one of them has forwarded.
    world.await_no_host_sync();
    world.sh("echo ControlPath $WORLD/shared >> ../ssh/client");
    let shared = format!(
        "trap 'ssh -O exit big' EXIT
         ssh -o ControlMaster=yes -o ControlPersist=120 big true > /dev/null 2>&1
         ssh -o ForwardAgent=no big '{show}'
         withy run --host big -- sh -c '{show}; echo $SSH_CONNECTION' 2>&1
         ssh big 'echo $SSH_CONNECTION'"
    );
    world.write("shared.sh", shared);
    let said = world.sh("TMPDIR=$WORLD ssh-agent sh ../shared.sh");
    assert!(said.starts_with("agent=forwarded.") && said.contains("agent=."), "{said}");
    let connection = said.lines().last().unwrap();
    assert!(said.matches(connection).count() > 1, "the job had a connection of its own: {said}");
}
