//! A home in which one file has been garbled.

use std::fs;
use std::path::PathBuf;

use fastrand::Rng;

use super::{garbled, generators};
use crate::world::{Run, World};

const ROUNDS: usize = 25;
const WORK: &str = "echo staged > README.md; git add .; echo unstaged > README.md
    mkdir -p new/empty; seq 999 > new/file; echo secret > .env; ln -s $WORLD/outside out";

/// A world with the removed tree `work`, which [`Self::reset`] can return to.
struct Removed {
    world: World,
    path: PathBuf,
    portrait: String,
}

impl Removed {
    fn new() -> Self {
        let world = World::new();
        let path = world.tree("work", WORK);
        let portrait = world.describe_tree(&path);
        world.remove_and_collect("discard", "work");
        world.sh_in("", "mkdir outside saved; cp -a home app/.git saved");
        Self { world, path, portrait }
    }

    fn reset(&self) {
        self.world.await_quiet();
        let script = "chmod -R u+rwX home; rm -r home; cp -a saved/home .
            find app/.git -mindepth 1 -delete; cp -a saved/.git app; test -z \"$(ls -A outside)\"";
        self.world.sh_in("", script);
    }

    fn restore(&self) -> Run {
        let run = self.world.withy("restore work").never_says("panicked");
        assert!(run.code == Some(0) || run.stderr.contains("error: "), "{run}");
        run
    }

    fn garble_one(&self, find: &str, random: &mut Rng) {
        let files = self.world.sh_in("", &format!("find {find} -type f | sort"));
        let file = random.choice(files.lines().collect::<Vec<_>>()).unwrap();
        println!("{file}");
        self.world.write(file, garbled(&fs::read(self.world.path(file)).unwrap(), random));
    }
}

#[test]
fn a_damaged_home_restores_a_tree_whole_or_not_at_all() {
    let (removed, mut refused) = (Removed::new(), 0);
    for mut random in generators() {
        for place in ["home/objects", "home/data", "home/withy.db"].repeat(ROUNDS) {
            removed.garble_one(place, &mut random);
            if removed.restore().code == Some(0) {
                removed.world.assert_unchanged_tree(&removed.path, &removed.portrait);
            } else {
                refused += 1;
                if place == "home/data" {
                    removed
                        .world
                        .withy("gc --yes")
                        .never_says("expired")
                        .never_says("cannot recover");
                }
            }
            removed.reset();
        }
    }
    assert!(refused >= ROUNDS, "only {refused} were refused");
}

/// Damage never gets this far, since it spoils the hash. A fault in Withy could.
#[test]
fn a_garbled_manifest_with_the_right_hash_causes_no_panic_and_no_write_outside() {
    let (removed, mut refused) = (Removed::new(), 0);
    let world = &removed.world;
    let file = world.sh_in("", "ls home/data/*/snapshots/*");
    let record = world.read(&file).replace("checksum", "unused");
    let snapshot: serde_json::Value = serde_json::from_str(&record).unwrap();
    let hash = snapshot["manifest"].as_str().unwrap();
    let packed = fs::File::open(world.path("home/objects").join(hash)).unwrap();
    let (manifest, source) = (zstd::decode_all(packed).unwrap(), world.source_status());
    for mut random in generators() {
        for _ in 0..2 * ROUNDS {
            let bytes = garbled(&manifest, &mut random);
            let new_hash = blake3::hash(&bytes).to_hex();
            world.write(format!("home/objects/{new_hash}.raw"), bytes);
            world.write(&file, record.replace(hash, &new_hash));
            refused += usize::from(removed.restore().code != Some(0));
            removed.reset();
            assert_eq!(world.source_status(), source);
        }
    }
    assert!(refused >= ROUNDS, "only {refused} were refused");
}
