//! Session ids: their size, their checksum, and what a forged one can do.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mcp_bridge::protocol::json::{Document, Json, Pieces};
use mcp_bridge::protocol::listen::{Lists, Offers};
use mcp_bridge::protocol::method::Method;
use mcp_bridge::protocol::revision::Revision;
use mcp_bridge::state::Key;
use mcp_bridge::state::session_id::{AcceptedOrigin, DECLARATION_BYTES, Negotiated, SessionId};
use mcp_bridge::translate::declaration::Declaration;
use mcp_bridge::translate::envelope::Envelope;
use serde_json::value::RawValue;

use super::Dice;

const ENDPOINT: &str = "example.com/mcp";

/// Whatever a client declares, its id fits 1 KiB, opens again, and is refused after any damage.
pub fn holds_any_declaration(
    client_info: Option<Json<'_>>,
    capabilities: Option<Json<'_>>,
    dice: &mut Dice<'_>,
) {
    let revision = dice.pick(&Revision::LEGACY);
    let negotiated = Negotiated {
        revision,
        offers: Offers {
            lists: Lists { tools: true, prompts: true, resources: true },
            updates: dice.one_in(2),
        },
        origin: Some(AcceptedOrigin { digest: [0xff; 8], with_credentials: true }),
        client: Declaration::new(client_info, capabilities, DECLARATION_BYTES),
    };
    assert!(negotiated.is_well_formed(), "{negotiated:?}");
    let id = SessionId { random: Key::of(&[dice.bytes(1)]).0, negotiated };
    let text = id.encode(ENDPOINT).into_bytes();
    assert!(text.len() <= 1024, "{} bytes", text.len());
    assert!(text.iter().all(u8::is_ascii_graphic));
    assert_eq!(SessionId::decode(&text, ENDPOINT), Some(id));
    assert_eq!(SessionId::decode(&text, "example.com/other/mcp"), None);
    for _ in 0..4 {
        let (mut damaged, at) = (text.clone(), text.len() - 1 - dice.roll(text.len()));
        match dice.roll(5) {
            0 => damaged[at] ^= 1 + dice.roll(255) as u8,
            1 => damaged.truncate(at),
            2 => _ = damaged.remove(at),
            3 => damaged.insert(at + 1, dice.roll(256) as u8),
            _ => damaged.swap(at, dice.roll(text.len())),
        }
        assert!(damaged == text || SessionId::decode(&damaged, ENDPOINT).is_none());
    }
}

/// Anyone can give any bytes a checksum. What passes for well formed must then stay inside
/// the envelope of a request. Returns whether they passed.
pub fn forgery_stays_in_the_envelope(content: &[u8]) -> bool {
    let checksum = Key::of(&[content, ENDPOINT.as_bytes()]).short::<8>();
    let text = ["mcpb1.", &URL_SAFE_NO_PAD.encode([content, &checksum].concat())].concat();
    let id = SessionId::decode(text.as_bytes(), ENDPOINT);
    let Some(SessionId { negotiated, .. }) = id.filter(|id| id.negotiated.is_well_formed()) else {
        return false;
    };
    assert!(!negotiated.revision.is_modern());
    for with_inputs in [false, true] {
        let envelope = Envelope::new(&negotiated.client, with_inputs, None);
        let request = envelope.request("1", Method::ListTools, Pieces::default());
        serde_json::from_str::<&RawValue>(&request).expect("valid JSON");
        // The request is three levels deeper than the declaration, which may pass the limit.
        let Ok(request) = Document::parse(request.as_bytes()) else { continue };
        let count = |path: &[&str]| request.root().at(path).map(|object| object.members().count());
        let envelope_members = if negotiated.client.client_info.is_empty() { 2 } else { 3 };
        assert_eq!(
            [count(&[]), count(&["params"]), count(&["params", "_meta"])],
            [Some(4), Some(1), Some(envelope_members)]
        );
    }
    true
}
