//! What an exchange may ask of its surroundings. Anything that touches a stream is an action.

use super::stats::Stat;
use crate::state::{Millis, Store};

pub trait Platform: Store {
    fn now(&self) -> Millis;
    fn random(&self) -> [u8; 16];
    fn count(&self, stat: Stat, change: i64);
    /// Sets a gauge, or adds a sample to a histogram.
    fn record(&self, stat: Stat, value: u64);

    /// These are about the request that the current event belongs to, while its stream is open. A
    /// change of its headers may choose another route.
    fn route_name(&self) -> Option<String>;
    fn route_cluster(&self) -> Option<String>;
    fn client_ip(&self) -> Option<String>;
    /// The names under which `jwt_authn` has stored the payloads that it has verified.
    fn jwt_payloads(&self) -> Vec<String>;
    fn jwt_claim(&self, payload: &str, claim: &str) -> Option<Vec<u8>>;
    /// False for a response that Envoy or a later filter has made.
    fn is_response_from_upstream(&self) -> bool;
    fn can_turn_get_into_post(&self) -> bool;

    fn random_number(&self) -> u64 {
        u128::from_le_bytes(self.random()) as u64
    }
}
