//! The fence in the terms of `sandbox-exec`.

use std::ffi::OsString;

use crate::Fence;
use crate::fence::Step;

const START: &str =
    r#"(version 1)(allow default)(deny file-write*)(allow file-write* (subpath "/dev"))"#;

/// The `sandbox-exec` options for `fence`. Paths are parameters, so that none is read as a rule.
pub(crate) fn options(fence: &Fence) -> Vec<OsString> {
    let mut options = Vec::new();
    let mut profile = START.to_owned();
    // The last rule that matches decides.
    for (number, (path, step)) in fence.steps().into_iter().enumerate() {
        let rule = match step {
            Step::Open => "allow file-write* (subpath",
            Step::Close => "deny file-write* (subpath",
            Step::Pin => "deny file-write-unlink (literal",
        };
        profile += &format!(r#"({rule} (param "F{number}")))"#);
        let mut parameter = OsString::from(format!("F{number}="));
        parameter.push(path);
        options.extend(["-D".into(), parameter]);
    }
    options.extend(["-p".into(), profile.into(), "--".into()]);
    options
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inner_directories_come_last_and_paths_stay_out_of_the_profile() {
        let mut fence = Fence::default();
        fence.rules.extend([("/a\")/b/c".into(), false), ("/a\")".into(), true)]);
        let profile = format!(
            "{START}(allow file-write* (subpath (param \"F0\")))\
            (deny file-write-unlink (literal (param \"F1\")))\
            (deny file-write* (subpath (param \"F2\")))"
        );
        assert_eq!(
            options(&fence),
            ["-D", "F0=/a\")", "-D", "F1=/a\")/b", "-D", "F2=/a\")/b/c", "-p", &profile, "--"]
        );
    }
}
