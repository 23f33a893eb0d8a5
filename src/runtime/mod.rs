//! What an exchange runs on. It knows nothing of MCP's messages.

pub mod body;
pub mod budget;
pub mod cause;
pub mod event;
pub mod inbox;
pub mod pace;
pub mod peer;
pub mod platform;
pub mod shares;
pub mod stats;
pub mod stop;
pub mod task;
pub mod worker;
