//! `inferry world` and `inferry ref`: a server's worlds and their names.

use std::path::PathBuf;

use inferry_proto::v1;

use crate::{
    Failure,
    files::{self, print_lines},
    remote::Server,
};

/// Creates, lists and compares a server's worlds. A WORLD is an id, a ref or `prelude`.
#[derive(clap::Args)]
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
    let remote = arguments.server.connect().await?;
    match arguments.action {
        WorldAction::Create { parent, files } => {
            let request = v1::CreateWorldRequest { parent, modules: files::modules(&files)? };
            let mut response = remote.call(async |client| client.create_world(request).await).await?;
            print_lines(response.worlds.pop().map(|world| world.id))
        }
        WorldAction::History { world, limit } => {
            let request = v1::GetHistoryRequest { world, limit };
            let v1::GetHistoryResponse { worlds, refs } =
                remote.call(async |client| client.get_history(request).await).await?;
            print_lines(worlds.iter().map(|world| {
                let names = refs.iter().filter(|it| it.world.as_ref() == Some(world)).map(|it| it.name.as_str());
                format!("{} {} {}", world.age, world.id, names.collect::<Vec<_>>().join(" "))
            }))
        }
        WorldAction::Diff { world, base } => {
            let request = v1::DiffWorldsRequest { world, base: base.unwrap_or_default() };
            let response = remote.call(async |client| client.diff_worlds(request).await).await?;
            print_lines(response.differences.iter().map(|it| {
                let word = |name: &str| name.rsplit('_').next().unwrap_or(name).to_lowercase();
                let place = if it.file.is_empty() { String::new() } else { format!("# {}:{}", it.file, it.line) };
                format!(
                    "{} {} {}  {place}",
                    word(it.kind().as_str_name()),
                    word(it.definition().as_str_name()),
                    it.name
                )
            }))
        }
    }
}

/// Names a server's worlds. A named world is never collected.
#[derive(clap::Args)]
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
    let remote = arguments.server.connect().await?;
    let request = match arguments.action {
        RefAction::List { prefix } => {
            let request = v1::ListRefsRequest { prefix: prefix.unwrap_or_default() };
            let refs = remote.call(async |client| client.list_refs(request).await).await?.refs.into_iter();
            return print_lines(
                refs.filter_map(|it| it.world.map(|world| format!("{} {} {}", it.name, world.id, world.age))),
            );
        }
        RefAction::Set { name, world, expect } => {
            v1::UpdateRefRequest { name, expected: expect.unwrap_or_default(), world }
        }
        RefAction::Delete { name, expect } => {
            v1::UpdateRefRequest { expected: expect.unwrap_or_else(|| name.clone()), name, world: String::new() }
        }
    };
    remote.call(async |client| client.update_ref(request).await).await.map(drop)
}
