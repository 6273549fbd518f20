//! The fence's list of what is writable, and what a result says about a refused write.

use crate::world::World;

/// A script that fails unless it can create a file in each of `open`, and in none of `closed`.
fn writes(open: &str, closed: &str) -> String {
    format!(
        "for dir in {open}; do rm $(mktemp -p $dir); done
         for dir in {closed}; do
             test -d $dir; if touch $dir/stray 2> /dev/null; then echo wrote $dir; exit 1; fi
         done"
    )
}

fn set(world: &mut World, name: &str, path: &str) {
    let path = world.path(path).display().to_string();
    world.environment.push((name.into(), path));
}

fn with_script(script: &str) -> World {
    let world = World::new();
    world.program("app/.withy/setup.sh", &format!("#!/bin/sh\n{script}\n"));
    world.withy("trust").ok();
    world
}

#[test]
fn what_is_the_users_is_closed_even_in_a_temporary_directory() {
    let mut world = World::new();
    set(&mut world, "XDG_CONFIG_HOME", "settings");
    set(&mut world, "XDG_CACHE_HOME", "cache");
    world.sh("cd ..; mkdir settings dotfiles; ln -s $WORLD/dotfiles ~/.vim
              git clone -q app past; git -C past worktree add -q ../theirs
              git -C app worktree add -q ../mine; git clone -q --bare app bare.git
              (cd past; withy new old; withy rm old); (cd bare.git; withy new kept)");
    let script = writes(
        ". /tmp /var/tmp /dev/shm $WORLD $WORLD/cache",
        "~ ~/.vim $WORLD/{settings,app,mine,past,past/.git,theirs,bare.git} $WITHY_HOME",
    );
    world.job("job", "", &script).ok();
    world.run(world.withy_command("check job -- bash -euc").arg(&script)).ok();
}

#[test]
fn an_unknown_checkout_or_environment_is_closed_unless_the_job_has_made_it_or_it_is_listed() {
    let mut world = World::new();
    set(&mut world, "TMPDIR", "temp");
    world.sh("cd ..; for dir in unseen listed temp/clone; do git init -q $dir; done
              mkdir temp/venv; touch temp/venv/pyvenv.cfg");
    world.configure(&format!("[fence]\nwritable = ['{}']", world.path("listed").display()));
    let script = writes("$WORLD/{listed,own}", "$WORLD/unseen $TMPDIR/{clone,venv}");
    world.job("job", "", &format!("git init -q $WORLD/own; {script}")).ok();
    world.run(world.withy_command("check job -- bash -euc").arg(&script)).ok();
}

#[test]
fn toolchains_are_closed_in_a_temporary_directory_and_behind_a_linked_home() {
    let mut world = World::new();
    world.sh("mkdir -p ../{cargo/bin,custom} ~/.rustup/toolchains
              ln -s $WORLD/custom ~/.rustup/toolchains; ln -s user ../link");
    set(&mut world, "CARGO_HOME", "cargo");
    set(&mut world, "HOME", "link");
    let open = "$CARGO_HOME/registry ~/.cache ~/.rustup/toolchains";
    world.job("job", "", &writes(open, "~ $CARGO_HOME/bin $WORLD/custom")).ok();
}

#[test]
fn a_home_around_the_source_and_withys_own_is_closed() {
    let mut world = World::new();
    set(&mut world, "HOME", "");
    world.sh("mkdir ~/.vim");
    world.job("job", "", &writes(". /tmp ~/.cache", "~ ~/.vim $WORLD/app")).ok();
}

#[test]
fn a_closed_directory_cannot_be_moved_away_with_its_parent() {
    let world = World::new();
    world.sh("git worktree add -q ../a/b/mine");
    let script = "cd $WORLD; for dir in a a/b a/b/mine; do mv $dir $dir-2 || :; done; rm -rf a || :
                  touch a/b/beside";
    world.job("job", "", script).ok();
    assert_eq!(
        world.sh("cd ..; ls -d a* a/b/* a/b/mine/src | xargs"),
        "a a/b/beside a/b/mine a/b/mine/src app"
    );
}

#[test]
fn a_convoy_closes_the_sources_of_jobs_that_have_not_started_with_few_mounts() {
    let world = World::new();
    world.sh("git clone -q . ../second; mkdir -p ../many/notes
              for n in $(seq 60); do
                  mkdir .git/worktrees/$n ../many/$n -p; echo $WORLD/many/$n/.git > .git/worktrees/$n/gitdir
              done");
    let script = writes("$WORLD/many/notes", "$WORLD/{app,second,many/1,many/60}")
        + "\ntest $(grep -c $WORLD/many /proc/self/mountinfo) -lt 9";
    world.job("job", "--repo . --repo ../second --limit 1", &script).ok();
}

#[test]
fn the_home_stays_closed_when_tmpdir_names_it() {
    let mut world = World::new();
    set(&mut world, "TMPDIR", "user");
    world.job("job", "", &writes("/tmp", "~")).ok();
}

#[test]
fn environments_are_closed_in_the_cache_and_tools_get_a_place_for_new_ones() {
    let mut world = World::with_gates();
    set(&mut world, "VIRTUAL_ENV", "active");
    set(&mut world, "CONDA_PREFIX", "conda");
    world.program("bin/poetry", "#!/bin/sh\n");
    let environments = "~/.cache/{pypoetry/virtualenvs/app,mine,project/.venv,venvs/one,tool/envs/two} $WORLD/{active,conda,linked}";
    world.sh(&format!(
        "for dir in {environments}; do mkdir -p $dir; touch $dir/pyvenv.cfg; done; ln -s ../linked .venv"
    ));
    let script = writes("~/.cache/{,pypoetry,venvs}", environments)
        + "\nmkdir -p $POETRY_VIRTUALENVS_PATH/new; touch $POETRY_VIRTUALENVS_PATH/new/pyvenv.cfg";
    world.job("job", "", &script).ok();
    let again = "rm $POETRY_VIRTUALENVS_PATH/new/pyvenv.cfg";
    world.run(world.withy_command("check job -- sh -c").arg(again)).ok();
}

#[test]
fn a_failure_names_the_path_and_the_setting_that_opens_it() {
    let world = World::new();
    let script = "mkdir -p ~/.tool/data; echo x > ~/.tool/data/file";
    let note = "to allow it, add \"~/.tool\" to `[fence] writable`";
    world.job("job", "", script).exits(1).says("refused a write to").says(note);
    assert!(world.entry("job")["job"]["notes"][0].as_str().unwrap().contains(note));
    world.run(world.withy_command("check job -- sh -ec").arg(script)).exits(1).says(note);

    let python = r#"python3 -c "import os; os.makedirs('$HOME/.tool/data')""#;
    world.job("python", "", python).exits(1).says(note);
    world.job("git", "", "git config --global a.b c").exits(1).says("add \"~\" to");

    world.configure("[fence]\nwritable = ['~/.tool', '~/.gitconfig']");
    world.job("allowed", "", &format!("{script}; echo >> ~/.gitconfig; {}", writes(".", "~"))).ok();
    world.configure("[fence]\nwritable = ['tool']");
    world.job("relative", "", "true").exits(2).says("must start with `/` or `~/`");
}

#[test]
fn no_setting_opens_the_source_and_only_the_fences_refusals_are_named() {
    let world = World::new();
    world.sh("mkdir ~/.tool; git clone -q . ~/app");
    world.configure("[fence]\nwritable = ['~', '~/app']");
    let script = "touch ~/new ~/.tool/new ~/app/new";
    let failed = world.job("job", "--repo ../user/app", script).exits(1);
    failed.says("user/app is a checkout").never_says("[fence] writable");
    world.sh("test -e ~/new; test -e ~/.tool/new");
    world.job("reader", "--access read", "touch new").exits(1).says("read access");
    let script = "echo \"cannot touch '$WORLD/open': Read-only file system\"; exit 1";
    world.job("liar", "", script).exits(1).never_says("refused a write");
    world.job("harmless", "", "touch $WORLD/app/new || :").ok().never_says("refused a write");

    world.write("app/.withy/config.toml", "[fence]\nwritable = ['/']\n");
    world.withy("trust").exits(2).says("unknown key `fence`");
}

#[test]
fn slow_an_agents_failed_command_is_explained_although_its_turn_succeeds() {
    let (world, _model) = World::with_agents();
    let job = world.tell("run --agent claude --allow shell", "RUN: mkdir ~/.tool").ok();
    job.says("add \"~/.tool\" to `[fence] writable`");
}

#[test]
fn a_job_cannot_open_more_for_the_jobs_and_checks_that_it_starts() {
    let world = World::new();
    world.sh("mkdir ~/papers ~/shared");
    world.configure("[fence]\nwritable = ['~/shared']");
    let inner = writes("$WORLD/user/shared", "$WORLD/user/papers");
    let script = format!(
        "export TMPDIR=~/papers XDG_CACHE_HOME=~/papers HOME=$WORLD/elsewhere
         withy run --name child -- bash -euc '{inner}'; withy check child -- bash -euc '{inner}'"
    );
    world.job("parent", "", &script).ok();
}

#[test]
fn the_setup_script_is_fenced_like_its_job() {
    let world = with_script("touch made $WITHY_SOURCE_TREE_PATH/stray");
    world.withy("new manual").exits(1).says("refused a write to").says("app is a checkout");
    world.job("job", "", "true").exits(1).says("refused a write to");
    assert!(!world.path("app/stray").exists());
    world.job("lifted", "--no-fence", "true").ok();
    assert!(world.path("app/stray").exists());

    let world = with_script("touch made");
    world.job("reader", "--access read", "test -e made").ok();
}

#[test]
fn without_a_fence_the_setup_script_says_so_or_does_not_run() {
    let world = World::with_gates();
    world.program("app/.withy/setup.sh", "#!/bin/sh\ntrue\n");
    world.withy("trust").ok();
    world.program("bin/bwrap", "#!/bin/sh\necho 'No permissions' >&2; exit 1\n");
    world.withy("new unfenced").ok().says("no fence keeps .withy/setup.sh");
    world.configure("[fence]\nrequired = true");
    world.withy("new required").exits(1).says("needs the fence");
}

#[test]
fn terminals_devices_and_a_nested_sandbox_work() {
    let script = "echo > /dev/null; head -c1 /dev/urandom > /dev/stderr; script -qec tty /dev/null
                  bwrap --unshare-user --ro-bind / / --dev /dev true";
    World::new().job("job", "", script).ok().says("/dev/pts/");
}

#[test]
fn slow_commits_are_signed_whether_or_not_gpgs_agent_is_running() {
    let world = World::new();
    world.sh("gpg -q --batch --passphrase '' --quick-gen-key test@example.invalid ed25519
              git config user.signingKey test@example.invalid");
    let script =
        "git commit -qS --allow-empty -m signed; git verify-commit HEAD; rm -rf ~/.gnupg/p* || :";
    let running = world.job("running", "", script);
    world.sh("gpgconf --kill gpg-agent");
    running.ok();
    world.job("stopped", "", script).ok();
    world.sh("test -s ~/.gnupg/pubring.kbx; ls ~/.gnupg/private-keys-v1.d/*.key");
}

#[test]
fn ssh_can_make_its_control_socket_and_its_keys_stay_closed() {
    let world = World::new();
    world.write("user/.ssh/config", "Host *\n  ControlPath ~/.ssh/%C\n");
    world.write("user/.ssh/key", "secret");
    world.job("job", "", "mkfifo ~/.ssh/control; grep secret ~/.ssh/key; rm -f ~/.ssh/* || :").ok();
    assert_eq!(world.sh("ls ~/.ssh | xargs"), "config key");
}
