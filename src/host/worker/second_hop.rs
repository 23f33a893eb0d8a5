//! Admitting a request that has the second hop's header.

use std::rc::Rc;

use super::Worker;
use crate::flows::{self, ClientRequest};
use crate::host::calls::Direction;
use crate::protocol::http::{self, Headers};
use crate::runtime::event::LocalReply;
use crate::state::hop::{FILTER_STATE, HEADER, Mark};

const NOT_OWN: &str = "The header x-mcp-bridge-hop is reserved for this process's own requests";
const NO_ENDPOINT: &str = "The cluster mcp_bridge_hop leads to no MCP endpoint";

impl Worker {
    /// Takes the mark off, so that no later filter and no server sees it.
    pub(super) fn admit_second_hop(
        &self,
        headers: Headers,
    ) -> Result<(Rc<ClientRequest>, Mark), LocalReply> {
        let (host, store, now) = (self.host(), self.runtime.store(), self.host().now());
        let refusal = |status, why| LocalReply { status, ..LocalReply::internal_error(why) };
        let mark = headers.text(HEADER).and_then(|text| Mark::parse(store, now, &text));
        let mark = mark.ok_or_else(|| refusal(400, NOT_OWN))?;
        let removal = [http::unset(HEADER)];
        let request = flows::recognize(&self.runtime, headers.edited(&removal));
        let request = request.ok_or_else(|| refusal(404, NO_ENDPOINT))?;
        if matches!(mark, Mark::Probe | Mark::Open) {
            host.set_property(FILTER_STATE, Mark::Chunk.to_text(store, now).as_bytes());
        }
        // The edit also makes Envoy choose the route again.
        host.edit_headers(Direction::Request, &removal);
        Ok((request, mark))
    }
}
