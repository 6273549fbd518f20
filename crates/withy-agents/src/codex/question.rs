//! Questions that come as a message. Codex keeps working, and takes the reply as the user's next
//! message.

use std::mem;

use super::Progress;
use super::approval::Ticket;
use super::wire::AsyncQuestion;
use crate::{Choice, Decision, Question};

#[derive(Debug, Default)]
pub(super) struct Questions {
    open: usize,
    /// The replies not yet sent to Codex.
    replies: Vec<String>,
}

impl Questions {
    pub(super) fn ask(&mut self, asked: Vec<AsyncQuestion>, progress: &mut Progress) {
        let texts = asked.iter().map(|question| question.title.clone()).collect();
        let questions = asked.into_iter().map(|AsyncQuestion { title, options }| {
            let labels = options.into_iter().flatten();
            let options = labels.map(|label| Choice { label, description: None }).collect();
            Question { text: title, options, multiple: false }
        });
        self.open += 1;
        progress.ask_questions_async(Ticket::Questions(texts), questions.collect());
    }

    pub(super) fn decide(&mut self, texts: &[String], decision: Decision) {
        let answers = match decision {
            Decision::Answer(answers) => answers,
            Decision::Deny { reason } => vec![reason; texts.len()],
            Decision::Allow => vec!["Go ahead.".to_owned(); texts.len()],
        };
        let pairs = texts.iter().zip(answers);
        self.replies.extend(pairs.map(|(text, answer)| format!("You asked: {text}\n{answer}")));
        self.open = self.open.saturating_sub(1);
    }

    /// Withdraws all open questions.
    pub(super) fn withdraw(&mut self, progress: &mut Progress) {
        progress.withdraw(|ticket| matches!(ticket, Ticket::Questions(_)));
        self.open = 0;
    }

    /// Whether the thread has to continue after the current turn.
    pub(super) fn are_pending(&self) -> bool {
        self.open > 0 || !self.replies.is_empty()
    }

    pub(super) fn take_replies(&mut self) -> Option<String> {
        (!self.replies.is_empty()).then(|| mem::take(&mut self.replies).join("\n\n"))
    }

    /// Keeps `replies` until they can be sent.
    pub(super) fn keep(&mut self, replies: impl IntoIterator<Item = String>) {
        self.replies.extend(replies);
    }
}
