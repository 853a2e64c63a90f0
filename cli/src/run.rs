//! `inferry run`: interprets a call in this process, and reports what it did with its boxes and closures.

use std::{
    path::PathBuf,
    sync::{Arc, atomic::AtomicBool},
};

use inferry_compiler::{Compiler, Context, Job, Stage, World};
use inferry_ir::{
    Allowance, Digest, Ending, Misuse, MisuseKind, Object, PRELUDE, Place, Report, parse_call, parse_module,
    render_error,
};
use inferry_proto::v1::SourceFile;

use crate::{
    Failure,
    files::{print, read},
};

/// The leaks after this many are only counted.
const SHOWN_LEAKS: usize = 10;

/// Interprets a call and prints its result. Fails on an exception, a leak, a double release or a use after release.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  inferry run --compiled --print-freed examples/closures.ir")]
pub struct Arguments {
    /// A function and constants, such as 'norm(3.0, 4.0)'.
    #[arg(long, default_value = "main()")]
    call: String,
    /// Runs each method's compiled code, and not the code as it was written.
    #[arg(long)]
    compiled: bool,
    /// Also prints each box and closure that was freed, in order.
    #[arg(long)]
    print_freed: bool,
    /// How many instructions may run.
    #[arg(long, value_name = "COUNT", default_value_t = Allowance::default().steps)]
    steps: u32,
    /// Modules in the text form. Each sees the prelude and the files before it.
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

struct Program {
    compiler: Compiler,
    world: Arc<World>,
    files: Vec<SourceFile>,
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    let program = Program::load(&arguments.files)?;
    let call = parse_call(program.compiler.universe(), &*program.world, &arguments.call).map_err(rejected)?;
    let (context, cancelled) = (&Context::default(), &AtomicBool::new(false));
    let job = Job::new(&program.world, context, &(), cancelled);
    let stage = if arguments.compiled { Stage::Compiled } else { Stage::Written };
    let allowance = Allowance { steps: arguments.steps, ..Allowance::default() };
    let report = program.compiler.run(&job, &call, stage, allowance).map_err(|error| {
        let notes = error.notes().into_iter().map(|(place, note)| (Some(place), note));
        Failure::Rejected(program.render(&format!("cannot compile what `{}` calls: {error}", arguments.call), notes))
    })?;

    let freed = report.freed.iter().filter(|_| arguments.print_freed).map(|object| format!("freed {}\n", object.text));
    let result = if let Ending::Returned(value) = &report.ending { format!("{value}\n") } else { String::new() };
    print(&(freed.collect::<String>() + &result))?;
    match program.faults(&report, allowance).join("\n\n") {
        faults if faults.is_empty() => Ok(()),
        faults => Err(Failure::Rejected(faults)),
    }
}

fn rejected(error: impl ToString) -> Failure {
    Failure::Rejected(error.to_string())
}

impl Program {
    fn load(paths: &[PathBuf]) -> Result<Self, Failure> {
        let prelude = SourceFile { path: "prelude".to_owned(), text: PRELUDE.to_owned() };
        let files = paths.iter().map(|path| read(path)).collect::<Result<Vec<_>, _>>()?;
        let compiler = Compiler::default();
        let extend = |parent: &Arc<World>, SourceFile { path, text }: &SourceFile| {
            if path.ends_with(".sil") {
                return Err(rejected(format!("{path}: SIL cannot be interpreted; have swiftc build it")));
            }
            let definitions = parse_module(compiler.universe(), &**parent, path, text).map_err(rejected)?;
            Ok(Arc::new(compiler.extend(parent, Digest::of(text.as_bytes()), &definitions)))
        };
        let world = files.iter().try_fold(extend(compiler.root(), &prelude)?, |world, file| extend(&world, file))?;
        Ok(Self { compiler, world, files: files.into_iter().chain([prelude]).collect() })
    }

    fn render(&self, message: &str, notes: impl IntoIterator<Item = (Option<Place>, String)>) -> String {
        let locate =
            |(place, note): (Option<Place>, _)| Some((self.world.locate(self.compiler.universe(), place?), note));
        let source = |path: &str| self.files.iter().find(|file| file.path == path).map(|file| file.text.as_str());
        render_error(message, &notes.into_iter().filter_map(locate).collect::<Vec<_>>(), &source)
    }

    fn faults(&self, report: &Report, allowance: Allowance) -> Vec<String> {
        let (here, made) = ((report.place, String::new()), |object: &Object| (object.made_at, "made here".to_owned()));
        let ending = match &report.ending {
            Ending::Returned(_) => None,
            Ending::Threw(exception) => Some(self.render(&format!("the call threw {exception}"), [here])),
            Ending::Misused(Misuse { kind, object }) => {
                let what = match kind {
                    MisuseKind::DoubleRelease => "double release of",
                    MisuseKind::UseAfterRelease => "use after release of",
                    MisuseKind::EmptyBox => "load before any store from",
                };
                let notes = [here, (object.freed_at, "freed here".to_owned()), made(object)];
                Some(self.render(&format!("{what} {}", object.text), notes))
            }
            Ending::GaveUp => {
                let Allowance { steps, values, calls_deep } = allowance;
                let message = format!(
                    "the interpreter gave up: the code has an effect that it does not model, or needs more than \
                     {steps} steps, {values} values or {calls_deep} nested calls"
                );
                Some(self.render(&message, [here]))
            }
        };
        let leaks =
            report.leaked.iter().take(SHOWN_LEAKS).map(|it| self.render(&format!("leak of {}", it.text), [made(it)]));
        let more = report.leaked.len().checked_sub(SHOWN_LEAKS).filter(|&more| more > 0);
        ending.into_iter().chain(leaks).chain(more.map(|more| format!("and {more} more leaks"))).collect()
    }
}
