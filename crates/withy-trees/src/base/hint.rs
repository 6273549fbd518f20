//! Hints: what to do next, as data that each front end renders in its own terms.
//!
//! A hint is prose with [`Action`]s in it. It is stored, sent between hosts and printed as JSON in
//! its command-line spelling, which is the only place where a library spells a command.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use strum::{Display, EnumString, VariantArray};

/// Advice on what to do next.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Hint(Vec<HintPart>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HintPart {
    Text(String),
    Action(Action),
}

/// An operation that a hint suggests.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Action {
    /// `None` for options to add to the request that failed.
    pub verb: Option<Verb>,
    pub arguments: Vec<Argument>,
    /// Whether only the command will do, as when it must run in a certain directory. Not stored.
    pub needs_terminal: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Argument {
    /// A tree's name or id, a flag's value, or a placeholder in capitals.
    Value(String),
    Flag(Flag),
}

/// The operations that hints name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Verb {
    Adopt,
    Answer,
    Apply,
    Approvals,
    Approve,
    Check,
    Checkpoint,
    Close,
    Compare,
    Config,
    Deny,
    Diff,
    Discard,
    Doctor,
    Exec,
    Forget,
    Gc,
    Group,
    Hold,
    Land,
    Logs,
    Ls,
    New,
    Pr,
    Release,
    RepairPermissions,
    Restore,
    Resume,
    Retry,
    Rm,
    Run,
    Send,
    Show,
    Snapshot,
    Snapshots,
    Stop,
    Sync,
    Template,
    Trust,
    Wait,
}

/// The options that hints name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Flag {
    AcceptLoss,
    Access,
    All,
    Allow,
    Anyway,
    As,
    Base,
    Branch,
    ByHand,
    Carry,
    Check,
    CheckPreset,
    Commit,
    Direct,
    DropIgnored,
    Exec,
    Fix,
    Force,
    Host,
    KeepCommits,
    Merge,
    Name,
    NoCheck,
    NoFence,
    NoSetup,
    Onto,
    Remote,
    Replace,
    Size,
    Snapshot,
    Sparse,
    To,
    Undo,
    Via,
    Yes,
}

/// Builds a [`Hint`] from text, actions and other hints.
///
/// ```
/// use withy_trees::{Flag, Verb, hint};
///
/// let hint = hint!["run ", Verb::Rm.on("fix-login").with(Flag::Force), " first"];
/// assert_eq!(hint.to_string(), "run `withy rm fix-login --force` first");
/// ```
#[macro_export]
macro_rules! hint {
    ($($part:expr),+ $(,)?) => {
        $crate::Hint::default()$(.then($part))+
    };
}

thread_local! {
    /// How this thread serialises a hint; see [`Hint::serialized_as`].
    static WORDING: Cell<fn(&Hint) -> String> = const { Cell::new(Hint::to_string) };
}

impl Hint {
    /// Appends `more`.
    pub fn then(mut self, more: impl Into<Self>) -> Self {
        for part in more.into().0 {
            match (self.0.last_mut(), part) {
                (Some(HintPart::Text(last)), HintPart::Text(text)) => last.push_str(&text),
                (_, part) => self.0.push(part),
            }
        }
        self
    }

    pub fn parts(&self) -> &[HintPart] {
        &self.0
    }

    /// Runs `serialize`, during which every hint is serialised as `wording` words it.
    ///
    /// This reaches hints at any depth of a response. `serialize` must not store anything.
    pub fn serialized_as<T>(wording: fn(&Self) -> String, serialize: impl FnOnce() -> T) -> T {
        struct Reset(fn(&Hint) -> String);
        impl Drop for Reset {
            fn drop(&mut self) {
                WORDING.set(self.0);
            }
        }
        // Also after a panic, since a pooled thread may go on to store a hint.
        let _reset = Reset(WORDING.replace(wording));
        serialize()
    }

    /// Reads the stored form. Whatever is not an action stays text.
    pub fn from_stored(stored: &str) -> Self {
        let mut hint = Self::default();
        let mut rest = stored;
        while let Some((before, after)) = rest.split_once('`') {
            let action = after
                .split_once('`')
                .and_then(|(quoted, after)| Some((Action::from_stored(quoted)?, after)));
            (hint, rest) = match action {
                Some((action, after)) => (hint.then(before).then(action), after),
                None => (hint.then(before).then("`"), after),
            };
        }
        hint.then(rest)
    }
}

impl Verb {
    pub const ALL: &[Self] = Self::VARIANTS;

    /// This operation on `subject`, such as a tree's name or id.
    pub fn on(self, subject: impl fmt::Display) -> Action {
        Action::from(self).value(subject)
    }

    pub fn with(self, flag: Flag) -> Action {
        Action::from(self).with(flag)
    }
}

impl Flag {
    pub const ALL: &[Self] = Self::VARIANTS;

