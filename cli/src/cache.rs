//! `inferry cache`: a server's statistics, what clients have supplied, and purging.

use inferry_proto::v1::{self, purge_request::Selection};

use crate::{
    Failure,
    files::{print_lines, print_reply, timestamp},
    remote::Server,
};

/// Shows and purges a server's cache.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  inferry cache stats\n  inferry cache purge --idle 86400\n  inferry cache list --token 3f2a9c0d41be"
)]
pub struct Arguments {
    #[command(flatten)]
    server: Server,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Prints what the store holds, and what the server has done since it started.
    Stats,
    /// Prints each stored hint and answer: its kind, id, token, time and subject.
    List {
        /// Only what the token with this id supplied.
        #[arg(long, value_name = "ID")]
        token: Option<String>,
    },
    /// Removes things from the store, and from the memory of every server that shares it.
    Purge(Purge),
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Purge {
    /// The instances of the context with this digest, as `inferry cache stats` prints it.
    #[arg(long, value_name = "DIGEST")]
    context: Option<String>,
    /// The instances that were used in this world or ref.
    #[arg(long)]
    world: Option<String>,
    /// The instances, memos and unnamed worlds that have not been used for this long.
    #[arg(long, value_name = "SECONDS")]
    idle: Option<u32>,
    /// The hints and answers that the token with this id supplied. Revoke it first.
    #[arg(long, value_name = "ID")]
    token: Option<String>,
    /// One hint, by its text or by its id as `inferry cache list` prints it.
    #[arg(long)]
    hint: Option<String>,
    /// One answer, by its id.
    #[arg(long, value_name = "ID")]
    answer: Option<String>,
}

pub async fn run(arguments: Arguments) -> Result<(), Failure> {
    let (remote, json) = (arguments.server.connect().await?, arguments.server.json);
    match arguments.action {
        Action::Stats => {
            let reply = remote.call(&v1::GetStatisticsRequest {}, async |client, it| client.get_statistics(it).await);
            print_reply(json, reply.await?, |reply| print_lines(lines(reply)))
        }
        Action::List { token } => {
            let mut request = v1::ListSuppliedRequest { token: token.unwrap_or_default(), after: String::new() };
            let mut all = v1::ListSuppliedResponse::default();
            loop {
                let page = remote.call(&request, async |client, it| client.list_supplied(it).await).await?.items;
                let Some(last) = page.last() else { break };
                request.after.clone_from(&last.id);
                all.items.extend(page);
            }
            let line = |v1::Supplied { id, token, subject, module, time }| {
                format!(
                    "{} {id} {token} {} {subject}",
                    if module.is_empty() { "answer" } else { "hint" },
                    timestamp(time)
                )
            };
            print_reply(json, all, |all| print_lines(all.items.into_iter().map(line)))
        }
        Action::Purge(Purge { context, world, idle, token, hint, answer }) => {
            let selection =
                context.map(Selection::Context).or(world.map(Selection::World)).or(idle.map(Selection::IdleSeconds));
            let selection = selection
                .or(token.map(Selection::Token))
                .or(hint.map(Selection::Hint))
                .or(answer.map(Selection::Answer));
            let reply = remote.call(&v1::PurgeRequest { selection }, async |client, it| client.purge(it).await).await?;
            print_reply(json, reply, |v1::PurgeResponse { instances, memos, worlds, hints }| {
                let hints = if hints > 0 { format!(", hints {hints}") } else { String::new() };
                print_lines([format!("purged: instances {instances}, memos {memos}, worlds {worlds}{hints}")])
            })
        }
    }
}

fn lines(it: v1::GetStatisticsResponse) -> impl Iterator<Item = String> {
    let figures = [
        ("stored bytes", it.stored_bytes),
        ("cap in bytes", it.cap_bytes),
        ("modules", it.modules),
        ("worlds", it.worlds),
        ("refs", it.refs),
        ("instances", it.instances),
        ("memos", it.memos),
        ("served from memory", it.served_from_memory),
        ("served from the database", it.served_from_database),
        ("compiled", it.compiled),
        ("inferred", it.inferred),
        ("carried over", it.carried_over),
        ("evicted", it.evicted),
        ("worlds collected", it.worlds_collected),
        ("damaged", it.damaged),
        ("audited", it.audited),
        ("audit differences", it.audit_differences),
    ];
    let contexts = it.contexts.into_iter().map(|it| format!("instances in context {}: {}", it.context, it.instances));
    figures.into_iter().map(|(name, figure)| format!("{name:<25}{figure:>14}")).chain(contexts).chain(it.audit_reports)
}
