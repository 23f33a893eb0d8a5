//! With no settings, no state is lost or shared, no call runs twice, and a rollout fails no call.

mod callers;
mod cookie;
mod debug_log;
mod fixtures;
mod odd_servers;
mod real_sessions;
mod rollouts;
mod running_once;
