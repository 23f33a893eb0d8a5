//! What an exchange is told, and what it asks for.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::protocol::error::RpcError;
use crate::protocol::http::{self, HeaderEdit, Headers};
use crate::protocol::jsonrpc;
use crate::state::quota::Quota;
use crate::state::workers::GroupId;
use crate::state::{Address, Key, Millis, format1};

#[derive(Clone, Debug)]
pub enum Event {
    /// The exchange has begun, or its deadline may have passed.
    Wake,
    RequestBody {
        chunk: Vec<u8>,
        end: bool,
    },
    /// The head is held unless the exchange releases, observes or begins the response at once.
    ResponseHead {
        headers: Headers,
        end: bool,
    },
    ResponseBody {
        chunk: Vec<u8>,
        end: bool,
    },
    /// `None` if no response came, or one over the body limit.
    CalloutResponse {
        id: CalloutId,
        response: Option<(Headers, Vec<u8>)>,
    },
    Signal(Signal),
    /// The filter is installed wrongly, and the text says how to mend that.
    Misconfigured(&'static str),
    /// The client's stream is gone.
    Closed {
        /// Envoy could not take what was last written to it.
        was_cut_short: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Stream(StreamAction),
    /// With no `id`, nobody waits for the response.
    Callout {
        callout: Callout,
        id: Option<CalloutId>,
    },
    /// Receives what is published on a topic.
    Subscribe(Key),
    Publish(Key, Signal),
    Send(Address, Signal),
    /// Sends [`Signal::Release`] once all that the exchange has written has gone to its client.
    ReleaseWhenWritten(Address),
}

/// What an exchange does to its client's stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StreamAction {
    /// Sends the request on. `body` is there if the exchange has read it. Response events follow
    /// only with `watch`.
    Forward {
        edits: Vec<HeaderEdit>,
        body: Option<Vec<u8>>,
        watch: bool,
        /// The client could not read the response as the server will send it.
        is_translated: bool,
    },
    /// Answers in place of the server, before any head has gone to the client.
    Reply(LocalReply),
    /// Headers for a response that does not pass the earlier filters, which would have added them.
    AddToLocalReplies(Headers),
    EditResponseHead(Vec<HeaderEdit>),
    /// Lets the response pass untouched.
    Release,
    /// The same, but its chunks still come as events.
    Observe,
    /// Lets the response pass but for its end, which waits for `Release`.
    HoldEnd,
    /// Sends a held response with another body.
    Finish {
        edits: Vec<HeaderEdit>,
        body: Vec<u8>,
    },
    /// Sends the head. The body is then only what the exchange writes.
    Begin {
        edits: Vec<HeaderEdit>,
    },
    /// The exchange will write at times of its own, and not only when the server sends something.
    KeepOpen,
    Write(String),
    /// Ends the response once it is written and the server has ended its own.
    End,
    /// Aborts the stream, after what can still be written.
    Reset,
    SetFilterState(&'static str, Cow<'static, str>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocalReply {
    pub status: u16,
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl LocalReply {
    /// No cache may keep it, unless it is a server's own response that says otherwise.
    pub fn uncached(status: u16, mut headers: Headers, body: Vec<u8>) -> Self {
        if !headers.has(http::CACHE_CONTROL) {
            headers.add(http::CACHE_CONTROL, "no-store");
        }
        Self { status, headers, body }
    }

    /// For a request that no exchange can serve, because of how the filter is installed.
    pub fn internal_error(fix: &str) -> Self {
        let body = jsonrpc::error(Some("null"), &RpcError::internal(fix)).into_bytes();
        Self::uncached(500, Headers::default().with(http::CONTENT_TYPE, http::JSON), body)
    }
}

/// A request of the bridge's own, which goes straight to a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Callout {
    pub cluster: String,
    pub headers: Headers,
    pub body: Vec<u8>,
    pub timeout: Millis,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CalloutId(pub u32);

/// What callers share, up to a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Resource {
    Bytes,
    Exchanges,
    Quota(Quota),
}

impl Resource {
    pub const STREAMS: Self = Self::Quota(Quota::Streams);
    pub const HELD_CALLS: Self = Self::Quota(Quota::HeldCalls);
    pub const SUBSCRIPTIONS: Self = Self::Quota(Quota::Subscriptions);
    pub const ALL: [Self; 5] =
        [Self::Bytes, Self::Exchanges, Self::STREAMS, Self::HELD_CALLS, Self::SUBSCRIPTIONS];
}

/// A message between exchanges, on any worker. A release that changes it raises the version in
/// `host/queue.rs`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Signal {
    /// The client has cancelled the request whose id has this digest.
    Cancel(Key),
    SessionEnded,
    /// The session's subscriptions have changed.
    Resubscribed,
    /// The session's GET has opened, changed or closed, and now carries updates for these URIs.
    Listening(Vec<String>),
    /// Events for a stream. `from` gets a receipt.
    Push {
        events: String,
        from: Option<Address>,
    },
    /// A push has gone into the client's stream.
    Delivered,
    /// Nothing has taken the signal that this exchange sent.
    Undelivered,
    /// A client's response to the question with this number.
    Answer {
        session: Key,
        number: u32,
        message: String,
        credentials: Credentials,
        /// Its POST, if that waits to carry the call's next trip. It gets `Ride` or `Release`.
        retry_post: Option<Address>,
    },
    /// A GET wants a held call's events after the one with this number.
    Resume {
        session: Key,
        after: u32,
        from: Address,
    },
    /// The handshake or the fetch that others were waiting for has ended.
    Finished,
    /// To a worker: one of this group's exchanges must give up what it holds.
    GiveWay {
        resource: Resource,
        group: GroupId,
    },
    /// To that exchange.
    Revoked(Resource),
    /// To an answer's POST: the call has no more use for it.
    Release,
    /// To an answer's POST: the request that it is to forward.
    Ride {
        #[serde(with = "format1::headers")]
        headers: Headers,
        #[serde(with = "serde_bytes")]
        body: Vec<u8>,
        /// A 401 or 403 is for the POST's own client.
        relays_challenge: bool,
    },
    /// Back to the call: the response, as it comes.
    RideHead {
        from: Address,
        #[serde(with = "format1::headers")]
        head: Headers,
        end: bool,
    },
    RideChunk {
        from: Address,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
        end: bool,
    },
    RideBroken {
        from: Address,
    },
    /// To a listen: a notification of a change that a legacy server has sent on a call's stream.
    Changed(String),
    /// From the exchange that a request of the second hop has started. It waits for a `Ride`.
    Attached {
        from: Address,
    },
    /// It is answered with `Alive` or `Gone`, whatever the exchange `to` is doing.
    Check {
        from: Address,
        to: Address,
    },
    Alive(Address),
    /// That exchange has ended, or has no more use for this one.
    Gone(Address),
    /// To the holder of a session's GET. It is answered with `Joined` or `Gone`.
    Join {
        from: Address,
        to: Address,
        interest: Interest,
    },
    Joined {
        from: Address,
        #[serde(with = "format1::headers")]
        head: Headers,
        endpoint: Option<String>,
    },
    /// A legacy server's request or notification.
    Message {
        text: String,
        /// For a request: the holder that has sent it, and the call that is to take it.
        question: Option<(Address, Address)>,
    },
    /// Back to the holder: a request that the call `from` has not taken.
    Returned {
        from: Address,
        text: String,
    },
    /// To a held call: a modern client's `inputResponses`.
    Retry {
        from: Address,
        round: usize,
        answers: String,
        credentials: Credentials,
    },
    /// Back to the retry.
    Response {
        status: u16,
        message: String,
    },
}

/// What an exchange wants of a session's GET.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Interest {
    /// Only to hear that it is open.
    Nothing,
    /// An HTTP+SSE server's response to the request with this id. It comes as a ride's does.
    Response(String),
    /// Progress, logs and perhaps questions.
    Call { takes_questions: bool },
    /// Changes of lists, and of these resources.
    Changes(Vec<String>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credentials {
    #[serde(with = "format1::headers")]
    pub headers: Headers,
    pub query: String,
}

impl Signal {
    /// What tells the sender that nothing took this signal.
    pub fn bounce(&self) -> Option<(Address, Signal)> {
        match self {
            Self::Push { from: Some(from), .. }
            | Self::Resume { from, .. }
            | Self::Attached { from }
            | Self::Retry { from, .. }
            | Self::Answer { retry_post: Some(from), .. }
            | Self::RideHead { from, end: false, .. }
            | Self::RideChunk { from, end: false, .. } => Some((*from, Self::Undelivered)),
            Self::Check { from, to } | Self::Join { from, to, .. } => {
                Some((*from, Self::Gone(*to)))
            }
            Self::Message { text, question: Some((holder, from)) } => {
                Some((*holder, Self::Returned { from: *from, text: text.clone() }))
            }
            _ => None,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Listening(uris) => uris.iter().map(String::len).sum(),
            Self::Push { events: text, .. }
            | Self::Changed(text)
            | Self::Message { text, .. }
            | Self::Returned { text, .. }
            | Self::Retry { answers: text, .. }
            | Self::Response { message: text, .. } => text.len(),
            Self::Ride { headers, body, .. } => headers.bytes() + body.len(),
            Self::Answer { message, credentials, .. } => {
                message.len() + credentials.headers.bytes() + credentials.query.len()
            }
            _ => 0,
        }
    }
}
