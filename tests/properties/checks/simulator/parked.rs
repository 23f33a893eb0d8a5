//! Many exchanges of one kind that wait in a simulated Envoy.

use serde_json::{Value, json};

use super::super::Dice;
use super::AMPLE_BUFFER_LIMIT;
use super::clients::{Clients, request, request_id};
use super::envoy::{Deployment, Envoy, Mode};
use super::server::{Close, Era, Server};
use super::stream::Framing;

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    GetStream,
    Subscription,
    SlowLegacyCall,
    HeldCall,
    SlowModernCall,
}

pub struct Parked(Envoy<'static>);

impl Parked {
    pub fn new(kind: Kind, count: usize) -> Self {
        let deployment = Deployment {
            mode: Mode::Single,
            settings: json!({"anonymous_sessions": "shared"}),
            buffer_limits: vec![AMPLE_BUFFER_LIMIT],
            has_get_helper: true,
        };
        let era = if matches!(kind, Kind::SlowModernCall) { Era::Legacy } else { Era::Modern };
        let mut envoy = Envoy::new(deployment, Server::new(era, false), Dice(&[]), Dice(&[]));
        let mut clients = Clients::default();
        for _ in 0..count {
            park(kind, &mut envoy, &mut clients);
        }
        // The gauge is brought up to date late.
        envoy.advance(200);
        assert_eq!(
            envoy.streams.iter().filter(|stream| stream.is_open()).count(),
            count,
            "{kind:?}"
        );
        Self(envoy)
    }

    pub fn charged_bytes(&self) -> i64 {
        self.0.process.buffered_bytes()
    }

    /// The server ends the latest stream with a chunk of events. Returns what its client got.
    pub fn end_stream_with(&mut self, events: &str) -> String {
        let envoy = &mut self.0;
        let latest = envoy.streams.len() - 1;
        envoy.streams[latest].server_framing = Framing::Http2;
        envoy.streams[latest].hear_more(events.as_bytes(), Close::Ends, &mut Dice(&[]));
        envoy.settle(|_| true);
        String::from_utf8_lossy(&envoy.streams[latest].output().body).into_owned()
    }

    pub fn drop_vms(&mut self) {
        self.0.drop_vms();
    }
}

fn park(kind: Kind, envoy: &mut Envoy<'_>, clients: &mut Clients) {
    let settle = |envoy: &mut Envoy<'_>, clients: &mut Clients| {
        envoy.settle(|_| true);
        clients.read(envoy);
    };
    envoy.server.is_stalled = false;
    match kind {
        Kind::SlowModernCall => clients.send_modern(envoy),
        _ => clients.connect(envoy),
    }
    settle(envoy, clients);
    envoy.server.is_stalled = matches!(kind, Kind::SlowLegacyCall | Kind::SlowModernCall);
    let message = |method, params| request(&request_id(envoy.streams.len()), method, params);
    let message = match kind {
        Kind::GetStream | Kind::SlowModernCall => Value::Null,
        Kind::Subscription => message("resources/subscribe", json!({"uri": "test://a"})),
        Kind::SlowLegacyCall | Kind::HeldCall => message("prompts/get", json!({"name": "look"})),
    };
    match kind {
        Kind::SlowModernCall => clients.send_modern(envoy),
        _ => clients.send_in_session(envoy, &message),
    }
    settle(envoy, clients);
}
