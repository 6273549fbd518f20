//! The routes that review work and bring it into its source.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use withy_jobs::{
    ApplyMode, ApplyRequest, ApplyResponse, Choice, Chosen, Compared, DiffReport, DiffRequest,
    Forge, Patches, PathFilter, Pick, PrRequest, PullRequest, RemoveRequest, RemoveResponse,
    Result, SyncReport, SyncRequest, UndoRequest,
};
use withy_store::TreeRecord;
use withy_trees::{Expected, Fingerprint};

use super::{Api, Call, NoInput, Outcome};
use crate::json::Refusal;

const MAX_PATCH_BYTES: usize = 32 << 20;

pub(super) fn add(api: &mut Api) {
    api.get("/trees/{name}/diff", "Show all that a tree has changed", diff);
    api.get("/convoys/{id}/compare", "Rank the attempts, and predict their conflicts", compare);
    api.post(
        "/trees/{name}/apply",
        "Bring a tree's changes into its source",
        |call, body: ApplyBody| call.service.apply(&call.tree()?, &body.request()),
    );
    api.post("/trees/{name}/undo", "Undo the last apply", undo);
    api.post("/trees/{name}/sync", "Merge a tree's target into it", sync);
    api.post(
        "/trees/{name}/pr",
        "Push a tree's work, and open or update its pull request",
        pull_request,
    );
    api.post("/convoys/{id}/apply", "Apply the chosen attempt in each repository", apply_convoy);
    api.post("/convoys/{id}/discard", "Discard a convoy's attempts, restorably", discard_convoy);
}

#[derive(Default, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct DiffQuery {
    /// Leave the patch out.
    stat: bool,
    /// Show only what this turn changed, counting from 1.
    turn: Option<u32>,
    /// Show what has changed since the snapshot with this id.
    since: Option<String>,
    /// Show only this file or directory, given from the repository's root. It can be repeated.
    path: Vec<PathBuf>,
}

/// A derived one would refuse a repeated parameter.
impl<'de> Deserialize<'de> for DiffQuery {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut query = Self::default();
        for (name, value) in Vec::<(String, String)>::deserialize(from)? {
            match name.as_str() {
                "stat" => query.stat = value.parse().map_err(D::Error::custom)?,
                "turn" => query.turn = Some(value.parse().map_err(D::Error::custom)?),
                "since" => query.since = Some(value),
                "path" => query.path.push(value.into()),
                _ => {
                    return Err(D::Error::unknown_field(&name, &["stat", "turn", "since", "path"]));
                }
            }
        }
        Ok(query)
    }
}

