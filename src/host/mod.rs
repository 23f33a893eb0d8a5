//! Turns Envoy's callbacks into events, and actions into host calls. What proxy-wasm cannot do is
//! known only here, and so is the difference between single and paired mode.
//!
//! Only `abi` is compiled for Wasm alone. The rest runs over the [`Host`] trait, so tests drive it
//! with a simulated Envoy.

#[cfg(target_arch = "wasm32")]
mod abi;
mod calls;
mod inner;
mod pair;
mod platform;
pub mod queue;
mod request;
mod response;
mod slot;
mod stream;
mod timers;
mod vm;
mod worker;

pub use calls::{Buffer, Direction, Frame, HeaderMap, Host, Severity, Verdict};
pub use vm::Vm;
