//! The bridge is no way around Envoy's RBAC filter, which stands behind it in these tests.

mod charsets;
mod credentials;
mod differential;
mod encodings;
mod eras;
mod guarded_server;
mod header_spellings;
mod learnt_headers;
mod rules;
mod session_records;
mod unknown_headers;
mod unread_requests;
