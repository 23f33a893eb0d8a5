//! The limits that callers share. An exchange takes what it needs through its [`Account`], and gives
//! it back by dropping the [`Permit`]. At a limit, the caller who holds most gives way.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use super::event::{Resource, Signal};
use super::platform::Platform;
use super::shares::{Groups, Shares};
use super::stats::Stat;
use super::stop::Stop;
use crate::config::Limits;
use crate::state::Address;
use crate::state::quota::Quota;
use crate::state::workers::{GroupId, Holdings, WorkerId, WorkerRecord};

/// An exchange that holds more than this leaves an eighth of the memory to the small ones.
const SMALL_EXCHANGE_BYTES: usize = 64 * 1024;

/// One value for each [`Resource`].
#[derive(Default)]
struct PerResource<T> {
    bytes: T,
    exchanges: T,
    streams: T,
    held_calls: T,
    subscriptions: T,
}

impl<T> PerResource<T> {
    fn of(&self, resource: Resource) -> &T {
        match resource {
            Resource::Bytes => &self.bytes,
            Resource::Exchanges => &self.exchanges,
            Resource::Quota(Quota::Streams) => &self.streams,
            Resource::Quota(Quota::HeldCalls) => &self.held_calls,
            Resource::Quota(Quota::Subscriptions) => &self.subscriptions,
        }
    }
}

#[derive(Default)]
struct Usage {
    held: Cell<usize>,
    /// The part whose holders have been told to give way, and will at their next callback.
    revoked: Cell<usize>,
    shares: RefCell<Shares>,
}

/// What one worker holds.
pub struct Budget {
    limits: Limits,
    platform: Rc<dyn Platform>,
    worker: OnceCell<WorkerId>,
    usage: PerResource<Usage>,
    /// By innermost group and exchange.
    accounts: RefCell<BTreeMap<(GroupId, u64), Weak<Account>>>,
    published: RefCell<Holdings>,
    signals: RefCell<Vec<(Address, Signal)>>,
}

/// What one exchange holds.
pub struct Account {
    budget: Rc<Budget>,
    address: Address,
    /// Naming the caller takes host calls and hashes, so it is done only where it may matter.
    identify: Cell<Option<Box<dyn FnOnce() -> Groups>>>,
    groups: OnceCell<Groups>,
    held: PerResource<Cell<usize>>,
    /// What it will hold once the body that is arriving is whole.
    expected_bytes: Cell<usize>,
    is_revoked: Cell<bool>,
}

/// Part of an account's holding of one resource.
pub struct Permit {
    account: Rc<Account>,
    resource: Resource,
    count: usize,
}

