//! The report of a job: its outcome, answer and changes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_git::FileStat;
use withy_store::Id;
use withy_trees::{Hint, Links};

const MAX_FILES_LISTED: usize = 100;

/// The result of a job.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Report {
    /// The exit code of the agent or command; 128 plus the signal's number if a signal ended it.
    pub exit_code: Option<i32>,
    pub answer: Option<String>,
    /// Why it did not succeed.
    pub error: Option<Failure>,
    /// What the agent wanted to do and was not allowed to.
    pub declined: Vec<Declined>,
    /// Withy's own notes on the result.
    #[serde(serialize_with = "serialize_notes")]
    #[schemars(with = "Vec<String>")]
    pub notes: Vec<String>,
    /// The links that led out of the tree when the job ended.
    pub links: Links,
    /// The snapshot that was taken after the turn.
    pub snapshot: Option<Id>,
    /// The tree against its base, when the job ended.
    pub diffstat: Option<Diffstat>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Declined {
    pub action: String,
    pub reason: Option<String>,
    /// A flag of `withy run` that would have allowed it.
    pub remedy: Option<String>,
}

/// The size of a change.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Diffstat {
    pub files_changed: usize,
    pub insertions: u64,
    pub deletions: u64,
    /// In a job's report, only the first hundred.
    pub files: Vec<FileStat>,
}

impl Diffstat {
    pub fn new(files: Vec<FileStat>) -> Self {
        let lines = || files.iter().filter_map(|file| file.lines);
        Self {
            files_changed: files.len(),
            insertions: lines().map(|(added, _)| added).sum(),
            deletions: lines().map(|(_, removed)| removed).sum(),
            files,
        }
    }

    /// Keeps only the first files.
    pub fn shortened(mut self) -> Self {
        self.files.truncate(MAX_FILES_LISTED);
        self
    }
}

/// Why a turn did not succeed, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub message: String,
    pub hint: Option<Hint>,
}

impl From<withy_agents::Failure> for Failure {
    fn from(failure: withy_agents::Failure) -> Self {
        Self { message: failure.message, hint: failure.hint.map(Hint::from) }
    }
}

/// Serialises notes as hints, so that each front end words their actions.
fn serialize_notes<S: serde::Serializer>(
    notes: &[String],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(notes.iter().map(|note| Report::read_note(note)))
}

impl Report {
    /// The starts of the notes that go on to quote a user or an agent.
    pub(crate) const UNDELIVERED: &str = "this message was not delivered";
    const EARLIER_ANSWER: &str = "the turn before answered: ";

    /// Reads a stored note as a hint. One that quotes a user or an agent stays text.
    pub fn read_note(note: &str) -> Hint {
        let is_quote =
            [Self::UNDELIVERED, Self::EARLIER_ANSWER].iter().any(|it| note.starts_with(it));
        if is_quote { note.into() } else { Hint::from_stored(note) }
    }

    /// Merges in the report of the turn before, which nobody has seen.
    pub(crate) fn merge_earlier(&mut self, earlier: Self) {
        let answer = earlier.answer.map(|text| format!("{}{text}", Self::EARLIER_ANSWER));
        let error = earlier.error.map(|error| format!("the turn before failed: {}", error.message));
        self.notes.retain(|note| !earlier.notes.contains(note));
        self.notes.splice(..0, earlier.notes.into_iter().chain(answer).chain(error));
        self.declined.splice(..0, earlier.declined);
    }

    pub(crate) fn fail(&mut self, message: impl Into<String>, hint: Option<Hint>) {
        self.error = Some(Failure { message: message.into(), hint });
    }
}
