//! Matching paths against a checkout's ignore rules and attributes.

use std::collections::HashSet;
use std::path::Path;

use withy_os::raw::Bytes;

use crate::call::{records, terminated};
use crate::{Git, Result, Setting};

impl Git {
    /// The `paths` that match the ignore rules, tracked or not.
    pub fn ignored<'a>(&self, paths: impl Iterator<Item = &'a Bytes>) -> Result<HashSet<Bytes>> {
        // The prefix keeps a name that starts with `:` from being read as pathspec magic.
        let input: Vec<u8> = paths.flat_map(|path| [b"./", &path[..], b"\0"].concat()).collect();
        if input.is_empty() {
            return Ok(HashSet::new());
        }
        let check = |settings: &[Setting]| {
            let call = self.call_with(settings, "check-ignore --no-index -z --stdin");
            call.env("GIT_FLUSH", "0").input(&input[..]).ask().map(Option::unwrap_or_default)
        };
        let mut output = check(&[])?;
        // Git reads only one such file, so each takes a call of its own.
        for file in &self.excludes {
            let setting = Setting::new("core.excludesfile", file.as_path());
            output.extend(check(&[setting])?);
        }
        Ok(records(&output).filter_map(|path| path.strip_prefix(b"./")).map(Bytes::from).collect())
    }

    /// The untracked files that match the ignore patterns in the file `patterns`. A matching
    /// directory is listed without its contents.
    pub fn untracked_matching(&self, patterns: &Path) -> Result<Vec<Bytes>> {
        let call = self.call("ls-files -z --others --ignored --directory --exclude-from");
        let output = call.arg(patterns).run()?;
        let mut paths: Vec<_> = records(&output).collect();
        paths.sort_unstable();
        paths.dedup_by(|path, earlier| earlier.ends_with(b"/") && path.starts_with(earlier));
        Ok(paths.into_iter().map(|path| path.strip_suffix(b"/").unwrap_or(path).into()).collect())
    }

    /// A tracked file with a filter other than those `known`, if there is one.
    pub fn file_with_other_filter(&self, known: &[&str]) -> Result<Option<Bytes>> {
        let states = known.iter().map(|name| format!("filter={name}"));
        let states = states.chain(["!filter", "-filter"].map(String::from));
        let excluded = states.map(|state| format!(":(exclude,attr:{state})"));
        Ok(records(&self.call("ls-files -z --").args(excluded).run()?).next().map(Bytes::from))
    }

    /// The `paths` whose content Git LFS would keep out of the object store.
    pub fn in_lfs(&self, paths: &[Bytes]) -> Result<HashSet<Bytes>> {
        if paths.is_empty() || !self.config()?.filters().any(|name| name == b"lfs") {
            return Ok(HashSet::new());
        }
        self.with_filter(paths, b"lfs")
    }

    /// The `paths` whose attributes name the filter `name`, whether or not it is configured.
    pub fn with_filter(&self, paths: &[Bytes], name: &[u8]) -> Result<HashSet<Bytes>> {
        let input = terminated(paths.iter().map(|path| &path[..]));
        let output = self.call("check-attr -z --stdin filter").input(input).run()?;
        let fields: Vec<_> = output.split(|&byte| byte == 0).collect();
        let found = fields.as_chunks().0.iter().filter(|[_, _, filter]| *filter == name);
        Ok(found.map(|&[path, ..]| path.into()).collect())
    }

    /// The tracked files that a checkout writes unchanged, except perhaps for line endings.
    pub fn unfiltered_files(&self) -> Result<HashSet<Bytes>> {
        let call = self.call("ls-files -z --").arg(":(attr:!filter !ident !working-tree-encoding)");
        Ok(records(&call.run()?).map(Bytes::from).collect())
    }
}
