//! The rules of `docs/architecture.md` that the compiler does not enforce. Each is also tried on
//! code that breaks it.

mod source;

use std::collections::BTreeMap;
use std::fs;

use regex::Regex;
use serde_json::Value;

use source::{SourceFile, read_crate, src};

const LAYERED_CRATES: [&str; 2] = ["withy-trees", "withy-jobs"];
const LIBRARIES: [&str; 6] =
    ["withy-os", "withy-git", "withy-store", "withy-trees", "withy-agents", "withy-jobs"];
const MAX_ENTRIES: usize = 14;
const MAX_FILES_PER_TYPE: usize = 5;

/// The layers of a crate, lowest first, as the list in the documentation of its `lib.rs` has them.
fn layers(crate_name: &str) -> Vec<String> {
    let root = fs::read_to_string(src(crate_name).join("lib.rs")).unwrap();
    let item = Regex::new(r"(?m)^//! (?:-|\d+\.|\|) `(\w+)`").unwrap();
    item.captures_iter(&root).map(|item| item[1].to_owned()).collect()
}

/// Finds the paths that lead to a later layer, or to the crate's root, which re-exports them all.
fn upward_paths(files: &[SourceFile], layers: &[String]) -> Vec<String> {
    let rank = |path: &[String]| {
        let first = path.first()?;
        // An exported macro is at the root, but belongs to the layer that defines it.
        let home = files.iter().find(|file| path.len() == 1 && file.defined_macros.contains(first));
        let module = home.map_or_else(|| path.to_vec(), SourceFile::module);
        layers.iter().position(|layer| Some(layer) == module.first())
    };
    let mut found = Vec::new();
    for file in files.iter().filter(|file| file.path != "lib.rs") {
        let Some(own) = rank(&file.module()) else {
            found.push(format!("{} is in no layer that lib.rs lists", file.path));
            continue;
        };
        let upward = file.crate_paths.iter().filter(|path| rank(path).is_none_or(|it| it > own));
        found.extend(upward.map(|path| format!("{} uses crate::{}", file.path, path.join("::"))));
    }
    found
}

/// Finds the types whose inherent methods are in too many files, or outside the type's layer. A
/// method needs no `use`, so one in a later layer could hide an upward dependency.
fn scattered_types(files: &[SourceFile]) -> Vec<String> {
    let mut files_by_type = BTreeMap::<_, Vec<_>>::new();
    let mut found = Vec::new();
    for file in files {
        let layer = file.module().into_iter().next();
        for name in &file.implemented_types {
            let defines = |other: &&SourceFile| {
                other.defined_types.contains(name) && other.module().first() == layer.as_ref()
            };
            match [file].into_iter().chain(files).find(defines) {
                Some(home) => files_by_type.entry((name, &home.path)).or_default().push(&file.path),
                None => {
                    found.push(format!("{} adds methods to {name} of another layer", file.path))
                }
            }
        }
    }
    for ((name, _), mut paths) in files_by_type {
        paths.dedup();
        if paths.len() > MAX_FILES_PER_TYPE {
            found.push(format!("{name} has methods in {paths:?}"));
        }
    }
    found
}

/// Finds the strings that tell their reader to type a command. Reflog messages, such as
/// `withy apply`, have no backticks and no verb before them.
fn spelled_commands(files: &[SourceFile]) -> Vec<String> {
    let command = Regex::new(r"(`|\b(?i:run|use|try|with) )withy ").unwrap();
    let literals = files.iter().flat_map(|file| file.literals.iter().map(move |text| (file, text)));
    literals
        .filter(|(file, text)| !file.module().contains(&"hint".into()) && command.is_match(text))
        .map(|(file, text)| format!("{}: {text}", file.path))
        .collect()
}

/// Finds the files that reach past the service to the trees or the database.
fn bypasses(files: &[SourceFile]) -> Vec<&str> {
    let bypasses = |file: &&SourceFile| {
        file.called_methods.iter().any(|method| method == "trees" || method == "store")
    };
    files.iter().filter(bypasses).map(|file| file.path.as_str()).collect()
}

