//! What the benchmark and the soak share: a client and a server that cost little, and meters.

mod caller;
pub mod payloads;
pub mod process;
mod server;
pub mod settings;
mod wire;

pub use caller::Caller;
pub use server::{CannedServer, LEGACY_PATH, Results};
pub use wire::Message;
