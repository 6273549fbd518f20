//! Approval requests from agents, and remembered answers.

use std::path::Path;

use jiff::Timestamp;
use rusqlite::{Params, params};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_os::raw::slashed;

use crate::column::{Json, Millis, Word};
use crate::{Id, Result, Store};

/// An agent's request for approval, open or settled.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Approval {
    pub id: Id,
    pub job: Id,
    /// Exactly what the agent wants to do.
    pub action: String,
    /// Why the agent's own reviewer refused it.
    pub rationale: Option<String>,
    /// Whether an answer can be remembered for the next time.
    pub repeatable: bool,
    /// Questions for the user. A request that has any can be answered or denied, but not allowed.
    pub questions: Vec<Question>,
    /// One answer per question, once it is answered.
    pub answers: Vec<String>,
    #[schemars(with = "String")]
    pub asked_at: Timestamp,
    /// None while it is open.
    pub verdict: Option<Verdict>,
    pub reason: Option<String>,
    #[schemars(with = "Option<String>")]
    pub settled_at: Option<Timestamp>,
}

/// An approval request to insert.
#[derive(Debug)]
pub struct NewApproval<'a> {
    pub id: &'a Id,
    pub job: &'a Id,
    pub action: &'a str,
    pub rationale: Option<&'a str>,
    pub repeatable: bool,
    pub questions: &'a [Question],
}

/// A question from an agent. Any text is a valid answer, not only its options.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Question {
    pub text: String,
    pub options: Vec<QuestionOption>,
    /// Whether several options may be chosen. The answer then lists their labels.
    pub multiple: bool,
}

/// An answer that the agent suggests.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct QuestionOption {
    pub label: String,
    pub description: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    Allowed,
    Denied,
    /// The agent stopped waiting for an answer.
    Withdrawn,
    /// Its questions were answered.
    Answered,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Denied => "denied",
            Self::Withdrawn => "withdrawn",
            Self::Answered => "answered",
        }
    }
}

impl Store {
    pub fn add_approval(&self, new: &NewApproval<'_>) -> Result<()> {
        let NewApproval { id, job, action, rationale, repeatable, questions } = new;
        let sql =
            "INSERT INTO approvals (id, job, action, rationale, is_repeatable, questions, asked_at)
                   VALUES (?, ?, ?, ?, ?, ?, ?)";
        let now = Millis::now();
        self.write(sql, params![id, job, action, rationale, repeatable, Json(questions), now])
            .map(drop)
    }

    pub fn approval(&self, id: &Id) -> Result<Option<Approval>> {
        Ok(self.approvals_where("id = ?", [id])?.pop())
    }

    /// The open requests, or with `all` the settled ones too; oldest first.
    pub fn approvals(&self, all: bool) -> Result<Vec<Approval>> {
        self.approvals_where(if all { "true" } else { "verdict IS NULL" }, [])
    }

    pub fn approvals_of(&self, job: &Id) -> Result<Vec<Approval>> {
        self.approvals_where("job = ?", [job])
    }

    /// The last `count` settled requests, newest first.
    pub fn settled_approvals(&self, count: u32) -> Result<Vec<Approval>> {
        let last = "rowid IN (SELECT rowid FROM approvals WHERE verdict IS NOT NULL ORDER BY rowid DESC LIMIT ?)";
        Ok(self.approvals_where(last, [count])?.into_iter().rev().collect())
    }

    /// Settles an open request. Returns whether it was open: only the first answer counts.
    pub fn settle_approval(&self, id: &Id, verdict: Verdict, reason: Option<&str>) -> Result<bool> {
        let sql = "UPDATE approvals SET verdict = ?, reason = ?, settled_at = ? WHERE id = ? AND verdict IS NULL";
        self.write(sql, params![verdict.as_str(), reason, Millis::now(), id])
    }

    /// Records the answers to a request's questions. Call it in the transaction of its verdict.
    pub fn set_answers(&self, id: &Id, answers: &[String]) -> Result<()> {
        self.write("UPDATE approvals SET answers = ? WHERE id = ?", params![Json(answers), id])
            .map(drop)
    }

    pub fn withdraw_approvals(&self, job: &Id) -> Result<()> {
        let sql = "UPDATE approvals SET verdict = 'withdrawn', settled_at = ? WHERE job = ? AND verdict IS NULL";
        self.write(sql, params![Millis::now(), job]).map(drop)
    }

    /// Allows `action` without asking, for `job` or else for every job of `repo`, given at least
    /// `access`.
    pub fn remember_answer(
        &self,
        repo: &Path,
        job: Option<&Id>,
        action: &str,
        access: u8,
    ) -> Result<()> {
        self.write(
            "INSERT INTO remembered VALUES (?, ?, ?, ?)",
            params![slashed(repo), action, job, access],
        )
        .map(drop)
    }

    pub fn is_remembered(&self, repo: &Path, job: &Id, action: &str, access: u8) -> Result<bool> {
        let sql = "SELECT 1 FROM remembered WHERE repo = ? AND action = ? AND coalesce(job = ?, 1) AND access <= ?";
        Ok(!self.read(sql, params![slashed(repo), action, job, access], |_| Ok(()))?.is_empty())
    }

    /// Deletes all remembered answers of `repo`, and returns their actions.
    pub fn forget_answers(&self, repo: &Path) -> Result<Vec<String>> {
        self.read(
            "DELETE FROM remembered WHERE repo = ? RETURNING action",
            [slashed(repo)],
            |row| row.get(0),
        )
    }

    fn approvals_where(&self, condition: &str, params: impl Params) -> Result<Vec<Approval>> {
        self.read(
            &format!("SELECT * FROM approvals WHERE {condition} ORDER BY rowid"),
            params,
            |row| {
                Ok(Approval {
                    id: row.get::<_, Word<_>>("id")?.0,
                    job: row.get::<_, Word<_>>("job")?.0,
                    action: row.get("action")?,
                    rationale: row.get("rationale")?,
                    repeatable: row.get("is_repeatable")?,
                    questions: row.get::<_, Json<_>>("questions")?.0,
                    answers: row.get::<_, Json<_>>("answers")?.0,
                    asked_at: row.get::<_, Millis>("asked_at")?.0,
                    verdict: row.get::<_, Option<Word<_>>>("verdict")?.map(|word| word.0),
                    reason: row.get("reason")?,
                    settled_at: row.get::<_, Option<Millis>>("settled_at")?.map(|time| time.0),
                })
            },
        )
    }
}
