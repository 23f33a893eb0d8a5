//! The bounds on every buffer, table and wait.

use serde::Deserialize;
use serde::de::{Deserializer, Error};

macro_rules! limits {
    ($(#[doc = $doc:literal] $name:ident: $kind:ty = $default:expr,)*) => {
        #[derive(Clone, Debug, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema, serde::Serialize))]
        #[serde(default, deny_unknown_fields)]
        pub struct Limits {
            $(
                #[doc = $doc]
                #[serde(deserialize_with = "positive")]
                #[cfg_attr(test, schemars(range(min = 1, max = MAX)))]
                pub $name: $kind,
            )*
        }

        impl Default for Limits {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }
    };
}

const MIB: usize = 1024 * 1024;

/// Half of the memory that Envoy allows a VM, or six days.
const MAX: u32 = 1 << 29;

limits! {
    /// One request body, JSON reply or SSE event that the bridge reads.
    max_body_bytes: usize = 16 * MIB,
    /// All that the exchanges of one worker hold in memory.
    max_buffered_bytes: usize = 128 * MIB,
    /// Requests that one worker is working on or holding open.
    max_exchanges: usize = 12_288,
    /// Session records.
    max_sessions: usize = 16_384,
    /// Sessions kept with legacy servers.
    max_upstream_sessions: usize = 4096,
    /// Notification streams in the process.
    max_streams: usize = 10_000,
    /// Bytes that the bridge itself puts into one stream in 5 s, and bytes that wait for their turn.
    max_stream_bytes: usize = 32 * MIB,
    /// Bytes that the bridge itself puts into all of one worker's streams in 5 s.
    max_pushed_bytes: usize = 512 * MIB,
    /// Calls that wait for input or for a task, in the process.
    max_held_calls: usize = 4096,
    /// Calls that wait for input or for a task, in one session.
    max_held_calls_per_session: usize = 32,
    /// Resource subscriptions on open streams, in the process.
    max_subscriptions: usize = 65_536,
    /// Resource subscriptions of one session or listen request.
    max_subscriptions_per_session: usize = 64,
    /// The `input_required` rounds of one call.
    max_input_rounds: usize = 16,
    /// Pages of `tools/list` fetched for a cold cache.
    max_tool_pages: usize = 50,
    /// The wait for a request's body.
    body_timeout_ms: u64 = 60_000,
    /// One callout for tool schemas or a legacy server's session.
    callout_timeout_ms: u64 = 10_000,
    /// The wait for one round's answers, and for the retry that follows.
    input_timeout_ms: u64 = 240_000,
    /// How long a call that the server runs as a task is polled.
    task_timeout_ms: u64 = 1_800_000,
    /// The time between comments on a notification stream.
    keepalive_ms: u64 = 20_000,
    /// How long an unused session with a legacy server is kept.
    upstream_session_idle_ms: u64 = 300_000,
}

/// Istio passes numbers through doubles, so 16777216 may arrive as 1.6777216e7.
fn positive<'de, D: Deserializer<'de>, T: TryFrom<u32>>(deserializer: D) -> Result<T, D::Error> {
    let number = f64::deserialize(deserializer).unwrap_or(f64::NAN);
    let is_valid = number.fract() == 0.0 && (1.0..=f64::from(MAX)).contains(&number);
    let value = T::try_from(number as u32).ok().filter(|_| is_valid);
    value.ok_or_else(|| D::Error::custom(format_args!("expected a whole number from 1 to {MAX}")))
}
