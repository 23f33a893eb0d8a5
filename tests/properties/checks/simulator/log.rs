//! Envoy's log, at the debug level. No line may be an error or hold a credential.

use std::cell::RefCell;

use log::{Level, LevelFilter, Log, Metadata, Record};

thread_local! {
    /// `None` while no test reads the lines, so that they take no memory.
    static LINES: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

struct Logger;

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("mcp_bridge")
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let line = format!("{} {}", record.level(), record.args());
        assert_ne!(record.level(), Level::Error, "{line}");
        assert!(!line.contains(super::SECRET), "a credential is logged: {line}");
        LINES.with_borrow_mut(|lines| lines.as_mut().map(|lines| lines.push(line)));
    }

    fn flush(&self) {}
}

pub fn install() {
    // Only the first call in a process has anything to do.
    _ = log::set_logger(&Logger);
    log::set_max_level(LevelFilter::Debug);
}

/// Returns what `run` returns, and the lines that it has logged, such as `WARN the message`.
pub fn capture<T>(run: impl FnOnce() -> T) -> (T, Vec<String>) {
    install();
    LINES.set(Some(Vec::new()));
    (run(), LINES.take().unwrap_or_default())
}
