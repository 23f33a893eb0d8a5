//! A call's progress, which must increase for the client though each trip to the server starts anew.

use crate::protocol::json::{self, Json, Pieces, Splice};
use crate::protocol::jsonrpc;
use crate::protocol::meta::PROGRESS_TOKEN;
use crate::protocol::method::Method;

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// The last value that the client was given.
    last: Option<f64>,
    /// What is added to this trip's values. Its first value decides that.
    offset: Option<f64>,
}

impl Progress {
    pub fn start_trip(&mut self) {
        self.offset = None;
    }

    /// Raises the `progress` and the `total` in a notification's `params`, if the trip needs that.
    pub fn continue_in<'a>(&mut self, splice: &mut Splice<'a>, params: Json<'a>) {
        let [progress, total] = params.pick(["progress", "total"]);
        let Some(value) = progress.and_then(Json::as_f64) else { return };
        let offset = *self.offset.get_or_insert(match self.last {
            Some(last) if value <= last && value > 0.0 => last,
            Some(last) if value <= last => last - value + 1.0,
            _ => 0.0,
        });
        self.last = Some(value + offset);
        for number in [progress, total].into_iter().flatten().filter(|_| offset != 0.0) {
            if let Some(raised) =
                number.as_f64().map(|own| own + offset).filter(|sum| sum.is_finite())
            {
                splice.replace(number, serde_json::Value::from(raised).to_string());
            }
        }
    }

    /// A notification that says only that the work goes on.
    pub fn step(&mut self, token: &str, message: &str) -> String {
        let next = self.last.map_or(1, |last| (last as i64).saturating_add(1));
        self.last = Some(next as f64);
        let mut params = Pieces::default();
        params
            .member(PROGRESS_TOKEN, token)
            .member("progress", &next.to_string())
            .member("message", &json::quote(message));
        jsonrpc::request(None, Method::Progress, &params.object())
    }
}