/// Finds the operations whose intent has none of the `samples`. Another test parses those as
/// recovery does, so an intent with a sample has a recovery.
fn intents_without_sample(source: &str, samples: &Value) -> Vec<String> {
    let samples = samples["current"].as_array().unwrap();
    let operation = Regex::new(r#"const OPERATION: &(?:'static )?str = "(\w+)""#).unwrap();
    let names = Vec::from_iter(operation.captures_iter(source).map(|found| found[1].to_owned()));
    assert!(!names.is_empty(), "the search of the source finds nothing");
    names.into_iter().filter(|name| samples.iter().all(|it| it["operation"] != *name)).collect()
}

#[track_caller]
fn assert_none(crate_name: &str, violations: &[impl std::fmt::Debug]) {
    assert!(violations.is_empty(), "in {crate_name}: {violations:#?}");
}

#[test]
fn the_large_crates_have_few_entries() {
    for name in LAYERED_CRATES {
        let entries = src(name).read_dir().unwrap().count();
        assert!(entries <= MAX_ENTRIES, "{name}/src has {entries} entries");
    }
}

#[test]
fn a_layer_uses_only_those_before_it() {
    for name in LAYERED_CRATES {
        assert_none(name, &upward_paths(&read_crate(name), &layers(name)));
    }

    let layers = ["low", "high"].map(String::from);
    let found = |path, text| upward_paths(&[SourceFile::parse(path, text)], &layers).len();
    for text in [
        "use crate::high::A;",
        "use crate::{low::{A, B}, high::{self}};",
        "use {std::io, crate::high::A};",
        "use super::super::high::A;",
        "use super::{super::high::A, B};",
        "mod inner { use super::super::super::high::A; }",
        "use crate::ReExported;",
        "use crate::*;",
        "use crate as root;",
        "fn f() { println!(\"{}\", crate::high::f()) }",
        "#[cfg(test)] mod tests {} use crate::high::A;",
    ] {
        assert_eq!(found("low/a.rs", text), 1, "{text}");
    }
    assert_eq!(found("low/mod.rs", "use super::high::A;"), 1);
    assert_eq!(found("unlisted.rs", ""), 1);
    assert_eq!(found("high/a.rs", "pub(crate) use crate::low::A; pub(super) use super::B;"), 0);
    assert_eq!(found("low/a.rs", "#[cfg(test)] mod tests { use crate::high::A; }"), 0);
}

#[test]
fn the_methods_of_a_type_stand_together() {
    for name in LAYERED_CRATES {
        assert_none(name, &scattered_types(&read_crate(name)));
    }

    let found = |layer: &str, count, text| {
        let others = (0..count).map(|n| SourceFile::parse(&format!("{layer}/{n}.rs"), text));
        let home = SourceFile::parse("low/mod.rs", "struct A<T>(T); impl<T> A<T> {}");
        scattered_types(&Vec::from_iter(others.chain([home]))).len()
    };
    let inherent = "impl<T: Fn() -> u8> super::A<T> where T: Clone {}";
    assert_eq!(found("low", MAX_FILES_PER_TYPE - 1, inherent), 0);
    assert_eq!(found("low", MAX_FILES_PER_TYPE, inherent), 1);
    assert_eq!(found("high", 1, inherent), 1);
    assert_eq!(found("high", 1, "impl<T> Clone for A<T> {} fn f() -> impl Clone {}"), 0);
    assert_eq!(found("high", 1, "fn f(a: &[impl A<u8>]) {}"), 0);
}

#[test]
fn every_intent_has_a_recovery() {
    let name = "withy-trees";
    let read = |file: &SourceFile| fs::read_to_string(src(name).join(&file.path)).unwrap();
    let source: String = read_crate(name).iter().map(read).collect();
    let samples = include_str!("../../../../../tests/formats/trees/intent.json");
    let samples = serde_json::from_str(samples).unwrap();
    assert_none(name, &intents_without_sample(&source, &samples));

    assert_eq!(intents_without_sample(r#"const OPERATION: &str = "new";"#, &samples), ["new"]);
}

#[test]
fn no_library_spells_a_command() {
    for name in LIBRARIES {
        assert_none(name, &spelled_commands(&read_crate(name)));
    }

    let found = |path, text| spelled_commands(&[SourceFile::parse(path, text)]).len();
    let hint = r#"fn f() { format!("see `withy ls {}`", 1) }"#;
    assert_eq!(found("a.rs", hint), 1);
    assert_eq!(found("a.rs", r#"const HINT: &str = "run withy doctor";"#), 1);
    assert_eq!(found("base/hint.rs", hint), 0);
    assert_eq!(found("a.rs", "//! `withy ls`\n/// `withy ls`\nfn f() {}"), 0);
}

#[test]
fn the_front_ends_call_only_the_service() {
    assert_none("withy", &bypasses(&read_crate("withy")));

    let file = SourceFile::parse("a.rs", "fn f() { html! { (service\n.trees().home()) } }");
    assert_eq!(bypasses(&[file]), ["a.rs"]);
}
