//! Access lists, in the text form of security descriptors (SDDL).

/// The DACL of a descriptor.
#[derive(Debug, Clone)]
pub(crate) struct AccessList {
    /// Whether it inherits nothing.
    pub(crate) is_protected: bool,
    entries: Vec<String>,
}

impl AccessList {
    /// Parses the DACL. Returns `None` for a descriptor without one, which allows everyone
    /// everything.
    pub(crate) fn of(descriptor: &str) -> Option<Self> {
        let list = descriptor.split_once("D:")?.1;
        let (flags, mut rest) = list.split_at(list.find('(').unwrap_or(list.len()));
        let mut entries = Vec::new();
        while rest.starts_with('(') {
            // The condition of an entry has brackets and strings of its own.
            let mut depth = 0;
            let mut is_quoted = false;
            let end = rest.find(|c| {
                is_quoted ^= c == '"';
                depth += if is_quoted { 0 } else { i32::from(c == '(') - i32::from(c == ')') };
                depth == 0
            })?;
            entries.push(rest[1..end].to_owned());
            rest = &rest[end + 1..];
        }
        (!flags.contains("NO_ACCESS_CONTROL"))
            .then(|| Self { is_protected: flags.contains('P'), entries })
    }

    /// Whether it inherits, gives `user` full control, and denies that user nothing.
    pub(crate) fn is_open_to(&self, user: &str) -> bool {
        let grants = |entry: &String| {
            matches!(fields(entry), ["A", _, "FA" | "GA", .., who] if who == user)
                && !has_flag(entry, "IO")
        };
        !self.is_protected
            && self.entries.iter().any(grants)
            && !self.own().any(|entry| denies(entry, user))
    }

    /// Builds a list that [is open](Self::is_open_to) to `user`: this list's own entries, then the
    /// inherited entries of `fresh`.
    pub(crate) fn opened(&self, user: &str, is_dir: bool, fresh: Option<&Self>) -> String {
        let grant = format!("A;{};FA;;;{user}", if is_dir { "OICI" } else { "" });
        let own = self.own().filter(|entry| !denies(entry, user) && **entry != grant);
        let inherited = fresh.iter().flat_map(|it| &it.entries).filter(|it| has_flag(it, "ID"));
        let entries = own.chain([&grant]).chain(inherited).map(|entry| format!("({entry})"));
        // Without `AR`, the system would not keep `AI`.
        "D:ARAI".to_owned() + &entries.collect::<String>()
    }

    fn own(&self) -> impl Iterator<Item = &String> {
        self.entries.iter().filter(|entry| !has_flag(entry, "ID"))
    }
}

/// Splits an entry into its type, flags, rights, two object types and trustee.
fn fields(entry: &str) -> [&str; 6] {
    let mut fields = entry.split(';');
    std::array::from_fn(|_| fields.next().unwrap_or_default())
}

fn has_flag(entry: &str, flag: &str) -> bool {
    fields(entry)[1].as_bytes().chunks(2).any(|each| each == flag.as_bytes())
}

fn denies(entry: &str, user: &str) -> bool {
    matches!(fields(entry), ["D", .., who] if who == user)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_open_only_with_inheritance_and_full_control() {
        let is_open =
            |list: &str| AccessList::of(&format!("O:BAG:WD{list}")).unwrap().is_open_to("S-1");
        assert!(is_open("D:AI(A;;FR;;;WD)(A;OICIID;FA;;;S-1)"));
        for closed in [
            "D:",
            "D:PAI(A;;FA;;;S-1)",
            "D:(A;;FR;;;S-1)(A;;FA;;;S-12)",
            "D:(A;OICIIO;FA;;;S-1)",
            "D:(D;;FW;;;S-1)(A;;FA;;;S-1)",
        ] {
            assert!(!is_open(closed), "{closed}");
        }
        assert!(AccessList::of("O:BAD:NO_ACCESS_CONTROL").is_none());
    }

    #[test]
    fn opening_keeps_what_others_have() {
        let conditional = r#"(XA;;FR;;;WD;(@User.x == ")"))"#;
        let old = format!("D:P(D;;FW;;;S-1)(D;;FW;;;S-2){conditional}(A;ID;FR;;;BU)");
        let fresh = AccessList::of("D:(A;;FA;;;BA)(A;OICIID;FA;;;SY)");
        let new = AccessList::of(&old).unwrap().opened("S-1", true, fresh.as_ref());
        let rest = "(A;OICI;FA;;;S-1)(A;OICIID;FA;;;SY)";
        assert_eq!(new, format!("D:ARAI(D;;FW;;;S-2){conditional}{rest}"));
        assert!(AccessList::of(&new).unwrap().is_open_to("S-1"));
    }
}
