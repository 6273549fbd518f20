//! Generates the man pages and `docs/reference.md` from the clap definition.

use std::fmt::Write as _;
use std::fs;
use std::path::Path;

use clap::{Arg, Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use withy_jobs::Result;
use withy_trees::IoContext;

use super::Cli;

/// The extra sections of `withy.1`: headings, each with terms and their meanings.
const APPENDIX: &[(&str, &[(&str, &str)])] = &[
    (
        "EXIT STATUS",
        &[
            ("0", "Done."),
            ("1", "The operation, a job or a check failed."),
            ("2", "Bad usage or configuration."),
            ("3", "Refused for safety; nothing was changed."),
        ],
    ),
    (
        "ENVIRONMENT",
        &[
            (
                "WITHY_HOME",
                "One directory for all state and config.toml, instead of the two below.",
            ),
            ("NO_COLOR", "Turns colors off."),
        ],
    ),
    (
        "FILES",
        &[
            ("~/.local/share/withy", "Records, logs, snapshots and trees."),
            ("~/.config/withy/config.toml", "The configuration; see withy-config(1)."),
            (".worktreeinclude", "The ignored files of a repository that each new tree gets."),
            (".withy/setup.sh", "Runs in each new tree of a repository; see withy-trust(1)."),
        ],
    ),
];

/// Writes `withy.1`, `withy-COMMAND.1` and `withy-COMMAND-ACTION.1` into `dir`, creating it.
pub(super) fn write_man_pages(dir: &Path) -> Result<()> {
    fs::create_dir_all(dir).at("create", dir)?;
    let root = definition();
    for command in with_descendants(&root) {
        let man = Man::new(command.clone())
            .title(page_name(command).to_uppercase())
            // An empty date would be left out, and the fields after it would move up.
            .date(r#""""#)
            .source(concat!("Withy ", env!("CARGO_PKG_VERSION")))
            .manual("Withy Manual");
        let write = |path: &Path| {
            let mut page = Vec::new();
            man.render_title(&mut page)?;
            man.render_name_section(&mut page)?;
            synopsis(command).to_writer(&mut page)?;
            man.render_description_section(&mut page)?;
            man.render_options_section(&mut page)?;
            if children(command).next().is_some() {
                man.render_subcommands_section(&mut page)?;
            }
            appendix(command).to_writer(&mut page)?;
            fs::write(path, page)
        };
        let path = dir.join(man.get_filename());
        write(&path).at("write", &path)?;
    }
    Ok(())
}

pub(super) fn reference() -> String {
    let root = definition();
    let mut page = String::from(
        "# Reference\n\n\
         <!-- Made by `cargo run -- __reference > docs/reference.md`. Edit the doc comments instead. -->\n\n\
         This is the text of `withy help` and of the man pages. Every command takes `--help` and\n\
         `--json`.\n",
    );
    for command in with_descendants(&root) {
        describe(&mut page, command);
    }
    page
}

pub(crate) fn definition() -> Command {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    root
}

/// Returns `command` and all visible subcommands below it.
pub(crate) fn with_descendants(command: &Command) -> Vec<&Command> {
    [command].into_iter().chain(children(command).flat_map(with_descendants)).collect()
}

fn children(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|child| !child.is_hide_set())
}

/// Returns a man page's name, such as `withy-group-add`.
fn page_name(command: &Command) -> &str {
    command.get_display_name().unwrap_or(command.get_name())
}

/// Builds the synopsis. That of `clap_mangen` omits option values and the `--` before a command.
fn synopsis(command: &Command) -> Roff {
    let mut roff = Roff::new();
    roff.control("SH", ["SYNOPSIS"]);
    for line in usage(command) {
        roff.text([roman(line)]).control("br", []);
    }
    roff
}

fn usage(command: &Command) -> Vec<String> {
    let usage = command.clone().render_usage().to_string();
    usage.trim_start_matches("Usage:").lines().map(|line| line.trim().into()).collect()
}

fn appendix(command: &Command) -> Roff {
    let mut roff = Roff::new();
    if page_name(command) != "withy" {
        roff.control("SH", ["SEE ALSO"]).text([bold("withy"), roman("(1)")]);
        return roff;
    }
    for &(heading, terms) in APPENDIX {
        roff.control("SH", [heading]);
        for &(term, meaning) in terms {
            roff.control("TP", []).text([bold(term)]).text([roman(meaning)]);
        }
    }
    roff
}

fn describe(page: &mut String, command: &Command) {
    let title = command.get_bin_name().unwrap_or(command.get_name());
    let about = command.get_long_about().or(command.get_about()).cloned().unwrap_or_default();
    let usage = usage(command).join("\n");
    let _ = write!(page, "\n## {title}\n\n{about}\n\n```text\n{usage}\n```\n");

    let aliases: Vec<_> = command.get_visible_aliases().map(|name| format!("`{name}`")).collect();
    if !aliases.is_empty() {
        let _ = write!(page, "\nAlso called {}.\n", aliases.join(" or "));
    }
    let link = |child: &Command| {
        let about = child.get_about().cloned().unwrap_or_default().to_string();
        (format!("[`{}`](#{})", child.get_name(), page_name(child)), about)
    };
    table(page, "Command", children(command).map(link));
    let is_own = |arg: &&Arg| !arg.is_hide_set() && !arg.is_global_set() && arg.get_id() != "help";
    table(page, "Argument", command.get_arguments().filter(is_own).map(argument));
}

fn argument(arg: &Arg) -> (String, String) {
    let short = arg.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
    let help = arg.get_long_help().or(arg.get_help()).map(ToString::to_string);
    let values = arg.get_possible_values().into_iter().filter(|value| !value.is_hide_set());
    let values: Vec<_> = values.map(|value| format!("`{}`", value.get_name())).collect();
    let values = (!values.is_empty()).then(|| format!("[one of {}]", values.join(", ")));
    let default =
        if arg.get_action().takes_values() { arg.get_default_values().first() } else { None };
    let default = default.map(|value| format!("[default: `{}`]", value.display()));
    let meaning: Vec<_> = [help, values, default].into_iter().flatten().collect();
    (format!("`{short}{arg}`"), meaning.join(" "))
}

fn table(page: &mut String, heading: &str, rows: impl Iterator<Item = (String, String)>) {
    let cell = |text: String| text.replace('|', r"\|").replace('\n', " ");
    let rows: String =
        rows.map(|(term, meaning)| format!("| {} | {} |\n", cell(term), cell(meaning))).collect();
    if !rows.is_empty() {
        let _ = write!(page, "\n| {heading} | Meaning |\n|---|---|\n{rows}");
    }
}
