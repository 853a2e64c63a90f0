//! `inferry query` and `inferry check`.

use clap::ValueEnum;
use inferry_proto::v1;
use inferry_service::refuse_needs;
use inferry_worker::Tenant;

use crate::{Failure, compile::Subject, files};

/// Finds a pattern in compiled code.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  inferry query --reached 'add_float(mul_float(%a, %b), %c)' program.ir")]
pub struct QueryArguments {
    /// Searches all that the instances reach, too.
    #[arg(long)]
    reached: bool,
    /// IR with holes, such as 'mul_int(%x, %x)'.
    #[arg(allow_hyphen_values = true)]
    pattern: String,
    #[command(flatten)]
    subject: Subject,
}

const CHECK_EXAMPLES: &str = "\
Examples:
  inferry check --signature 'step(State)' program.ir
  inferry check --deny allocation --deny-pattern 'sdiv_int(%_...)' --format sarif program.ir > check.sarif";

/// Fails if compiled code, or anything that it reaches, has something that is denied.
#[derive(clap::Args)]
#[command(after_help = CHECK_EXAMPLES)]
pub struct CheckArguments {
    /// May be repeated [default, with no pattern: dynamic_dispatch and no_method]
    #[arg(long, value_name = "CONDITION", value_delimiter = ',')]
    deny: Vec<Condition>,
    /// IR with holes. May be repeated.
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    deny_pattern: Vec<String>,
    /// Checks paths that can only throw, too.
    #[arg(long)]
    throwing: bool,
    #[arg(long, default_value = "text", conflicts_with = "json")]
    format: Format,
    #[command(flatten)]
    subject: Subject,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Condition {
    DynamicDispatch = v1::Condition::DynamicDispatch as isize,
    NoMethod = v1::Condition::NoMethod as isize,
    Allocation = v1::Condition::Allocation as isize,
    AbstractResult = v1::Condition::AbstractResult as isize,
    NonPrimitive = v1::Condition::NonPrimitive as isize,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
}

/// A search of nothing must not pass for a clean one.
fn require_code(response: &v1::SearchResponse) -> Result<(), Failure> {
    refuse_needs(&response.needs)?;
    let nothing = || Failure::Rejected("nothing to search; add an entry to a file, or pass --signature".to_owned());
    if response.instances == 0 { Err(nothing()) } else { Ok(()) }
}

pub async fn query(QueryArguments { reached, pattern, subject }: QueryArguments) -> Result<(), Failure> {
    let request = v1::QueryRequest { compile: Some(subject.request()?), pattern, reached };
    let response = subject.ask(request, None, async |client, it| client.query(it).await, Tenant::query).await?;
    require_code(&response)?;
    files::print_reply(subject.json, response, |it| {
        files::print(&it.text)?;
        eprintln!("matches: {}, instances: {}, instructions: {}", it.match_count, it.instances, it.instructions);
        Ok(())
    })
}

pub async fn check(
    CheckArguments { deny, deny_pattern, throwing, format, subject }: CheckArguments,
) -> Result<(), Failure> {
    let request = v1::CheckRequest {
        compile: Some(subject.request()?),
        conditions: deny.into_iter().map(|condition| condition as i32).collect(),
        patterns: deny_pattern,
        throwing,
        sarif: format == Format::Sarif,
    };
    let response = subject.ask(request, None, async |client, it| client.check(it).await, Tenant::check).await?;
    require_code(&response)?;
    let (count, instances) = (response.match_count, response.instances);
    let text = |it: v1::SearchResponse| files::print(if format == Format::Sarif { &it.sarif } else { &it.text });
    files::print_reply(subject.json || format == Format::Json, response, text)?;
    let failure = || Failure::Rejected(format!("the check failed; findings: {count}, instances: {instances}"));
    if count == 0 { Ok(()) } else { Err(failure()) }
}
