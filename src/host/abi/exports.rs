//! The functions that Envoy calls. It skips the callbacks that a module does not export.

use std::rc::Rc;

use super::imports::Envoy;
use crate::host::calls::{Direction, Frame, Host, Severity, Verdict};
use crate::host::vm::Vm;

thread_local! {
    static VM: Vm = {
        std::panic::set_hook(Box::new(|panic| Envoy.log(Severity::Critical, &panic.to_string())));
        Vm::new(Rc::new(Envoy))
    };
}

fn on_frame(context: u32, direction: Direction, frame: Frame) -> u32 {
    match (VM.with(|vm| vm.on_frame(context, direction, frame)), frame) {
        (Verdict::Continue, _) => 0,
        (Verdict::Discard, Frame::Body { .. }) => 3,
        (Verdict::Pause | Verdict::Discard, _) => 1,
    }
}

#[unsafe(no_mangle)]
extern "C" fn proxy_abi_version_0_2_1() {}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_memory_allocate(size: usize) -> *mut u8 {
    Box::into_raw(Box::<[u8]>::new_uninit_slice(size)).cast()
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_context_create(context: u32, root: u32) {
    if root != 0 {
        VM.with(|vm| vm.on_stream_created(context, root));
    }
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_configure(root: u32, size: usize) -> u32 {
    VM.with(|vm| vm.on_configure(root, size)).into()
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_done(context: u32) -> u32 {
    VM.with(|vm| vm.on_done(context)).into()
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_tick(root: u32) {
    VM.with(|vm| vm.on_tick(root));
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_queue_ready(root: u32, queue: u32) {
    VM.with(|vm| vm.on_queue_ready(root, queue));
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_http_call_response(
    root: u32,
    token: u32,
    headers: usize,
    size: usize,
    _trailers: usize,
) {
    VM.with(|vm| vm.on_callout_response(root, token, (headers > 0).then_some(size)));
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_request_headers(context: u32, _headers: usize, end: u32) -> u32 {
    #[cfg(feature = "trap-on-request")]
    if Envoy
        .header(crate::host::HeaderMap::Stream(Direction::Request), "x-mcp-bridge-trap")
        .is_some()
    {
        std::arch::wasm32::unreachable();
    }
    on_frame(context, Direction::Request, Frame::Head { end: end != 0 })
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_request_body(context: u32, size: usize, end: u32) -> u32 {
    on_frame(context, Direction::Request, Frame::Body { size, end: end != 0 })
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_request_trailers(context: u32, _trailers: usize) -> u32 {
    on_frame(context, Direction::Request, Frame::Trailers)
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_response_headers(context: u32, _headers: usize, end: u32) -> u32 {
    on_frame(context, Direction::Response, Frame::Head { end: end != 0 })
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_response_body(context: u32, size: usize, end: u32) -> u32 {
    on_frame(context, Direction::Response, Frame::Body { size, end: end != 0 })
}

#[unsafe(no_mangle)]
extern "C" fn proxy_on_response_trailers(context: u32, _trailers: usize) -> u32 {
    on_frame(context, Direction::Response, Frame::Trailers)
}
