//! Reserving an unused name, branch and directory for a new tree.

use std::path::{Path, PathBuf};

use withy_git::{Oid, RefFiles, Repository};
use withy_store::{Id, TreeRecord};

use crate::create::base_pin;
use crate::land::Base;
use crate::lease::digest;
use crate::naming::slug;
use crate::{Code, Error, IoContext, Naming, NewTree, Result, Source, Trees};

/// The directory for a repository's new trees, and the branches that they must not clash with.
/// Reading these runs git, so it is done before the transaction that reserves a tree.
#[derive(Debug)]
pub struct RepoLayout {
    directory: PathBuf,
    branches: Vec<String>,
}

impl Trees {
    #[tracing::instrument(level = "debug", skip_all)]
    /// Reads what is needed to reserve trees in `repository`.
    pub fn repo_layout(&self, repository: &Repository) -> Result<RepoLayout> {
        let directory = self.trees_dir_for(repository)?;
        let repo = &repository.common_dir;
        let refs = match RefFiles::open(repo, repo).and_then(|it| it.refs_of(&["refs/heads"])) {
            Some(refs) => refs.into_iter().collect(),
            None => {
                let git = self.git.in_git_dir(repo);
                if let Some(place) = git.outside_ref_storage()? {
                    let message = format!(
                        "{} keeps its refs in {place}, where no snapshot would save a tree's own",
                        repository.root().display()
                    );
                    return Err(Error::refused(Code::RefStorage, message)
                        .hint("use a clone that has its refs in its git directory"));
                }
                git.refs("refs/heads")?
            }
        };
        let branches = refs.iter().filter_map(|(name, _)| name.strip_prefix("refs/heads/"));
        Ok(RepoLayout { directory, branches: branches.map(String::from).collect() })
    }

    /// Records a manual tree as pending, in one transaction with the writes that `also` makes.
    pub(crate) fn reserve(
        &self,
        id: &Id,
        new: &NewTree,
        also: impl Fn(&TreeRecord) -> Result<()>,
    ) -> Result<TreeRecord> {
        let layout = self.repo_layout(&new.source.repository)?;
        self.store.transaction(|| {
            let mut record = self.record_pending(id, new, &layout, &new.naming, false)?;
            record.port = Some(self.assign_ports(id)?);
            also(&record).map(|()| record)
        })
    }

    /// Records the tree of a job as pending, in the caller's transaction. The job then creates it
    /// with [`Self::create_reserved`], or gives up with [`Self::abandon`].
    pub fn reserve_for_job(
        &self,
        id: &Id,
        new: &NewTree,
        layout: &RepoLayout,
        naming: &Naming,
    ) -> Result<TreeRecord> {
        self.record_pending(id, new, layout, naming, true)
    }

    /// Keeps git from pruning the base of a reserved tree.
    pub fn pin_reserved(&self, record: &TreeRecord) -> Result<()> {
        let git = self.git.in_git_dir(&record.repo);
        Base::read(&git, &record.base)?.pin(&git, record, &base_pin(&record.id))
    }

    /// Records a placeholder for a tree that cannot be created from `directory`, so that its job's
    /// failure can be recorded.
    pub fn reserve_placeholder(
        &self,
        id: &Id,
        directory: &Path,
        naming: &Naming,
    ) -> Result<TreeRecord> {
        let repository = Repository { common_dir: directory.into(), work_tree: None };
        let source = Source::at_root(repository);
        let naming = Naming::Free { stem: naming.stem().into(), from: 1 };
        let new = NewTree { on_branch: false, ..NewTree::new(source, Oid::placeholder(), naming) };
        let nowhere = RepoLayout { directory: self.home.data(id), branches: Vec::new() };
        self.record_pending(id, &new, &nowhere, &new.naming, true)
    }

