//! `inferry compile`, and what the commands that compile share: their arguments, and running here or on a server.

use std::{path::PathBuf, sync::Arc};

use inferry_proto::v1;
use inferry_service::{Traces, listing, refuse_needs};
use inferry_worker::{Call, DEFAULT_TENANT, Error, Progress, Settings, Tenant, Worker};
use tonic::{Request, Response, Status};

use crate::{
    Failure, files, progress,
    remote::{Client, Remote},
};

const EXAMPLES: &str = "\
Examples:
  inferry compile examples/dispatch.ir
  inferry compile --signature 'norm(Float64, Float64)' library.ir program.ir
  inferry compile --rule 'add_float(mul_float(%a, %b), %c) => muladd_float(%a, %b, %c)' program.ir
  inferry compile --server http://127.0.0.1:7433 in.sil > out.sil";

/// Compiles the entries of IR files and prints their typed, inlined code, or inlines the transparent calls of a SIL file.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Prints to standard error what each pass does to the code.
    #[arg(long)]
    print_changes: bool,
    /// Prints to standard error the time in each pass.
    #[arg(long)]
    timings: bool,
    #[command(flatten)]
    subject: Subject,
}

/// What to compile, and where.
#[derive(clap::Args)]
pub struct Subject {
    /// A server, such as http://127.0.0.1:7433 [default: compile in this process]
    #[arg(long, value_name = "URL", env = "INFERRY_URL", hide_env_values = true)]
    server: Option<String>,
    /// The server's world or ref that the files extend [default: the prelude]
    #[arg(long)]
    world: Option<String>,
    /// Compiles this, such as 'norm(Float64, Float64)', and not the entries.
    #[arg(long)]
    signature: Option<String>,
    /// Calls that stay calls, such as 'sqrt(Real)'. May be repeated.
    #[arg(long, value_name = "SIGNATURE")]
    primitive: Vec<String>,
    /// Rewrites code, as 'PATTERN => TEMPLATE'. May be repeated.
    #[arg(long, allow_hyphen_values = true)]
    rule: Vec<String>,
    /// Prints the reply as JSON.
    #[arg(long)]
    pub json: bool,
    /// Modules in the text form. Each sees the world and the files before it.
    #[arg(value_name = "FILE", required_unless_present = "world")]
    files: Vec<PathBuf>,
}

impl Subject {
    pub fn request(&self) -> Result<v1::CompileRequest, Failure> {
        let signature = |text: &String| v1::Signature { form: Some(v1::signature::Form::Text(text.clone())) };
        let primitives = self.primitive.iter().map(signature).collect();
        let context = v1::Context { primitives, rules: self.rule.clone(), ..Default::default() };
        Ok(v1::CompileRequest {
            world: self.world.clone().unwrap_or_default(),
            files: self.files.iter().map(|path| files::read(path)).collect::<Result<_, _>>()?,
            signature: self.signature.as_ref().map(signature),
            context: Some(context).filter(|context| *context != v1::Context::default()),
            ..Default::default()
        })
    }

    /// Asks the server. If there is none, or it cannot be reached, a worker in this process gives the same answer, unless
    /// the request is about `something_stored`.
    pub async fn ask<Q: Clone, T>(
        &self,
        request: Q,
        something_stored: Option<&str>,
        remotely: impl AsyncFn(&mut Client, Request<Q>) -> Result<Response<T>, Status>,
        here: impl AsyncFnOnce(&Tenant, Q, Call) -> Result<T, Error>,
    ) -> Result<T, Failure> {
        let (stored, progress) =
            (something_stored.or(self.world.as_ref().map(|_| "--world")), Arc::<Progress>::default());
        match (self.server.clone().filter(|url| !url.is_empty()), stored) {
            (Some(url), _) => {
                let asking = async { Remote::connect(url).await?.call(&request, remotely).await };
                match progress::during(&progress, asking).await {
                    Err(Failure::Unreachable(message)) if stored.is_none() => {
                        eprintln!("warning: {message}; compiling in this process");
                    }
                    result => return result,
                }
            }
            (None, Some(what)) => {
                return Err(Failure::Broken(format!("{what} needs a server; pass --server or set INFERRY_URL")));
            }
            (None, None) => {}
        }
        let traces = Traces::from_environment().map_err(Failure::of("cannot export traces"))?;
        let tenant =
            Worker::new(None, Settings::default(), v1::Process::default()).tenant(DEFAULT_TENANT, false).await?;
        let detailed = std::env::var_os("INFERRY_TRACE_DETAIL").is_some_and(|value| value == "full");
        let call =
            Call { trace: traces.root_span("inferry"), detailed, progress: Some(progress.clone()), ..Call::default() };
        let result = progress::during(&progress, here(&tenant, request, call)).await;
        traces.close();
        // The process is about to exit, which frees it sooner.
        std::mem::forget(tenant);
        Ok(result?)
    }
}

pub async fn run(Arguments { print_changes, timings, subject }: Arguments) -> Result<(), Failure> {
    let request = v1::CompileRequest { changes: print_changes, timings, ..subject.request()? };
    let response = subject.ask(request, None, async |client, it| client.compile(it).await, Tenant::compile).await?;
    refuse_needs(&response.needs)?;
    files::print_reply(subject.json, response, |response| {
        if response.instances.is_empty() && response.sil.is_none() {
            eprintln!("warning: nothing to compile; add an entry to a file, or pass --signature");
        }
        response.sil.iter().flat_map(|sil| &sil.remarks).for_each(|remark| eprintln!("{remark}"));
        eprint!("{}", response.changes);
        if timings {
            eprintln!("{:<18}{:>10}{:>22}{:>10}", "pass", "ms", "instructions before", "after");
        }
        for v1::PassFigures { pass, seconds, instructions_before, instructions_after } in &response.passes {
            eprintln!("{pass:<18}{:>10.3}{instructions_before:>22}{instructions_after:>10}", seconds * 1e3);
        }
        files::print(&listing(response)?)
    })
}
