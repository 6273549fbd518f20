//! Pins the stored forms of this crate's types. A private type is pinned in its own file.

pub(crate) use samples::assert_json;
use serde_json::json;
use withy_agents::{Access, Agent, Reviewer, Rule, Usage, WindowsSandbox};

use super::check::{CheckRun, CheckState};
use super::land::{LandPlan, LandResult};
use super::launch::Launch;
use super::message::Message;
use super::report::Report;
use super::spec::Spec;
use crate::log::Activity;
use crate::state::notice::Notice;

#[path = "../../../../tests/formats/samples.rs"]
mod samples;

#[test]
fn jobs() {
    assert_json::<Launch>("jobs/launch");
    assert_json::<Spec>("jobs/spec");
    assert_json::<Message>("jobs/message");
    assert_json::<Report>("jobs/report");
    assert_json::<Notice>("jobs/notice");
    assert_json::<Activity>("jobs/activity");
}

#[test]
fn lands() {
    assert_json::<LandPlan>("jobs/land-plan");
    assert_json::<LandResult>("jobs/land-result");
}

#[test]
fn checks() {
    assert_json::<CheckRun>("jobs/check");
    for state in assert_json::<CheckState>("jobs/check-state") {
        assert_eq!(json!(state), state.as_str());
    }
}

#[test]
fn agents() {
    let pinned = assert_json::<Agent>("jobs/agent");
    assert!(Agent::built_in().all(|agent| pinned.contains(&agent)), "an agent has no sample");
    assert_json::<Access>("jobs/access");
    assert_json::<Reviewer>("jobs/reviewer");
    assert_json::<WindowsSandbox>("jobs/windows-sandbox");
    assert_json::<Rule>("jobs/rule");
    assert_json::<Usage>("jobs/usage");
}

/// A mark is stored with each job and check, and is a supervisor's first message.
#[test]
#[cfg(target_os = "linux")]
fn marks() {
    assert_json::<withy_os::Mark>("jobs/mark");
}
