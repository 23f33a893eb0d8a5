//! The members of an object and the items of an array.

use std::iter;
use std::ops::Range;

use super::scan::{self, Span};
use super::text::Text;
use super::value::Json;

#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub key: Text<'a>,
    pub value: Json<'a>,
    start: usize,
}

/// A key stands twice in an object, so two parsers could read different values from it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the key \"{0}\" is repeated, or written in another letter case")]
pub struct Repeated(pub String);

impl<'a> Member<'a> {
    /// The key, colon and value as they were written.
    pub fn raw(&self) -> &'a str {
        self.value.document.text.get(self.range()).unwrap_or_default()
    }

    pub(super) fn range(&self) -> Range<usize> {
        self.start..self.value.end
    }
}

impl<'a> Json<'a> {
    /// The members of an object; of any other value, none.
    pub fn members(self) -> impl Iterator<Item = Member<'a>> {
        self.member_spans().map(move |(index, span)| Member {
            key: self.key_in(span),
            value: self.value_in(index, span),
            start: span.start as usize,
        })
    }

    /// The items of an array; of any other value, none.
    pub fn items(self) -> impl Iterator<Item = Json<'a>> {
        let (document, bytes) = (self.document, self.document.text.as_bytes());
        let mut at = if self.is_array() { self.start + 1 } else { self.end };
        let mut index = self.first_span;
        iter::from_fn(move || {
            let start = scan::skip_space(bytes, at);
            if start >= self.end - 1 {
                return None;
            }
            document.count_visit();
            let first_span = index + 1;
            let end = match document.spans.get(index) {
                Some(span) if span.start as usize == start => {
                    index = span.next as usize;
                    span.end as usize
                }
                _ => scan::scalar_end(bytes, start).ok()?,
            };
            at = scan::skip_space(bytes, end) + ",".len();
            Some(Json { document, start, end, first_span })
        })
    }

    /// The value of the first member with `key`.
    pub fn get(self, key: &str) -> Option<Self> {
        let (index, span) = self.member_spans().find(|(_, span)| self.key_in(span) == key)?;
        Some(self.value_in(index, span))
    }

    pub fn at(self, path: &[&str]) -> Option<Self> {
        path.iter().try_fold(self, |json, key| json.get(key))
    }

    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Option<Self>; N] {
        keys.map(|key| self.get(key))
    }

    /// The members that decide where a message goes, by their ASCII keys. Some parsers match keys
    /// in any letter case, so another spelling counts as a repeat.
    pub fn deciding<const N: usize>(self, keys: [&str; N]) -> Result<[Option<Self>; N], Repeated> {
        let mut values = [None; N];
        for member in self.members() {
            let position = member.key.position_in_any_case(&keys);
            let Some((&key, value)) = position.and_then(|at| keys.iter().zip(&mut values).nth(at))
            else {
                continue;
            };
            if member.key != key || value.replace(member.value).is_some() {
                return Err(Repeated(key.to_owned()));
            }
        }
        Ok(values)
    }

    fn member_spans(self) -> impl Iterator<Item = (usize, &'a Span)> {
        let end = if self.is_object() { self.end } else { 0 };
        let mut next = self.first_span;
        iter::from_fn(move || {
            let span = self.document.spans.get(next).filter(|span| (span.start as usize) < end)?;
            self.document.count_visit();
            Some((std::mem::replace(&mut next, span.next as usize), span))
        })
    }

    fn key_in(self, span: &Span) -> Text<'a> {
        let range = span.start as usize..span.key_end as usize;
        Text { quoted: self.document.text.get(range).unwrap_or_default() }
    }

    fn value_in(self, index: usize, span: &Span) -> Self {
        let bytes = self.document.text.as_bytes();
        let colon = scan::skip_space(bytes, span.key_end as usize);
        let start = scan::skip_space(bytes, colon + 1);
        Json { document: self.document, start, end: span.end as usize, first_span: index + 1 }
    }
}
