//! The fence in the terms of `sandbox-exec`.

use std::ffi::OsString;

use crate::Fence;

/// The `sandbox-exec` options for `fence`. Paths are parameters, so that none is read as a rule.
pub(crate) fn options(fence: &Fence) -> Vec<OsString> {
    let mut options = Vec::new();
    let mut profile = "(version 1)(allow default)".to_owned();
    // The last rule that matches decides, and outer directories sort first.
    for (number, (dir, &is_writable)) in fence.dirs.iter().enumerate() {
        let verb = if is_writable { "allow" } else { "deny" };
        profile += &format!(r#"({verb} file-write* (subpath (param "F{number}")))"#);
        let mut parameter = OsString::from(format!("F{number}="));
        parameter.push(dir);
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
        fence.dirs.extend([("/a\")/.git".into(), true), ("/a\")".into(), false)]);
        let profile = "(version 1)(allow default)\
            (deny file-write* (subpath (param \"F0\")))(allow file-write* (subpath (param \"F1\")))";
        assert_eq!(options(&fence), ["-D", "F0=/a\")", "-D", "F1=/a\")/.git", "-p", profile, "--"]);
    }
}
