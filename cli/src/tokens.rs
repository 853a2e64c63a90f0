//! `inferry token`: works on the database itself, so the first token needs no other.

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use inferry_service::{Scope, new_secret, token_id, token_row};

use crate::{
    Failure,
    files::{print_lines, timestamp},
    serve::DatabaseArgument,
};

const EXAMPLES: &str = "\
Examples:
  export INFERRY_TOKEN=$(inferry token create --tenant ci --scope write)
  inferry token create --tenant ci --scope guest --expires-in 30d --label 'pull requests'
  inferry token revoke 3f2a9c0d41be

Once a database has had a token, its servers refuse callers without one.";

/// Creates, lists and revokes bearer tokens.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    database: DatabaseArgument,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Prints a new token. Only its digest is stored, so it cannot be shown again.
    Create(Grant),
    /// Stores the token in INFERRY_TOKEN, unless it is there already. For a secret that a deployment has made.
    Import(Grant),
    /// Prints each token's id, tenant, scope, state and label. The state is active, until:TIME, expired or revoked.
    List,
    /// Servers refuse the token within two seconds.
    Revoke { id: String },
}

#[derive(clap::Args)]
struct Grant {
    /// What was stored without tokens belongs to `default`.
    #[arg(long, default_value = inferry_worker::DEFAULT_TENANT)]
    tenant: String,
    /// `read` compiles in worlds that exist, and `guest` also makes worlds. `write` also shares its hints and answers
    /// and moves refs, and `admin` also purges.
    #[arg(long, value_parser = PossibleValuesParser::new(Scope::NAMES).try_map(|name| Scope::named(&name).ok_or("")))]
    scope: Scope,
    /// A note on who has it.
    #[arg(long, default_value = "")]
    label: String,
    /// How long it is valid, such as 90m, 12h or 30d [default: until it is revoked]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    expires_in: Option<Duration>,
}

pub async fn run(Arguments { database, action }: Arguments) -> Result<(), Failure> {
    let database = database.open().await?;
    let failed = || Failure::of::<inferry_store::Error>("the database failed");
    let add = async |secret: &str, Grant { tenant, scope, label, expires_in }| {
        let token = token_row(secret, &tenant, scope, &label, expires_in)
            .map_err(|error| Failure::Rejected(error.to_string()))?;
        database.add_token(&token).await.map_err(failed())?;
        eprintln!("token {} has the scope {} in the tenant {tenant}", token_id(&token), token.scope);
        Ok::<_, Failure>(())
    };
    match action {
        Action::Create(grant) => {
            let secret = new_secret();
            add(&secret, grant).await?;
            print_lines([secret])
        }
        Action::Import(grant) => add(std::env::var("INFERRY_TOKEN").unwrap_or_default().trim(), grant).await,
        Action::List => print_lines(database.tokens().await.map_err(failed())?.iter().map(|it| {
            let state = match it.expires_at {
                _ if it.revoked => "revoked".to_owned(),
                Some(time) if time <= inferry_store::now() => "expired".to_owned(),
                Some(time) => format!("until:{}", timestamp(time as u64)),
                None => "active".to_owned(),
            };
            format!("{} {} {} {state} {}", token_id(it), it.tenant, it.scope, it.label)
        })),
        Action::Revoke { id } => {
            let token = database.tokens().await.map_err(failed())?.into_iter().find(|token| token_id(token) == id);
            // The message leaves the id out, in case the secret was given in its place.
            let unknown = || Failure::Rejected("no token has this id; `inferry token list` prints them".to_owned());
            database.revoke_token(token.ok_or_else(unknown)?.digest).await.map_err(failed())
        }
    }
}
