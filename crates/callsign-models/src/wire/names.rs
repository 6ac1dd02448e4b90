//! Tool names that a provider takes, and the table back to the real ones.

use std::collections::HashMap;

/// What a provider allows in a name or an id.
pub(super) struct Rule {
    pub(super) max_len: usize,
    /// What it allows besides ASCII letters and digits.
    pub(super) punctuation: &'static str,
    pub(super) letter_first: bool,
}

impl Rule {
    /// Letters, digits, `_` and `-`.
    pub(super) const fn plain(max_len: usize) -> Self {
        Self { max_len, punctuation: "_-", letter_first: false }
    }

    fn takes(&self, letter: char) -> bool {
        letter.is_ascii_alphanumeric() || self.punctuation.contains(letter)
    }

    fn may_start(&self, text: &str) -> bool {
        text.starts_with(|first: char| {
            !self.letter_first || first.is_ascii_alphabetic() || first == '_'
        })
    }

    pub(super) fn allows(&self, text: &str) -> bool {
        text.len() <= self.max_len
            && self.may_start(text)
            && text.chars().all(|letter| self.takes(letter))
    }
}

#[derive(Default)]
pub(super) struct Names<'a> {
    to_wire: HashMap<&'a str, String>,
    from_wire: HashMap<String, &'a str>,
}

impl<'a> Names<'a> {
    /// Adds names. Those that the rule allows keep their spelling unless it is taken already.
    pub(super) fn extend(&mut self, names: impl Iterator<Item = &'a str>, rule: &Rule) {
        let (allowed, others): (Vec<_>, Vec<_>) = names.partition(|name| rule.allows(name));
        for name in allowed.into_iter().chain(others) {
            if !self.to_wire.contains_key(name) {
                let wire = self.free_spelling(name, rule);
                self.from_wire.insert(wire.clone(), name);
                self.to_wire.insert(name, wire);
            }
        }
    }

    fn free_spelling(&self, name: &str, rule: &Rule) -> String {
        let mut stem: String =
            name.chars().map(|letter| if rule.takes(letter) { letter } else { '_' }).collect();
        if !rule.may_start(&stem) {
            stem.insert(0, '_');
        }
        // FNV-1a, which unlike the standard hasher is the same in every process and version.
        let mut hash = name
            .bytes()
            .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        let mut spelling = stem.clone();
        stem.truncate(rule.max_len - "_01234567".len());
        while spelling.len() > rule.max_len || self.from_wire.contains_key(&spelling) {
            spelling = format!("{stem}_{hash:08x}");
            hash = hash.wrapping_add(1);
        }
        spelling
    }

    pub(super) fn wire<'s>(&'s self, name: &'s str) -> &'s str {
        self.to_wire.get(name).map_or(name, String::as_str)
    }

    /// The real name, if the model was shown this one.
    pub(super) fn real(&self, wire: &str) -> Option<&'a str> {
        self.from_wire.get(wire).copied()
    }
}
