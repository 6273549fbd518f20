//! Finding a new tree a name, a branch and a folder that nothing else has.

use std::path::PathBuf;

use withy_git::Repository;
use withy_store::{Id, TreeRecord};

use crate::lease::digest;
use crate::naming::slug;
use crate::{Context, Error, Naming, NewTree, Result, Trees};

impl Trees {
    /// Finds a free name, and records the tree as pending in one transaction with what `also` writes.
    pub(crate) fn reserve(
        &self,
        id: &Id,
        new: &NewTree,
        for_job: bool,
        also: impl Fn(&TreeRecord) -> Result<()>,
    ) -> Result<TreeRecord> {
        let repository = &new.source.repository;
        let folder = self.folder_for(repository)?;
        let branches = self.git.in_git_dir(&repository.common_dir).refs("refs/heads")?;
        let branches: Vec<_> =
            branches.iter().filter_map(|(name, _)| name.strip_prefix("refs/heads/")).collect();
        // Git cannot have both a branch `withy` and one below it.
        let separator = if branches.contains(&"withy") { '-' } else { '/' };

        let mut obstacle = String::new();
        self.store.transaction(|| {
            for name in new.naming.candidates(id.as_str()) {
                let (path, base) = (folder.join(name.as_str()), new.base.clone());
                let mut record = TreeRecord::pending(id.clone(), name, repository, path, base);
                record.branch = new.on_branch.then(|| format!("withy{separator}{}", record.name));
                (record.for_job, record.carried, record.no_setup) =
                    (for_job, new.carried, new.no_setup);
                match self.obstacle(&record, &branches, &new.naming)? {
                    Some(found) => obstacle = found,
                    None if self.store.add_tree(&record)? => {
                        record.port = Some(self.lease_ports(id)?);
                        return also(&record).map(|()| record);
                    }
                    None => {}
                }
            }
            Err(Error::refused("name-taken", format!("that name is taken: {obstacle}"))
                .hint("choose another name, or leave it out to get a free one"))
        })
    }

    fn obstacle(
        &self,
        new: &TreeRecord,
        branches: &[&str],
        naming: &Naming,
    ) -> Result<Option<String>> {
        // A name that Withy picks also leaves room for restoring a removed tree.
        let blocks = |other: &TreeRecord| {
            other.repo == new.repo && (!other.state.is_gone() || matches!(naming, Naming::After(_)))
        };
        let clashes = |existing: &&&str| {
            let rest =
                new.branch.as_ref().and_then(|branch| existing.strip_prefix(branch.as_str()));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        Ok(if self.store.trees_named(new.name.as_str())?.iter().any(blocks) {
            Some(format!("this repository has a tree {}", new.name))
        } else if let Some(branch) = branches.iter().find(clashes) {
            Some(format!("the branch {branch} exists"))
        } else {
            new.path.symlink_metadata().is_ok().then(|| format!("{} exists", new.path.display()))
        })
    }

    pub(crate) fn trees_root(&self) -> PathBuf {
        self.settings.root.clone().unwrap_or_else(|| self.home.path().join("trees"))
    }

    /// The folder for the trees of one repository, which this makes.
    pub(crate) fn folder_for(&self, repository: &Repository) -> Result<PathBuf> {
        let root = self.trees_root();
        let nearest =
            root.ancestors().find_map(|path| path.canonicalize().ok()).unwrap_or_default();
        if nearest.starts_with(repository.root()) || nearest.starts_with(&repository.common_dir) {
            let (root, source) = (root.display(), repository.root().display());
            return Err(Error::usage(
                "root-in-source",
                format!("trees would go to {root}, inside the source {source}"),
            )
            .hint("set `[trees] root` in the config, or WITHY_HOME, to a place outside it"));
        }
        let common = &repository.common_dir;
        let mut names = common.iter().rev().map(|name| name.to_string_lossy());
        let label = names.find(|name| !name.starts_with('.')).unwrap_or_default();
        let label = slug(label.trim_end_matches(".git")).unwrap_or_else(|| "repo".into());
        let folder = root.join(format!("{label}-{}", &digest(common)[..6]));
        withy_os::create_private_dir(&folder).at("create", &folder)?;
        folder.canonicalize().at("find", &folder)
    }
}
