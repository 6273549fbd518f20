//! Reads Rust source as tokens, without its tests and comments, and finds what the rules are about.

use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// What the rules need to know about one file.
#[derive(Debug, Default)]
pub(super) struct SourceFile {
    /// Relative to `src`.
    pub(super) path: String,
    /// Each path into the same crate, from its root. Groups of a `use` are expanded.
    pub(super) crate_paths: Vec<Vec<String>>,
    pub(super) defined_macros: Vec<String>,
    pub(super) defined_types: Vec<String>,
    /// The types that it gives inherent methods.
    pub(super) implemented_types: Vec<String>,
    pub(super) called_methods: Vec<String>,
    pub(super) literals: Vec<String>,
    /// The modules that it declares only for tests, as paths relative to `src`.
    test_modules: Vec<PathBuf>,
}

pub(super) fn src(crate_name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(crate_name).join("src")
}

/// Reads the files of a crate, except those that only its tests include.
pub(super) fn read_crate(crate_name: &str) -> Vec<SourceFile> {
    let src = src(crate_name);
    let mut files = Vec::new();
    let mut pending = vec![src.clone()];
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension() == Some("rs".as_ref()) {
            let relative = path.strip_prefix(&src).unwrap().to_str().unwrap();
            files.push(SourceFile::parse(relative, &fs::read_to_string(&path).unwrap()));
        }
    }
    let tests: Vec<_> = files.iter().flat_map(|file| file.test_modules.clone()).collect();
    files.retain(|file| {
        let module = PathBuf::from_iter(file.module());
        !tests.iter().any(|test| module.starts_with(test))
    });
    files
}

impl SourceFile {
    pub(super) fn parse(path: &str, text: &str) -> Self {
        let mut file = Self { path: path.into(), ..Self::default() };
        file.scan(text.parse().unwrap(), &file.module());
        file
    }

    /// The path of the file's module from the crate's root.
    pub(super) fn module(&self) -> Vec<String> {
        let names = self.path.trim_end_matches(".rs").split('/');
        names.filter(|name| !["lib", "main", "mod"].contains(name)).map(String::from).collect()
    }

    fn scan(&mut self, stream: TokenStream, module: &[String]) {
        let tokens = Vec::from_iter(stream);
        let mut rest = &tokens[..];
        while let [first, after @ ..] = rest {
            rest = match (word(first).as_str(), first, after) {
                ("#", _, [TokenTree::Group(attribute), item @ ..]) => {
                    let text = attribute.stream().to_string().replace(' ', "");
                    if text == "cfg(test)" || text.starts_with("cfg(all(test,") {
                        self.skip_test_item(item, module)
                    } else if text.starts_with("doc=") {
                        item
                    } else {
                        after
                    }
                }
                // An inner attribute, such as the module's documentation.
                ("#", _, [_, TokenTree::Group(_), rest @ ..]) => rest,
                ("mod", _, [name, TokenTree::Group(body), rest @ ..]) => {
                    self.scan(body.stream(), &[module, &[word(name)]].concat());
                    rest
                }
                ("crate" | "super" | "self", ..) if is_path_separator(after) => {
                    self.read_path(rest, module.to_vec())
                }
                // An alias of the root or of the parent can reach all that they hold.
                ("crate" | "super", _, [next, ..]) if word(next) == "as" => {
                    self.read_path(rest, module.to_vec())
                }
                // An exported macro has to name things by their public paths.
                ("$", _, [next, rest @ ..]) if word(next) == "crate" => rest,
                ("macro_rules", _, [_, name, ..]) => {
                    self.defined_macros.push(word(name));
                    after
                }
                ("struct" | "enum", _, [name, ..]) => {
                    self.defined_types.push(word(name));
                    after
                }
                (".", _, [name, TokenTree::Group(arguments), ..])
                    if arguments.delimiter() == Delimiter::Parenthesis =>
                {
                    self.called_methods.push(word(name));
                    after
                }
                (_, TokenTree::Group(group), _) => {
                    self.scan(group.stream(), module);
                    after
                }
                (_, TokenTree::Literal(literal), _) => {
                    self.literals.push(literal.to_string());
                    after
                }
                ("impl", ..) if starts_item(&tokens[..tokens.len() - rest.len()], after) => {
                    self.implemented_types.extend(inherent_type(after));
                    after
                }
                _ => after,
            };
        }
    }

    /// Records the path at the start of `tokens`, relative to `path`. Returns the tokens after it.
    fn read_path<'a>(&mut self, tokens: &'a [TokenTree], mut path: Vec<String>) -> &'a [TokenTree] {
        let [first, rest @ ..] = tokens else { return tokens };
        if let TokenTree::Group(group) = first {
            let members = Vec::from_iter(group.stream());
            for member in members.split(|token| word(token) == ",") {
                self.read_path(member, path.clone());
            }
            return rest;
        }
        match word(first).as_str() {
            "crate" => path.clear(),
            "super" => drop(path.pop()),
            "self" => {}
            name => path.push(name.into()),
        }
        if is_path_separator(rest) {
            return self.read_path(&rest[2..], path);
        }
        self.crate_paths.push(path);
        rest
    }

    /// Returns the tokens after the item or field at the start of `tokens`.
    fn skip_test_item<'a>(
        &mut self,
        tokens: &'a [TokenTree],
        module: &[String],
    ) -> &'a [TokenTree] {
        let end = tokens.iter().position(ends_item).map_or(tokens.len(), |last| last + 1);
        if let [.., keyword, name, _] = &tokens[..end]
            && word(keyword) == "mod"
        {
            self.test_modules.push(PathBuf::from_iter(module).join(word(name)));
        }
        &tokens[end..]
    }
}

/// The text of an identifier or a punctuation character. It is empty for other tokens.
fn word(token: &TokenTree) -> String {
    match token {
        TokenTree::Ident(_) | TokenTree::Punct(_) => token.to_string(),
        TokenTree::Group(_) | TokenTree::Literal(_) => String::new(),
    }
}

fn is_path_separator(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [a, b, ..] if word(a) == ":" && word(b) == ":")
}

fn ends_item(token: &TokenTree) -> bool {
    word(token) == ";"
        || matches!(token, TokenTree::Group(it) if it.delimiter() == Delimiter::Brace)
}

/// Whether an `impl` between `before` and `after` starts an item. If not, it is a type.
fn starts_item(before: &[TokenTree], after: &[TokenTree]) -> bool {
    let is_attribute =
        |token: &_| matches!(token, TokenTree::Group(it) if it.delimiter() == Delimiter::Bracket);
    before.last().is_none_or(|last| ends_item(last) || is_attribute(last))
        && after.iter().any(ends_item)
}

/// The type that follows an `impl`, unless the block implements a trait.
fn inherent_type(header: &[TokenTree]) -> Option<String> {
    let mut name = None;
    let mut depth = 0;
    let mut previous = String::new();
    for word in header.iter().take_while(|token| !ends_item(token)).map(word) {
        match word.as_str() {
            "<" => depth += 1,
            ">" if previous != "-" => depth -= 1,
            _ if depth > 0 => {}
            "for" => return None,
            "where" => break,
            _ => name = Some(word.clone()),
        }
        previous = word;
    }
    name
}
