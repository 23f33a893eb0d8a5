//! Text that may be a credential. It has no `Debug` or `Display`, so that it cannot be printed by
//! accident.

#[derive(Clone)]
pub struct Secret {
    /// What stands before it and may be shown, such as `Bearer `.
    pub scheme: String,
    /// The environment variable from which a printed config reads it.
    pub variable: String,
    /// What that variable must hold, in words.
    pub description: String,
    text: String,
}

impl Secret {
    pub fn new(text: &str, variable: String, description: String) -> Self {
        Self { scheme: String::new(), variable, description, text: text.to_owned() }
    }

    pub fn after(self, scheme: &str) -> Self {
        Self { scheme: scheme.to_owned(), ..self }
    }

    /// With its scheme.
    pub fn reveal(&self) -> String {
        [&*self.scheme, &self.text].concat()
    }

    /// `words` without this secret, whole or in the parts that a server might quote.
    pub fn remove_from(&self, words: &str) -> String {
        const SHORTEST_PART: usize = 6;
        let parts = self.text.split([' ', '/', '?', '&', '=', ';']);
        let parts = parts.filter(|part| part.len() >= SHORTEST_PART);
        let whole = Some(&*self.text).filter(|text| !text.is_empty());
        whole
            .into_iter()
            .chain(parts)
            .fold(words.to_owned(), |words, part| words.replace(part, "<token>"))
    }
}
