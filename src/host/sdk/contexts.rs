//! The entry points: each passes a callback to the [`Filter`] that it is for.

use std::rc::Rc;

use proxy_wasm::hostcalls;
use proxy_wasm::traits::{Context, HttpContext, RootContext};
use proxy_wasm::types::{Action, ContextType, LogLevel};

use super::envoy::Envoy;
use crate::host::Direction::{self, Request, Response};
use crate::host::{Filter, Frame, Verdict};

proxy_wasm::main! {{
    proxy_wasm::set_log_level(LogLevel::Info);
    proxy_wasm::set_root_context(|id| Box::new(Root { id, filter: None }));
}}

/// With the level known inside the VM, a debug line that Envoy would drop is never formatted.
fn follow_envoys_log_level() {
    let is_debug = matches!(hostcalls::get_log_level(), Ok(LogLevel::Trace | LogLevel::Debug));
    proxy_wasm::set_log_level(if is_debug { LogLevel::Debug } else { LogLevel::Info });
}

struct Root {
    id: u32,
    /// `None` until there is a valid configuration.
    filter: Option<Filter>,
}

impl Context for Root {
    fn on_http_call_response(&mut self, token: u32, headers: usize, body_size: usize, _: usize) {
        if let Some(filter) = &self.filter {
            filter.on_callout_response(token, (headers > 0).then_some(body_size));
        }
    }

    fn on_done(&mut self) -> bool {
        self.filter.as_ref().is_none_or(Filter::on_shutdown)
    }
}

impl RootContext for Root {
    fn on_configure(&mut self, _: usize) -> bool {
        follow_envoys_log_level();
        let configuration = self.get_plugin_configuration().unwrap_or_default();
        self.filter = Filter::configure(Rc::new(Envoy), self.id, &configuration)
            .inspect_err(|error| log::error!("{error}"))
            .ok();
        self.filter.is_some()
    }

    /// A tick follows any traffic, so a level that is set on a running Envoy soon takes effect.
    fn on_tick(&mut self) {
        follow_envoys_log_level();
        if let Some(filter) = &self.filter {
            filter.on_tick();
        }
    }

    fn on_queue_ready(&mut self, queue: u32) {
        if let Some(filter) = &self.filter {
            filter.on_queue_ready(queue);
        }
    }

    fn get_type(&self) -> Option<ContextType> {
        Some(ContextType::HttpContext)
    }

    fn create_http_context(&self, id: u32) -> Option<Box<dyn HttpContext>> {
        Some(Box::new(Stream { id, root: self.id, filter: self.filter.clone()? }))
    }
}

struct Stream {
    id: u32,
    root: u32,
    filter: Filter,
}

impl Stream {
    fn on_frame(&self, direction: Direction, frame: Frame) -> Action {
        match (self.filter.on_frame(self.id, direction, frame), frame) {
            (Verdict::Continue, _) => Action::Continue,
            (Verdict::Discard, Frame::Body { .. }) => self.discard_chunk(),
            (Verdict::Pause | Verdict::Discard, _) => Action::Pause,
        }
    }

    /// The crate has no action for this. But Envoy buffers no chunk whose callback has asked for a
    /// local reply, and a root context has no stream to send one on. The ABI does not promise that,
    /// so `stock_filters.rs` tests it.
    #[allow(clippy::disallowed_methods, reason = "this reply is never sent")]
    fn discard_chunk(&self) -> Action {
        if hostcalls::set_effective_context(self.root).is_ok() {
            _ = hostcalls::send_http_response(200, Vec::new(), None);
        }
        Action::Pause
    }
}

impl Context for Stream {
    fn on_done(&mut self) -> bool {
        self.filter.on_stream_closed(self.id);
        true
    }
}

impl HttpContext for Stream {
    fn on_http_request_headers(&mut self, _: usize, end: bool) -> Action {
        #[cfg(feature = "trap-on-request")]
        if self.get_http_request_header_bytes("x-mcp-bridge-trap").is_some() {
            std::arch::wasm32::unreachable();
        }
        self.on_frame(Request, Frame::Head { end })
    }

    fn on_http_request_body(&mut self, size: usize, end: bool) -> Action {
        self.on_frame(Request, Frame::Body { size, end })
    }

    fn on_http_request_trailers(&mut self, _: usize) -> Action {
        self.on_frame(Request, Frame::Trailers)
    }

    fn on_http_response_headers(&mut self, _: usize, end: bool) -> Action {
        self.on_frame(Response, Frame::Head { end })
    }

    fn on_http_response_body(&mut self, size: usize, end: bool) -> Action {
        self.on_frame(Response, Frame::Body { size, end })
    }

    fn on_http_response_trailers(&mut self, _: usize) -> Action {
        self.on_frame(Response, Frame::Trailers)
    }
}
