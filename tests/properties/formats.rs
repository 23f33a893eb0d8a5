//! Format 1 of all that outlives a release: session ids, cookies and the records in shared data.
//!
//! Every later release must open these bytes. If a test here fails, do not change its literal:
//! add a new format beside the old one.

use std::fmt::Debug;

use mcp_bridge::protocol::json::Document;
use mcp_bridge::protocol::listen::{Lists, Offers};
use mcp_bridge::protocol::meta::LogLevel;
use mcp_bridge::protocol::revision::Revision;
use mcp_bridge::state::kept_state::{KeptState, Scope, StatefulSession};
use mcp_bridge::state::process::Process;
use mcp_bridge::state::quota::Quota;
use mcp_bridge::state::session_cookie::{CookieValue, HeldSession, SessionCookie};
use mcp_bridge::state::session_id::{AcceptedOrigin, Negotiated, SessionId};
use mcp_bridge::state::sessions::{GetStream, SessionRecord, Subscription};
use mcp_bridge::state::table::{Table, Tenant, Value};
use mcp_bridge::state::upstream_sessions::{
    self, CalloutTarget, Location, Ownership, UpstreamEntry, UpstreamRecord,
};
use mcp_bridge::state::workers::{GroupId, Holdings, Share, WorkerId, WorkerRecord};
use mcp_bridge::state::{self, Address, Key, Store};
use mcp_bridge::translate::declaration::{Declaration, Elicitation, Inputs, Sampling};
use serde::{Deserialize, Serialize};

use crate::checks::MemoryStore;

/// A name, a space and the bytes in hexadecimal, on each line.
const RECORDED: &str = include_str!("format-1.txt");

/// The same for what later releases have added.
const ADDITIONS: &str = include_str!("format-1-additions.txt");

const ADDRESS: Address = Address { slot: 3, exchange: 70_000 };
const KEY: Key = Key(*b"0123456789abcdef");
const NOW: u64 = 1_800_000_000_000;

fn lines() -> impl Iterator<Item = (&'static str, Vec<u8>)> {
    RECORDED.lines().chain(ADDITIONS.lines()).map(|line| {
        let (name, hex) = line.split_once(' ').unwrap();
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        (name, (0..hex.len()).step_by(2).map(byte).collect())
    })
}

pub fn encodings() -> Vec<Vec<u8>> {
    lines().map(|(_, bytes)| bytes).collect()
}

fn recorded(name: &str) -> &'static [u8] {
    lines().find(|(own, _)| *own == name).unwrap_or_else(|| panic!("no {name}")).1.leak()
}

/// During a reload the older release reads what the newer writes, so both ways are pinned.
#[track_caller]
fn assert_stored<T: Value + PartialEq + Debug>(name: &str, value: T) {
    assert_eq!(value.to_bytes(), recorded(name), "{name}");
    assert_eq!(T::from_bytes(recorded(name)), Some(value), "{name}");
}

fn negotiated() -> Negotiated {
    Negotiated {
        revision: Revision::V2025_11_25,
        offers: Offers { lists: Lists { tools: true, ..Lists::default() }, updates: true },
        origin: Some(AcceptedOrigin { digest: *b"anorigin", with_credentials: true }),
        client: Declaration {
            client_info: r#"{"name":"é","version":"1"}"#.to_owned(),
            capabilities: r#""experimental":{"x":{}}"#.to_owned(),
            inputs: Inputs {
                roots: true,
                sampling: Some(Sampling { context: false, tools: true }),
                elicitation: Some(Elicitation { form: true, url: false }),
            },
        },
    }
}

