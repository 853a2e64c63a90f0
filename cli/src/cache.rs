//! `inferry cache`: a server's statistics, and purging.

use inferry_proto::v1::{self, purge_request::Selection};

use crate::{
    Failure,
    files::{print_lines, print_reply},
    remote::Server,
};

/// Shows and purges a server's cache.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  inferry cache stats\n  inferry cache purge --idle 86400")]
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
    /// Removes things from the store, and empties the server's memory.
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
}

pub async fn run(arguments: Arguments) -> Result<(), Failure> {
    let (remote, json) = (arguments.server.connect().await?, arguments.server.json);
    match arguments.action {
        Action::Stats => {
            let reply = remote.call(&v1::GetStatisticsRequest {}, async |client, it| client.get_statistics(it).await);
            print_reply(json, reply.await?, |reply| print_lines(lines(reply)))
        }
        Action::Purge(Purge { context, world, idle }) => {
            let selection =
                context.map(Selection::Context).or(world.map(Selection::World)).or(idle.map(Selection::IdleSeconds));
            let reply = remote.call(&v1::PurgeRequest { selection }, async |client, it| client.purge(it).await).await?;
            print_reply(json, reply, |v1::PurgeResponse { instances, memos, worlds }| {
                print_lines([format!("purged: instances {instances}, memos {memos}, worlds {worlds}")])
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
