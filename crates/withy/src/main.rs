//! The `withy` program: thin front ends over `withy_jobs::Service`. No rule lives here.

mod caller;
mod cli;
#[cfg(feature = "crash-points")]
mod crash;
mod json;
mod mcp;
mod term;
mod web;

fn main() -> std::process::ExitCode {
    withy_os::prepare_process();
    #[cfg(feature = "crash-points")]
    crash::install();
    cli::main()
}
