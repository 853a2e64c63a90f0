//! Reads each input as `FUZZ_TARGET` says, and compiles what is accepted. An error is fine; a panic, a hang or invalid
//! output is not. The target `seeds` writes each module in the text form to `FUZZ_SEEDS` in the wire form.

#![no_main]

use std::{
    cell::RefCell,
    env, fs,
    sync::{Arc, LazyLock, atomic::AtomicBool},
};

use inferry_compiler::{Compiler, Context, Error, Goal, Job, Limits, Reach, Search, Statistics, Test, World};
use inferry_ir::{Definitions, Digest, PRELUDE, parse_module, parse_pattern, parse_rule};
use inferry_proto::Trust;
use inferry_sil::{Module, Options, Source};
use prost::Message;

static TARGET: LazyLock<String> = LazyLock::new(|| env::var("FUZZ_TARGET").expect("FUZZ_TARGET is set"));
static RUNNING: AtomicBool = AtomicBool::new(false);

/// Small, so that a slow input is a fault.
const LIMITS: Limits = Limits { nesting: 64, instructions: 20_000, steps: 100_000, bytes: 16 << 20 };

/// What patterns and rules are tried on.
const PROGRAM: &str =
    "struct P; x::Float64 end; P(%x) = new P(%x); f(%a::Float64, %n::Int64) = (P(%a * %a).x + 1.0, %n ^ 2)";

struct Bench {
    compiler: Compiler,
    world: Arc<World>,
    program: Definitions,
}

impl Bench {
    fn new() -> Self {
        let compiler = Compiler::new(LIMITS);
        let mut bench = Self { world: compiler.root().clone(), compiler, program: Definitions::default() };
        for text in [PRELUDE, PROGRAM] {
            bench.program = parse_module(bench.compiler.universe(), &*bench.world, "", text).expect("it is valid");
            bench.world = Arc::new(bench.compiler.extend(&bench.world, Digest::of(text.as_bytes()), &bench.program));
        }
        bench
    }

    fn compile(&self, world: &World, definitions: &Definitions, context: &Context, tests: &[Test]) {
        let job = Job::new(world, context, &(), &RUNNING);
        let universe = self.compiler.universe();
        for method in definitions.methods.iter().take(8) {
            let Ok(wanted) = self.compiler.method_instance(world, method.head.key, method.signature(universe)) else {
                continue;
            };
            let result = self.compiler.compile(&job, &wanted, Goal::Code, &mut Statistics::default());
            let text = || inferry_ir::print_module(universe, world, definitions);
            assert!(!matches!(result, Err(Error::InvalidOutput(_))), "{:?}\n{}", result.err(), text());
            let search = Search { tests, reach: Reach::Instance, throwing: true, most_hits: 10 };
            _ = self.compiler.search(&job, &[wanted], &search, &mut Statistics::default());
        }
    }

    fn feed(&self, bytes: &[u8]) {
        let (universe, scope, text) = (self.compiler.universe(), &*self.world, String::from_utf8_lossy(bytes));
        let module = match TARGET.as_str() {
            "ir" | "seeds" => parse_module(universe, scope, "", &text).ok(),
            "module" => inferry_proto::link(universe, scope, bytes.to_vec().into(), Trust::New).ok(),
            "pattern" => {
                let tests = Vec::from_iter(parse_pattern(universe, scope, &text).map(Test::Pattern));
                let context =
                    Context { rules: parse_rule(universe, scope, &text).into_iter().collect(), ..Context::default() };
                return self.compile(scope, &self.program, &context, &tests);
            }
            "sil" => {
                let options = Options { cancelled: &RUNNING, lists_changes: false, largest_body: LIMITS.instructions };
                return drop(Module::new(&Source::new("", text.into_owned())).map(|it| it.compile(&|_| None, options)));
            }
            other => panic!("there is no target {other}"),
        };
        let Some(module) = module else { return };
        let world = self.compiler.extend(&self.world, Digest::of(bytes), &module);
        if let (Ok(folder), Ok(wire)) = (env::var("FUZZ_SEEDS"), inferry_proto::write_module(universe, &world, &module))
        {
            fs::write(format!("{folder}/{}", Digest::of(bytes)), wire.encode_to_vec()).expect("the folder exists");
        }
        self.compile(&world, &module, &Context::default(), &[]);
    }
}

thread_local! {
    static BENCH: RefCell<Bench> = RefCell::new(Bench::new());
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    BENCH.with_borrow_mut(|bench| {
        if bench.compiler.footprint() > 100 << 20 {
            *bench = Bench::new();
        }
        bench.feed(bytes);
    });
});
