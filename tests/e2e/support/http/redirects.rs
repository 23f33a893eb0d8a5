//! Clients that follow a 307, with and without a cookie jar.

use std::collections::BTreeMap;

use super::{Client, Request, Response};

/// As many as `fetch` and `httpx` follow.
const MAX_REDIRECTS: usize = 20;

impl Client {
    /// Sends a request as `fetch` does: it follows each 307, and keeps no cookie.
    #[track_caller]
    pub fn follow(&self, request: impl Fn(&Client) -> Request) -> Response {
        follow(self, |client| request(client).send())
    }
}

/// A client that follows each 307, and returns the cookies that it is given.
#[derive(Clone)]
pub struct CookieJar {
    pub client: Client,
    pub cookies: BTreeMap<String, String>,
}

impl CookieJar {
    pub fn new(client: &Client) -> Self {
        Self { client: client.clone(), cookies: BTreeMap::new() }
    }

    /// The same cookies in another client's hands.
    pub fn given_to(&self, client: &Client) -> Self {
        Self { client: client.clone(), cookies: self.cookies.clone() }
    }

    #[track_caller]
    pub fn send(&mut self, request: impl Fn(&Client) -> Request) -> Response {
        let cookies = &mut self.cookies;
        follow(&self.client, |client| {
            let pairs: Vec<_> =
                cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
            let response = match pairs.is_empty() {
                true => request(client).send(),
                false => request(client).header("cookie", pairs.join("; ")).send(),
            };
            for cookie in response.headers.all("set-cookie") {
                let (name, value) = cookie.split(';').next().unwrap().split_once('=').unwrap();
                cookies.insert(name.to_owned(), value.to_owned());
            }
            response
        })
    }
}

#[track_caller]
fn follow(client: &Client, mut send: impl FnMut(&Client) -> Response) -> Response {
    let mut response = send(client);
    for _ in 0..MAX_REDIRECTS {
        if response.status != 307 {
            break;
        }
        response = send(&client.at(response.header("location").expect("a location")));
    }
    response
}
