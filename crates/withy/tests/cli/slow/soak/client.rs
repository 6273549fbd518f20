//! One client. It acts on any tree, so clients get in each other's way.

use std::sync::atomic::Ordering;

use super::Soak;

pub(super) struct Client<'a> {
    pub(super) soak: &'a Soak,
    pub(super) random: fastrand::Rng,
}

/// Ends the soak for all if one client finds a fault.
struct Finish<'a>(&'a Soak);

impl Client<'_> {
    pub(super) fn work(mut self) {
        let _finish = Finish(self.soak);
        let take = |left: usize| left.checked_sub(1);
        while self.soak.left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_ok() {
            self.act();
        }
    }

    fn act(&mut self) {
        let Self { soak, random } = self;
        let ledger = &soak.ledger;
        let roll = random.u8(..100);
        let Some(name) = ledger.some_tree(random).filter(|_| roll >= 12) else {
            let name = ledger.add_tree();
            return match roll % 3 {
                0 => run(soak, &format!("new {name}")),
                1 => run(soak, &format!("run -d --name {name} -- {}", ledger.job(&name, random))),
                _ => run(soak, &format!("run --name {name} -- {}", ledger.job(&name, random))),
            };
        };
        let args = match roll {
            ..40 => format!("exec {name} -- {}", ledger.write(&name, random)),
            40..46 => format!("check {name} -- {}", ledger.alone(&name, random)),
            46..52 => format!("rm {name}"),
            52..56 => format!("discard {name}"),
            56..72 => format!("restore {name}"),
            72..76 => format!("snapshot {name}"),
            76..79 => format!("checkpoint {name}"),
            79..81 => format!("stop {name}"),
            81..83 => format!("diff {name}"),
            83..85 => "resume".into(),
            85..87 => "ls".into(),
            87..89 => "gc --yes".into(),
            _ => return soak.count(if soak.verify(&name) { "verified" } else { "not verified" }),
        };
        run(soak, &args);
    }
}

fn run(soak: &Soak, args: &str) {
    let outcome = match soak.withy(args).code {
        Some(0) => "done",
        Some(_) => "not done",
        None => "killed",
    };
    soak.count(format!("{} {outcome}", args.split(' ').next().unwrap()));
}

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.left.store(0, Ordering::Relaxed);
    }
}
