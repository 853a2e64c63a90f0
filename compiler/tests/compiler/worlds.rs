//! What is reused across worlds, and what is not.

use crate::project::Project;

const BILLING: &str =
    "const LIMIT = 10\nrate() = 2\n@noinline charge(%x) = %x * rate()\nbill(%x) = min(charge(%x), LIMIT)\n";

#[test]
fn a_redefinition_reaches_every_caller_and_leaves_the_old_world_alone() {
    let old = Project::new(BILLING);
    let before = old.listing("bill(Int64)");
    assert_eq!(old.with("rate() = 0.5").return_type("bill(Int64)"), "Float64");
    assert_eq!(old.with("const LIMIT = 2.5").return_type("bill(Int64)"), "Float64");
    assert_eq!(old.with("delete rate()").return_type("bill(Int64)"), "Union{}");
    assert_eq!(old.with("charge(::Int64) = 0x01").return_type("charge(Int64)"), "UInt8");
    assert_eq!(old.listing("bill(Int64)"), before);
}

#[test]
fn an_unrelated_change_infers_nothing_again() {
    let old = Project::new(BILLING);
    let reads = old.compiler.reads(&old.compile("bill(Int64)").compiled);
    for (change, holds) in
        [("other(%x) = %x\ncharge(::Symbol) = 0", true), (&format!("\n\n{BILLING}"), true), ("rate() = 3", false)]
    {
        let new = old.with(change);
        assert_eq!(new.compile("bill(Int64)").statistics.inferred == 0, holds, "{change}");
        assert_eq!(new.job(|job| new.compiler.holds(&job, &reads)), Ok(holds), "{change}");
    }
}

#[test]
fn a_failed_lookup_is_a_read_too() {
    let old = Project::new("handle(::Int64) = 1\nroute(%x) = handle(%x)");
    assert_eq!(old.return_type("route(Symbol)"), "Union{}");
    assert_eq!(old.with("handle(::Any) = 1.5").return_type("route(Symbol)"), "Float64");
}
