//! Resolving names and convoys to one attempt in each repository.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use withy_store::{Id, TreeRecord};
use withy_trees::{Code, Error, Flag, Result, Verb, hint};

use super::compare::rank;
use super::resolve::resolve;
use crate::context::Context;

/// How to choose where a convoy has several attempts in one repository, and none of them is named.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Choice {
    /// Only the attempts of this agent count.
    pub agent: Option<String>,
    pub pick: Pick,
}

/// Which of several attempts is meant.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Pick {
    /// The only one. Several are an error for that repository.
    #[default]
    Sole,
    /// The one that `compare` ranks first, provided that it is fit to land.
    Best,
    /// The only one, or else the best.
    SoleOrBest,
    /// The one that has been applied.
    Applied,
    /// None: a repository in which no attempt is named is skipped.
    Named,
    /// All but those with these names.
    AllBut(Vec<String>),
}

/// The trees that some names select.
#[derive(Debug)]
#[non_exhaustive]
pub struct Selection {
    /// Whether a single tree was named, rather than several or a convoy.
    pub is_single: bool,
    pub chosen: Vec<Chosen>,
}

/// A selected tree, or why a convoy has none in a repository.
#[derive(Debug)]
#[non_exhaustive]
pub struct Chosen {
    /// The source checkout.
    pub repo: PathBuf,
    pub tree: Result<TreeRecord>,
}

/// Selects the trees for `names`, with one for each repository of a convoy. A job that is named
/// together with its convoy is the one for its repository. Removed attempts do not count.
pub(crate) fn choose(cx: &Context, names: &[String], choice: &Choice) -> Result<Selection> {
    let mut convoys = Vec::new();
    let mut others = Vec::new();
    for name in names {
        match cx.store().trees_of_convoy(name)? {
            members if members.is_empty() => others.push(name.clone()),
            members => convoys.push((name, members)),
        }
    }
    let members: Vec<_> = convoys.iter().flat_map(|(_, members)| members).collect();
    let named = match names {
        [] => vec![resolve(cx, None)?],
        _ => resolve_among(cx, &others, &members)?,
    };
    let excluded = match &choice.pick {
        Pick::AllBut(names) => resolve_among(cx, names, &members)?,
        _ => Vec::new(),
    };
    let ids = |trees: &[TreeRecord]| trees.iter().map(|tree| tree.id.clone()).collect();
    let (named_ids, mut seen): (HashSet<Id>, HashSet<Id>) = (ids(&named), ids(&excluded));
    let is_single = convoys.is_empty() && names.len() <= 1;

    let mut chosen = Vec::new();
    for (convoy, members) in convoys {
        for mut attempts in by_repository(members) {
            let repo = attempts[0].source.clone();
            let picked = if attempts.iter().any(|tree| named_ids.contains(&tree.id)) {
                attempts.retain(|tree| named_ids.contains(&tree.id));
                Ok(attempts)
            } else if choice.pick == Pick::Named {
                continue;
            } else {
                pick(cx, convoy, attempts, choice)
            };
            match picked {
                Ok(trees) => chosen.extend(trees.into_iter().map(Chosen::from)),
                Err(error) => chosen.push(Chosen { repo, tree: Err(error) }),
            }
        }
    }
    chosen.extend(named.into_iter().map(Chosen::from));
    chosen.retain(|one| one.tree.as_ref().map_or(true, |tree| seen.insert(tree.id.clone())));
    Ok(Selection { is_single, chosen })
}

/// Resolves `names`. A name that any of `members` has means all of those, and no other tree.
fn resolve_among(
    cx: &Context,
    names: &[String],
    members: &[&TreeRecord],
) -> Result<Vec<TreeRecord>> {
    let mut trees = Vec::new();
    for name in names {
        let known = trees.len();
        let called = members.iter().filter(|tree| tree.name.as_str() == name);
        trees.extend(called.map(|&tree| tree.clone()));
        if trees.len() == known {
            trees.push(resolve(cx, Some(name))?);
        }
    }
    Ok(trees)
}

/// Applies `choice` to the `attempts` of one repository.
fn pick(
    cx: &Context,
    convoy: &str,
    attempts: Vec<TreeRecord>,
    choice: &Choice,
) -> Result<Vec<TreeRecord>> {
    let mut candidates = Vec::new();
    for tree in attempts {
        let job = cx.require_job(&tree.id)?;
        let agent = job.spec.order.agent_name();
        let counts = match choice.pick {
            Pick::Applied => cx.trees.has_landing(&tree)?,
            _ => !tree.state.is_gone(),
        };
        if counts && choice.agent.as_ref().is_none_or(|wanted| wanted == agent) {
            let line = format!("{}  {}  {agent}  {}", tree.id, tree.name, job.status.as_str());
            candidates.push((tree, line));
        }
    }
    let (trees, lines): (Vec<_>, Vec<_>) = candidates.into_iter().unzip();
    let compare = hint![Verb::Compare.on(convoy), " ranks them"];
    match (&choice.pick, trees.len()) {
        (Pick::AllBut(_), _) => Ok(trees),
        (pick, 0) => {
            let by = choice.agent.as_ref().map(|agent| format!(" by {agent}")).unwrap_or_default();
            let how = if *pick == Pick::Applied { "has been applied" } else { "is left" };
            Err(Error::failed(Code::NoAttempt, format!("no attempt{by} {how} in this repository"))
                .hint(hint![Verb::Ls.with(Flag::All), " lists them"]))
        }
        (Pick::SoleOrBest, 1) => Ok(trees),
        (Pick::Best | Pick::SoleOrBest, _) => {
            match rank(cx, trees)?.into_iter().find(|one| one.is_landable()) {
                Some(best) => Ok(vec![cx.trees.record(&best.entry.id)?]),
                None => Err(Error::failed(
                    Code::NoAttempt,
                    "each of these has failed, failed its check, or changed nothing",
                )
                .listing(lines)
                .hint(hint!["name one beside the convoy to take it all the same; ", compare])),
            }
        }
        (_, 1) => Ok(trees),
        _ => Err(Error::usage(
            Code::SeveralAttempts,
            "the convoy has several attempts in this repository",
        )
        .listing(lines)
        .hint(hint!["name the one that you mean beside the convoy; ", compare])),
    }
}

impl From<TreeRecord> for Chosen {
    fn from(tree: TreeRecord) -> Self {
        Self { repo: tree.source.clone(), tree: Ok(tree) }
    }
}

/// Groups `trees` by repository, in the order of each group's first tree.
fn by_repository(trees: Vec<TreeRecord>) -> Vec<Vec<TreeRecord>> {
    let mut positions = HashMap::new();
    let mut groups = Vec::<Vec<_>>::new();
    for tree in trees {
        let position = *positions.entry(tree.repo.clone()).or_insert(groups.len());
        groups.resize_with(groups.len().max(position + 1), Vec::new);
        groups[position].push(tree);
    }
    groups
}
