//! `inferry explain`: takes the arguments of `inferry compile`, and prints why instead of what.

use std::path::PathBuf;

use inferry_proto::v1::{self, Topic};
use inferry_service::refuse_needs;
use inferry_worker::Tenant;

use crate::{Failure, compile::Subject, files};

/// Says why a compile missed the cache, what was inlined, or what a change would invalidate.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  inferry explain inlining program.ir\n  inferry explain invalidation --world main --change edit.ir"
)]
pub struct Arguments {
    #[command(subcommand)]
    question: Question,
}

#[derive(clap::Subcommand)]
enum Question {
    /// Why each instance missed the server's cache, or would.
    Miss(Subject),
    /// Why each call was or was not inlined.
    Inlining(Subject),
    /// Which instances a change would invalidate. With only --world, of all that the server has compiled there.
    Invalidation {
        /// A module that makes the change. May be repeated.
        #[arg(long, value_name = "FILE", required_unless_present = "changed_world")]
        change: Vec<PathBuf>,
        /// A world or ref that has the change.
        #[arg(long, value_name = "WORLD")]
        changed_world: Option<String>,
        #[command(flatten)]
        compile: Subject,
    },
}

pub async fn run(arguments: Arguments) -> Result<(), Failure> {
    let (topic, compile, change, changed_world) = match arguments.question {
        Question::Miss(compile) => (Topic::Miss, compile, Vec::new(), None),
        Question::Inlining(compile) => (Topic::Inlining, compile, Vec::new(), None),
        Question::Invalidation { change, changed_world, compile } => {
            (Topic::Invalidation, compile, change, changed_world)
        }
    };
    let request = v1::ExplainRequest {
        compile: Some(compile.request()?),
        topic: topic.into(),
        changed_world: changed_world.unwrap_or_default(),
        modules: files::modules(&change)?,
    };
    let stored = if topic == Topic::Miss {
        Some("explaining a miss")
    } else {
        (!request.changed_world.is_empty()).then_some("--changed-world")
    };
    let response = compile.ask(request, stored, async |client, it| client.explain(it).await, Tenant::explain).await?;
    refuse_needs(&response.needs)?;
    if response.findings.is_empty() {
        eprintln!(
            "{}",
            if topic == Topic::Invalidation { "nothing would be invalidated" } else { "nothing to explain" }
        );
    }
    files::print_reply(compile.json, response, |response| files::print(&response.text))
}
