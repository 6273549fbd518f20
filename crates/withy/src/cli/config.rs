use serde_json::{Value, json};
use withy_jobs::{Caller, Code, Edited, Error, Origin, Result, Scope, Setting, settings};

use crate::term::table::{ellipsize, table};
use crate::term::{self, BOLD, DIM, PLAIN, Text};

const MAX_VALUE_WIDTH: usize = 40;

/// Show and change settings, and see where each value comes from
///
/// A KEY is a table and a name, as in `jobs.limit` or `agents.claude.model`. A change preserves the
/// rest of the file, including comments.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// List the values and their origins, or explain one key
    #[command(visible_aliases = ["ls", "origin"], aliases = ["list", "explain"])]
    Show {
        /// A key, or a table such as `agents.claude` [default: all]
        key: Option<String>,
    },
    /// Print one value; a list has one line per item
    Get {
        /// The key, such as `jobs.limit`
        key: String,
    },
    /// Set a key, if the value is valid for it
    Set {
        #[command(flatten)]
        file: File,
        /// The key, such as `jobs.limit`
        key: String,
        /// Several values make a list, and `[]` is an empty list. Put `--` before a value that starts with `-`
        #[arg(value_name = "VALUE", required = true)]
        values: Vec<String>,
    },
    /// Remove a key or a table from the file, so that the default applies
    Unset {
        #[command(flatten)]
        file: File,
        /// The key or table, such as `jobs.limit` or `agents.claude`
        key: String,
    },
    /// Print the config file's path, whether or not it exists
    Path {
        #[command(flatten)]
        file: File,
    },
}

#[derive(Debug, clap::Args)]
struct File {
    /// Use this repository's .withy/config.toml instead of your own file
    #[arg(long)]
    local: bool,
}

impl File {
    fn scope(&self) -> Scope {
        if self.local { Scope::Repository } else { Scope::User }
    }
}

pub(super) fn run(caller: &Caller, args: Args, json: bool) -> Result<()> {
    match args.action.unwrap_or(Action::Show { key: None }) {
        Action::Show { key } => match &settings(caller, key.as_deref())?[..] {
            all if json => term::print_json(&all),
            [one] if key.as_ref() == Some(&one.key) => explain(one).print(),
            all => list(all).print(),
        },
        Action::Get { key } => get(caller, &key, json),
        Action::Set { file, key, values } => {
            let edited = withy_jobs::set_config(caller, file.scope(), &key, &values)?;
            print_edit(&edited, &key, ["is set in", "had that value in"], json)?;
            let now = settings(caller, Some(&key)).unwrap_or_default().pop();
            if let Some(origin) = now.and_then(|now| now.overrides.and(now.origin))
                && !file.local
            {
                term::warn(format_args!("in this repository, {} overrides it", location(&origin)));
            }
            Ok(())
        }
        Action::Unset { file, key } => print_edit(
            &withy_jobs::unset_config(caller, file.scope(), &key)?,
            &key,
            ["was removed from", "was not in"],
            json,
        ),
        Action::Path { file } => match file.scope().file(caller)? {
            path if json => term::print_json(&json!({ "path": path.to_string_lossy() })),
            path => term::print_path(&path),
        },
    }
}

fn get(caller: &Caller, key: &str, json: bool) -> Result<()> {
    let found = settings(caller, Some(key))?;
    let setting = match &found[..] {
        [one] if one.key.split('.').count() <= key.split('.').count() => one,
        _ => {
            return Err(Error::usage(Code::UnknownKey, format!("`{key}` is a table"))
                .hint(format!("`withy config show {key}` lists its keys")));
        }
    };
    let bare = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    match &setting.value {
        _ if json => term::print_json(setting),
        Value::Null => {
            Err(Error::failed(Code::NotSet, format!("{key} is not set")).note(setting.about))
        }
        Value::Array(items) => items.iter().map(bare).try_for_each(term::print),
        value => term::print(bare(value)),
    }
}

fn list(settings: &[Setting]) -> Text {
    let row = |setting: &Setting| {
        let style = if setting.origin.is_some() { PLAIN } else { DIM };
        let value = ellipsize(&shown(&setting.value), MAX_VALUE_WIDTH);
        let origin = setting.origin.as_ref().map_or("default".into(), location);
        vec![(PLAIN, setting.key.clone()), (style, value), (style, origin)]
    };
    let mut text = Text::default();
    table(&mut text, &["KEY", "VALUE", "ORIGIN"], settings.iter().map(row).collect());
    text
}

fn explain(setting: &Setting) -> Text {
    let mut text = Text::default();
    text.put(BOLD, &setting.key).line(PLAIN, format_args!(" = {}", shown(&setting.value)));
    text.line(PLAIN, format_args!("{}.", setting.about));
    let rows = [
        ("origin", Some(setting.origin.as_ref().map_or("default".into(), location))),
        ("overrides", setting.overrides.as_ref().map(location)),
        ("default", setting.origin.as_ref().map(|_| shown(&setting.default))),
    ];
    for (label, value) in rows.into_iter().filter_map(|(label, value)| Some((label, value?))) {
        text.put(DIM, format_args!("  {label:11}")).line(PLAIN, value);
    }
    text
}

fn print_edit(edited: &Edited, key: &str, [changed, same]: [&str; 2], json: bool) -> Result<()> {
    if let Some(error) = &edited.remaining {
        term::warn(format_args!("something else is still wrong: {error}"));
    }
    let file = edited.file.to_string_lossy();
    if json {
        term::print_json(&json!({ "key": key, "file": file, "changed": edited.is_changed }))
    } else {
        term::print(format_args!(
            "{key} {} {file}.",
            if edited.is_changed { changed } else { same }
        ))
    }
}

fn shown(value: &Value) -> String {
    if value.is_null() { "(not set)".into() } else { value.to_string() }
}

fn location(origin: &Origin) -> String {
    format!("{}:{}", origin.file, origin.line)
}
