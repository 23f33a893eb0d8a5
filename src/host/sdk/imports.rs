//! The host calls that the crate cannot make as the bridge needs them. `clippy.toml` bans its twins.
//!
//! The imports are sound for one reason: Envoy reads only the ranges that it is given, and writes
//! only through the pointers that it is given for results.

use std::time::Duration;

use proxy_wasm::hostcalls;

use crate::protocol::http::Headers;
use crate::runtime::event::{Callout, LocalReply};

#[link(wasm_import_module = "env")]
unsafe extern "C" {
    fn proxy_register_shared_queue(name: *const u8, size: usize, queue: *mut u32) -> u32;
    fn proxy_send_local_response(
        status: u32,
        details: *const u8,
        details_size: usize,
        body: *const u8,
        body_size: usize,
        headers: *const u8,
        headers_size: usize,
        grpc_status: i32,
    ) -> u32;
}

#[link(wasm_import_module = "wasi_snapshot_preview1")]
unsafe extern "C" {
    fn random_get(buffer: *mut u8, size: usize) -> u32;
}

const OK: u32 = 0;

pub fn random_seed() -> Option<[u8; 32]> {
    let mut seed = [0; 32];
    let status = unsafe { random_get(seed.as_mut_ptr(), seed.len()) };
    (status == OK).then_some(seed)
}

pub fn register_queue(name: &str) -> Option<u32> {
    let mut queue = 0;
    let status = unsafe { proxy_register_shared_queue(name.as_ptr(), name.len(), &raw mut queue) };
    (status == OK).then_some(queue)
}

pub fn send_http_response(LocalReply { status, headers, body }: &LocalReply) {
    const DETAILS: &str = "mcp_bridge";
    const NO_GRPC_STATUS: i32 = -1;
    let headers = serialize(headers);
    unsafe {
        proxy_send_local_response(
            u32::from(*status),
            DETAILS.as_ptr(),
            DETAILS.len(),
            body.as_ptr(),
            body.len(),
            headers.as_ptr(),
            headers.len(),
            NO_GRPC_STATUS,
        )
    };
}

/// A count, the size of each name and value, and then their bytes with a zero after each.
fn serialize(headers: &Headers) -> Vec<u8> {
    let texts = || headers.iter().flat_map(|(name, value)| [name.as_bytes(), value]);
    let mut map = Vec::from((headers.iter().count() as u32).to_le_bytes());
    map.extend(texts().flat_map(|text| (text.len() as u32).to_le_bytes()));
    for text in texts() {
        map.extend_from_slice(text);
        map.push(0);
    }
    map
}

/// The crate must make this call itself, or it panics at the response. It takes header values as
/// `&str`, yet a credential need not be UTF-8 and must not be altered.
pub fn dispatch_http_call(callout: &Callout) -> Option<u32> {
    // SAFETY: the crate only copies the bytes of each value, and never reads them as text.
    let as_text = |(name, value)| (name, unsafe { str::from_utf8_unchecked(value) });
    let headers = callout.headers.iter().map(as_text).collect();
    let timeout = Duration::from_millis(callout.timeout.min(i32::MAX as u64));
    let body = Some(callout.body.as_slice());
    hostcalls::dispatch_http_call(&callout.cluster, headers, body, Vec::new(), timeout).ok()
}
