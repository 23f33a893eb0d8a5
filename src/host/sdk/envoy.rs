//! The [`Host`] that has loaded the module.

use std::time::{Duration, UNIX_EPOCH};

use proxy_wasm::hostcalls;
use proxy_wasm::types::{BufferType, MapType, MetricType};

use super::imports;
use crate::host::{Direction, Host};
use crate::protocol::http::{HeaderEdit, Headers};
use crate::runtime::event::{Callout, LocalReply};
use crate::runtime::stats::StatKind;
use crate::state::{Millis, Store};

/// More than any buffer holds.
const WHOLE_BUFFER: usize = i32::MAX as usize;

pub struct Envoy;

fn head_of(direction: Direction) -> MapType {
    match direction {
        Direction::Request => MapType::HttpRequestHeaders,
        Direction::Response => MapType::HttpResponseHeaders,
    }
}

fn body_of(direction: Direction) -> BufferType {
    match direction {
        Direction::Request => BufferType::HttpRequestBody,
        Direction::Response => BufferType::HttpResponseBody,
    }
}

fn read_map(map: MapType) -> Headers {
    hostcalls::get_map_bytes(map).unwrap_or_default().into_iter().collect()
}

fn read_buffer(buffer: BufferType, size: usize) -> Vec<u8> {
    if size == 0 {
        return Vec::new();
    }
    hostcalls::get_buffer(buffer, 0, size).ok().flatten().unwrap_or_default()
}

impl Store for Envoy {
    fn get(&self, key: &str) -> Option<(Vec<u8>, u32)> {
        let (value, version) = hostcalls::get_shared_data(key).ok()?;
        Some((value.unwrap_or_default(), version?))
    }

    fn set(&self, key: &str, value: &[u8], version: Option<u32>) -> bool {
        hostcalls::set_shared_data(key, Some(value), version).is_ok()
    }
}

impl Host for Envoy {
    fn now(&self) -> Millis {
        let now = hostcalls::get_current_time().unwrap_or(UNIX_EPOCH);
        now.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as Millis
    }

    fn random_seed(&self) -> Option<[u8; 32]> {
        imports::random_seed()
    }

    fn define_metric(&self, name: &str, kind: StatKind) -> Option<u32> {
        let kind = match kind {
            StatKind::Counter => MetricType::Counter,
            StatKind::Gauge => MetricType::Gauge,
            StatKind::Histogram => MetricType::Histogram,
        };
        hostcalls::define_metric(kind, name).ok()
    }

    fn increment_metric(&self, metric: u32, change: i64) {
        _ = hostcalls::increment_metric(metric, change);
    }

    fn record_metric(&self, metric: u32, value: u64) {
        _ = hostcalls::record_metric(metric, value);
    }

    fn set_tick_period(&self, period: Millis) {
        _ = hostcalls::set_tick_period(Duration::from_millis(period.min(u32::MAX.into())));
    }

    fn finish_shutdown(&self) {
        _ = hostcalls::done();
    }

    fn register_queue(&self, name: &str) -> Option<u32> {
        imports::register_queue(name)
    }

    fn enqueue(&self, queue: u32, message: &[u8]) {
        _ = hostcalls::enqueue_shared_queue(queue, Some(message));
    }

    fn dequeue(&self, queue: u32) -> Option<Vec<u8>> {
        hostcalls::dequeue_shared_queue(queue).ok().flatten()
    }

    fn dispatch_http_call(&self, callout: &Callout) -> Option<u32> {
        imports::dispatch_http_call(callout)
    }

    fn callout_response(&self, body_size: usize) -> (Headers, Vec<u8>) {
        let head = read_map(MapType::HttpCallResponseHeaders);
        (head, read_buffer(BufferType::HttpCallResponseBody, body_size))
    }

    fn select_context(&self, context: u32) -> bool {
        hostcalls::set_effective_context(context).is_ok()
    }

    fn property(&self, path: &[&str]) -> Option<Vec<u8>> {
        hostcalls::get_property(path.to_vec()).ok().flatten()
    }

    fn set_property(&self, name: &str, value: &[u8]) {
        _ = hostcalls::set_property(vec![name], Some(value));
    }

    fn header(&self, direction: Direction, name: &str) -> Option<Vec<u8>> {
        hostcalls::get_map_value_bytes(head_of(direction), name).ok().flatten()
    }

    fn headers(&self, direction: Direction) -> Headers {
        read_map(head_of(direction))
    }

    /// Writing the whole map is one crossing, but takes Envoy nearly twice as long as six edits.
    fn edit_headers(&self, direction: Direction, edits: &[HeaderEdit]) {
        for (name, value) in edits {
            _ = hostcalls::set_map_value(head_of(direction), name, value.as_deref());
        }
    }

    fn read_body(&self, direction: Direction, size: usize) -> Vec<u8> {
        read_buffer(body_of(direction), size)
    }

    fn replace_body(&self, direction: Direction, body: &[u8]) {
        _ = hostcalls::set_buffer(body_of(direction), 0, WHOLE_BUFFER, body);
    }

    fn resume(&self, direction: Direction) {
        _ = match direction {
            Direction::Request => hostcalls::resume_http_request(),
            Direction::Response => hostcalls::resume_http_response(),
        };
    }

    fn reset(&self) {
        _ = hostcalls::reset_http_response();
    }

    fn send_http_response(&self, reply: &LocalReply) {
        imports::send_http_response(reply);
    }
}
