//! Runs the files in `cases/`. A line `#? SIGNATURE => TYPE` states a return type, and may go on with `, has TEXT` and
//! `, lacks TEXT` about the listing. `#? primitive SIGNATURE` adds to the context of the lines after it.

use std::{fs, path::Path};

use crate::project::Project;

fn check(text: &str, faults: &mut Vec<String>) -> usize {
    let mut project = Project::new(text);
    let expectations: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("#? ")).collect();
    for line in &expectations {
        if let Some(signature) = line.strip_prefix("primitive ") {
            let signature = project.signature(signature);
            project.context.primitives.push(signature);
            continue;
        }
        let (signature, claims) = line.split_once(" => ").unwrap();
        let claims = claims.replace(", has ", "\n+").replace(", lacks ", "\n-");
        let (listing, ty) = (project.listing(signature), project.return_type(signature));
        let body = listing.split_once("function ").unwrap().1.split_once('\n').unwrap().1;
        let holds = |claim: &str| match claim.split_at(1) {
            ("+", wanted) => body.contains(wanted),
            ("-", unwanted) => !body.contains(unwanted),
            _ => claim == ty,
        };
        if !claims.lines().all(holds) {
            faults.push(format!("{line}\n{listing}"));
        }
    }
    expectations.len()
}

#[test]
fn every_stated_result_holds() {
    let mut faults = Vec::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/compiler/cases")).unwrap() {
        let path = entry.unwrap().path();
        assert!(check(&fs::read_to_string(&path).unwrap(), &mut faults) > 0, "{} states nothing", path.display());
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
