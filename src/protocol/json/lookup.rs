//! Members by key: from the directory of a wide object, or else by one walk.

use memchr::arch::all::is_equal;

use super::text::SHORT_BUFFER;
use super::value::Json;
use super::walk::Member;

/// A key stands twice in an object, so two parsers could read different values from it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the key \"{0}\" is repeated, or written in another letter case")]
pub struct Repeated(pub String);

impl<'a> Json<'a> {
    #[inline(always)]
    pub fn get(self, key: &str) -> Option<Self> {
        let [value] = self.pick([key]);
        value
    }

    pub fn at(self, path: &[&str]) -> Option<Self> {
        path.iter().try_fold(self, |json, key| json.get(key))
    }

    /// What [`Self::get`] gives for each key, in one walk.
    #[inline(always)]
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Option<Self>; N] {
        let mut found = [None; N];
        if self.may_have_members() {
            self.pick_into(&keys, &mut found);
        }
        found
    }

    /// A quick test for members, which saves a call for each empty value in a long list.
    #[inline(always)]
    fn may_have_members(self) -> bool {
        self.is_object() && self.end - self.start > 2
    }

    fn pick_into(self, keys: &[&str], found: &mut [Option<Self>]) {
        if let Some(entries) = self.entries(keys) {
            for (entry, found) in entries.iter().zip(found) {
                *found = entry.first_in(self).map(|member| member.value);
            }
            return;
        }
        let mut missing = keys.len();
        for member in self.members() {
            if let Some(position) = member.key.position_in(keys)
                && let Some(found @ None) = found.get_mut(position)
            {
                (*found, missing) = (Some(member.value), missing - 1);
                if missing == 0 {
                    return;
                }
            }
        }
    }

    /// Visits in order each member that has one of `keys`, with that key's position among them.
    #[inline(always)]
    pub fn each_named(self, keys: &[&str], visit: &mut dyn FnMut(usize, &Member<'a>)) {
        if self.may_have_members() && !keys.is_empty() {
            self.visit_named(keys, visit);
        }
    }

    fn visit_named(self, keys: &[&str], visit: &mut dyn FnMut(usize, &Member<'a>)) {
        if let Some(entries) = self.entries(keys)
            && !entries.iter().any(|entry| entry.is_repeated)
        {
            let mut visited_end = 0;
            while let Some((position, member)) = (entries.iter().enumerate())
                .filter_map(|(position, entry)| Some((position, entry.first_in(self)?)))
                .filter(|(_, member)| member.value.end > visited_end)
                .min_by_key(|(_, member)| member.value.end)
            {
                visit(position, &member);
                visited_end = member.value.end;
            }
            return;
        }
        for member in self.members() {
            if let Some(position) = member.key.position_in(keys) {
                visit(position, &member);
            }
        }
    }

    /// The members that decide where a message goes, by keys of at most 48 bytes. Some parsers
    /// match keys in any letter case, so another spelling counts as a repeat.
    pub fn deciding<const N: usize>(self, keys: [&str; N]) -> Result<[Option<Self>; N], Repeated> {
        let mut found = [None; N];
        match self.first_ambiguous(&keys, &mut found) {
            Some(key) => Err(Repeated(key.to_owned())),
            None => Ok(found),
        }
    }

    /// Fills `found` if there is none.
    fn first_ambiguous<'k>(self, keys: &[&'k str], found: &mut [Option<Self>]) -> Option<&'k str> {
        if let Some(entries) = self.entries(keys) {
            self.pick_into(keys, found);
            let ambiguous = entries.iter().zip(keys);
            let ambiguous = ambiguous.filter_map(|(entry, key)| Some((entry.ambiguous_at?, *key)));
            return ambiguous.min().map(|(_, key)| key);
        }
        let mut buffer = SHORT_BUFFER;
        for member in self.members() {
            let (own, was_folded) = member.key.folded(&mut buffer);
            let first_letter = |key: &[u8]| key.first().map(u8::to_ascii_lowercase);
            for (position, key) in keys.iter().enumerate() {
                if own.len() != key.len() || first_letter(own) != first_letter(key.as_bytes()) {
                    continue;
                }
                let is_exact = is_equal(own, key.as_bytes());
                if is_exact || own.eq_ignore_ascii_case(key.as_bytes()) {
                    match found.get_mut(position) {
                        Some(found @ None) if is_exact && !was_folded => {
                            *found = Some(member.value)
                        }
                        _ => return Some(key),
                    }
                    break;
                }
            }
        }
        None
    }
}
