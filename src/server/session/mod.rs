//! A modern request's use of a session with a legacy server.

mod handshake;
mod owner;
pub mod reaper;

mod lease;

mod kept_state;
mod loss;
mod messages;
mod stream;

pub use handshake::{Declined, OnRoute};
pub use kept_state::has_kept_state;
pub use lease::{Storage, UpstreamSession};
pub use messages::answer_at_once;
pub use owner::{Holder, Owner};
pub use stream::{Membership, offers_no_stream};
