//! The routes that review work and bring it into its source.

use std::io::{self, Write};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_jobs::{
    ApplyMode, Choice, Chosen, Code, Compared, Diffstat, Error, Forge, NewApply, NewPullRequest,
    NewSync, Pick, PullRequest, Result, SyncReport, Verb, hint,
};
use withy_store::TreeRecord;
use withy_trees::{Expected, Fingerprint};

use super::{Api, Call, NoInput, Outcome, trees};
use crate::json::{Applied, Refusal};

const MAX_PATCH_BYTES: usize = 32 << 20;

pub(super) fn add(api: &mut Api) {
    api.get("/trees/{name}/diff", "Show all that a tree has changed", diff);
    api.get("/convoys/{id}/compare", "Rank the attempts, and predict their conflicts", compare);
    api.post(
        "/trees/{name}/apply",
        "Bring a tree's changes into its source",
        |call, how: ApplyBody| how.apply(call, &call.tree()?),
    );
    api.post("/trees/{name}/undo", "Undo the last apply", undo);
    api.post("/trees/{name}/sync", "Merge the source's HEAD into a tree", sync);
    api.post(
        "/trees/{name}/pr",
        "Push a tree's work, and open or update its pull request",
        pull_request,
    );
    api.post("/convoys/{id}/apply", "Apply the chosen attempt in each repository", apply_convoy);
    api.post("/convoys/{id}/discard", "Discard a convoy's attempts, restorably", discard_convoy);
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct DiffQuery {
    /// Leave the patch out.
    stat: bool,
}

#[derive(Serialize, JsonSchema)]
struct Diff {
    diffstat: Diffstat,
    /// For `git apply`; at most 32 MiB.
    patch: Option<String>,
    notes: Vec<String>,
    fingerprint: Fingerprint,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ApplyBody {
    mode: Mode,
    /// The commit message; by default it is derived from the task.
    message: Option<String>,
    /// Even if its check has failed.
    anyway: bool,
    /// The fingerprint of its diff.
    expect: Expected,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ApplyConvoyBody {
    mode: Mode,
    /// The commit message; by default it is derived from the task.
    message: Option<String>,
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
    /// Leave conflicts in the files, rather than to the agent.
    by_hand: bool,
    /// Extra instructions for the agent, if there are conflicts.
    message: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct PullRequestBody {
    title: Option<String>,
    body: Option<String>,
    draft: bool,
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

/// A writer that collects a patch, and fails once it is too large.
struct Bounded(Option<Vec<u8>>);

fn diff(call: &Call, DiffQuery { stat }: DiffQuery) -> Result<Diff> {
    let tree = call.tree()?;
    let (diff, mut patch) = (call.service.diff(&tree)?, Bounded(Some(Vec::new())));
    let written = if stat { Ok(()) } else { diff.write_patch(true, &mut patch) };
    let patch = patch.0.ok_or_else(|| {
        Error::failed(Code::TooLargePatch, "the patch is larger than 32 MiB")
            .hint(hint!["use ", Verb::Diff.on(tree.handle()).in_terminal()])
    })?;
    written?;
    let patch = (!stat).then(|| String::from_utf8_lossy(&patch).into());
    let fingerprint = Fingerprint::of_diff(&tree, &diff);
    Ok(Diff { diffstat: Diffstat::new(diff.stat()?), patch, notes: diff.notes, fingerprint })
}

fn compare(call: &Call, _: NoInput) -> Result<Vec<Compared>> {
    call.service.compare(&[call.convoy()?.to_string()])
}

fn undo(call: &Call, UndoBody { expect }: UndoBody) -> Result<Applied> {
    let tree = call.tree()?;
    Ok(Applied::new(&tree, Some(call.service.undo_expected(&tree, &expect)?), Vec::new()))
}

fn sync(call: &Call, SyncBody { by_hand, message }: SyncBody) -> Result<SyncReport> {
    let mut new = NewSync::default();
    (new.by_hand, new.advice) = (by_hand, message);
    call.service.sync(&call.tree()?, &new)
}

fn pull_request(call: &Call, body: PullRequestBody) -> Result<Option<PullRequest>> {
    let mut new = NewPullRequest::default();
    PullRequestBody {
        title: new.title,
        body: new.body,
        draft: new.draft,
        base: new.base,
        remote: new.remote,
        branch: new.branch,
        into: new.into,
        via: new.via,
        anyway: new.anyway,
        expect: new.expected,
    } = body;
    call.service.pull_request(&call.tree()?, &new)
}

fn apply_convoy(call: &Call, all: ApplyConvoyBody) -> Result<Vec<Outcome<Applied>>> {
    let mut chosen = choose(call, &all.chosen, if all.best { Pick::Best } else { Pick::Sole })?;
    let is_named = |tree: &TreeRecord| {
        all.chosen.iter().any(|name| name == tree.id.as_str() || name == tree.name.as_str())
    };
    chosen.retain(|one| !all.only_chosen || one.tree.as_ref().is_ok_and(is_named));
    let how =
        ApplyBody { mode: all.mode, message: all.message, anyway: all.anyway, expect: all.expect };
    Ok(each_chosen(chosen, |tree| how.apply(call, tree)))
}

fn discard_convoy(
    call: &Call,
    DiscardConvoyBody { except, expect }: DiscardConvoyBody,
) -> Result<Vec<Outcome<trees::Removed>>> {
    let chosen = choose(call, &[], Pick::AllBut(except))?;
    expect.require_trees(chosen.iter().flat_map(|one| &one.tree))?;
    let mut how = trees::RemoveBody::default();
    how.expect = expect;
    Ok(each_chosen(chosen, |tree| trees::discard(call, tree, &how)))
}

fn choose(call: &Call, named: &[String], pick: Pick) -> Result<Vec<Chosen>> {
    let (names, mut choice) = ([&[call.convoy()?.to_string()], named].concat(), Choice::default());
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
    fn apply(&self, call: &Call, tree: &TreeRecord) -> Result<Applied> {
        let mut new = NewApply::default();
        (new.anyway, new.expected) = (self.anyway, self.expect.clone());
        new.mode = match self.mode {
            Mode::Uncommitted => ApplyMode::Uncommitted,
            Mode::Commit => ApplyMode::Commit(self.message.clone()),
            Mode::Merge => ApplyMode::Merge(self.message.clone()),
        };
        let applied = call.service.apply(tree, &new)?;
        Ok(Applied::new(tree, applied.landing, applied.notes))
    }
}

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.take_if(|patch| patch.len() + bytes.len() > MAX_PATCH_BYTES);
        self.0.as_mut().ok_or(io::ErrorKind::FileTooLarge)?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
