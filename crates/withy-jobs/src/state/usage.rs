//! The tokens, cost and time that a job's turns have used.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use withy_agents::Usage;
use withy_store::{Id, JobStatus, Store, TurnRecord};
use withy_trees::Result;

/// One turn of a job.
pub type Turn = TurnRecord<Usage>;

/// The sums over some turns.
#[derive(Debug, Clone, Copy, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Totals {
    /// The tokens and cost of all turns. None if none were reported.
    pub usage: Option<Usage>,
    /// The time of all turns. None before the first.
    pub seconds: Option<f64>,
}

impl Totals {
    /// The totals of all jobs of `convoy`, without loading the jobs.
    pub fn of_convoy(store: &Store, convoy: &Id) -> Result<Self> {
        Ok(Self::of(as_of_now(store.turns_of_convoy(convoy)?).iter()))
    }

    pub(crate) fn of<'a>(turns: impl Iterator<Item = &'a Turn> + Clone) -> Self {
        let usage = turns.clone().map(usage_of).fold(Usage::default(), Usage::plus);
        let seconds = turns.map(|turn| turn.seconds).reduce(|a, b| a + b);
        Self { usage: (!usage.is_empty()).then_some(usage), seconds }
    }
}

/// A turn's share of a sum. A turn that ended without a figure may still have used tokens.
fn usage_of(turn: &Turn) -> Usage {
    match turn.usage {
        Some(usage) => usage,
        None if turn.status == JobStatus::Running => Usage::default(),
        None => Usage::unknown(),
    }
}

/// The turns of `job`, as front ends show them.
pub(crate) fn turns(store: &Store, job: &Id) -> Result<Vec<Turn>> {
    Ok(as_of_now(store.turns(job)?))
}

fn as_of_now(mut turns: Vec<Turn>) -> Vec<Turn> {
    for turn in &mut turns {
        if turn.status == JobStatus::Running {
            turn.seconds = Timestamp::now().duration_since(turn.started_at).as_secs_f64().max(0.0);
        } else if let (JobStatus::Lost, Some(usage)) = (turn.status, &mut turn.usage) {
            usage.partial = true;
        }
    }
    turns
}

/// What the turns of `job` have used in the conversation `session`.
pub(crate) fn used_in(store: &Store, job: &Id, session: Option<&str>) -> Result<Usage> {
    let turns: Vec<Turn> = store.turns(job)?;
    let its = turns.iter().filter(|turn| session.is_some() && turn.session.as_deref() == session);
    Ok(its.filter_map(|turn| turn.usage).fold(Usage::default(), Usage::plus))
}

/// Whether a turn of `job` is known to have reached the model in the conversation `session`.
pub(crate) fn has_reached_model(store: &Store, job: &Id, session: &str) -> Result<bool> {
    let turns: Vec<Turn> = store.turns(job)?;
    let mut its = turns.iter().filter(|turn| turn.session.as_deref() == Some(session));
    Ok(its.any(|turn| {
        turn.status == JobStatus::Succeeded || turn.usage.is_some_and(|it| it.input_tokens > 0)
    }))
}