#[test]
fn session_ids() {
    for (text, negotiated) in [
        (
            "mcpb1.MDEyMzQ1Njc4OWFiY2RlZgAAAAAAAAAAAAAAT1ZT6p5FmMI",
            Negotiated::undeclared(Revision::V2024_11_05),
        ),
        (
            "mcpb1.MDEyMzQ1Njc4OWFiY2RlZgEAAAAAAAAAAAAAX_kaEVvQZh0",
            Negotiated::undeclared(Revision::V2025_03_26),
        ),
        (
            "mcpb1.MDEyMzQ1Njc4OWFiY2RlZgIAAAAAAAAAAAAA96W4q6cI2eo",
            Negotiated::undeclared(Revision::V2025_06_18),
        ),
        (
            "mcpb1.MDEyMzQ1Njc4OWFiY2RlZgMBAAABAWFub3JpZ2luARt7Im5hbWUiOiLDqSIsInZlcnNpb24iOiIxIn0XImV4cGVyaW1lbnRhbCI6eyJ4Ijp7fX0BAQABAQEAPXYQYmYRW1c",
            negotiated(),
        ),
    ] {
        assert!(negotiated.is_well_formed());
        let id = SessionId { random: KEY.0, negotiated };
        assert_eq!(SessionId::decode(text.as_bytes(), "example.com/mcp"), Some(id));
    }
}

#[test]
fn session_records() {
    let level = LogLevel::parse(Document::parse(b"\"error\"").unwrap().root());
    let subscription = |uri: &str, update_stream, is_opening| Subscription {
        uri: uri.to_owned(),
        update_stream,
        is_opening,
    };
    let busy = SessionRecord {
        negotiated: negotiated(),
        deleted: false,
        log_level: level,
        stream: GetStream::Open(ADDRESS),
        subscriptions: vec![
            subscription("a:", Some(ADDRESS), true),
            subscription("b:", None, false),
        ],
        held_calls: 2,
    };
    assert_stored("record.busy", busy);
    let new = SessionRecord::new(Negotiated::undeclared(Revision::V2025_03_26));
    let stream = GetStream::Expected { until: NOW, after_reset: true };
    assert_stored("record.expecting", SessionRecord { stream, ..new.clone() });
    assert_stored("record.deleted", SessionRecord { deleted: true, ..new });
}

/// A record stores the level after the negotiated terms and the flag `deleted`.
#[test]
fn log_levels() {
    let names = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
    for (position, name) in (0..).zip(names) {
        let new = SessionRecord::new(Negotiated::undeclared(Revision::V2025_03_26));
        let start = state::encode(&new.negotiated);
        let record = SessionRecord { log_level: Some(LogLevel::named(name).unwrap()), ..new };
        let bytes = [&start[..], &[0, 1, position, 0, 0, 0]].concat();
        assert_eq!(record.to_bytes(), bytes, "{name}");
        assert_eq!(SessionRecord::from_bytes(&bytes), Some(record), "{name}");
    }
}

#[test]
fn upstream_sessions() {
    assert_stored("upstream.opening", UpstreamEntry::Opening { until: NOW });
    let session = UpstreamRecord {
        id: Some("abc".to_owned()),
        version: "2025-06-18".to_owned(),
        server_info: r#"{"name":"old"}"#.to_owned(),
        discovered: r#"{"capabilities":{}}"#.to_owned(),
        offers: Offers { lists: Lists { prompts: true, ..Lists::default() }, updates: false },
        needs_log_level: true,
        has_listener: false,
        requests_in_flight: 5,
        last_used: NOW,
        ..UpstreamRecord::default()
    };
    let open = |record: &UpstreamRecord| UpstreamEntry::Open(Box::new(record.clone()));
    assert_eq!(UpstreamEntry::from_bytes(recorded("upstream.open")), Some(open(&session)));
    let target = CalloutTarget {
        cluster: "old".into(),
        authority: "example.com".into(),
        path: "/mcp".into(),
    };
    let location = Location {
        server: "a".into(),
        target,
        cookies: "c=1".into(),
        is_replicated: true,
        opened_from: *b"aaddress",
    };
    let located = UpstreamRecord { location, ..session };
    assert_eq!(UpstreamEntry::from_bytes(recorded("upstream.with_target")), Some(open(&located)));
    let ownership = Ownership {
        credentials: *b"acredent",
        is_held_by_client: true,
        replaces: Some(*b"earlier!"),
    };
    assert_stored("upstream.with_ownership", open(&UpstreamRecord { ownership, ..located }));
}

