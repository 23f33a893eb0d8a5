//! Nothing crashes Envoy, traps the VM or starves a caller. The limits are lowered to keep the loads small.

mod chains;
mod expect_continue;
mod fair_shares;
mod fixtures;
mod host_calls;
mod long_streams;
mod memory;
mod protocol_upgrades;
mod stock_filters;
mod tables;
mod tool_fetches;
mod trailers;
mod traps;
mod unread_replies;