#[derive(Serialize, JsonSchema)]
struct Diff {
    #[serde(flatten)]
    report: DiffReport,
    fingerprint: Fingerprint,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ApplyBody {
    mode: Mode,
    /// The commit message; by default the agent's, or a description of the change.
    message: Option<String>,
    /// Apply only these files and directories, given from the repository's root.
    paths: Vec<PathBuf>,
    /// Even if its check has failed.
    anyway: bool,
    /// The fingerprint of its diff.
    expect: Expected,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ApplyConvoyBody {
    mode: Mode,
    /// The commit message; by default the agent's, or a description of the change.
    message: Option<String>,
    /// Apply only these files and directories, given from each repository's root.
    paths: Vec<PathBuf>,
    /// The attempts to apply in repositories that have several.
    chosen: Vec<String>,
    /// Otherwise, apply the attempt that ranks first.
    best: bool,
    /// Skip the repositories in which no attempt is chosen.
    only_chosen: bool,
    /// Even those whose check has failed.
    anyway: bool,
    /// The fingerprints of their diffs.
    expect: Expected,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct UndoBody {
    /// The fingerprint of the applies that the dashboard has shown.
    expect: Expected,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Uncommitted,
    Commit,
    Merge,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct SyncBody {
    /// The revision to merge, if not the tree's target. A branch becomes its target.
    onto: Option<String>,
    /// Leave conflicts in the files, rather than to the agent.
    by_hand: bool,
    /// Extra instructions for the agent, if there are conflicts.
    message: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct PullRequestBody {
    /// The commit message; by default the agent's, or a description of the change.
    message: Option<String>,
    /// By default, the subject of the message.
    title: Option<String>,
    body: Option<String>,
    draft: bool,
    /// Push the agent's own commits, and not one for all the work.
    keep_commits: bool,
    /// The branch to merge into.
    base: Option<String>,
    remote: Option<String>,
    /// The branch to push to.
    branch: Option<String>,
    /// The remote to open the pull request on, if `remote` is a fork.
    into: Option<String>,
    /// The program to use; by default it is chosen by the remote's host.
    #[schemars(with = "Option<String>", extend("enum" = ["gh", "glab", null]))]
    via: Option<Forge>,
    /// Even if its check has failed.
    anyway: bool,
    /// The fingerprint of its diff.
    expect: Expected,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct DiscardConvoyBody {
    /// The attempts to keep.
    except: Vec<String>,
    /// The fingerprints of their removals.
    expect: Expected,
}

fn diff(call: &Call, DiffQuery { stat, turn, since, path }: DiffQuery) -> Result<Diff> {
    let request = DiffRequest::new(turn, since.as_deref(), PathFilter::from_root(path))?;
    let response = call.service.diff(&call.tree()?, request)?;
    let patches = if stat { Patches::None } else { Patches::UpTo(MAX_PATCH_BYTES) };
    Ok(Diff { report: response.report(patches)?, fingerprint: response.fingerprint })
}

fn compare(call: &Call, _: NoInput) -> Result<Vec<Compared>> {
    call.service.compare(&[call.convoy()?.to_string()])
}

fn undo(call: &Call, UndoBody { expect }: UndoBody) -> Result<ApplyResponse> {
    call.service.undo(&call.tree()?, &UndoRequest { expected: expect })
}

fn sync(call: &Call, SyncBody { onto, by_hand, message }: SyncBody) -> Result<SyncReport> {
    call.service.sync(&call.tree()?, &SyncRequest { onto, by_hand, advice: message })
}

fn pull_request(call: &Call, body: PullRequestBody) -> Result<Option<PullRequest>> {
    let PullRequestBody {
        message,
        title,
        body,
        draft,
        keep_commits,
        base,
        remote,
        branch,
        into,
        via,
        anyway,
        expect,
    } = body;
    let request = PrRequest {
        message,
        title,
        body,
        draft,
        keep_commits,
        base,
        remote,
        branch,
        into,
        via,
        anyway,
        expected: expect,
    };
    call.service.pull_request(&call.tree()?, &request)
}

fn apply_convoy(call: &Call, body: ApplyConvoyBody) -> Result<Vec<Outcome<ApplyResponse>>> {
    let ApplyConvoyBody { mode, message, paths, chosen, best, only_chosen, anyway, expect } = body;
    let pick = if only_chosen {
        Pick::Named
    } else if best {
        Pick::Best
    } else {
        Pick::Sole
    };
    let request = ApplyBody { mode, message, paths, anyway, expect }.request();
    let request = ApplyRequest { warn_if_partial: true, ..request };
    Ok(each_chosen(choose(call, &chosen, pick)?, |tree| call.service.apply(tree, &request)))
}

fn discard_convoy(
    call: &Call,
    DiscardConvoyBody { except, expect }: DiscardConvoyBody,
) -> Result<Vec<Outcome<RemoveResponse>>> {
    let chosen = choose(call, &[], Pick::AllBut(except))?;
    expect.require_trees(chosen.iter().flat_map(|one| &one.tree))?;
    let request = RemoveRequest { discard: true, expected: expect, ..RemoveRequest::default() };
    Ok(each_chosen(chosen, |tree| call.service.remove(tree, &request)))
}

fn choose(call: &Call, named: &[String], pick: Pick) -> Result<Vec<Chosen>> {
    let names = [&[call.convoy()?.to_string()], named].concat();
    let mut choice = Choice::default();
    choice.pick = pick;
    Ok(call.service.choose(&names, &choice)?.chosen)
}

fn each_chosen<T>(chosen: Vec<Chosen>, act: impl Fn(&TreeRecord) -> Result<T>) -> Vec<Outcome<T>> {
    let outcomes = chosen.into_iter().map(|one| match one.tree {
        Ok(tree) => Outcome::of(&tree, act(&tree)),
        Err(error) => Outcome::Failed {
            id: None,
            repo: one.repo.display().to_string(),
            refusal: Refusal::from(&error),
        },
    });
    outcomes.collect()
}

impl ApplyBody {
    fn request(self) -> ApplyRequest {
        let mode = match self.mode {
            Mode::Uncommitted => ApplyMode::Uncommitted,
            Mode::Commit => ApplyMode::Commit(self.message),
            Mode::Merge => ApplyMode::Merge(self.message),
        };
        ApplyRequest {
            mode,
            paths: PathFilter::from_root(self.paths),
            anyway: self.anyway,
            warn_if_partial: false,
            expected: self.expect,
        }
    }
}
