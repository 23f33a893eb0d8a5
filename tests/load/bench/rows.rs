//! What is compared with what, and the targets.

use crate::proxy::{Module, Proxy};
use crate::work::Work;

pub const MAX_MODULE_KIB: f64 = 1536.0;

/// One kind of work through one proxy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Case {
    pub work: Work,
    pub proxy: Proxy,
    pub placement: Placement,
    pub module: Module,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Placement {
    /// One worker, on a CPU that the load does not use.
    Pinned,
    /// On every CPU, so that workers can contend even where there are only two.
    Unpinned { workers: usize },
}

impl Case {
    fn new(work: Work, proxy: Proxy) -> Self {
        Self { work, proxy, placement: Placement::Pinned, module: Module::Measured }
    }

    fn on_workers(self, workers: usize) -> Self {
        Self { placement: Placement::Unpinned { workers }, ..self }
    }

    /// The same through the module of `BENCH_AGAINST`, if this is a bridge and there is one.
    pub fn rival(self) -> Option<Self> {
        let exists = self.proxy.is_bridge() && Module::Rival.path().is_some();
        exists.then_some(Self { module: Module::Rival, ..self })
    }

    pub fn proxy_label(self) -> String {
        let module = if self.module == Module::Rival { " (other module)" } else { "" };
        let workers = match self.placement {
            Placement::Pinned => String::new(),
            Placement::Unpinned { workers: 1 } => ", 1 worker".to_owned(),
            Placement::Unpinned { workers } => format!(", {workers} workers"),
        };
        format!("{}{workers}{module}", self.proxy.label())
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    /// The row is for information.
    None,
}

/// The CPU time of `measured` over that of `baseline`.
pub struct Row {
    /// What `BENCH_ROWS` calls it.
    pub name: &'static str,
    pub measured: Case,
    pub baseline: Case,
    /// How many requests of `baseline` do the work of one of `measured`.
    pub baseline_requests: usize,
    pub target: Target,
}

impl Row {
    pub fn baseline_label(&self) -> String {
        let work = self.baseline.work.label();
        match self.baseline_requests {
            1 if self.baseline.proxy != self.measured.proxy
                || self.baseline.work == self.measured.work =>
            {
                self.baseline.proxy_label()
            }
            1 => work.to_lowercase(),
            requests => format!("{requests} × {work}"),
        }
    }
}

pub fn all() -> Vec<Row> {
    use Proxy::*;
    use Target::{AtLeast, AtMost};

    let row = |name, measured, baseline, target| Row {
        name,
        measured,
        baseline,
        baseline_requests: 1,
        target,
    };
    let against = |name, work, baseline, target| {
        row(name, Case::new(work, Single), Case::new(work, baseline), target)
    };
    let per_byte = |name, large, small| Row {
        baseline_requests: 10,
        ..row(name, Case::new(large, Single), Case::new(small, Single), AtMost(1.0))
    };
    let small = |proxy| Case::new(Work::SmallCall, proxy);
    let workers = |proxy, target| {
        row("workers", small(proxy).on_workers(2), small(proxy).on_workers(1), target)
    };
    let (request, result) = (|mib| Work::LargeRequest { mib }, |mib| Work::LargeResult { mib });
    let of_legacy_server =
        |can_be_asked| Case::new(Work::CallOfLegacyServer { can_be_asked }, WithLua);
    let changed = |tools| Work::ChangedToolList { tools };
    vec![
        row("small", small(WithLua), small(Plain), AtMost(2.3)),
        row("paired", small(PairedWithLua), small(Plain), AtMost(2.4)),
        row("logged", small(SingleWithLog), small(PlainWithLog), AtMost(2.3)),
        row("logged", small(PairedWithLog), small(PlainWithLog), AtMost(2.4)),
        against("small", Work::SmallCall, Floor, AtMost(1.3)),
        against("small", Work::SmallCall, Plain, Target::None),
        row("paired", small(Paired), small(Plain), Target::None),
        row("fastmcp", small(FastMcp), small(WithLua), AtLeast(100.0)),
        against("modern", Work::ModernCall, DoNothing, AtMost(1.15)),
        row("legacy-server", of_legacy_server(false), small(Plain), AtMost(3.0)),
        row("legacy-server", of_legacy_server(true), small(Plain), Target::None),
        against("not-mcp", Work::NotMcp, DoNothing, AtMost(1.05)),
        against("request", request(1), Floor, AtMost(1.5)),
        against("result", result(1), Floor, AtMost(1.5)),
        against("list", Work::ToolList { tools: 500 }, Floor, AtMost(1.5)),
        against("list-changed", changed(500), Floor, AtMost(2.5)),
        per_byte("request-10", request(10), request(1)),
        against("request-10", request(10), Floor, Target::None),
        per_byte("result-10", result(10), result(1)),
        against("result-10", result(10), Floor, Target::None),
        Row { baseline_requests: 23, ..per_byte("list-10", changed(11_500), changed(500)) },
        against("list-10", changed(11_500), Floor, Target::None),
        row("initialize", Case::new(Work::Initialize, Single), small(Single), AtMost(1.5)),
        workers(Single, AtMost(1.10)),
        workers(Plain, Target::None),
        against("native", Work::SmallCall, NativeMcp, Target::None),
        row("lua", small(WithLua), small(Single), Target::None),
        row("filter-state", small(WithoutFilterState), small(Single), Target::None),
        row("platform", small(DoNothing), small(Plain), Target::None),
        row("platform", small(Floor), small(Plain), Target::None),
    ]
}
