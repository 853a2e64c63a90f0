//! Mandatory inlining keeps results and reference counts, and what is too large is refused. `cases/closures.ir` has
//! the code that it should give.

use inferry_compiler::{ChangeKind, Error, Pass, Stage};
use inferry_ir::{Allowance, Ending, MisuseKind, Op, Report, parse_call};

use crate::{closures, project::Project, soundness::seeds};

impl Project {
    fn report(&self, call: &str, stage: Stage) -> Result<Report, Error> {
        let call = parse_call(self.universe(), &*self.world, call).unwrap();
        self.job(|job| self.compiler.run(&job, &call, stage, Allowance::default()))
    }

    fn lines_of(&self, error: Error) -> Vec<u32> {
        let (Error::TransparentCycle { calls } | Error::TooLarge { calls, .. }) = error else { panic!("{error}") };
        calls.iter().map(|&call| self.world.locate(self.universe(), call).line).collect()
    }
}

/// The boxes of numbers, in the order in which they were freed. The pass may remove any other object.
fn objects(report: &Report) -> Vec<&str> {
    let is_object = |text: &&str| text.strip_prefix("Box(").is_some_and(|rest| rest.starts_with(char::is_numeric));
    report.freed.iter().map(|object| object.text.as_str()).filter(is_object).collect()
}

#[test]
fn random_programs_give_and_free_the_same_and_leak_nothing() {
    let (mut threw, mut freed, mut removed, prelude) = (0, 0, 0, Project::new(""));
    let seeds = seeds(200);
    for seed in seeds.clone() {
        let text = closures::generate(seed);
        let mut project = if seed % 64 == 0 { Project::new(&text) } else { prelude.with(&text) };
        project.context.inlining = seed % 2 == 0;
        for call in ["main(1)", "main(6)"] {
            let [before, after] = [Stage::Written, Stage::Compiled].map(|stage| {
                project.report(call, stage).unwrap_or_else(|error| panic!("seed {seed}: {error}\n{text}"))
            });
            let is_sound = matches!(before.ending, Ending::Returned(_) | Ending::Threw(_))
                && (&before.ending, objects(&before)) == (&after.ending, objects(&after))
                && before.leaked.is_empty()
                && after.leaked.is_empty();
            assert!(
                is_sound,
                "seed {seed}, {call}:\n{text}\n{}\n{before:?}\n{after:?}",
                project.listing("main(Int64)")
            );
            threw += u64::from(matches!(before.ending, Ending::Threw(_)));
            freed += objects(&before).len() as u64;
            removed += (before.freed.len() - after.freed.len()) as u64;
        }
    }
    println!(
        "{} programs: {threw} runs threw, {freed} objects were freed, {removed} closures and boxes went",
        seeds.end
    );
    assert!(threw > seeds.end / 10 && freed > seeds.end && removed > seeds.end);
}

#[test]
fn the_interpreter_reports_each_misuse_where_it_happens() {
    let misuse = |body: &str| {
        let project = Project::new(&format!("function main()\n %b = alloc_box Any\n {body}\n return 1\n end"));
        let report = project.report("main()", Stage::Written).unwrap();
        let line = |place: Option<_>| place.map(|place| project.world.locate(project.universe(), place).line);
        let kind = if let Ending::Misused(misuse) = &report.ending { Some(misuse.kind) } else { None };
        (kind, line(report.place), report.leaked.iter().map(|it| line(it.made_at).unwrap()).collect::<Vec<_>>())
    };
    assert_eq!(misuse("release %b"), (None, None, vec![]));
    assert_eq!(misuse("retain %b\n release %b"), (None, None, vec![2]));
    assert_eq!(misuse("%c = partial_apply abs(%b)\n store_box %b, %c"), (None, None, vec![2, 3]));
    assert_eq!(misuse("release %b\n release %b"), (Some(MisuseKind::DoubleRelease), Some(4), vec![]));
    assert_eq!(misuse("release %b\n store_box %b, 1"), (Some(MisuseKind::UseAfterRelease), Some(4), vec![]));
    assert_eq!(misuse("load_box %b"), (Some(MisuseKind::EmptyBox), Some(3), vec![]));
    let twice = "%c = thin_to_thick abs\n %c(1)\n %c(2)";
    assert_eq!(misuse(twice), (Some(MisuseKind::UseAfterRelease), Some(5), vec![]));
}

#[test]
fn a_cycle_through_a_closure_is_reported_and_others_still_compile() {
    let project = Project::new(
        "@transparent run(%f, %x) = %f(%x)
         @transparent function again(%x)
             %c = thin_to_thick again
             return run(%c, %x)
         end
         entry(%x) = again(%x)
         other(%x) = run(abs, %x)",
    );
    assert_eq!(project.lines_of(project.try_compile("entry(Int64)").err().unwrap()), [1, 4, 6]);
    assert_eq!(project.return_type("other(Int64)"), "Int64");
}

#[test]
fn a_long_chain_is_inlined_in_linear_work() {
    const LINKS: u64 = 5_000;
    let through_closure = "%c = thin_to_thick NEXT; return %c(%x) + 1";
    for (link, result) in [("return NEXT(%x)", 7), ("return NEXT(%x) + 1", 7 + LINKS), (through_closure, 7 + LINKS)] {
        let function =
            |at| format!("@transparent function f{at}(%x); {}; end\n", link.replace("NEXT", &format!("f{}", at + 1)));
        let project =
            Project::new(&((0..LINKS).map(function).collect::<String>() + &format!("@transparent f{LINKS}(%x) = %x")));
        let compiled = project.compile("f0(Int64)");
        assert!(compiled.compiled.body.unwrap().instructions().iter().all(|it| it.op != Op::Invoke));
        assert!(compiled.statistics.edits[Pass::MandatoryInline as usize].inserted < 40 * LINKS);
        assert_eq!(project.report("f0(7)", Stage::Compiled).unwrap().ending, Ending::Returned(result.to_string()));
    }
}

#[test]
fn doubling_is_refused_with_its_chain_before_it_is_done() {
    let level = |at: u32| format!("@transparent f{at}(%x) = f{next}(f{next}(%x))\n", next = at + 1);
    let project = Project::new(&((0..40).map(level).collect::<String>() + "@transparent f40(%x) = %x * %x"));
    let lines = project.lines_of(project.try_compile("f0(Int64)").err().unwrap());
    assert!(lines.len() > 10 && lines.iter().rev().copied().eq(1..=lines.len() as u32), "{lines:?}");
    assert!(project.compiler.footprint() < 64 << 20);
}

#[test]
fn the_changes_of_each_pass_are_those_that_it_counted() {
    let project =
        Project::new("@transparent half(%x) = div_(%x, 2)\n div_(%a, %b) = ashr_int(%a, 1)\n f(%x) = half(%x)");
    project.compile("half(Int64)");
    let result = project.compile("f(Int64)");
    for (pass, changes) in project.compiler.changes(&result.compiled, &false.into()).unwrap() {
        let count = |kind| changes.iter().filter(|change| change.kind == kind).count() as u64;
        let edits = result.statistics.edits[pass as usize];
        assert_eq!(
            (count(ChangeKind::Inserted), count(ChangeKind::Erased)),
            (edits.inserted, edits.erased),
            "{pass:?}"
        );
        assert_eq!(edits.inserted > 0, pass == Pass::MandatoryInline);
    }
}
