//! One driver per agent protocol, behind one trait.
//!
//! A [`Driver`] is a state machine that does no I/O. Its caller starts the program that
//! [`Driver::launch`] describes, feeds it what the program prints, and carries out the [`Step`]s
//! that come back. So process supervision is written once, and a driver cannot block or leak.

mod acp;
mod action;
mod agent;
mod answer;
mod claude;
mod codex;
mod codex_exec;
mod command;
mod config;
mod conversation;
mod driver;
mod event;
mod inherited;
mod limit;
mod lines;
mod progress;
mod question;
mod recent;
mod remedy;
mod rule;
mod source;
mod text;
mod turn;
mod usage;

pub use agent::Agent;
pub use driver::{Decision, Driver, Exit, Failure, Launch, Outcome, Request, Step, Stream};
pub use event::Event;
pub use inherited::Inherited;
pub use limit::{LimitScope, Reset, UsageLimit};
pub use question::{Choice, Question};
pub use remedy::Remedy;
pub use rule::{Rule, Rules, Subject};
pub use turn::{Access, Attachment, Content, Reviewer, Turn, WindowsSandbox, Work};
pub use usage::Usage;
