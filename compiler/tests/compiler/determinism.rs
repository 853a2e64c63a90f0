//! The cache cannot be observed: the order of requests, the number of threads and earlier worlds change no result.

use std::{collections::BTreeMap, thread};

use fastrand::Rng;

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
