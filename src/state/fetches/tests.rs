use super::*;

#[test]
fn many_fetches_at_once_hold_the_next_back_by_one_interval() {
    let mut fetches = Fetches::default();
    (0..20).for_each(|_| fetches.count(100_000));
    assert_eq!(fetches.allowed_at(), 100_000 + INTERVAL);
}
