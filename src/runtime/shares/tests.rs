use super::{EVERYONE, GroupId, Groups, LARGEST_SHARES, Share, Shares};

/// Session 123 has credentials 12 and address 1.
fn session(number: u64) -> Groups {
    [number / 100, number / 10, number].map(GroupId)
}

fn holding(amounts: &[(u64, isize)]) -> Shares {
    let mut shares = Shares::default();
    for &(number, change) in amounts {
        shares.add(session(number), change);
    }
    shares
}

#[test]
fn a_rival_must_hold_more_than_the_caller_would() {
    let shares = holding(&[(111, 2), (211, 5), (311, 3)]);
    assert_eq!(shares.larger_rival(session(111), 2), Some(GroupId(2)));
    assert_eq!(shares.larger_rival(session(111), 3), None);
    assert_eq!(shares.larger_rival(session(211), 0), None);
    assert_eq!(shares.larger_rival(session(411), usize::MAX), None);
}

#[test]
fn the_outermost_rival_gives_way_first() {
    let mut shares = holding(&[(112, 4)]);
    for (number, held, rival) in [(112, 0, 112), (121, 6, 12), (211, 12, 2)] {
        shares.add(session(number), held);
        assert_eq!(shares.larger_rival(session(111), 1), Some(GroupId(rival)));
    }
}

#[test]
fn new_tokens_and_sessions_gain_nothing_against_another_address() {
    let shares = holding(&[(111, 1), (121, 1), (131, 1), (141, 1), (151, 1), (211, 3)]);
    assert_eq!(shares.larger_rival(session(161), 1), None);
    assert_eq!(shares.larger_rival(session(211), 1), Some(GroupId(1)));
}

#[test]
fn the_session_that_gives_way_is_found_through_the_largest_groups() {
    let shares = holding(&[(111, 4), (121, 2), (122, 3), (211, 9)]);
    assert_eq!(shares.largest_within(GroupId(1)), GroupId(122));
    assert_eq!(shares.largest_within(GroupId(111)), GroupId(111));
}

#[test]
fn a_share_that_is_given_back_leaves_nothing_behind() {
    let shares = holding(&[(111, 2), (112, 1), (111, -2), (112, -5)]);
    assert!(shares.held.is_empty() && shares.largest().is_empty());
}

#[test]
fn only_the_largest_shares_are_shown_to_other_workers() {
    let amounts: Vec<_> = (1..=9).map(|address| (address * 100 + 11, address as isize)).collect();
    let shares = holding(&amounts);
    let shown: Vec<_> = shares.largest().iter().map(|share| share.held).collect();
    assert_eq!(shown.len(), LARGEST_SHARES);
    assert_eq!(shown, (2..=9).rev().flat_map(|held| [held; 3]).collect::<Vec<_>>());
    assert!(shares.largest().contains(&Share { group: GroupId(9), parent: EVERYONE, held: 9 }));
}

#[test]
fn the_shares_of_several_workers_add_up() {
    let workers = [holding(&[(111, 3), (211, 4)]), holding(&[(111, 3)])];
    let sum = Shares::sum_of(workers.iter().flat_map(Shares::largest));
    assert_eq!(sum.larger_rival(session(211), 1), Some(GroupId(1)));
    assert_eq!(sum.larger_rival(session(211), 2), None);
}
