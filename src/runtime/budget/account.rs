//! What one exchange holds of the budget, and whose it is.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use super::{Budget, PerResource, exhausted, value_for};
use crate::runtime::event::{Resource, Signal};
use crate::runtime::shares::Groups;
use crate::runtime::stop::Stop;
use crate::state::Address;
use crate::state::workers::GroupId;

/// At this many the list starts afresh. A caller's next success enters it again.
const MAX_AUTHORIZED_CALLERS: usize = 4096;

pub struct Account {
    budget: Rc<Budget>,
    address: Address,
    /// Identifying the caller takes host calls and hashes, so it is done only where it may matter.
    find_groups: Cell<Option<Box<dyn FnOnce() -> Groups>>>,
    groups: OnceCell<Groups>,
    standing: Cell<Standing>,
    held: PerResource<Cell<usize>>,
    /// What it will hold once the body that is arriving is whole.
    expected_bytes: Cell<usize>,
}

/// It only ever moves down this list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Unauthorized,
    Authorized,
    Revoked,
}

/// Part of an account's holding of one resource.
pub struct Permit {
    account: Rc<Account>,
    resource: Resource,
    count: usize,
}

impl Account {
    pub fn new(
        budget: &Rc<Budget>,
        address: Address,
        find_groups: Box<dyn FnOnce() -> Groups>,
    ) -> Rc<Self> {
        Rc::new(Self {
            budget: Rc::clone(budget),
            address,
            find_groups: Cell::new(Some(find_groups)),
            groups: OnceCell::new(),
            standing: Cell::new(Standing::Unauthorized),
            held: Default::default(),
            expected_bytes: Cell::new(0),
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
    pub fn announce_body_size(&self, bytes: usize) {
        self.expected_bytes.set(self.held(Resource::Bytes).saturating_add(bytes));
    }

    pub fn is_revoked(&self) -> bool {
        self.standing.get() == Standing::Revoked
    }

    /// The request has gone on to the later filters, which end it at once if they refuse it.
    pub fn note_forwarded(&self) {
        self.advance(Standing::Authorized);
    }

    /// A success from the server vouches for the caller's next requests while they still arrive.
    pub fn note_response(&self, status: u16) {
        let mut callers = self.budget.authorized_callers.borrow_mut();
        let is_new = self.groups.get().is_some() && !callers.contains(&self.caller());
        if is_new
            && (200..300).contains(&status)
            && self.budget.platform.is_response_from_upstream()
        {
            if callers.len() == MAX_AUTHORIZED_CALLERS {
                callers.clear();
            }
            callers.insert(self.caller());
        }
    }

    /// Lets go of the request, once the exchange has ended.
    pub fn close(&self) {
        self.find_groups.set(None);
    }

    pub(super) fn held(&self, resource: Resource) -> usize {
        value_for(&self.held, resource).get()
    }

    pub(super) fn bytes_to_come(&self) -> usize {
        self.expected_bytes.get().saturating_sub(self.held(Resource::Bytes))
    }

    pub(super) fn is_authorized(&self) -> bool {
        self.standing.get() == Standing::Authorized
    }

    pub(super) fn origin(&self) -> GroupId {
        self.groups()[0]
    }

    pub(super) fn caller(&self) -> GroupId {
        self.groups()[1]
    }

    pub(super) fn session(&self) -> GroupId {
        self.groups()[2]
    }

    /// From now on the account counts in its groups' shares, and can be told to give way.
    pub(super) fn identify(self: &Rc<Self>) -> Groups {
        if let Some(find_groups) = self.find_groups.take() {
            self.recount(|| _ = self.groups.set(find_groups()));
            self.budget.accounts.borrow_mut().insert(self.address.exchange, Rc::downgrade(self));
            if self.budget.authorized_callers.borrow().contains(&self.caller()) {
                self.advance(Standing::Authorized);
            }
        }
        self.groups()
    }

    pub(super) fn revoke(&self, resource: Resource) {
        self.advance(Standing::Revoked);
        self.budget.signals.borrow_mut().push((self.address, Signal::Revoked(resource)));
    }

    fn groups(&self) -> Groups {
        self.groups.get().copied().unwrap_or_default()
    }

    fn advance(&self, standing: Standing) {
        if standing > self.standing.get() {
            self.recount(|| self.standing.set(standing));
        }
    }

    /// Moves all that the account holds to where it counts after `change`.
    fn recount(&self, change: impl FnOnce()) {
        let holdings = Resource::ALL.map(|resource| (resource, self.held(resource) as isize));
        holdings.iter().for_each(|&(resource, held)| self.add(resource, -held));
        change();
        holdings.iter().for_each(|&(resource, held)| self.add(resource, held));
    }

    fn add(&self, resource: Resource, change: isize) {
        let usage = self.budget.usage(resource);
        let add_to = |count: &Cell<usize>| count.set(count.get().saturating_add_signed(change));
        add_to(value_for(&self.held, resource));
        add_to(&usage.held);
        if self.is_revoked() {
            add_to(&usage.revoked);
        } else if let Some(&groups) = self.groups.get().filter(|_| change != 0) {
            usage.shares.borrow_mut().add(groups, change);
            if !self.is_authorized() {
                add_to(&usage.unauthorized);
            }
        }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        if self.groups.get().is_some() {
            self.budget.accounts.borrow_mut().remove(&self.address.exchange);
        }
    }
}

impl Permit {
    pub fn account(&self) -> &Rc<Account> {
        &self.account
    }

    /// Shrinking never fails.
    pub fn resize(&mut self, count: usize) -> Result<(), Stop> {
        let (account, more) = (&self.account, count.saturating_sub(self.count));
        if more > 0
            && (account.is_revoked() || !account.budget.grants(account, self.resource, more))
        {
            return Err(exhausted(self.resource));
        }
        self.take_over(count);
        Ok(())
    }

    pub fn grow(&mut self, more: usize) -> Result<(), Stop> {
        self.resize(self.count + more)
    }

    /// For what has been admitted before and only changes hands, so no limit applies.
    pub fn take_over(&mut self, count: usize) {
        let before = std::mem::replace(&mut self.count, count);
        if count != before {
            self.account.add(self.resource, count as isize - before as isize);
            if let Resource::Quota(_) = self.resource {
                self.account.budget.publish();
            }
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.take_over(0);
    }
}
