use super::*;

fn list(tools: &str) -> RecentList {
    RecentList {
        received: WithoutId::new((r#"{"id":"#, &format!(r#","result":"{tools}"}}"#))),
        translated: WithoutId::new(("<", tools)),
        catalog: Catalog::default(),
        is_public: false,
    }
}

fn response(id: &str, tools: &str) -> Vec<u8> {
    list(tools).received.with_id(id).into_bytes()
}

#[test]
fn a_list_is_recognised_only_with_its_request_id_and_every_other_byte() {
    let (mut lists, tools) = (RecentLists::default(), "tool".repeat(40));
    lists.add(list(&tools));
    let same = response("12", &tools);
    assert_eq!(lists.find(&same, "12").unwrap().translated.with_id("12"), format!("<12{tools}"));
    assert!(lists.find(&[&same[..], b"\n"].concat(), "12").is_some());
    for other_id in ["1", "13", "123", "\"12\""] {
        assert!(lists.find(&same, other_id).is_none(), "{other_id}");
    }
    for at in 0..same.len() {
        let mut changed = same.clone();
        changed[at] ^= 1;
        assert!(lists.find(&changed, "12").is_none(), "byte {at}");
        assert!(lists.find(&same[..at], "12").is_none(), "{at} bytes");
    }
    assert!(lists.find(&[&same[..], b"}"].concat(), "12").is_none());
}

#[test]
fn the_least_recently_used_lists_give_way_to_both_bounds() {
    for (bytes, kept) in [(1, MAX_LISTS), (MAX_BYTES / 7, 3)] {
        let (mut lists, tools) = (RecentLists::default(), |number| "x".repeat(bytes + number));
        for number in 0..=kept {
            lists.add(list(&tools(number)));
            assert!(lists.find(&response("1", &tools(0)), "1").is_some());
        }
        assert_eq!(lists.lists.len(), kept);
        assert!(lists.find(&response("1", &tools(1)), "1").is_none());
    }
}

#[test]
fn a_list_is_worth_keeping_once_it_has_come_again_and_if_it_fits() {
    let mut lists = RecentLists::default();
    assert!(!lists.is_worth_keeping(100, 0));
    assert!(lists.is_worth_keeping(100, 0));
    assert!(!lists.is_worth_keeping(MAX_BYTES / 2, 0));
    assert!((1..=MAX_LISTS as u64).all(|other| !lists.is_worth_keeping(100, other)));
    assert!(!lists.is_worth_keeping(100, 0));
}
