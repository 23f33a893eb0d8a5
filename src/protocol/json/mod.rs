//! JSON read in place and edited by byte range, so that what is not edited is relayed exactly.

mod members;
mod scan;
mod splice;
mod text;
mod value;

pub use members::{Member, Repeated};
pub use scan::{MAX_DEPTH, SyntaxError};
pub use splice::Splice;
pub use text::{Text, is_same_text, quote};
pub use value::{Document, Json};

/// The inside of a JSON object or array, built piece by piece.
#[derive(Clone, Debug, Default)]
pub struct Pieces(String);

impl Pieces {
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
        self.0.reserve(key.len() + raw.len() + ",\"\":".len());
        self.push("\"").0.extend([key, "\":", raw]);
        self
    }

    /// Adds the members of `object` that have none of `keys`.
    pub fn push_members_except(&mut self, object: Json<'_>, keys: &[&str]) -> &mut Self {
        for member in object.members().filter(|member| !member.key.is_in(keys)) {
            self.push(member.raw());
        }
        self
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
}
