//! The limits that callers share. An exchange takes what it needs through its [`Account`], and gives
//! it back by dropping the [`Permit`]. At a limit, requests that have not passed authorization give
//! way first, and then the caller who holds most.

mod account;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::{Rc, Weak};

pub use account::{Account, Permit};

use super::event::{Resource, Signal};
use super::platform::Platform;
use super::shares::Shares;
use super::stats::Stat;
use super::stop::Stop;
use crate::config::Limits;
use crate::state::Address;
use crate::state::quota::Quota;
use crate::state::workers::{GroupId, Holdings, WorkerId, WorkerRecord};

/// An exchange that holds more than this leaves an eighth of the memory to the small ones.
const SMALL_EXCHANGE_BYTES: usize = 64 * 1024;

/// How much of one resource the worker's exchanges hold.
#[derive(Default)]
struct Usage {
    held: Cell<usize>,
    /// The part whose holders have been told to give way, and will at their next callback.
    revoked: Cell<usize>,
    /// The part of `shares` whose holders have not passed authorization.
    unauthorized: Cell<usize>,
    shares: RefCell<Shares>,
}

/// What one worker holds.
pub struct Budget {
    limits: Limits,
    platform: Rc<dyn Platform>,
    worker: OnceCell<WorkerId>,
    usage: PerResource<Usage>,
    /// Those whose caller has been identified, by exchange and so the oldest first.
    accounts: RefCell<BTreeMap<u64, Weak<Account>>>,
    /// Callers for whom a server has lately answered with success.
    authorized_callers: RefCell<BTreeSet<GroupId>>,
    published_bytes: Cell<usize>,
    signals: RefCell<Vec<(Address, Signal)>>,
}

type PerResource<T> = [T; Resource::ALL.len()];

fn value_for<T>(values: &PerResource<T>, resource: Resource) -> &T {
    let [bytes, exchanges, streams, held_calls, subscriptions] = values;
    match resource {
        Resource::Bytes => bytes,
        Resource::Exchanges => exchanges,
        Resource::STREAMS => streams,
        Resource::HELD_CALLS => held_calls,
        Resource::SUBSCRIPTIONS => subscriptions,
    }
}

/// The error of an exchange that is refused a resource, or has to give it up.
pub fn exhausted(resource: Resource) -> Stop {
    let (status, limit, what) = match resource {
        Resource::Bytes => (503, "max_buffered_bytes", "Too many large messages are in flight"),
        Resource::Exchanges => (503, "max_exchanges", "Too many requests are in flight"),
        Resource::STREAMS => (503, "max_streams", "Too many streams are open"),
        Resource::HELD_CALLS => (200, "max_held_calls", "Too many calls are waiting for input"),
        Resource::SUBSCRIPTIONS => {
            (503, "max_subscriptions", "Too many resources are subscribed to")
        }
    };
    Stop::over_limit(status, limit, what)
}

/// Moves the gauges from one state of a worker's holdings to another.
pub fn update_gauges(platform: &dyn Platform, before: &Holdings, after: &Holdings) {
    let quotas = Quota::ALL.map(|quota| (quota.name(), before.of(quota), after.of(quota)));
    let bytes = ("buffered_bytes", before.buffered_bytes, after.buffered_bytes);
    for (name, before, after) in quotas.into_iter().chain([bytes]) {
        if before != after {
            platform.count(Stat::Gauge(name), after as i64 - before as i64);
        }
    }
}

impl Budget {
    pub fn new(limits: Limits, platform: Rc<dyn Platform>) -> Rc<Self> {
        Rc::new(Self {
            limits,
            platform,
            worker: OnceCell::new(),
            usage: Default::default(),
            accounts: RefCell::default(),
            authorized_callers: RefCell::default(),
            published_bytes: Cell::new(0),
            signals: RefCell::default(),
        })
    }

    pub fn attach(&self, worker: WorkerId) {
        self.worker.get_or_init(|| worker);
    }

    pub fn held(&self, resource: Resource) -> usize {
        self.usage(resource).held.get()
    }

    /// Whether so much is left that nobody need ask whose request wants `count` more.
    pub fn is_plentiful(&self, resource: Resource, count: usize) -> bool {
        self.held(resource).saturating_add(count) <= self.limit(resource) / 4
    }

    /// The signals that tell exchanges and other workers to give way.
    pub fn take_signals(&self) -> Vec<(Address, Signal)> {
        self.signals.take()
    }

    pub fn has_unpublished_bytes(&self) -> bool {
        self.published_bytes.get() != self.held(Resource::Bytes)
    }

    /// Brings the worker's record and the gauges up to date, in one step so that they agree.
    pub fn publish(&self) {
        let Some(&worker) = self.worker.get() else { return };
        let usage = Quota::ALL.map(|quota| (quota, self.usage(Resource::Quota(quota))));
        let holdings = Holdings {
            buffered_bytes: self.held(Resource::Bytes),
            quotas: usage.map(|(quota, usage)| (quota, usage.held.get())).into(),
        };
        let largest = usage.map(|(quota, usage)| (quota, usage.shares.borrow().largest().to_vec()));
        self.published_bytes.set(holdings.buffered_bytes);
        let before = WorkerRecord::update(&*self.platform, worker, |record| {
            record.holdings = holdings.clone();
            record.largest_shares = largest.clone().into();
        });
        if let Some(before) = before {
            update_gauges(&*self.platform, &before, &holdings);
        }
    }

