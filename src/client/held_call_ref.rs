//! The id of a question to the client, or of a resumable event. It says where its call is held.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use super::exchange::Exchange;
use crate::protocol::error::RpcError;
use crate::runtime::cause::Cause;
use crate::runtime::stop::Stop;
use crate::state::process::Process;
use crate::state::{Address, Key, decode, encode};

const PREFIX: &str = "mcpb-1-";

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct HeldCallRef {
    process: u64,
    pub call: Address,
    pub number: u32,
}

impl HeldCallRef {
    pub fn first(exchange: &Exchange) -> Self {
        let process = Process::load(exchange.platform()).id;
        Self { process, call: exchange.task.address, number: 0 }
    }

    pub fn advance(&mut self) -> Self {
        self.number += 1;
        *self
    }

    pub fn to_text(self) -> String {
        let mut bytes = encode(&self);
        bytes.extend(Key::of(&[&bytes]).short::<8>());
        [PREFIX, &URL_SAFE_NO_PAD.encode(bytes)].concat()
    }

    /// `None` for any other text, and an error for a reference that another process gave out.
    pub fn parse(exchange: &Exchange, text: &str) -> Result<Option<Self>, Stop> {
        let reference = Self::decode(text);
        if reference.is_none_or(|reference| reference.process == Self::first(exchange).process) {
            return Ok(reference);
        }
        let why = "The call is held by another Envoy process: replicas need session affinity on Mcp-Session-Id";
        exchange.warn("affinity", why);
        Err(Stop::refused(409, Cause::Affinity, RpcError::invalid_request(why)))
    }

    fn decode(text: &str) -> Option<Self> {
        let bytes = URL_SAFE_NO_PAD
            .decode(text.strip_prefix(PREFIX).filter(|rest| rest.len() < 128)?)
            .ok()?;
        let (content, checksum) = bytes.split_last_chunk::<8>()?;
        decode(content).filter(|_| Key::of(&[content]).short() == *checksum)
    }
}
