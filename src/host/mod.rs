//! Turns Envoy's callbacks into events, and actions into host calls. The difference between single
//! and paired mode is known only here.
//!
//! Only `sdk` uses the `proxy-wasm` crate, and it is compiled for Wasm alone. The rest runs over the
//! [`Host`] trait, so tests drive it with a simulated Envoy.

mod body_end;
mod calls;
mod filter;
mod inner;
mod pair;
mod platform;
pub mod queue;
mod request;
mod response;
#[cfg(target_arch = "wasm32")]
mod sdk;
mod slot;
mod stream;
mod timers;
mod worker;

pub use calls::{Direction, Frame, Host, Verdict};
pub use filter::Filter;
