//! Who holds how much of one resource, and who must give way when it runs out.
//!
//! Requests fall into nested groups: by origin (the principal, or else the client address), within
//! that by credentials, and within that by session. A group is compared only with its siblings, so inventing
//! tokens or sessions gains a caller nothing against other addresses.

use std::collections::BTreeMap;

use crate::state::workers::{GroupId, Share};

/// How many of its shares a worker shows to the others.
const LARGEST_SHARES: usize = 24;

/// The parent of the outermost groups.
const EVERYONE: GroupId = GroupId(0);

/// A request's groups, from the outermost in.
pub type Groups = [GroupId; 3];

#[derive(Default)]
pub struct Shares {
    /// By parent and group.
    held: BTreeMap<(GroupId, GroupId), usize>,
    /// A share that was too small for this list enters it at its next change.
    largest: Vec<Share>,
}

impl Shares {
    pub fn sum_of<'a>(shares: impl Iterator<Item = &'a Share>) -> Self {
        let mut sum = Self::default();
        for share in shares {
            *sum.held.entry((share.parent, share.group)).or_default() += share.held;
        }
        sum
    }

    pub fn largest(&self) -> &[Share] {
        &self.largest
    }

    pub fn add(&mut self, groups: Groups, change: isize) {
        let mut parent = EVERYONE;
        for group in groups {
            let held = self.of(parent, group).saturating_add_signed(change);
            match held {
                0 => self.held.remove(&(parent, group)),
                _ => self.held.insert((parent, group), held),
            };
            self.rank(Share { group, parent, held });
            parent = group;
        }
    }

    /// The outermost group that holds more than its sibling among `groups` would with `wanted` more.
    pub fn larger_rival(&self, groups: Groups, wanted: usize) -> Option<GroupId> {
        let mut parent = EVERYONE;
        for own in groups {
            let rival = self.children(parent).filter(|&(_, group)| group != own).max();
            if let Some((held, group)) = rival
                && held > self.of(parent, own).saturating_add(wanted)
            {
                return Some(group);
            }
            parent = own;
        }
        None
    }

    /// The principal or address that holds most.
    pub fn largest_origin(&self) -> Option<GroupId> {
        self.children(EVERYONE).max().map(|(_, group)| group)
    }

    /// The innermost group that is reached by taking the largest at each step.
    pub fn largest_within(&self, mut group: GroupId) -> GroupId {
        while let Some((_, child)) = self.children(group).max() {
            group = child;
        }
        group
    }

    fn of(&self, parent: GroupId, group: GroupId) -> usize {
        self.held.get(&(parent, group)).copied().unwrap_or(0)
    }

    fn children(&self, parent: GroupId) -> impl Iterator<Item = (usize, GroupId)> {
        let children = self.held.range((parent, GroupId(0))..=(parent, GroupId(u64::MAX)));
        children.map(|(&(_, group), &held)| (held, group))
    }

    fn rank(&mut self, share: Share) {
        self.largest.retain(|other| other.group != share.group);
        if share.held > 0 {
            let at = self.largest.partition_point(|other| other.held >= share.held);
            self.largest.insert(at, share);
            self.largest.truncate(LARGEST_SHARES);
        }
    }
}

#[cfg(test)]
mod tests;
