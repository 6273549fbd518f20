//! The help of `withy` itself, which lists the commands in groups. Clap has only one list.

use std::fmt::Write as _;

use clap::{Command, CommandFactory};

use super::Cli;

/// Each heading with its commands, in the order shown. A new command needs its name here.
const GROUPS: &[(&str, &str)] = &[
    ("Every day", "run ls show logs wait send diff apply land rm"),
    ("Requests from agents", "approvals approve deny answer"),
    ("Jobs", "stop retry resume ui"),
    ("Results", "check compare sync pr checkpoint"),
    ("Trees", "new adopt cd path exec"),
    ("Snapshots and cleanup", "restore snapshot snapshots discard hold release close gc forget"),
    ("Setup", "config trust warm group template shell-init completions mcp hook"),
    ("Repair", "doctor repair-permissions"),
];

/// Returns `error`, with the commands in groups if it is the help.
///
/// This parses the arguments again, so that a command that runs does not pay for the rendering.
pub(super) fn grouped(error: clap::Error) -> clap::Error {
    let root = Cli::command();
    let header = *root.get_styles().get_header();
    let mut lists = String::new();
    for (heading, names) in GROUPS {
        let _ = writeln!(lists, "{header}{heading}:{header:#}\n{}", list(&root, names));
    }
    lists.push_str("`withy help COMMAND` describes a command.");
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}{{after-help}}\n\n\
         {header}Options:{header:#}\n{{options}}"
    );
    root.after_help(lists).help_template(template).try_get_matches().err().unwrap_or(error)
}

/// Renders the commands with these `names` as clap would.
fn list(root: &Command, names: &str) -> String {
    let commands = names.split(' ').filter_map(|name| root.find_subcommand(name)).cloned();
    let mut group = Command::new("group")
        .subcommands(commands.zip(0..).map(|(command, place)| command.display_order(place)))
        .disable_help_subcommand(true)
        .max_term_width(super::MAX_HELP_WIDTH)
        .help_template("{subcommands}");
    group.render_help().ansi().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_is_in_one_group() {
        let root = Cli::command();
        let mut listed = Vec::from_iter(GROUPS.iter().flat_map(|(_, names)| names.split(' ')));
        for command in root.get_subcommands().filter(|command| !command.is_hide_set()) {
            let name = command.get_name();
            let place = listed.iter().position(|listed| *listed == name);
            listed.remove(place.unwrap_or_else(|| panic!("add `{name}` to GROUPS in cli/help.rs")));
        }
        assert!(listed.is_empty(), "{listed:?} are no commands, or in two groups");
    }
}
