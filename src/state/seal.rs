//! Values that a client holds for the bridge. Only a request with the same key can open one.
//!
//! The tag is a keyed BLAKE3 hash of the value, and also the nonce of the key stream that hides it.
//! Equal values therefore give equal texts.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Key, decode, encode};

const TAG_BYTES: usize = 16;

pub fn seal(key: Key, value: &impl Serialize) -> String {
    let mut bytes = encode(value);
    let tag = tag_of(key, &bytes);
    apply_key_stream(key, &tag, &mut bytes);
    bytes.extend(tag);
    URL_SAFE_NO_PAD.encode(bytes)
}

pub fn open<T: DeserializeOwned>(key: Key, text: &str) -> Option<T> {
    let mut bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
    let (content, tag) = bytes.split_last_chunk_mut::<TAG_BYTES>()?;
    apply_key_stream(key, tag, content);
    // A comparison of `u128` takes the same time wherever the tags differ.
    let is_genuine = u128::from_le_bytes(tag_of(key, content)) == u128::from_le_bytes(*tag);
    is_genuine.then(|| decode(content))?
}

fn tag_of(key: Key, content: &[u8]) -> [u8; TAG_BYTES] {
    let mut tag = [0; TAG_BYTES];
    keyed("mcp-bridge 1 tag", key).update(content).finalize_xof().fill(&mut tag);
    tag
}

fn apply_key_stream(key: Key, tag: &[u8; TAG_BYTES], content: &mut [u8]) {
    let mut stream = vec![0; content.len()];
    keyed("mcp-bridge 1 stream", key).update(tag).finalize_xof().fill(&mut stream);
    for (byte, mask) in content.iter_mut().zip(stream) {
        *byte ^= mask;
    }
}

fn keyed(purpose: &str, key: Key) -> blake3::Hasher {
    blake3::Hasher::new_keyed(&blake3::derive_key(purpose, &key.0))
}
