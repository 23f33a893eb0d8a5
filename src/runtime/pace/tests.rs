use super::Pace;

const NOW: u64 = 1_800_000_000_000;

/// It counts one byte as read in each millisecond.
fn pace_after(pushes: &[(usize, u64)]) -> Pace {
    let mut pace = Pace::new(5000);
    for &(bytes, at) in pushes {
        pace.add(bytes, at);
    }
    pace
}

#[test]
fn bytes_wait_until_they_fit_the_allowance() {
    let pace = pace_after(&[(3000, NOW)]);
    assert!(pace.ready_at(1999, 5000) < NOW);
    assert_eq!(pace.ready_at(2000, 5000), NOW);
    assert_eq!(pace.ready_at(2500, 5000), NOW + 500);
    assert_eq!(pace.ready_at(2000, 2500), NOW + 2500);
}

#[test]
fn more_than_the_allowance_may_go_once_nothing_is_unread() {
    assert_eq!(pace_after(&[]).ready_at(1 << 30, 5000), 0);
    assert_eq!(pace_after(&[(3000, NOW)]).ready_at(1 << 30, 5000), NOW + 3000);
}

#[test]
fn unread_bytes_add_up_and_idle_time_earns_no_credit() {
    assert_eq!(pace_after(&[(3000, NOW), (1000, NOW + 100)]).ready_at(0, 0), NOW + 4000);
    assert_eq!(pace_after(&[(3000, NOW), (1000, NOW + 9000)]).ready_at(0, 0), NOW + 10_000);
}

#[test]
fn pushes_that_take_under_a_millisecond_still_count() {
    let mut pace = Pace::new(5_000_000);
    for _ in 0..100 {
        pace.add(100, NOW);
    }
    assert_eq!(pace.ready_at(0, 0), NOW + 10);
}
