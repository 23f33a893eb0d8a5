//! Examples for `protocol` and `translate`, each with the exact bytes expected.

mod annotations;
mod batch;
mod cookies;
mod cost;
mod declaration;
mod envelope;
mod handshake;
mod http;
mod input;
mod json;
mod jsonrpc;
mod listen;
mod mirror;
mod progress;
mod spelling;
mod splice;
mod sse;
mod support;
mod tasks;
mod to_legacy;
mod to_modern;
mod tools;
mod troubleshooting;
mod vocabulary;
