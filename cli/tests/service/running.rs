//! `inferry run`, and what `inferry compile` says about mandatory inlining.

use crate::{command_line::folder_with, server::inferry};

const CLOSURES: &str = include_str!("../../../examples/closures.ir");

/// The exit code, standard output and standard error.
fn on(text: &str, arguments: &[&str]) -> (i32, String, String) {
    let folder = folder_with(&[("a.ir", text.as_bytes())]);
    let output = inferry().args(arguments).arg("a.ir").current_dir(&folder).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), stdout, stderr)
}

#[test]
fn compiled_code_gives_the_same_and_makes_no_closure() {
    let written = "freed Closure(add_to, (Box(42),), false)\nfreed Box(42)\n42\n";
    assert_eq!(on(CLOSURES, &["run", "--print-freed"]), (0, written.into(), String::new()));
    assert_eq!(on(CLOSURES, &["run", "--print-freed", "--compiled"]).1, "freed Box(42)\n42\n");
    assert_eq!(on(CLOSURES, &["run", "--call", "accumulate(-4)"]).1, "-8\n");
}

#[test]
fn a_fault_is_named_with_its_lines_before_and_after_compilation() {
    let cases: [(&str, &str, &[&str]); 5] = [
        ("    release %total\n", "", &["leak of Box(42)", "alloc_box Int64", "made here"]),
        (
            "return twice(%add, %x)",
            "%sum = twice(%add, %x); release %total; return %sum",
            &["double release of Box(42)", "freed here"],
        ),
        ("    retain %f\n", "", &["use after release of"]),
        ("    store_box %total, 0\n", "", &["load before any store", "a.ir:6"]),
        ("accumulate(21)", "accumulate(div(1, 0))", &["the call threw DivideError"]),
    ];
    for (old, new, parts) in cases {
        for stage in [&["run"][..], &["run", "--compiled"]] {
            let (code, _, message) = on(&CLOSURES.replace(old, new), stage);
            assert!(code == 1 && parts.iter().all(|part| message.contains(part)), "{stage:?}, {new}: {message}");
        }
    }
}

#[test]
fn a_run_that_cannot_start_or_end_says_why() {
    let endless = "function main()\n goto again\nagain:\n goto again\nend";
    for (text, arguments, part) in [
        (endless, &["run", "--steps", "1000"][..], "1000 steps"),
        (endless, &["run", "--call", "main"], "expected a call"),
        (endless, &["run", "--call", "main(1)"], "MethodError"),
        ("f() = 1", &["run"], "main"),
        ("@transparent main() = main()", &["run", "--compiled"], "this call closes the cycle"),
    ] {
        let (code, _, message) = on(text, arguments);
        assert!(code == 1 && message.contains(part), "{arguments:?}: {message}");
    }
}

#[test]
fn changes_go_to_standard_error_pass_by_pass() {
    let (code, listing, changes) = on(CLOSURES, &["compile", "--print-changes"]);
    assert_eq!((code, listing), (0, on(CLOSURES, &["compile"]).1));
    let (before, edits) = changes.split_once("# accumulate(Int64): mandatory_inline\n").unwrap();
    assert!(before.starts_with("# accumulate(Int64): before\n") && before.contains("partial_apply"), "{changes}");
    assert!(edits.lines().any(|line| line.starts_with('-') && line.contains("partial_apply")), "{changes}");
}

#[test]
fn each_cycle_among_the_entries_is_reported_once() {
    let text = "@transparent a(%x::Int64) = b(%x)\n@transparent b(%x::Int64) = a(%x)\n@transparent c() = c()\n";
    let (code, _, message) = on(text, &["compile"]);
    assert_eq!((code, message.matches("closes the cycle").count()), (1, 2), "{message}");
}
