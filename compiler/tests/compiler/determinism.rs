//! The cache cannot be observed: the order of requests, the number of threads and earlier worlds change no result.

use std::{
    cell::Cell,
    collections::BTreeMap,
    sync::atomic::{AtomicU64, Ordering},
    thread,
};

use fastrand::Rng;
use inferry_compiler::{Goal, Job, Scouting, Statistics, Trail};

use crate::{programs, project::Project, soundness::seeds};

fn signatures() -> Vec<String> {
    let arguments =
        ["Int64, Int64", "Float64, Nothing", "Any, Any", "Wrap{Wrap{Int64}}, Int64", "Tuple{Int64, Int64}, Any"];
    (0..programs::FUNCTIONS).flat_map(|index| arguments.map(|it| format!("f{index}({it}, Int64)"))).collect()
}

/// Each result, and a digest of everything that it read.
fn describe(project: &Project, signature: &str) -> (String, Vec<inferry_ir::Digest>) {
    let reads = project.compiler.reads(&project.compile(signature).compiled);
    (project.listing(signature), reads.iter().map(|read| project.universe().digest(read.question)).collect())
}

#[test]
fn any_order_on_any_number_of_threads_gives_what_an_empty_cache_gives() {
    for seed in seeds(12) {
        let (text, mut random) = (programs::generate(seed), Rng::with_seed(seed));
        let mut signatures = signatures();
        let fresh: BTreeMap<_, _> =
            signatures.iter().map(|it| (it.clone(), describe(&Project::new(&text), it))).collect();
        for threads in [1, 1, 3] {
            // Another program's functions leave instances behind, of which some hold in this one's world.
            let other = Project::new(&programs::generate(seed + 1000));
            signatures.iter().take(5).for_each(|it| _ = other.compile(it));
            let project = other.with(&text);
            random.shuffle(&mut signatures);
            thread::scope(|scope| {
                for share in signatures.chunks(signatures.len().div_ceil(threads)) {
                    let (project, fresh) = (&project, &fresh);
                    scope.spawn(move || {
                        share.iter().for_each(|it| assert_eq!(describe(project, it), fresh[it], "seed {seed}: {it}"))
                    });
                }
            });
        }
    }
}

#[test]
fn a_scout_does_some_of_the_work_and_changes_no_result() {
    let shared = AtomicU64::new(0);
    for seed in seeds(12) {
        let text = programs::generate(seed);
        for (at, signature) in signatures().iter().enumerate() {
            let (project, trail) = (Project::new(&text), Trail::default());
            let (compiler, instance) = (&project.compiler, project.instance(signature).unwrap());
            project.job(|job| {
                // Either it runs beside the compile, or the compile stands still while it runs some errands.
                let is_beside = at % 2 == 0;
                let run_errands = || {
                    let left = Cell::new(if is_beside { 0 } else { 8 });
                    compiler.scout(&job, &trail, || left.replace(left.get() - 1) > 0);
                };
                thread::scope(|scope| {
                    scope.spawn(|| compiler.scout(&job, &trail, || is_beside));
                    let lead = Job { scouting: Scouting::Lead(&trail, &run_errands), ..job };
                    let compiled = compiler.compile(&lead, &instance, Goal::Code, &mut Statistics::default());
                    shared.fetch_add(trail.end().inferred, Ordering::Relaxed);
                    compiled.unwrap();
                });
            });
            assert_eq!(
                describe(&project, signature),
                describe(&Project::new(&text), signature),
                "seed {seed}: {signature}"
            );
        }
    }
    assert!(shared.into_inner() > 0);
}
