//! An OAuth authorization server that grants every request, with a JWT for the resource that was named.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use percent_encoding::percent_decode_str;
use rcgen::{KeyPair, SigningKey};
use serde_json::{Value, json};
use support::{Call, Upstream};

use crate::servers::url_of;

pub struct AuthorizationServer {
    pub http: Upstream,
    key: Arc<KeyPair>,
}

impl AuthorizationServer {
    pub fn start() -> Self {
        let key = Arc::new(KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap());
        let own_key = Arc::clone(&key);
        Self { http: Upstream::start(move |call| serve(call, &own_key)), key }
    }

    pub fn issuer(&self) -> String {
        url_of(&self.http, "/realm")
    }

    /// An `Authorization` value. `claims` replace those of a valid token.
    pub fn bearer(&self, audience: &str, claims: Value) -> String {
        format!("Bearer {}", token(&self.key, &self.issuer(), audience, &claims))
    }
}

fn token(key: &KeyPair, issuer: &str, audience: &str, changed: &Value) -> String {
    let expiry = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + 3600;
    let mut claims = json!({"iss": issuer, "sub": "user", "aud": audience, "exp": expiry});
    claims.as_object_mut().unwrap().extend(changed.as_object().unwrap().clone());
    claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    let signed =
        [json!({"alg": "EdDSA"}), claims].map(|part| BASE64.encode(part.to_string())).join(".");
    format!("{signed}.{}", BASE64.encode(key.sign(signed.as_bytes()).unwrap()))
}

/// As it stands in the form, still percent-encoded.
fn field<'a>(form: &'a str, name: &str) -> Option<&'a str> {
    form.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

fn serve(call: Call, key: &KeyPair) {
    let issuer = format!("http://{}/realm", call.header("host").unwrap());
    let target = call.path.clone();
    let (path, query) = target.split_once('?').unwrap_or((&target, ""));
    let document = match path {
        "/.well-known/oauth-authorization-server/realm" => json!({
            "issuer": issuer,
            "authorization_endpoint": format!("{issuer}/authorize"),
            "token_endpoint": format!("{issuer}/token"),
            "registration_endpoint": format!("{issuer}/register"),
            "jwks_uri": format!("{issuer}/keys"),
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
        }),
        "/realm/keys" => {
            let public = BASE64.encode(key.public_key_raw());
            json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "x": public}]})
        }
        "/realm/register" => {
            let mut client = call.json().clone();
            client["client_id"] = json!("registered");
            return call.reply_json(201, client);
        }
        "/realm/authorize" => {
            let state = field(query, "state").map(|state| format!("&state={state}"));
            let back =
                format!("http://127.0.0.1/callback?code=granted{}", state.unwrap_or_default());
            return call.with_header("location", back).reply(302, "");
        }
        "/realm/token" => {
            let resource =
                percent_decode_str(field(call.text(), "resource").unwrap()).decode_utf8_lossy();
            json!({"access_token": token(key, &issuer, &resource, &json!({})), "token_type": "Bearer"})
        }
        _ => return call.reply(404, ""),
    };
    call.reply_json(200, document);
}
