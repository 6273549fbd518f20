//! The `withy` program: thin front ends over `withy_jobs::Service`, with no rules of their own.

mod caller;
mod cli;
#[cfg(feature = "crash-points")]
mod crash;
mod hints;
mod json;
mod mcp;
mod term;
mod trace;
mod web;

use std::process::ExitCode;

/// The main thread's stack size on Linux and macOS. Windows gives it only an eighth of that.
const STACK_BYTES: usize = 8 << 20;

fn main() -> ExitCode {
    withy_os::prepare_process();
    #[cfg(feature = "crash-points")]
    crash::install();
    if withy_os::IS_WINDOWS
        && let Ok(thread) = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(cli::main)
    {
        return thread.join().unwrap_or(ExitCode::FAILURE);
    }
    cli::main()
}
