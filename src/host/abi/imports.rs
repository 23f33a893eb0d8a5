//! Envoy's functions. Each returns a status, which is zero for success.

use super::pairs;
use crate::flows::{Callout, LocalReply};
use crate::host::calls::{Buffer, Direction, HeaderMap, Host, Severity};
use crate::protocol::http::{HeaderEdit, Headers};
use crate::state::{Millis, Store};

type In = *const u8;
type Out = *mut *mut u8;
type OutSize = *mut usize;

#[link(wasm_import_module = "env")]
unsafe extern "C" {
    fn proxy_get_current_time_nanoseconds(time: *mut u64) -> u32;
    fn proxy_log(level: u32, message: In, size: usize) -> u32;
    fn proxy_define_metric(kind: u32, name: In, size: usize, metric: *mut u32) -> u32;
    safe fn proxy_increment_metric(metric: u32, change: i64) -> u32;
    safe fn proxy_record_metric(metric: u32, value: u64) -> u32;
    safe fn proxy_set_tick_period_milliseconds(period: u32) -> u32;
    safe fn proxy_done() -> u32;
    safe fn proxy_set_effective_context(context: u32) -> u32;
    safe fn proxy_continue_stream(direction: u32) -> u32;
    safe fn proxy_close_stream(direction: u32) -> u32;
    fn proxy_get_shared_data(key: In, size: usize, _: Out, _: OutSize, version: *mut u32) -> u32;
    fn proxy_set_shared_data(key: In, _: usize, value: In, _: usize, version: u32) -> u32;
    fn proxy_register_shared_queue(name: In, size: usize, queue: *mut u32) -> u32;
    fn proxy_enqueue_shared_queue(queue: u32, message: In, size: usize) -> u32;
    fn proxy_dequeue_shared_queue(queue: u32, _: Out, _: OutSize) -> u32;
    fn proxy_get_property(path: In, size: usize, _: Out, _: OutSize) -> u32;
    fn proxy_set_property(path: In, _: usize, value: In, _: usize) -> u32;
    fn proxy_get_header_map_value(map: u32, name: In, size: usize, _: Out, _: OutSize) -> u32;
    fn proxy_get_header_map_pairs(map: u32, _: Out, _: OutSize) -> u32;
    fn proxy_replace_header_map_value(map: u32, name: In, _: usize, value: In, _: usize) -> u32;
    fn proxy_remove_header_map_value(map: u32, name: In, size: usize) -> u32;
    fn proxy_get_buffer_bytes(buffer: u32, start: usize, length: usize, _: Out, _: OutSize) -> u32;
    fn proxy_set_buffer_bytes(buffer: u32, start: usize, length: usize, data: In, _: usize) -> u32;
    fn proxy_http_call(
        cluster: In,
        cluster_size: usize,
        headers: In,
        headers_size: usize,
        body: In,
        body_size: usize,
        trailers: In,
        trailers_size: usize,
        timeout: u32,
        token: *mut u32,
    ) -> u32;
    fn proxy_send_local_response(
        status: u32,
        details: In,
        details_size: usize,
        body: In,
        body_size: usize,
        headers: In,
        headers_size: usize,
        grpc_status: i32,
    ) -> u32;
}

#[link(wasm_import_module = "wasi_snapshot_preview1")]
unsafe extern "C" {
    fn random_get(buffer: *mut u8, size: usize) -> u32;
}

const OK: u32 = 0;

/// More than any buffer holds.
const WHOLE_BUFFER: usize = i32::MAX as usize;

/// The Envoy that has loaded the module.
///
/// Every `unsafe` block below is sound for one reason: Envoy reads only the ranges that it is
/// given, and writes only through the pointers that it is given for results.
pub struct Envoy;

/// Takes over the bytes that `call` has Envoy allocate.
fn receive(call: impl FnOnce(Out, OutSize) -> u32) -> Option<Vec<u8>> {
    let (mut data, mut size) = (std::ptr::null_mut(), 0);
    if call(&raw mut data, &raw mut size) != OK {
        return None;
    }
    if data.is_null() || size == 0 {
        return Some(Vec::new());
    }
    // SAFETY: Envoy has filled `size` bytes that it got from `proxy_on_memory_allocate`.
    Some(unsafe { Vec::from_raw_parts(data, size, size) })
}

fn receive_number(call: impl FnOnce(*mut u32) -> u32) -> Option<u32> {
    let mut number = 0;
    (call(&raw mut number) == OK).then_some(number)
}

fn direction_code(direction: Direction) -> u32 {
    match direction {
        Direction::Request => 0,
        Direction::Response => 1,
    }
}

fn map_code(map: HeaderMap) -> u32 {
    match map {
        HeaderMap::Stream(Direction::Request) => 0,
        HeaderMap::Stream(Direction::Response) => 2,
        HeaderMap::CalloutResponse => 6,
    }
}

fn buffer_code(buffer: Buffer) -> u32 {
    match buffer {
        Buffer::Stream(direction) => direction_code(direction),
        Buffer::CalloutResponse => 4,
        Buffer::PluginConfiguration => 7,
    }
}

impl Store for Envoy {
    fn get(&self, key: &str) -> Option<(Vec<u8>, u32)> {
        let mut version = 0;
        let value = receive(|data, size| unsafe {
            proxy_get_shared_data(key.as_ptr(), key.len(), data, size, &raw mut version)
        })?;
        Some((value, version))
    }

