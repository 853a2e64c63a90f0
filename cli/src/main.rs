//! The `inferry` command: parses the arguments, sets up the process and runs one subcommand.

mod cache;
mod compile;
mod explain;
mod files;
mod progress;
mod remote;
mod run;
mod search;
mod serve;
mod tokens;
mod worlds;

use std::{
    io::{self, IsTerminal},
    num::NonZero,
    process::ExitCode,
    thread,
};

use clap::{CommandFactory, Parser};
use tracing_subscriber::{EnvFilter, filter::LevelFilter};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  inferry compile examples/dispatch.ir
  inferry check --deny dynamic_dispatch --deny allocation program.ir
  inferry serve --database postgres://inferry@db/inferry

A client reads INFERRY_URL and INFERRY_TOKEN.";

/// A compile service that infers types, inlines, and caches the results for a whole build farm.
#[derive(Parser)]
#[command(name = "inferry", version, after_help = EXAMPLES)]
enum Command {
    Compile(compile::Arguments),
    Run(run::Arguments),
    Query(search::QueryArguments),
    Check(search::CheckArguments),
    Explain(explain::Arguments),
    World(worlds::WorldArguments),
    Ref(worlds::RefArguments),
    Cache(cache::Arguments),
    Serve(serve::ServeArguments),
    Worker(serve::WorkerArguments),
    Token(tokens::Arguments),
    /// Prints a script that completes commands in a shell.
    #[command(after_help = "Example:\n  source <(inferry completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// Why a command failed. The exit code says whose fault it is; clap exits with 2 for a wrong command line.
enum Failure {
    /// The input does not compile. The message is ready to print.
    Rejected(String),
    /// The server cannot be reached, or has no worker.
    Unreachable(String),
    /// A file, the network, the database or Inferry itself failed.
    Broken(String),
}

impl Failure {
    /// For `map_err`: says what could not be done, then the error and each of its causes.
    fn of<E: std::error::Error>(attempt: impl Into<String>) -> impl FnOnce(E) -> Self {
        |error| {
            let mut message = attempt.into();
            for cause in std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()) {
                // Many errors repeat their cause in their own message.
                let cause = cause.to_string();
                if !message.contains(&cause) {
                    message = format!("{message}: {cause}");
                }
            }
            Self::Broken(message)
        }
    }
}

fn main() -> ExitCode {
    let (message, code) = match run(Command::parse()) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Rejected(message)) => (message, 1),
        Err(Failure::Broken(message) | Failure::Unreachable(message)) => (message, 3),
    };
    // An error in source text comes with its own heading.
    eprintln!("error: {}", message.strip_prefix("error: ").unwrap_or(&message));
    ExitCode::from(code)
}

fn run(command: Command) -> Result<(), Failure> {
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::WARN.into()).with_env_var("INFERRY_LOG");
    let logs = tracing_subscriber::fmt().with_env_filter(filter.from_env_lossy()).with_writer(io::stderr);
    // Reporting that the log cannot be written, as on a full disk, would panic in the request that logs.
    let logs = logs.log_internal_errors(false);
    if std::env::var_os("INFERRY_LOG_FORMAT").is_some_and(|format| format == "json") {
        logs.json().flatten_event(true).init();
    } else {
        logs.with_ansi(io::stderr().is_terminal()).init();
    }

    // These threads only move bytes. With few of them a request seldom passes from one to another.
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.div_ceil(4))
        .thread_stack_size(inferry_worker::STACK_BYTES)
        // The pool and the limits on requests bound them. One that waits for the database must not keep out others.
        .max_blocking_threads(1 << 16)
        .enable_all()
        .build()
        .map_err(Failure::of("cannot start the runtime"))?;
    let result = match command {
        Command::Compile(arguments) => runtime.block_on(compile::run(arguments)),
        Command::Explain(arguments) => runtime.block_on(explain::run(arguments)),
        Command::World(arguments) => runtime.block_on(worlds::run_world(arguments)),
        Command::Ref(arguments) => runtime.block_on(worlds::run_ref(arguments)),
        Command::Cache(arguments) => runtime.block_on(cache::run(arguments)),
        Command::Query(arguments) => runtime.block_on(search::query(arguments)),
        Command::Check(arguments) => runtime.block_on(search::check(arguments)),
        Command::Serve(arguments) => runtime.block_on(serve::serve(arguments)),
        Command::Worker(arguments) => runtime.block_on(serve::work(arguments)),
        Command::Token(arguments) => runtime.block_on(tokens::run(arguments)),
        Command::Run(arguments) => run::run(arguments),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "inferry", &mut script);
            files::print(&String::from_utf8_lossy(&script))
        }
    };
    // Compiles that were abandoned may still be running.
    runtime.shutdown_background();
    result
}