    #[tracing::instrument(level = "debug", skip_all, fields(tree = %id))]
    fn record_pending(
        &self,
        id: &Id,
        new: &NewTree,
        layout: &RepoLayout,
        naming: &Naming,
        for_job: bool,
    ) -> Result<TreeRecord> {
        // Git cannot have both a branch `withy` and one below it.
        let separator =
            if layout.branches.iter().any(|branch| branch == "withy") { '-' } else { '/' };
        let mut name_conflict = String::new();
        for name in naming.candidates() {
            let (root, base) = (new.source.repository.root(), new.base.clone());
            let path =
                if new.is_direct { root.into() } else { layout.directory.join(name.as_str()) };
            let mut record =
                TreeRecord::pending(id.clone(), name, &new.source.repository, path, base);
            record.branch = new.on_branch.then(|| format!("withy{separator}{}", record.name));
            (record.for_job, record.carried, record.no_setup) =
                (for_job, new.carried, new.no_setup);
            match self.name_conflict(&record, &layout.branches, naming)? {
                Some(found) => name_conflict = found,
                None if self.store.add_tree(&record)? => {
                    if let Some(head) = &new.source.head {
                        self.store.cache_resolved_base(id, head)?;
                    }
                    return Ok(record);
                }
                None => {}
            }
        }
        Err(Error::refused(Code::NameTaken, format!("that name is taken: {name_conflict}"))
            .hint("choose another name, or leave it out to get a free one"))
    }

    /// Describes what stops `new` from using its name, branch or path, if anything does.
    fn name_conflict(
        &self,
        new: &TreeRecord,
        branches: &[String],
        naming: &Naming,
    ) -> Result<Option<String>> {
        // An automatic name also avoids removed trees, so that they can still be restored.
        let even_gone = matches!(naming, Naming::Free { .. });
        // On a case-insensitive volume, branches or directories that differ only in case are one
        // file.
        let ignores_case = new.repo.join("head").exists();
        let is_same = |one: &str, other: &str| {
            one == other || (ignores_case && one.to_lowercase() == other.to_lowercase())
        };
        let clashes = |existing: &&String| {
            let parts = new.branch.as_ref().and_then(|branch| {
                existing.split_at_checked(branch.len()).filter(|(start, _)| is_same(start, branch))
            });
            parts.is_some_and(|(_, rest)| rest.is_empty() || rest.starts_with('/'))
        };
        let live = if ignores_case { self.store.live_trees_of(&new.repo)? } else { Vec::new() };
        Ok(if self.store.has_tree(&new.repo, &new.name, even_gone)? {
            Some(format!("this repository has a tree {}", new.name))
        } else if let Some(other) =
            live.iter().find(|it| is_same(it.name.as_str(), new.name.as_str()))
        {
            Some(format!("this repository has a tree {}, and its volume ignores case", other.name))
        } else if let Some(branch) = branches.iter().find(clashes) {
            Some(format!("the branch {branch} exists"))
        } else {
            (!new.is_direct() && new.path.symlink_metadata().is_ok())
                .then(|| format!("{} exists", new.path.display()))
        })
    }

    pub(crate) fn trees_root(&self) -> PathBuf {
        self.settings.root.clone().unwrap_or_else(|| self.home.path().join("trees"))
    }

    /// Creates and returns the directory for the trees of one repository.
    pub(crate) fn trees_dir_for(&self, repository: &Repository) -> Result<PathBuf> {
        let root = self.trees_root();
        let nearest =
            root.ancestors().find_map(|path| withy_os::real_path(path).ok()).unwrap_or_default();
        if nearest.starts_with(repository.root()) || nearest.starts_with(&repository.common_dir) {
            let (root, source) = (root.display(), repository.root().display());
            return Err(Error::usage(
                Code::RootInSource,
                format!("trees would go to {root}, inside the source {source}"),
            )
            .hint("set `[trees] root` in the config, or WITHY_HOME, to a place outside it"));
        }
        let common = &repository.common_dir;
        let mut names = common.iter().rev().map(|name| name.to_string_lossy());
        let label = names.find(|name| !name.starts_with('.')).unwrap_or_default();
        let label = slug(label.trim_end_matches(".git")).unwrap_or_else(|| "repo".into());
        let directory = root.join(label + &dir_suffix(common));
        withy_os::create_private_dir(&directory).at("create", &directory)?;
        withy_os::real_path(&directory).at("find", &directory)
    }
}

/// Returns a tree's parent directory, if Withy created it for that repository. The parent of an
/// adopted tree is the user's.
pub(crate) fn trees_dir_of(record: &TreeRecord) -> Option<&Path> {
    let directory = record.path.parent()?;
    directory.file_name()?.to_str()?.ends_with(&dir_suffix(&record.repo)).then_some(directory)
}

fn dir_suffix(repo: &Path) -> String {
    format!("-{}", &digest(repo)[..6])
}
