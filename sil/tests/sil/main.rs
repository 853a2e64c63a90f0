//! SIL in, SIL out, without swiftc. The command line's tests have swiftc check and run what is printed.

use std::{collections::HashMap, fmt::Write, sync::Arc};

use inferry_ir::Digest;
use inferry_sil::{Compiled, Entry, Module, Options, Outcome, Refusal, RefusalKind, Source};

const OWNERSHIP: &str = include_str!("ownership.sil");

#[derive(Default)]
struct Cache(HashMap<Digest, Arc<Entry>>);

impl Cache {
    /// Also gives the names of the functions that were redone, sorted.
    fn compile(&mut self, text: &str) -> Result<(Outcome, Vec<String>), Refusal> {
        let source = Source::new("test.sil", text.to_owned());
        let module = Module::new(&source)?;
        let options = Options {
            cancelled: &false.into(),
            lists_changes: false,
            largest_body: inferry_compiler::Limits::default().instructions,
        };
        let outcome = module.compile(&|key| self.0.get(&key).cloned(), options);
        let made: HashMap<_, _> = outcome.made.iter().map(|(key, entry)| (*key, Arc::new(entry.clone()))).collect();
        let mut redone: Vec<_> =
            module.functions().filter(|it| made.contains_key(&it.1)).map(|it| it.0.into()).collect();
        redone.sort();
        self.0.extend(made);
        Ok((outcome, redone))
    }
}

fn compile(text: &str) -> Result<Compiled, Refusal> {
    Cache::default().compile(text)?.0.result
}

fn opcodes(text: &str, name: &str) -> String {
    let mut lines = text.lines();
    if !lines.any(|line| line.starts_with("sil ") && line.contains(&format!("@{name} :"))) {
        return "gone".into();
    }
    let instructions = lines.take_while(|line| !line.starts_with('}')).filter_map(|line| line.strip_prefix("  "));
    let opcode = |line: &str| line.split_once(" = ").map_or(line, |it| it.1).split(' ').next().unwrap().to_owned();
    instructions.map(opcode).collect::<Vec<_>>().join(" ")
}

/// A function of a number that passes it through each callee, and then through `own` instructions of its own.
fn function(marks: &str, name: &str, callees: &[String], own: usize) -> String {
    const TYPE: &str = "$@convention(thin) (Builtin.Int64) -> Builtin.Int64";
    let mut text = format!("sil {marks} @{name} : {TYPE} {{\nbb0(%v0 : $Builtin.Int64):\n");
    for (at, callee) in callees.iter().enumerate() {
        writeln!(text, "  %f{at} = function_ref @{callee} : {TYPE}\n  %v{} = apply %f{at}(%v{at}) : {TYPE}", at + 1)
            .unwrap();
    }
    for at in callees.len()..callees.len() + own {
        writeln!(text, "  %v{} = mystery \"a %1 // b\" %v{at} : $Builtin.Int64", at + 1).unwrap();
    }
    text + &format!("  return %v{} : $Builtin.Int64\n}}\n", callees.len() + own)
}

/// `f0` is public. Each function calls the next `calls` times.
fn tower(levels: usize, calls: usize, marks: &str, own: usize) -> String {
    let level = |at: usize| {
        let callees = vec![format!("f{}", at + 1); if at < levels { calls } else { 0 }];
        function(if at == 0 { "" } else { marks }, &format!("f{at}"), &callees, if at < levels { own } else { 1 })
    };
    (0..=levels).map(level).collect()
}

#[test]
fn ownership_is_as_stated() {
    let compiled = compile(OWNERSHIP).unwrap();
    let mut remarks = compiled.remarks.iter();
    for (name, expected) in OWNERSHIP.lines().filter_map(|line| line.strip_prefix("//? ")?.split_once(": ")) {
        match name {
            "remark" => assert!(remarks.next().unwrap().ends_with(expected), "{:?}", compiled.remarks),
            _ => assert_eq!(opcodes(&compiled.text, name), expected, "{name} in\n{}", compiled.text),
        }
    }
    assert_eq!(remarks.next(), None);
}

#[test]
fn line_endings_a_byte_order_mark_and_tabs_change_nothing() {
    let expected = compile(OWNERSHIP).unwrap();
    assert_eq!(compile(&format!("\u{feff}{}", OWNERSHIP.replace('\n', "\r\n"))).unwrap(), expected);
    assert_eq!(compile(&OWNERSHIP.replace("\n  ", "\n\t")).unwrap().text.replace("\n\t", "\n  "), expected.text);
}