/// The error of an exchange that is refused a resource, or has to give it up.
pub fn exhausted(resource: Resource) -> Stop {
    let (status, limit, what) = match resource {
        Resource::Bytes => (503, "max_buffered_bytes", "Too many large messages are in flight"),
        Resource::Exchanges => (503, "max_exchanges", "Too many requests are in flight"),
        Resource::Quota(Quota::Streams) => (503, "max_streams", "Too many streams are open"),
        Resource::Quota(Quota::HeldCalls) => {
            (200, "max_held_calls", "Too many calls are waiting for input")
        }
        Resource::Quota(Quota::Subscriptions) => {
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
            usage: PerResource::default(),
            accounts: RefCell::default(),
            published: RefCell::default(),
            signals: RefCell::default(),
        })
    }

    pub fn attach(&self, worker: WorkerId) {
        self.worker.get_or_init(|| worker);
    }

    pub fn held(&self, resource: Resource) -> usize {
        self.usage.of(resource).held.get()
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
        self.published.borrow().buffered_bytes != self.held(Resource::Bytes)
    }

    /// Brings the worker's record and the gauges up to date, in one step so that they agree.
    pub fn publish(&self) {
        let Some(&worker) = self.worker.get() else { return };
        let usage = Quota::ALL.map(|quota| (quota, self.usage.of(Resource::Quota(quota))));
        let holdings = Holdings {
            buffered_bytes: self.held(Resource::Bytes),
            quotas: usage.map(|(quota, usage)| (quota, usage.held.get())).into(),
        };
        let largest = usage.map(|(quota, usage)| (quota, usage.shares.borrow().largest().to_vec()));
        let published = self.published.replace(holdings.clone());
        let stored = WorkerRecord::update(&*self.platform, worker, |record| {
            record.holdings = holdings.clone();
            record.largest_shares = largest.clone().into();
        });
        let stored = stored.as_ref().unwrap_or(&published);
        // They differ if another worker took this one for dead, and gave its quotas back.
        for quota in Quota::ALL.into_iter().filter(|&quota| published.of(quota) > stored.of(quota))
        {
            quota.take(&*self.platform, published.of(quota) - stored.of(quota), usize::MAX);
        }
        update_gauges(&*self.platform, stored, &holdings);
    }

    /// Ends the exchange that holds most in the group's largest session. Says whether there was one.
    pub fn revoke_from(&self, resource: Resource, group: GroupId) -> bool {
        let group = self.usage.of(resource).shares.borrow().largest_within(group);
        let accounts = self.accounts.borrow();
        let members = accounts.range((group, 0)..=(group, u64::MAX));
        // Of equals, the oldest goes.
        let victim = members
            .rev()
            .filter_map(|(_, account)| account.upgrade())
            .filter(|account| !account.is_revoked.get() && account.held(resource) > 0)
            .max_by_key(|account| account.held(resource));
        let Some(victim) = victim else { return false };
        for each in Resource::ALL {
            victim.add_to_shares(each, -(victim.held(each) as isize));
            self.usage.of(each).revoked.update(|revoked| revoked + victim.held(each));
        }
        victim.is_revoked.set(true);
        self.signals.borrow_mut().push((victim.address, Signal::Revoked(resource)));
        true
    }

    fn limit(&self, resource: Resource) -> usize {
        match resource {
            Resource::Bytes => self.limits.max_buffered_bytes,
            Resource::Exchanges => self.limits.max_exchanges,
            Resource::Quota(Quota::Streams) => self.limits.max_streams,
            Resource::Quota(Quota::HeldCalls) => self.limits.max_held_calls,
            Resource::Quota(Quota::Subscriptions) => self.limits.max_subscriptions,
        }
    }

    /// Says whether the account may have `count` more of a resource that each worker has to itself.
    #[cold]
    fn make_room(&self, account: &Rc<Account>, resource: Resource, count: usize) -> bool {
        let (usage, mut limit) = (self.usage.of(resource), self.limit(resource));
        let groups = account.groups();
        // What has been revoked is still in memory for a moment, which must not add up.
        if usage.held.get() > limit + limit / 4 {
            return false;
        }
        let (own, mut wanted) = (account.held(resource), count);
        if resource == Resource::Bytes {
            // Or a new upload would displace an equal one that has come further, again and again.
            wanted = count.max(account.expected_bytes.get().saturating_sub(own));
            if own + count > SMALL_EXCHANGE_BYTES && usage.held.get() - own > limit / 8 {
                limit -= limit / 8;
            }
        }
        while (usage.held.get() - usage.revoked.get()).saturating_add(count) > limit {
            let rival = usage.shares.borrow().larger_rival(groups, wanted);
            if !rival.is_some_and(|rival| self.revoke_from(resource, rival)) {
                return false;
            }
        }
        true
    }

    /// Takes `count` of a quota, if need be from a caller on any worker who holds more.
    fn take_quota(&self, account: &Rc<Account>, quota: Quota, count: usize) -> bool {
        let (store, resource, groups) = (&*self.platform, Resource::Quota(quota), account.groups());
        let limit = self.limit(resource);
        if quota.take(store, count, limit) {
            return true;
        }
        let workers = WorkerRecord::all(store);
        let shares = workers.iter().flat_map(|worker| {
            let shares = worker.largest_shares.get(&quota).into_iter().flatten();
            shares.map(|share| (worker.id.slot, share))
        });
        let total = Shares::sum_of(shares.clone().map(|(_, share)| share));
        let Some(group) = total.larger_rival(groups, count) else { return false };
        let holder =
            shares.filter(|(_, share)| share.group == group).max_by_key(|(_, share)| share.held);
        let Some((slot, _)) = holder else { return false };
        if !quota.take(store, count, limit + limit / 4 + count) {
            return false;
        }
        let signal = Signal::GiveWay { resource, group };
        self.signals.borrow_mut().push((Address { slot, exchange: 0 }, signal));
        true
    }
}