    /// This option with its value, to add to the request that failed.
    pub fn value(self, value: impl fmt::Display) -> Action {
        Action::from(self).value(value)
    }
}

impl Action {
    pub fn with(mut self, flag: Flag) -> Self {
        self.arguments.push(Argument::Flag(flag));
        self
    }

    pub fn value(mut self, value: impl fmt::Display) -> Self {
        self.arguments.push(Argument::Value(value.to_string()));
        self
    }

    /// Keeps this a command in every front end.
    pub fn in_terminal(self) -> Self {
        Self { needs_terminal: true, ..self }
    }

    /// Returns the values before the first flag. The first is usually a tree's name or id.
    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.arguments.iter().map_while(Argument::as_value)
    }

    /// Returns each flag, with the value that follows it.
    pub fn options(&self) -> impl Iterator<Item = (Flag, Option<&str>)> {
        self.arguments.iter().enumerate().filter_map(|(index, argument)| {
            let Argument::Flag(flag) = argument else { return None };
            Some((*flag, self.arguments.get(index + 1).and_then(Argument::as_value)))
        })
    }

    pub fn has(&self, flag: Flag) -> bool {
        self.arguments.contains(&Argument::Flag(flag))
    }

    fn from_stored(quoted: &str) -> Option<Self> {
        let flag = |word: &str| word.strip_prefix("--")?.parse::<Flag>().ok();
        let mut words = quoted.split(' ');
        let start = match words.next()? {
            "withy" => Self::from(words.next()?.parse::<Verb>().ok()?),
            first => Self::from(flag(first)?),
        };
        Some(words.fold(start, |action, word| match flag(word) {
            Some(flag) => action.with(flag),
            None => action.value(word),
        }))
    }
}

impl Argument {
    fn as_value(&self) -> Option<&str> {
        match self {
            Self::Value(value) => Some(value),
            Self::Flag(_) => None,
        }
    }
}

impl From<Verb> for Action {
    fn from(verb: Verb) -> Self {
        Self { verb: Some(verb), arguments: Vec::new(), needs_terminal: false }
    }
}

impl From<Flag> for Action {
    fn from(flag: Flag) -> Self {
        Self { verb: None, arguments: vec![Argument::Flag(flag)], needs_terminal: false }
    }
}

impl From<Action> for Hint {
    fn from(action: Action) -> Self {
        Self(vec![HintPart::Action(action)])
    }
}

impl From<Verb> for Hint {
    fn from(verb: Verb) -> Self {
        Action::from(verb).into()
    }
}

impl From<Flag> for Hint {
    fn from(flag: Flag) -> Self {
        Action::from(flag).into()
    }
}

impl From<String> for Hint {
    fn from(text: String) -> Self {
        if text.is_empty() { Self::default() } else { Self(vec![HintPart::Text(text)]) }
    }
}

impl From<&str> for Hint {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arguments = self.arguments.iter().map(|argument| match argument {
            Argument::Value(value) => value.clone(),
            Argument::Flag(flag) => format!("--{flag}"),
        });
        let words: Vec<_> =
            self.verb.map(|verb| format!("withy {verb}")).into_iter().chain(arguments).collect();
        write!(f, "`{}`", words.join(" "))
    }
}

impl fmt::Display for Hint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|part| match part {
            HintPart::Text(text) => f.write_str(text),
            HintPart::Action(action) => action.fmt(f),
        })
    }
}

impl Serialize for Hint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&WORDING.get()(self))
    }
}

impl<'de> Deserialize<'de> for Hint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::from_stored(&String::deserialize(deserializer)?))
    }
}

impl JsonSchema for Hint {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        String::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_hint_keeps_its_actions() {
        let restore = Verb::Restore.on("fix").with(Flag::As).value("NEW");
        let hint = hint!["a ` and `git gc`; run ", restore, ", or add ", Flag::Force];
        let stored = serde_json::to_value(&hint).unwrap();
        assert_eq!(stored, "a ` and `git gc`; run `withy restore fix --as NEW`, or add `--force`");
        assert_eq!(serde_json::from_value::<Hint>(stored).unwrap(), hint);
    }

    #[test]
    fn another_wording_ends_with_its_scope() {
        let hints = [Some(hint![Verb::Gc])];
        let to_json = || serde_json::to_string(&hints).unwrap();
        assert_eq!(Hint::serialized_as(|_| "other".into(), to_json), r#"["other"]"#);
        assert_eq!(to_json(), r#"["`withy gc`"]"#);
    }

    #[test]
    fn any_stored_text_is_printed_as_it_was() {
        let pieces = ["`", "withy", " ", "rm", "--force", "--", "x", "\n", "`withy rm"];
        let mut random = fastrand::Rng::with_seed(14);
        for _ in 0..5000 {
            let text: String = (0..12).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert_eq!(Hint::from_stored(&text).to_string(), text);
        }
    }
}