    /// Ends the exchange that holds most in the group's largest session. Says whether there was one.
    pub fn revoke_from(&self, resource: Resource, group: GroupId) -> bool {
        let session = self.usage(resource).shares.borrow().largest_within(group);
        let accounts = self.accounts.borrow();
        let members = holders(&accounts, resource).filter(|each| each.session() == session);
        // Of equals, the oldest goes.
        let largest = members.rev().max_by_key(|member| member.held(resource));
        largest.map(|member| member.revoke(resource)).is_some()
    }

    fn usage(&self, resource: Resource) -> &Usage {
        value_for(&self.usage, resource)
    }

    fn limit(&self, resource: Resource) -> usize {
        match resource {
            Resource::Bytes => self.limits.max_buffered_bytes,
            Resource::Exchanges => self.limits.max_exchanges,
            Resource::STREAMS => self.limits.max_streams,
            Resource::HELD_CALLS => self.limits.max_held_calls,
            Resource::SUBSCRIPTIONS => self.limits.max_subscriptions,
        }
    }

    /// Says whether the account may have `count` more, and has others give way if need be.
    fn grants(&self, account: &Rc<Account>, resource: Resource, count: usize) -> bool {
        match resource {
            Resource::Quota(quota) => self.make_room_in_process(account, quota, count),
            _ => self.is_plentiful(resource, count) || self.make_room(account, resource, count),
        }
    }

    /// For a resource that each worker has to itself.
    fn make_room(&self, account: &Rc<Account>, resource: Resource, count: usize) -> bool {
        let (usage, mut limit) = (self.usage(resource), self.limit(resource));
        let groups = account.identify();
        // What has been revoked is still in memory for a moment, which must not add up.
        if usage.held.get() > limit + limit / 4 {
            return false;
        }
        let (own, mut wanted) = (account.held(resource), count);
        if resource == Resource::Bytes {
            // Or a new upload would displace an equal one that has come further, again and again.
            wanted = count.max(account.bytes_to_come());
            if own + count > SMALL_EXCHANGE_BYTES && usage.held.get() - own > limit / 8 {
                limit -= limit / 8;
            }
        }
        let fits = || (usage.held.get() - usage.revoked.get()).saturating_add(count) <= limit;
        if !fits() {
            self.revoke_unauthorized(account, resource, fits);
        }
        while !fits() {
            let rival = usage.shares.borrow().larger_rival(groups, wanted);
            if !rival.is_some_and(|rival| self.revoke_from(resource, rival)) {
                return false;
            }
        }
        true
    }

    /// Their tokens and addresses may be made up, so size says nothing and the oldest go, from the
    /// address that holds most before the others. An eighth of the limit stays theirs, or a busy
    /// worker would let no new caller in.
    fn revoke_unauthorized(
        &self,
        asker: &Rc<Account>,
        resource: Resource,
        fits: impl Fn() -> bool,
    ) {
        let (usage, accounts) = (self.usage(resource), self.accounts.borrow());
        let reserve = self.limit(resource) / 8;
        let largest_origin = usage.shares.borrow().largest_origin();
        let unauthorized = || {
            holders(&accounts, resource)
                .filter(|each| !each.is_authorized() && !Rc::ptr_eq(each, asker))
        };
        let from_largest = unauthorized().filter(|each| Some(each.origin()) == largest_origin);
        for other in from_largest.chain(unauthorized()) {
            if fits() || usage.unauthorized.get() <= reserve || other.caller() == asker.caller() {
                return;
            }
            other.revoke(resource);
        }
    }

    /// The workers' records are the count, so workers that ask at one moment may each get the last.
    fn make_room_in_process(&self, account: &Rc<Account>, quota: Quota, count: usize) -> bool {
        let (resource, groups) = (Resource::Quota(quota), account.identify());
        let (limit, workers) = (self.limit(resource), WorkerRecord::all(&*self.platform));
        let held: usize = workers.iter().map(|worker| worker.holdings.of(quota)).sum();
        if held.saturating_add(count) <= limit {
            return true;
        }
        // Those who have been told to give way still count for a moment, which must not add up.
        if held > limit + limit / 4 {
            return false;
        }
        let shares = workers.iter().flat_map(|worker| {
            let shares = worker.largest_shares.get(&quota).into_iter().flatten();
            shares.map(|share| (worker.id.slot, share))
        });
        let total = Shares::sum_of(shares.clone().map(|(_, share)| share));
        let Some(group) = total.larger_rival(groups, count) else { return false };
        let holder =
            shares.filter(|(_, share)| share.group == group).max_by_key(|(_, share)| share.held);
        let Some((slot, _)) = holder else { return false };
        let signal = Signal::GiveWay { resource, group };
        self.signals.borrow_mut().push((Address { slot, exchange: 0 }, signal));
        true
    }
}

/// The accounts that could give up some of the resource, the oldest first.
fn holders(
    accounts: &BTreeMap<u64, Weak<Account>>,
    resource: Resource,
) -> impl DoubleEndedIterator<Item = Rc<Account>> {
    let accounts = accounts.values().filter_map(Weak::upgrade);
    accounts.filter(move |account| !account.is_revoked() && account.held(resource) > 0)
}