impl Account {
    pub fn new(
        budget: &Rc<Budget>,
        address: Address,
        identify: Box<dyn FnOnce() -> Groups>,
    ) -> Rc<Self> {
        Rc::new(Self {
            budget: Rc::clone(budget),
            address,
            identify: Cell::new(Some(identify)),
            groups: OnceCell::new(),
            held: PerResource::default(),
            expected_bytes: Cell::new(0),
            is_revoked: Cell::new(false),
        })
    }

    pub fn take(self: &Rc<Self>, resource: Resource, count: usize) -> Result<Permit, Stop> {
        let mut permit = self.empty_permit(resource);
        permit.resize(count).map(|()| permit)
    }

    pub fn reserve(self: &Rc<Self>, bytes: usize) -> Result<Permit, Stop> {
        self.take(Resource::Bytes, bytes)
    }

    pub fn empty_permit(self: &Rc<Self>, resource: Resource) -> Permit {
        Permit { account: Rc::clone(self), resource, count: 0 }
    }

    /// A body of this length is about to arrive.
    pub fn expect(&self, bytes: usize) {
        self.expected_bytes.set(self.held(Resource::Bytes).saturating_add(bytes));
    }

    pub fn is_revoked(&self) -> bool {
        self.is_revoked.get()
    }

    /// Lets go of the request, once the exchange has ended.
    pub fn close(&self) {
        self.identify.set(None);
    }

    fn held(&self, resource: Resource) -> usize {
        self.held.of(resource).get()
    }

    fn groups(self: &Rc<Self>) -> Groups {
        if let Some(identify) = self.identify.take() {
            let [.., innermost] = *self.groups.get_or_init(identify);
            let key = (innermost, self.address.exchange);
            self.budget.accounts.borrow_mut().insert(key, Rc::downgrade(self));
            for resource in Resource::ALL {
                self.add_to_shares(resource, self.held(resource) as isize);
            }
        }
        self.groups.get().copied().unwrap_or_default()
    }

    fn add_to_shares(&self, resource: Resource, change: isize) {
        if let Some(&groups) = self.groups.get().filter(|_| change != 0) {
            self.budget.usage.of(resource).shares.borrow_mut().add(groups, change);
        }
    }

    fn add(&self, resource: Resource, change: isize) {
        let usage = self.budget.usage.of(resource);
        self.held.of(resource).update(|held| held.saturating_add_signed(change));
        usage.held.update(|held| held.saturating_add_signed(change));
        if self.is_revoked.get() {
            usage.revoked.update(|revoked| revoked.saturating_add_signed(change));
        } else {
            self.add_to_shares(resource, change);
        }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        if let Some(&[.., innermost]) = self.groups.get() {
            self.budget.accounts.borrow_mut().remove(&(innermost, self.address.exchange));
        }
    }
}

impl Permit {
    pub fn account(&self) -> &Rc<Account> {
        &self.account
    }

    /// Shrinking never fails.
    pub fn resize(&mut self, count: usize) -> Result<(), Stop> {
        let (account, budget) = (&self.account, &self.account.budget);
        let is_granted = match (count.saturating_sub(self.count), self.resource) {
            (0, _) => true,
            _ if account.is_revoked() => false,
            (more, Resource::Quota(quota)) => budget.take_quota(account, quota, more),
            (more, resource) if budget.is_plentiful(resource, more) => true,
            (more, resource) => budget.make_room(account, resource, more),
        };
        if !is_granted {
            return Err(exhausted(self.resource));
        }
        self.record(count);
        Ok(())
    }

    pub fn grow(&mut self, more: usize) -> Result<(), Stop> {
        self.resize(self.count + more)
    }

    /// For what has been admitted before and only changes hands, so no limit applies.
    pub fn take_over(&mut self, count: usize) {
        if let (Resource::Quota(quota), 1..) = (self.resource, count.saturating_sub(self.count)) {
            quota.take(&*self.account.budget.platform, count - self.count, usize::MAX);
        }
        self.record(count);
    }

    fn record(&mut self, count: usize) {
        let before = std::mem::replace(&mut self.count, count);
        if count == before {
            return;
        }
        self.account.add(self.resource, count as isize - before as isize);
        if let Resource::Quota(quota) = self.resource {
            self.account.budget.publish();
            if count < before {
                quota.give_back(&*self.account.budget.platform, before - count);
            }
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.record(0);
    }
}
