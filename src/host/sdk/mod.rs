//! The module's contexts and host calls, on the `proxy-wasm` crate.
//!
//! The crate panics if Envoy refuses a call, and if Envoy re-enters the VM during any callback but a
//! tick or a queue's. [`Host`](super::Host) states the rules that prevent both, and the simulator
//! holds the code to them.

mod contexts;
mod envoy;
#[allow(unsafe_code)]
mod imports;
