//! Properties of the parsers, the shared state and the exchanges, each tried on seeded inputs.

mod checks;
mod findings;
mod formats;
mod generate;
mod parsers;
mod state;