const SCOPE: Scope = Scope { client: *b"clnt", route: *b"rout" };

#[test]
fn kept_state() {
    let sessions = [Some(*b"asession"), None].map(|id| StatefulSession { scope: SCOPE, id }).into();
    let tenant = Tenant { address: *b"aaddress", credentials: *b"acredent" };
    assert_stored("kept_state", KeptState { tenant, sessions });
}

#[test]
fn session_cookies() {
    const NAME: &str = "mcpb1-1a3185c5000.Y2xudHJvdXQwMTIzNDU2Nzg5YWJjZGVm";
    const SEALED: &str =
        "PJyeGmJ-lhqRa_CQFu1oIpLMV6JljMpz-gRK6_J64rfXAf2HAku5UilZoQy4hc5QeACCItJZlDE";
    let session = HeldSession {
        id: Some("abc".to_owned()),
        version: "2025-06-18".to_owned(),
        cookies: "c=1".to_owned(),
        server_info: r#"{"name":"old"}"#.to_owned(),
        offers: Offers { lists: Lists::ALL, updates: false },
        needs_log_level: true,
    };
    let unused = SessionCookie::new(SCOPE, NOW, KEY.0);
    let holding = unused.holding(KEY, &session).unwrap();
    assert_eq!((holding.name.as_str(), holding.value_text()), (NAME, SEALED));
    assert_eq!(SessionCookie::parse(NAME, "unused"), Some(unused));
    assert_eq!(SessionCookie::parse(NAME, "shared").unwrap().value, CookieValue::Shared);
    let parsed = SessionCookie::parse(NAME, SEALED).unwrap();
    assert_eq!((parsed.session(KEY), parsed.session(Key([0; 16]))), (Some(session), None));
}

/// The table in which the recorded bucket was made.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Entry(u8);

impl Value for Entry {
    const TABLE: &'static str = "eras";
}

#[test]
fn keys_and_buckets() {
    let written = MemoryStore::default();
    let table = |store| Table { store, capacity: 4096, now: NOW };
    let key = Key::of(&[b"default", b"example.com", b"/mcp"]);
    table(&written).update(key, |stored| *stored = Some(Entry(0)));
    Process::prepare(&written, 77);
    let slots = [(); 3].map(|()| Process::claim_slot(&written));
    Process::announce(&written, slots[1], 9);
    Process::free_slot(&written, slots[0]);

    upstream_sessions::sweep_no_later_than(&written, NOW);
    let worker = WorkerId { slot: slots[1], instance: 500 };
    let holdings = Holdings { buffered_bytes: 300, quotas: [(Quota::HeldCalls, 2)].into() };
    let share = Share { group: GroupId(7), parent: GroupId(8), held: 2 };
    WorkerRecord::create(&written, worker, 9);
    WorkerRecord::update(&written, worker, |record| {
        record.holdings = holdings.clone();
        record.largest_shares = [(Quota::Subscriptions, vec![share])].into();
    });

    let old = MemoryStore::default();
    for (name, bytes) in lines().filter(|(name, _)| name.starts_with("mcp_bridge/")) {
        assert_eq!(written.get(name).map(|(bytes, _)| bytes).as_ref(), Some(&bytes), "{name}");
        old.set(name, &bytes, None);
    }
    assert_eq!(old.0.borrow().len(), written.0.borrow().len());
    assert_eq!(table(&old).get(key), Some(Entry(0)));
    assert_eq!((Process::load(&old).id, Process::load(&old).queue(1)), (77, Some(9)));
    assert_eq!(upstream_sessions::next_sweep(&old), Some(NOW));
    assert_eq!(WorkerRecord::all(&old)[0].holdings, holdings);
    let tables = [SessionRecord::TABLE, UpstreamEntry::TABLE, KeptState::TABLE];
    assert_eq!(tables, ["sessions", "upstream_sessions", "kept_state"]);
}
