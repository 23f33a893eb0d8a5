//! What exchanges may ask of Envoy, in terms of host calls.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::calls::Host;
use crate::protocol::http;
use crate::runtime::platform::Platform;
use crate::runtime::stats::Stat;
use crate::state::{Key, Millis, Store};

const JWT_FILTER: &str = "envoy.filters.http.jwt_authn";

pub struct HostPlatform {
    pub host: Rc<dyn Host>,
    metrics: RefCell<FxHashMap<Stat, Option<u32>>>,
    /// Random bytes are digests of this and a count, so drawing them cannot fail.
    seed: [u8; 32],
    draws: Cell<u64>,
}

impl HostPlatform {
    /// `None` if Envoy gives no random bytes.
    pub fn new(host: Rc<dyn Host>) -> Option<Rc<Self>> {
        let seed = host.random_seed()?;
        Some(Rc::new(Self { host, metrics: RefCell::default(), seed, draws: Cell::new(0) }))
    }

    fn metric(&self, stat: Stat) -> Option<u32> {
        let define = |stat: &Stat| self.host.define_metric(&stat.name(), stat.kind());
        *self.metrics.borrow_mut().entry(stat).or_insert_with_key(define)
    }

    fn text_property(&self, path: &[&str]) -> Option<String> {
        String::from_utf8(self.host.property(path)?).ok()
    }

    /// Whether Envoy has ended the stream in order to run its request again, at another URL.
    pub fn has_redirected_internally(&self) -> bool {
        self.text_property(&["response", "code_details"])
            .is_some_and(|details| details == "internal_redirect")
    }

    /// Whether Envoy has failed the stream for passing its buffer limit.
    pub fn has_passed_buffer_limit(&self) -> bool {
        let details = self.text_property(&["response", "code_details"]);
        details.is_some_and(|details| details.ends_with("_payload_too_large"))
    }
}

impl Store for HostPlatform {
    fn get(&self, key: &str) -> Option<(Vec<u8>, u32)> {
        self.host.get(key)
    }

    fn set(&self, key: &str, value: &[u8], version: Option<u32>) -> bool {
        self.host.set(key, value, version)
    }
}

impl Platform for HostPlatform {
    fn now(&self) -> Millis {
        self.host.now()
    }

    fn random(&self) -> [u8; 16] {
        self.draws.update(|draws| draws + 1);
        Key::of(&[&self.seed, &self.draws.get().to_le_bytes()]).0
    }

    fn count(&self, stat: Stat, change: i64) {
        if let Some(metric) = self.metric(stat) {
            self.host.increment_metric(metric, change);
        }
    }

    fn record(&self, stat: Stat, value: u64) {
        if let Some(metric) = self.metric(stat) {
            self.host.record_metric(metric, value);
        }
    }

    fn route_name(&self) -> Option<String> {
        self.text_property(&["xds", "route_name"])
    }

    fn route_cluster(&self) -> Option<String> {
        self.text_property(&["xds", "cluster_name"])
    }

    fn client_ip(&self) -> Option<String> {
        let address = self.text_property(&["source", "address"])?;
        Some(http::host_name(&address).to_owned())
    }

    fn jwt_payloads(&self) -> Vec<String> {
        let map = self.host.property(&["metadata", "filter_metadata", JWT_FILTER]);
        map.and_then(|map| keys_of(&map)).unwrap_or_default()
    }

    fn jwt_claim(&self, payload: &str, claim: &str) -> Option<Vec<u8>> {
        self.host.property(&["metadata", "filter_metadata", JWT_FILTER, payload, claim])
    }

    fn is_response_from_upstream(&self) -> bool {
        self.text_property(&["response", "code_details"]).is_some_and(|text| text == "via_upstream")
    }

    /// A Wasm filter cannot give a GET a body. The Lua helper does, and leaves this mark.
    fn can_turn_get_into_post(&self) -> bool {
        self.host.property(&["metadata", "filter_metadata", "mcp_bridge", "get_body"]).is_some()
    }
}

/// Envoy gives a map as a count, the lengths of each key and value, and then those, each with a
/// zero byte after it. The SDK keeps its own decoder private.
fn keys_of(map: &[u8]) -> Option<Vec<String>> {
    let (count, rest) = map.split_first_chunk()?;
    let (lengths, mut texts) =
        rest.split_at_checked((u32::from_le_bytes(*count) as usize).checked_mul(8)?)?;
    let mut keys = Vec::new();
    for (index, length) in lengths.as_chunks().0.iter().enumerate() {
        let (text, after) = texts.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        keys.extend(index.is_multiple_of(2).then(|| String::from_utf8_lossy(text).into_owned()));
        texts = after.get(1..)?;
    }
    Some(keys)
}