#[test]
fn unknown_instructions_and_declarations_pass_through() {
    let untouched = "sil_novelty @x { %0 }\n\nsil @alone : $() {\nanything   at all // kept\n}\n";
    let compiled = compile(&(tower(1, 1, "private [transparent]", 0) + untouched)).unwrap();
    assert!(
        compiled.text.contains("%1 = mystery \"a %1 // b\" %0 : $Builtin.Int64\n")
            && compiled.text.ends_with(untouched)
    );
}

#[test]
fn an_edit_redoes_only_the_function_and_those_that_inline_it() {
    let module = |leaf: usize, user: usize| {
        let calls = |names: &[&str]| names.iter().map(|name| name.to_string()).collect::<Vec<_>>();
        function("private [transparent]", "base", &[], 1)
            + &function("private [transparent]", "leaf", &calls(&["base"]), leaf)
            + &function("private [transparent]", "middle", &calls(&["leaf"]), 1)
            + &function("", "user", &calls(&["middle", "base"]), user)
            + &function("", "bystander", &calls(&["user", "base"]), 0)
    };
    let mut cache = Cache::default();
    let mut redo = |text: String| {
        let (outcome, redone) = cache.compile(&text).unwrap();
        assert_eq!(outcome.result, compile(&text));
        (redone.join(" "), outcome.statistics.calls_inlined)
    };
    assert_eq!(redo(module(1, 1)), ("bystander leaf middle user".into(), 5));
    assert_eq!(redo(format!("// moved\n{}", module(1, 1))), (String::new(), 0));
    assert_eq!(redo(module(1, 2)), ("user".into(), 2));
    assert_eq!(redo(module(2, 2)), ("leaf middle user".into(), 4));
}

#[test]
fn locations_and_archetype_ids_are_not_part_of_a_key() {
    let module = |line: u32, id: &str| {
        let opened = format!("open_existential_addr %v0 : $*Any to $*@opened(\"{id}\", Any) Self");
        let located = |text: String| text.replace("Int64\n", &format!("Int64, loc \"m.swift\":{line}:1, scope 1\n"));
        located(tower(2, 2, "private [transparent]", 0)).replace("mystery \"a %1 // b\" %v0 : $Builtin.Int64", &opened)
    };
    let mut cache = Cache::default();
    cache.compile(&module(1, "AAAA-01")).unwrap();
    let (outcome, redone) = cache.compile(&module(7, "BBBB-02")).unwrap();
    let text = outcome.result.unwrap().text;
    assert!(redone.is_empty() && text == compile(&module(7, "BBBB-02")).unwrap().text);
    assert_eq!(text.matches("\":7:1, scope 1\n").count(), 5, "{text}");
    let ids: std::collections::HashSet<_> = text.split("@opened(").skip(1).map(|rest| &rest[..38]).collect();
    assert_eq!(ids.len(), 4, "{text}");
}

#[test]
fn the_output_is_the_same_whatever_part_of_it_was_cached() {
    for text in [OWNERSHIP.into(), tower(60, 1, "private [transparent]", 3), tower(13, 2, "[transparent]", 0)] {
        let mut full = Cache::default();
        let expected = full.compile(&text).unwrap().0.result;
        let mut entries: Vec<_> = full.0.into_iter().collect();
        entries.sort_by_key(|entry| entry.0);
        for seed in 0..8 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut cache = Cache(entries.iter().filter(|_| random.bool()).cloned().collect());
            assert!(cache.compile(&text).unwrap().0.result == expected, "seed {seed}");
        }
    }
}

#[test]
fn each_cycle_is_reported_once_and_other_functions_are_still_done() {
    let calling = |marks, name, callee: &str| function(marks, name, &[callee.into()], 0);
    let text = [("", "a", "b"), ("[transparent]", "b", "c"), ("[transparent]", "c", "b"), ("", "d", "c")]
        .into_iter()
        .chain([("private [transparent]", "e", "e"), ("", "fine", "leaf")])
        .fold(String::new(), |text, (marks, name, callee)| text + &calling(marks, name, callee));
    let (outcome, redone) = Cache::default().compile(&(text + &function("[transparent]", "leaf", &[], 1))).unwrap();
    let Refusal { kind, message } = outcome.result.unwrap_err();
    let lines: Vec<_> = message.split("test.sil:").skip(1).map(|rest| rest.split(':').next().unwrap()).collect();
    assert_eq!(
        (kind, &lines[..], &redone[..]),
        (RefusalKind::Cycle, &["16", "10", "4", "28"][..], &["fine".into()][..])
    );
    assert_eq!(message.matches("while inlining here").count(), 2, "{message}");
}

