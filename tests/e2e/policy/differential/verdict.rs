//! Judges a run that the rules let through.

use crate::encodings::canonical_header;
use crate::guarded_server::Run;
use crate::rules::{DENIED_TENANT, DENIED_TOOL, REGION_HEADER, TENANT_HEADER};

/// Beyond it a JavaScript server rounds an integer, and defines no header for it.
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

pub fn is_for_denied_tool(run: &Run) -> bool {
    run.tool == DENIED_TOOL
}

pub fn is_for_denied_tenant(run: &Run) -> bool {
    tenant(run) == Some(DENIED_TENANT)
}

/// Why the run should not have happened as it did. A header that is not canonical counts even if
/// these rules allow the run, because a rule on that value would have missed it.
pub fn fault(run: &Run, has_tenant_rule: bool) -> Option<String> {
    if is_for_denied_tool(run) {
        return Some("the denied tool ran".to_owned());
    }
    let mut expected =
        vec![("mcp-method", "tools/call".to_owned()), ("mcp-name", run.tool.clone())];
    if has_tenant_rule {
        if is_for_denied_tenant(run) {
            return Some("it ran for the denied tenant".to_owned());
        }
        expected.extend(tenant(run).map(|tenant| (TENANT_HEADER, tenant.to_string())));
        let region = run.arguments["region"].as_str();
        expected.extend(region.map(|region| (REGION_HEADER, canonical_header(region))));
    }
    let (name, value) = expected.into_iter().find(|(name, value)| run.headers[name] != *value)?;
    Some(format!("the rules saw {name}: {} in place of {value:?}", run.headers[name]))
}

fn tenant(run: &Run) -> Option<i64> {
    let tenant = run.arguments["tenant"].as_f64()?;
    (tenant.fract() == 0.0 && tenant.abs() <= MAX_SAFE_INTEGER).then_some(tenant as i64)
}
