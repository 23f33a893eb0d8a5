//! The keys that a directory indexes. Any other key is found too, but by a walk each time.

use std::sync::LazyLock;

#[rustfmt::skip]
pub(super) const KNOWN_KEYS: &[&str] = &[
    // Messages
    "jsonrpc", "id", "method", "params", "result", "error", "code", "message", "data", "_meta",
    "progressToken", "io.modelcontextprotocol/protocolVersion", "io.modelcontextprotocol/clientInfo",
    "io.modelcontextprotocol/clientCapabilities", "io.modelcontextprotocol/logLevel",
    "io.modelcontextprotocol/serverInfo", "io.modelcontextprotocol/subscriptionId",
    // Parameters and results
    "name", "uri", "arguments", "cursor", "level", "requestId", "taskId", "reason", "resultType",
    "ttlMs", "cacheScope", "nextCursor", "inputRequests", "inputResponses", "requestState",
    "content", "structuredContent", "messages", "role", "mode", "elicitationId", "requestedSchema",
    "toolChoice", "notifications", "toolsListChanged", "promptsListChanged",
    "resourcesListChanged", "resourceSubscriptions",
    // Handshakes
    "protocolVersion", "supportedVersions", "supported", "capabilities", "clientInfo", "serverInfo",
    "version", "title", "description", "icons", "websiteUrl", "tools", "prompts", "resources",
    "logging", "completions", "roots", "sampling", "elicitation", "tasks", "extensions",
    "io.modelcontextprotocol/tasks", "listChanged", "subscribe", "context", "form", "url",
    // Content, tools and schemas
    "type", "mimeType", "size", "annotations", "inputSchema", "outputSchema", "execution",
    "properties", "required", "oneOf", "enum", "enumNames", "const", "$schema", "$id",
];

const SLOTS: usize = 4096 + KNOWN_KEYS.len();

/// A hash table of positions in [`KNOWN_KEYS`]. An empty slot holds one that is out of range.
pub(super) struct KnownKeys([u8; SLOTS]);

const _: () = assert!(KNOWN_KEYS.len() <= u8::MAX as usize);

impl KnownKeys {
    pub fn get() -> &'static Self {
        static TABLE: LazyLock<KnownKeys> = LazyLock::new(|| {
            let mut slots = [u8::MAX; SLOTS];
            for (number, key) in (0..).zip(KNOWN_KEYS) {
                let mut later = slots.iter_mut().skip(first_slot(key.as_bytes()));
                if let Some(slot) = later.find(|slot| **slot == u8::MAX) {
                    *slot = number;
                }
            }
            KnownKeys(slots)
        });
        &TABLE
    }

    /// The number of the key that `text` is in any letter case, and whether it is in the right one.
    #[inline(always)]
    pub fn find(&self, text: &[u8]) -> Option<(u8, bool)> {
        let mut slot = first_slot(text);
        loop {
            let number = *self.0.get(slot)?;
            let known = KNOWN_KEYS.get(usize::from(number))?.as_bytes();
            if known.len() == text.len()
                && let (differing, 0) = differing_bits(known, text)
            {
                return Some((number, differing == 0));
            }
            slot += 1;
        }
    }
}

/// A hash that ignores letter case. The last slots are left for keys that collide.
#[inline(always)]
fn first_slot(text: &[u8]) -> usize {
    let letter = |byte: Option<&u8>| u32::from(byte.copied().unwrap_or_default() | 0x20);
    let mixed = letter(text.first()) << 16 | letter(text.last()) << 8 | text.len() as u32 & 0xff;
    (mixed.wrapping_mul(0x9e37_79b1) >> 20) as usize
}

/// The bits in which an ASCII text differs from another of its length: all, and those that are not
/// a letter's case. It takes a word at a time, which Wasm's `memcmp` does not.
#[inline(always)]
fn differing_bits(ascii: &[u8], other: &[u8]) -> (u64, u64) {
    let (mut all, mut beyond_case) = (0, 0);
    let (Some(last), Some(other_last)) = (ascii.last_chunk(), other.last_chunk()) else {
        for (byte, other) in ascii.iter().zip(other) {
            all |= u64::from(byte ^ other);
            beyond_case |= u64::from((byte ^ other) & !(u8::from(byte.is_ascii_alphabetic()) << 5));
        }
        return (all, beyond_case);
    };
    let mut words = ascii.as_chunks().0.iter().zip(other.as_chunks().0);
    let mut pair = Some((last, other_last));
    while let Some((word, other)) = pair {
        let word = u64::from_ne_bytes(*word);
        let differing = word ^ u64::from_ne_bytes(*other);
        (all, beyond_case) = (all | differing, beyond_case | differing & !case_bits(word));
        pair = words.next();
    }
    (all, beyond_case)
}

/// The bit 0x20 of each letter among eight ASCII bytes.
#[inline(always)]
fn case_bits(word: u64) -> u64 {
    let each = |byte: u8| u64::from_ne_bytes([byte; 8]);
    let lower = word | each(0x20);
    ((lower + each(0x80 - b'a')) & !(lower + each(0x7f - b'z')) & each(0x80)) >> 2
}
