//! Pure functions from one revision's message to another's.

pub mod content;
pub mod declaration;
pub mod envelope;
pub mod form;
pub mod handshake;
pub mod input;
pub mod progress;
pub mod to_legacy;
pub mod to_modern;
pub mod tools;
