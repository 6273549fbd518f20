//! The tool `AskUserQuestion`. It asks for permission, and gets its answers as a changed input.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{Choice, Question};

pub(super) const QUESTION_TOOL: &str = "AskUserQuestion";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Asked {
    question: String,
    #[serde(default)]
    options: Vec<Choice>,
    #[serde(default)]
    multi_select: bool,
}

/// Parses the questions in the tool's input. Returns `None` if there are no readable ones.
pub(super) fn read(input: &Value) -> Option<Vec<Question>> {
    let asked = Vec::<Asked>::deserialize(&input["questions"]).ok()?;
    let questions = asked.into_iter().map(|Asked { question, options, multi_select }| Question {
        text: question,
        options,
        multiple: multi_select,
    });
    Some(questions.collect::<Vec<_>>()).filter(|questions| !questions.is_empty())
}

/// Adds `answers` to the tool's input, each under the text of its question.
pub(super) fn answered(mut input: Value, answers: Vec<String>) -> Value {
    let texts = read(&input).into_iter().flatten().map(|question| question.text);
    let answers: Map<_, _> = texts.zip(answers.into_iter().map(Value::from)).collect();
    if let Some(fields) = input.as_object_mut() {
        fields.insert("answers".into(), answers.into());
    }
    input
}
