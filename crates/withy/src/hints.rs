//! Words hints in a front end's own terms. The command line's wording is a hint's `Display`.

use serde::Serialize;
use serde_json::{Map, Value, json};
use withy_jobs::{Action, Flag, Hint, HintPart};

/// The terms in which a front end names the actions of a hint.
pub(crate) trait Wording {
    /// The verb that takes the place of "run" before an action that is not a command.
    const IMPERATIVE: &str;

    /// Names `action` in this front end's terms, or returns `None` if it has no such operation.
    fn describe(action: &Action) -> Option<String>;

    /// Names an action that only the command line has.
    fn command(action: &Action) -> String {
        action.to_string()
    }

    fn render(hint: &Hint) -> String {
        let mut text = String::new();
        for part in hint.parts() {
            match part {
                HintPart::Text(prose) => text.push_str(prose),
                HintPart::Action(action) if action.needs_terminal => {
                    text.push_str(&Self::command(action));
                }
                HintPart::Action(action) => {
                    let own = Self::describe(action);
                    if let (Some(_), Some(before)) = (&own, text.strip_suffix("run ")) {
                        text = format!("{before}{} ", Self::IMPERATIVE);
                    }
                    text.push_str(&own.unwrap_or_else(|| Self::command(action)));
                }
            }
        }
        text
    }
}

/// Reads one of Withy's own lines of activity as a hint. What follows a colon may quote a user or
/// an agent, and stays text.
pub(crate) fn read_activity(line: &str) -> Hint {
    let (own, quoted) = line.split_at(line.find(": ").unwrap_or(line.len()));
    Hint::from_stored(own).then(quoted)
}

/// Serialises `value`, with every hint in it worded by `W`.
pub(crate) fn to_json<W: Wording>(value: &impl Serialize) -> Value {
    Hint::serialized_as(W::render, || json!(value))
}

/// The fields of a JSON request.
pub(crate) type Fields = Map<String, Value>;

/// Returns the options of `action` as fields, or `None` if `name_of` has no field for one of them.
pub(crate) fn fields(action: &Action, name_of: fn(Flag) -> Option<&'static str>) -> Option<Fields> {
    let mut fields = Fields::new();
    for (flag, value) in action.options() {
        let field = fields.entry(name_of(flag)?).or_insert(json!([]));
        match (flag, value) {
            (Flag::Allow | Flag::AcceptLoss | Flag::Sparse, Some(item)) => {
                // A path in a hint is quoted for a shell.
                let item = shlex::split(item).map_or(item.into(), |words| words.join(" "));
                field.as_array_mut()?.push(item.into());
            }
            (Flag::Fix, Some(count)) => *field = json!(count.parse::<u32>().ok()?),
            (_, Some(text)) => *field = json!(text),
            (_, None) => *field = json!(true),
        }
    }
    Some(fields)
}

/// Words options that are to be added to the failed request. `noun` is what the client calls one.
pub(crate) fn describe_options(noun: &str, fields: Fields) -> String {
    match fields.iter().next() {
        // A bare flag may be a switch or stand for any value, so only its name is certain.
        Some((name, Value::Bool(true))) if fields.len() == 1 => format!("the {noun} `{name}`"),
        _ => format!("`{}`", Value::Object(fields)),
    }
}

#[cfg(test)]
pub(crate) mod samples {
    use std::fs;
    use std::path::Path;

    use regex::Regex;
    use withy_jobs::{Action, Flag, Verb};

    /// Returns each verb and flag by itself, and each combination that the source code builds.
    pub(crate) fn actions() -> Vec<Action> {
        let mut actions: Vec<Action> = Verb::ALL.iter().map(|&verb| verb.into()).collect();
        actions.extend(Flag::ALL.iter().map(|&flag| Action::from(flag)));

        let call = r"\s*\.(on|with|value)\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)";
        let chain = Regex::new(&format!(r"\bVerb::(\w+)((?:{call})+)")).unwrap();
        let call = Regex::new(call).unwrap();
        let source = source_below(&Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
        for found in chain.captures_iter(&source) {
            let start = Action::from(named(Verb::ALL, &found[1]));
            actions.push(call.captures_iter(&found[2]).fold(start, |action, call| {
                match (call[2].strip_prefix("Flag::"), call[2].strip_prefix('"')) {
                    (Some(flag), _) => action.with(named(Flag::ALL, flag)),
                    (_, Some(literal)) => action.value(literal.trim_end_matches('"')),
                    _ if &call[1] == "with" => action,
                    _ => action.value("abcdefgh"),
                }
            }));
        }
        let rm_by_force = Verb::Rm.on("abcdefgh").with(Flag::Force);
        assert!(actions.contains(&rm_by_force), "the search of the source finds nothing");
        actions
    }

    /// Returns the text of all Rust files below `dir`, apart from integration tests.
    pub(crate) fn source_below(dir: &Path) -> String {
        let read = |entry: fs::DirEntry| match entry.path() {
            path if path.is_dir() && !path.ends_with("tests") => source_below(&path),
            path if path.extension().is_some_and(|it| it == "rs")
                && !path.ends_with("hints.rs") =>
            {
                fs::read_to_string(path).unwrap()
            }
            _ => String::new(),
        };
        fs::read_dir(dir).unwrap().map(Result::unwrap).map(read).collect()
    }

    fn named<T: Copy + std::fmt::Debug>(all: &[T], name: &str) -> T {
        *all.iter().find(|item| format!("{item:?}") == name).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use withy_jobs::{Action, Argument};

    #[test]
    fn every_action_is_a_command_with_those_flags() {
        let root = crate::cli::definition();
        let takes = |command: &clap::Command, action: &Action| {
            let has = |long: &str| command.get_arguments().any(|arg| arg.get_long() == Some(long));
            action.options().all(|(flag, _)| has(&flag.to_string()))
        };
        for action in super::samples::actions() {
            let Some(verb) = action.verb else {
                let commands = crate::cli::with_descendants(&root);
                assert!(commands.iter().any(|command| takes(command, &action)), "{action}");
                continue;
            };
            let mut command = root.find_subcommand(verb.to_string()).expect("no such command");
            if let (true, Some(Argument::Value(name))) =
                (command.has_subcommands(), action.arguments.first())
                && name != "abcdefgh"
            {
                let name = name.split(' ').next().unwrap();
                command = command.find_subcommand(name).expect("no such subcommand");
            }
            assert!(takes(command, &action), "{action}");
        }
    }
}
