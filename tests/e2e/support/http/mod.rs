//! HTTP/1.1 on blocking sockets, with every byte under the test's control.

mod connection;
mod headers;
mod redirects;
mod request;
mod response;
pub(crate) mod wire;

pub use connection::{Connection, ResponseStream};
pub use headers::Headers;
pub use redirects::CookieJar;
pub use request::{Client, Request};
pub use response::{Ending, Event, Response};