    fn set(&self, key: &str, value: &[u8], version: Option<u32>) -> bool {
        let version = version.unwrap_or(0);
        OK == unsafe {
            proxy_set_shared_data(key.as_ptr(), key.len(), value.as_ptr(), value.len(), version)
        }
    }
}

impl Host for Envoy {
    fn now(&self) -> Millis {
        let mut nanoseconds = 0;
        unsafe { proxy_get_current_time_nanoseconds(&raw mut nanoseconds) };
        nanoseconds / 1_000_000
    }

    fn random(&self) -> [u8; 16] {
        let mut bytes = [0; 16];
        unsafe { random_get(bytes.as_mut_ptr(), bytes.len()) };
        bytes
    }

    fn log(&self, severity: Severity, message: &str) {
        let level = match severity {
            Severity::Warning => 3,
            Severity::Critical => 5,
        };
        unsafe { proxy_log(level, message.as_ptr(), message.len()) };
    }

    fn define_metric(&self, name: &str, is_gauge: bool) -> Option<u32> {
        receive_number(|metric| unsafe {
            proxy_define_metric(u32::from(is_gauge), name.as_ptr(), name.len(), metric)
        })
    }

    fn increment_metric(&self, metric: u32, change: i64) {
        proxy_increment_metric(metric, change);
    }

    fn record_metric(&self, metric: u32, value: u64) {
        proxy_record_metric(metric, value);
    }

    fn set_tick_period(&self, period: Millis) {
        proxy_set_tick_period_milliseconds(u32::try_from(period).unwrap_or(u32::MAX));
    }

    fn finish_shutdown(&self) {
        proxy_done();
    }

    fn register_queue(&self, name: &str) -> Option<u32> {
        receive_number(|queue| unsafe {
            proxy_register_shared_queue(name.as_ptr(), name.len(), queue)
        })
    }

    fn enqueue(&self, queue: u32, message: &[u8]) {
        unsafe { proxy_enqueue_shared_queue(queue, message.as_ptr(), message.len()) };
    }

    fn dequeue(&self, queue: u32) -> Option<Vec<u8>> {
        receive(|data, size| unsafe { proxy_dequeue_shared_queue(queue, data, size) })
    }

    fn dispatch_http_call(&self, callout: &Callout) -> Option<u32> {
        let Callout { cluster, headers, body, timeout, .. } = callout;
        let (headers, trailers) = (pairs::encode(headers), pairs::encode(&Headers::default()));
        receive_number(|token| unsafe {
            proxy_http_call(
                cluster.as_ptr(),
                cluster.len(),
                headers.as_ptr(),
                headers.len(),
                body.as_ptr(),
                body.len(),
                trailers.as_ptr(),
                trailers.len(),
                u32::try_from(*timeout).unwrap_or(u32::MAX),
                token,
            )
        })
    }

    fn select_context(&self, context: u32) -> bool {
        proxy_set_effective_context(context) == OK
    }

    fn property(&self, path: &[&str]) -> Option<Vec<u8>> {
        let path = path.join("\0");
        receive(|data, size| unsafe { proxy_get_property(path.as_ptr(), path.len(), data, size) })
    }

    fn set_property(&self, name: &str, value: &[u8]) {
        unsafe { proxy_set_property(name.as_ptr(), name.len(), value.as_ptr(), value.len()) };
    }

    fn header(&self, map: HeaderMap, name: &str) -> Option<Vec<u8>> {
        receive(|data, size| unsafe {
            proxy_get_header_map_value(map_code(map), name.as_ptr(), name.len(), data, size)
        })
    }

    fn headers(&self, map: HeaderMap) -> Headers {
        receive(|data, size| unsafe { proxy_get_header_map_pairs(map_code(map), data, size) })
            .and_then(pairs::decode)
            .unwrap_or_default()
    }

    fn edit_header(&self, direction: Direction, (name, value): &HeaderEdit) -> bool {
        let map = map_code(HeaderMap::Stream(direction));
        OK == match value {
            Some(value) => unsafe {
                let (text, size) = (value.as_ptr(), value.len());
                proxy_replace_header_map_value(map, name.as_ptr(), name.len(), text, size)
            },
            None => unsafe { proxy_remove_header_map_value(map, name.as_ptr(), name.len()) },
        }
    }

    fn read(&self, buffer: Buffer, length: usize) -> Vec<u8> {
        if length == 0 {
            return Vec::new();
        }
        let buffer = buffer_code(buffer);
        receive(|data, size| unsafe { proxy_get_buffer_bytes(buffer, 0, length, data, size) })
            .unwrap_or_default()
    }

    fn replace_body(&self, direction: Direction, body: &[u8]) {
        let buffer = direction_code(direction);
        unsafe { proxy_set_buffer_bytes(buffer, 0, WHOLE_BUFFER, body.as_ptr(), body.len()) };
    }

    fn resume(&self, direction: Direction) {
        proxy_continue_stream(direction_code(direction));
    }

    fn reset(&self) {
        proxy_close_stream(direction_code(Direction::Response));
    }

    fn send_http_response(&self, LocalReply { status, headers, body }: &LocalReply) {
        const DETAILS: &str = "mcp_bridge";
        const NO_GRPC_STATUS: i32 = -1;
        let headers = pairs::encode(headers);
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
}
