//! Properties of the parsers, the shared state and the exchanges, each tried on seeded inputs.

mod checks;
mod exchanges;
mod findings;
mod formats;
mod generate;
mod memory;
mod parsers;
mod state;
