//! An HTTP/2 client that asks for a reply and does not read it.

use bytes::Bytes;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use crate::{Client, DEADLINE};

/// A reply whose head has come. Its socket is not read again. Dropping it disconnects.
pub struct UnreadReply {
    pub status: u16,
    _body: h2::RecvStream,
    _sender: h2::client::SendRequest<Bytes>,
    /// It owns the connection, which runs only while the runtime is blocked on.
    _runtime: Runtime,
}

impl UnreadReply {
    /// Posts `message`, and lets the server send `window` bytes of the reply.
    pub fn over_http2(client: &Client, message: &Value, window: u32) -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let exchange = async {
            let socket = tokio::net::TcpStream::connect(("127.0.0.1", client.port)).await.unwrap();
            let (sender, connection) = h2::client::Builder::new()
                .initial_window_size(window)
                .initial_connection_window_size(window)
                .handshake::<_, Bytes>(socket)
                .await?;
            tokio::spawn(connection);
            let mut sender = sender.ready().await?;
            let (response, mut body) = sender.send_request(post_head(client), false)?;
            body.send_data(message.to_string().into(), true)?;
            Ok::<_, h2::Error>((sender, response.await?))
        };
        let outcome = runtime.block_on(async { tokio::time::timeout(DEADLINE, exchange).await });
        let (sender, response) = outcome.expect("a response in time").unwrap();
        let status = response.status().as_u16();
        Self { status, _body: response.into_body(), _sender: sender, _runtime: runtime }
    }
}

fn post_head(client: &Client) -> http::Request<()> {
    let own_address = format!("127.0.0.1:{}", client.port);
    let authority = client.headers.get("host").unwrap_or(&own_address);
    let mut head = http::Request::post(format!("http://{authority}{}", client.path))
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream");
    for (name, value) in client.headers.0.iter().filter(|(name, _)| name != "host") {
        head = head.header(name, value.as_slice());
    }
    head.body(()).unwrap()
}
