//! One try at serving a POST in one form: as it came, or translated.

use crate::client::Exchange;
use crate::runtime::body::Body;
use crate::runtime::stats::Outcome;
use crate::runtime::stop::Stop;
use crate::server::NotRun;

/// A POST that no server has run yet.
pub struct Pending {
    pub body: Body,
    /// There once anything has gone to the server in its name.
    pub earlier: Option<NotRun>,
}

pub enum Attempt {
    Served(Outcome),
    /// The request is still pending, and needs its other form.
    NeedsOtherForm,
}

impl Pending {
    pub fn refused(&mut self, proof: NotRun) -> Attempt {
        self.earlier = Some(proof);
        Attempt::NeedsOtherForm
    }

    /// For a request that will not be tried in another form, so that its memory can go.
    pub fn take_body(&mut self, exchange: &Exchange) -> Result<Body, Stop> {
        Ok(std::mem::replace(&mut self.body, Body::new(&exchange.task.account, Vec::new())?))
    }
}
