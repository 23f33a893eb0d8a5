//! What the exchanges of one worker share.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::ops::Range;
use std::rc::Rc;

use super::budget::Budget;
use super::pace::Pace;
use super::platform::Platform;
use super::stats::{LogField, Stat};
use crate::config::Config;
use crate::state::profiles::Era;
use crate::state::recent_lists::RecentLists;
use crate::state::{Millis, Store, request_ids};

/// Clients can cause most warnings, so each kind is logged at most this often.
const WARNING_INTERVAL: Millis = 10_000;

pub struct Runtime {
    pub config: Config,
    pub platform: Rc<dyn Platform>,
    pub budget: Rc<Budget>,
    /// What has been pushed into all streams of late.
    pub pushes: RefCell<Pace>,
    pub recent_lists: RefCell<RecentLists>,
    /// Some server has answered as one of each era.
    pub has_seen_dispute: Cell<bool>,
    quiet_until: RefCell<BTreeMap<&'static str, Millis>>,
    /// By server: the second that this worker has last shown.
    last_needed: RefCell<BTreeMap<Rc<str>, u64>>,
    unused_request_ids: RefCell<Range<u32>>,
}

impl Runtime {
    pub fn new(config: Config, platform: Rc<dyn Platform>) -> Rc<Self> {
        Rc::new(Self {
            budget: Budget::new(config.limits.clone(), Rc::clone(&platform)),
            pushes: RefCell::new(Pace::new(config.limits.max_pushed_bytes)),
            recent_lists: RefCell::default(),
            has_seen_dispute: Cell::new(false),
            quiet_until: RefCell::default(),
            last_needed: RefCell::default(),
            unused_request_ids: RefCell::default(),
            config,
            platform,
        })
    }

    pub fn store(&self) -> &dyn Store {
        &*self.platform
    }

    pub fn next_request_id(&self) -> u32 {
        let unused = &mut *self.unused_request_ids.borrow_mut();
        if Range::is_empty(unused) {
            *unused = request_ids::take_block(self.store());
        }
        unused.next().unwrap_or_default()
    }

    pub fn show_era(&self, server: &Rc<str>, shown: Era) {
        for era in Era::ALL {
            self.platform
                .record(Stat::Era { server: Rc::clone(server), era }, u64::from(era == shown));
        }
    }

    pub fn show_needed(&self, server: &Rc<str>, now: Millis) {
        let second = now / 1000;
        if self.last_needed.borrow_mut().insert(Rc::clone(server), second) != Some(second) {
            self.platform.record(Stat::LastNeeded { server: Rc::clone(server) }, second);
        }
    }

    /// Those of `fields` that go into the filter state.
    pub fn to_log(
        &self,
        fields: impl IntoIterator<Item = LogField>,
    ) -> impl Iterator<Item = (&'static str, Cow<'static, str>)> {
        let wanted = fields.into_iter().filter(|_| self.config.filter_state);
        wanted.filter_map(|(name, value)| Some((name, value?)))
    }

    pub fn warn(&self, kind: &'static str, message: Arguments<'_>) {
        let now = self.platform.now();
        let mut quiet_until = self.quiet_until.borrow_mut();
        if quiet_until.get(kind).is_none_or(|&until| now >= until) {
            quiet_until.insert(kind, now + WARNING_INTERVAL);
            log::warn!("{message}");
        }
    }
}
