//! What must hold for any input. The property tests and the fuzz targets both call these, and each
//! panics when it does not hold.

mod dice;
pub mod json;
pub mod messages;
pub mod session_id;
pub mod simulator;
pub mod sse;
mod store;

pub use dice::Dice;
pub use store::MemoryStore;
