//! JSON read in place and edited by byte range, so that what is not edited is relayed exactly.

mod directory;
mod edits;
mod known_keys;
mod lookup;
mod scan;
mod splice;
mod text;
mod value;
mod walk;

pub use lookup::Repeated;
pub use scan::{MAX_DEPTH, SyntaxError};
pub use splice::Splice;
pub use text::{DECODING_ROOM, Text, is_same_text, push_quoted, quote};
pub use value::{Document, Json};
pub use walk::Member;

/// The inside of a JSON object or array, built piece by piece.
#[derive(Clone, Debug, Default)]
pub struct Pieces(String);

impl Pieces {
    pub fn with_capacity(bytes: usize) -> Self {
        Self(String::with_capacity(bytes))
    }

    /// Adds an array item, or members that are already serialised. Empty text adds nothing.
    pub fn push(&mut self, raw: &str) -> &mut Self {
        if !self.0.is_empty() && !raw.is_empty() {
            self.0.push(',');
        }
        self.0.push_str(raw);
        self
    }

    /// Adds a member whose `key` needs no escaping.
    pub fn member(&mut self, key: &str, raw: &str) -> &mut Self {
        self.0.reserve(key.len() + raw.len() + 4);
        if !self.0.is_empty() {
            self.0.push(',');
        }
        self.0.push('"');
        self.0.push_str(key);
        self.0.push_str("\":");
        self.0.push_str(raw);
        self
    }

    /// Adds the members of `object` that have none of `keys`.
    pub fn push_members_except(&mut self, object: Json<'_>, keys: &[&str]) -> &mut Self {
        // Neighbours with only a comma between them are copied together.
        let (text, mut run) = (object.text(), 0..0);
        for member in object.members() {
            match member.range() {
                _ if member.key.is_in(keys) => {}
                next if !run.is_empty() && next.start == run.end + 1 => run.end = next.end,
                next => {
                    _ = self.push(text.get(std::mem::replace(&mut run, next)).unwrap_or_default())
                }
            }
        }
        self.push(text.get(run).unwrap_or_default())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn object(&self) -> String {
        ["{", &self.0, "}"].concat()
    }

    pub fn array(&self) -> String {
        ["[", &self.0, "]"].concat()
    }

    /// As [`Self::object`], with no second copy.
    pub fn into_object(self) -> String {
        self.enclose('{', '}')
    }

    /// As [`Self::array`], with no second copy.
    pub fn into_array(self) -> String {
        self.enclose('[', ']')
    }

    fn enclose(self, opener: char, closer: char) -> String {
        let mut text = self.0;
        text.shrink_to(text.len() + 2);
        text.reserve_exact(2);
        text.insert(0, opener);
        text.push(closer);
        text
    }
}
