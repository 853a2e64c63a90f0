//! Queries and checks over an instance and what it reaches.

use inferry_compiler::{Condition, Reach, Search, Statistics, Test};

use crate::project::Project;

/// For each hit, its lines from the entry inwards, and what is said of it.
fn hits(project: &Project, signature: &str, test: Test, reach: Reach, throwing: bool) -> Vec<(Vec<u32>, String)> {
    let (search, roots) =
        (Search { tests: &[test], reach, throwing, most_hits: 100 }, [project.instance(signature).unwrap()]);
    let scan = project.job(|job| project.compiler.search(&job, &roots, &search, &mut Statistics::default())).unwrap();
    let describe = |hit: inferry_compiler::Hit| {
        let own = hit.chain.iter().filter(|frame| &*frame.location.file == "test.ir");
        (own.map(|frame| frame.location.line).collect(), hit.message + &hit.bindings.concat().join(" "))
    };
    scan.hits.into_iter().map(describe).collect()
}

const PROGRAM: &str = "mutable struct Cell; content end
@noinline vague(%c::Cell) = %c.content + 1
wrapper(%x) = vague(Cell(%x))
function entry(%x::Int64)
    branch %x < 0, bad, good
bad:
    throw(Cell(%x).content + 2)
good:
    return wrapper(%x * %x)
end
@noinline broken(%x) = abs(nothing)
calls_broken(%x) = broken(%x)
@noinline grows(%x) = grows((%x,))
Cell(%x) = new Cell(%x)";

#[test]
fn a_match_has_its_bindings_and_its_chain() {
    let project = Project::new(PROGRAM);
    let find = |text, reach| hits(&project, "entry(Int64)", Test::Pattern(project.pattern(text)), reach, false);
    assert_eq!(find("mul_int(%a, %a)", Reach::Instance), [(vec![9], "a %arg1 Int64".into())]);
    assert_eq!(find("vague(%_...)", Reach::Instance), [(vec![9, 3], String::new())]);
    assert_eq!(find("%c.content + %n", Reach::Instance), []);
    assert_eq!(find("%c.content + %n", Reach::All), [(vec![9, 3, 2], "c %arg1 Cell n 1 Int64".into())]);
    assert_eq!(find("%c = new Cell(%x::Float64); %f(%c)", Reach::All), []);
    assert_eq!(find("%c = new Cell(%x::Integer); %f(%c)", Reach::All).len(), 1);
}

#[test]
fn each_condition_is_found_and_throwing_paths_are_left_out() {
    let project = Project::new(PROGRAM);
    let check =
        |signature, condition, throwing| hits(&project, signature, Test::Condition(condition), Reach::All, throwing);
    let lines =
        |condition, throwing| check("entry(Int64)", condition, throwing).into_iter().map(|it| it.0).collect::<Vec<_>>();
    assert_eq!(
        check("entry(Int64)", Condition::DynamicDispatch, false),
        [(vec![9, 3, 2], "`+(Any, Int64)` is dispatched at run time".into())]
    );
    assert_eq!(lines(Condition::DynamicDispatch, true).len(), 2);
    assert_eq!(lines(Condition::Allocation, false), [[9, 3, 14]]);
    assert_eq!(lines(Condition::Allocation, true).len(), 2);
    assert_eq!(lines(Condition::AbstractResult, false), [&[9, 3][..], &[9], &[9, 3, 2]]);
    assert_eq!(lines(Condition::NoMethod, true).len(), 0);
    assert_eq!(
        check("calls_broken(Int64)", Condition::NoMethod, false),
        [(vec![12, 11], "no method matches `abs(Nothing)`".into())]
    );
    assert_eq!(lines(Condition::NonPrimitive, false).len(), 2);
    assert!(check("grows(Int64)", Condition::NonPrimitive, true).len() < 20);

    let mut project = project.clone();
    project.context.primitives.push(project.signature("vague(Any)"));
    assert_eq!(hits(&project, "entry(Int64)", Test::Condition(Condition::NonPrimitive), Reach::All, false), []);
}
