//! `inferry world` and `inferry ref`: a server's worlds and their names.

use std::path::PathBuf;

use inferry_proto::v1;

use crate::{
    Failure,
    files::{self, print_lines, print_reply},
    remote::Server,
};

/// Creates, lists and compares a server's worlds. A WORLD is an id, a ref or `prelude`.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  inferry world create --parent main edit.ir\n  inferry world diff feature --base main"
)]
pub struct WorldArguments {
    #[command(flatten)]
    server: Server,
    #[command(subcommand)]
    action: WorldAction,
}

#[derive(clap::Subcommand)]
enum WorldAction {
    /// Extends a world by modules, and prints the id of the last world.
    Create {
        #[arg(long, value_name = "WORLD", default_value = "prelude")]
        parent: String,
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
    },
    /// Prints the age, id and refs of a world and its ancestors, newest first.
    History {
        world: String,
        #[arg(long, value_name = "COUNT", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// Prints the definitions in which a world differs from another.
    Diff {
        world: String,
        /// What to compare it with [default: its parent]
        #[arg(long, value_name = "WORLD")]
        base: Option<String>,
    },
}

pub async fn run_world(arguments: WorldArguments) -> Result<(), Failure> {
    let (remote, json) = (arguments.server.connect().await?, arguments.server.json);
    match arguments.action {
        WorldAction::Create { parent, files } => {
            let request = v1::CreateWorldRequest { parent, modules: files::modules(&files)? };
            let reply = remote.call(&request, async |client, it| client.create_world(it).await).await?;
            print_reply(json, reply, |mut reply| print_lines(reply.worlds.pop().map(|world| world.id)))
        }
        WorldAction::History { world, limit } => {
            let request = v1::GetHistoryRequest { world, limit };
            let reply = remote.call(&request, async |client, it| client.get_history(it).await).await?;
            print_reply(json, reply, |v1::GetHistoryResponse { worlds, refs }| {
                print_lines(worlds.iter().map(|world| {
                    let names = refs.iter().filter(|it| it.world.as_ref() == Some(world)).map(|it| it.name.as_str());
                    format!("{} {} {}", world.age, world.id, names.collect::<Vec<_>>().join(" "))
                }))
            })
        }
        WorldAction::Diff { world, base } => {
            let request = v1::DiffWorldsRequest { world, base: base.unwrap_or_default() };
            let reply = remote.call(&request, async |client, it| client.diff_worlds(it).await).await?;
            print_reply(json, reply, |reply| {
                print_lines(reply.differences.iter().map(|it| {
                    let word = |name: &str| name.rsplit('_').next().unwrap_or(name).to_lowercase();
                    let place = if it.file.is_empty() { String::new() } else { format!("# {}:{}", it.file, it.line) };
                    format!(
                        "{} {} {}  {place}",
                        word(it.kind().as_str_name()),
                        word(it.definition().as_str_name()),
                        it.name
                    )
                }))
            })
        }
    }
}

/// Names a server's worlds. A named world is never collected.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  inferry ref set main \"$(inferry world create program.ir)\"")]
pub struct RefArguments {
    #[command(flatten)]
    server: Server,
    #[command(subcommand)]
    action: RefAction,
}

#[derive(clap::Subcommand)]
enum RefAction {
    /// Prints each ref with the id and age of its world.
    List {
        /// Only the refs whose names start with this.
        prefix: Option<String>,
    },
    /// Creates a ref, or moves it if it still names the expected world.
    Set {
        name: String,
        #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
        world: String,
        /// The world that it must name now. Its own name stands for whichever that is [default: it must not exist]
        #[arg(long, value_name = "WORLD")]
        expect: Option<String>,
    },
    /// Deletes a ref.
    Delete {
        name: String,
        /// The world that it must name now [default: any]
        #[arg(long, value_name = "WORLD")]
        expect: Option<String>,
    },
}

pub async fn run_ref(arguments: RefArguments) -> Result<(), Failure> {
    let (remote, json) = (arguments.server.connect().await?, arguments.server.json);
    let request = match arguments.action {
        RefAction::List { prefix } => {
            let request = v1::ListRefsRequest { prefix: prefix.unwrap_or_default() };
            let reply = remote.call(&request, async |client, it| client.list_refs(it).await).await?;
            let line = |it: v1::Ref| it.world.map(|world| format!("{} {} {}", it.name, world.id, world.age));
            return print_reply(json, reply, |reply| print_lines(reply.refs.into_iter().filter_map(line)));
        }
        RefAction::Set { name, world, expect } => {
            v1::UpdateRefRequest { name, expected: expect.unwrap_or_default(), world }
        }
        RefAction::Delete { name, expect } => {
            v1::UpdateRefRequest { expected: expect.unwrap_or_else(|| name.clone()), name, world: String::new() }
        }
    };
    print_reply(json, remote.call(&request, async |client, it| client.update_ref(it).await).await?, |_| Ok(()))
}