#[test]
fn a_long_chain_is_inlined_in_linear_work() {
    const LINKS: usize = 20_000;
    for (marks, own) in [("private [transparent]", 0), ("[transparent]", 0), ("private [transparent]", 1)] {
        let outcome = Cache::default().compile(&tower(LINKS, 1, marks, own)).unwrap().0;
        assert!(outcome.statistics.edits.inserted < 40 * LINKS as u64);
        assert_eq!(opcodes(&outcome.result.unwrap().text, "f0"), "mystery ".repeat(1 + own * LINKS) + "return");
    }
}

#[test]
fn doubling_is_refused_with_its_chain_before_it_is_done() {
    let outcome = Cache::default().compile(&tower(40, 2, "private [transparent]", 0)).unwrap().0;
    let Refusal { kind, message } = outcome.result.unwrap_err();
    assert!(kind == RefusalKind::Limit && message.matches("while inlining here").count() > 10, "{message}");
    assert!(outcome.statistics.edits.inserted < 100_000);
}

#[test]
fn what_cannot_be_handled_is_refused_with_its_line() {
    let good = tower(1, 1, "private [transparent]", 0);
    for (old, new, line, words) in [
        ("sil  @f0", "sil_stage raw\nsil @f0", 1, "only canonical SIL"),
        ("private [transparent]", "[transparent] [ossa]", 7, "ownership form"),
        ("apply %f0(%v0)", "apply %f0(%v9)", 4, "`%v9` is not defined"),
        ("apply %f0(%v0)", "apply %f0(%v1)", 4, "not defined on every path"),
        ("apply %f0(%v0)", "apply %f0<%v0>(%v0)", 4, "a type cannot name"),
        ("(%v0) : $@convention(thin)", "(%v0) : $@convention(%v0)", 4, "a type cannot name"),
        ("%v1 = apply", "%v0 = apply", 4, "defined twice"),
        ("  return %v1 : $Builtin.Int64\n", "  br nowhere\n", 5, "whose blocks exist"),
        ("  return %v1 : $Builtin.Int64\n", "  br bb0\n", 5, "entry block"),
        ("  %f0 =", "  unreachable\n  %f0 =", 3, "last instruction"),
        ("bb0(%v0 : $Builtin.Int64):\n", "", 2, "expected a block"),
        ("@f1 : $@convention(thin) (Builtin.Int64) -> Builtin.Int64 {", "@f0 : $() {", 7, "declared twice"),
        ("sil  @f0 :", "sil f0 :", 1, "expected `sil @name"),
        (&good, "sil @f : $() {\nbb0:", 1, "has no `}`"),
        (&good, "f(%x) = 1", 1, "not SIL"),
    ] {
        let Refusal { kind, message } = compile(&good.replacen(old, new, 1)).unwrap_err();
        let is_placed = message.contains(&format!("test.sil:{line}:"));
        assert!(kind == RefusalKind::Invalid && message.contains(words) && is_placed, "{new}: {message}");
    }
}

/// `INFERRY_TEST_SIL` may name another file to start from, and `INFERRY_TEST_PROGRAMS` a number of mutants.
#[test]
fn mutated_text_is_compiled_or_refused_and_what_is_printed_reads_again() {
    let original =
        std::env::var("INFERRY_TEST_SIL").map_or(OWNERSHIP.into(), |it| std::fs::read_to_string(it).unwrap());
    let pieces: Vec<&str> = original.split_inclusive([' ', '\n', '(', ',', '<']).collect();
    let mut compiled = 0;
    for seed in 0..std::env::var("INFERRY_TEST_PROGRAMS").map_or(1500, |count| count.parse().unwrap()) {
        let (mut random, mut mutant) = (fastrand::Rng::with_seed(seed), pieces.clone());
        for _ in 0..random.u8(1..4) {
            let [at, from] = [(); 2].map(|()| random.usize(..mutant.len()));
            match random.u8(..4) {
                0 => _ = mutant.remove(at),
                1 => {
                    mutant.insert(at, random.choice(["\"", "τ", ")", ">", "%", "\\", "\n", "\x01", "undef "]).unwrap())
                }
                2 => mutant[at] = mutant[from],
                _ => mutant[at] = pieces[(at + random.usize(..40)).min(pieces.len() - 1)],
            }
        }
        if let Ok(first) = compile(&mutant.concat()) {
            compiled += 1;
            let again = compile(&first.text).err().filter(|refusal| refusal.message.contains("not defined"));
            assert_eq!(again, None, "seed {seed}");
        }
    }
    assert!(compiled > 100);
}
