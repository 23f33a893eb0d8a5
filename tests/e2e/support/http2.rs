//! An HTTP/2 client that asks for a reply and does not read it.

use bytes::Bytes;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use crate::{Client, DEADLINE};

/// A connection whose replies have begun. Its socket is not read again. Dropping it disconnects.
pub struct UnreadReply {
    /// That of the first reply.
    pub status: u16,
    bodies: Vec<h2::RecvStream>,
    client: Client,
    sender: h2::client::SendRequest<Bytes>,
    /// It owns the connection, which runs only while the runtime is blocked on.
    runtime: Runtime,
}

impl UnreadReply {
    /// Posts `message`, and lets the server send `window` bytes of the reply.
    pub fn over_http2(client: &Client, message: &Value, window: u32) -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let sender = runtime.block_on(async {
            let socket = tokio::net::TcpStream::connect(("127.0.0.1", client.port)).await.unwrap();
            let mut builder = h2::client::Builder::new();
            builder.initial_window_size(window).initial_connection_window_size(window);
            let (sender, connection) = builder.handshake(socket).await.unwrap();
            tokio::spawn(connection);
            sender
        });
        let client = client.clone();
        let mut unread = Self { status: 0, bodies: Vec::new(), client, sender, runtime };
        unread.status = unread.post_another(message).expect("a response");
        unread
    }

    /// Posts on the same connection, and gives the reply's status. `None` if the stream is reset.
    pub fn post_another(&mut self, message: &Value) -> Option<u16> {
        let exchange = async {
            let mut sender = self.sender.clone().ready().await?;
            let (response, mut body) = sender.send_request(post_head(&self.client), false)?;
            body.send_data(message.to_string().into(), true)?;
            response.await
        };
        let in_time = async { tokio::time::timeout(DEADLINE, exchange).await };
        let response = self.runtime.block_on(in_time).expect("a response in time").ok()?;
        let status = response.status().as_u16();
        self.bodies.push(response.into_body());
        Some(status)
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
