//! Measures Withy beside plain git, in one run. See `docs/performance.md`.
//!
//! Arguments choose among `job`, `flood` and `linux`; without any, all three run.

#![allow(clippy::disallowed_methods, clippy::panic, clippy::print_stdout, clippy::unwrap_used)]

mod bench;
mod job;
mod linux;

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let parts: [(&str, fn()); 3] =
        [("job", job::latency), ("flood", job::flood), ("linux", linux::run)];
    for (name, part) in parts {
        if chosen.is_empty() || chosen.iter().any(|wanted| wanted == name) {
            part();
        }
    }
}
