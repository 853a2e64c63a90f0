//! A new, empty database for each test, and a way to read it with SQL.

use std::{env, sync::LazyLock};

use sqlx::{AssertSqlSafe, Connection, PgConnection, Row, SqliteConnection};
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Makes a `postgres` and a `sqlite` test of each function that takes a [`Database`].
macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn postgres() {
                super::$test(&$crate::database::Database::postgres());
            }

            #[test]
            fn sqlite() {
                super::$test(&$crate::database::Database::sqlite());
            }
        }
    )*};
}
pub(crate) use on_both_databases;

pub struct Database {
    pub url: String,
    /// Holds a SQLite file, and gives a Postgres database a name of its own.
    folder: TempDir,
}

fn cluster() -> String {
    env::var("INFERRY_TEST_POSTGRES")
        .expect("INFERRY_TEST_POSTGRES is set, as by scripts/test or scripts/with-postgres")
}

/// Every column must be text.
pub fn query(url: &str, sql: &str) -> Vec<Vec<String>> {
    macro_rules! fetch {
        ($connection:ty) => {{
            let mut connection = <$connection>::connect(url).await.unwrap();
            let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut connection).await.unwrap();
            connection.close().await.unwrap();
            rows.iter().map(|row| (0..row.len()).map(|column| row.get(column)).collect()).collect()
        }};
    }
    RUNTIME.block_on(async { if url.starts_with("sqlite") { fetch!(SqliteConnection) } else { fetch!(PgConnection) } })
}

fn name_of(folder: &TempDir) -> String {
    folder.path().file_name().unwrap().to_str().unwrap().to_lowercase()
}

impl Database {
    pub fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        Self { url: format!("sqlite://{}/inferry.db", folder.path().display()), folder }
    }

    pub fn postgres() -> Self {
        let folder = TempDir::with_prefix("inferry_test_").unwrap();
        query(&cluster(), &format!("CREATE DATABASE {}", name_of(&folder)));
        let mut url = reqwest::Url::parse(&cluster()).unwrap();
        url.set_path(&name_of(&folder));
        Self { url: url.into(), folder }
    }

    pub async fn open(&self) -> inferry_store::SharedStore {
        inferry_store::Database::open(&self.url, inferry_store::DEFAULT_QUERY_TIME)
            .await
            .unwrap()
            .store(inferry_worker::DEFAULT_TENANT)
    }

    /// A SQLite database's file.
    pub fn path(&self) -> &str {
        self.url.strip_prefix("sqlite://").unwrap()
    }

    pub fn rows(&self, sql: &str) -> Vec<Vec<String>> {
        query(&self.url, sql)
    }

    /// Takes a Postgres database down, cutting its connections, or brings it back.
    pub fn allow_connections(&self, allow: bool) {
        let name = name_of(&self.folder);
        query(&cluster(), &format!("ALTER DATABASE {name} ALLOW_CONNECTIONS {allow}"));
        let cut = "CAST(pg_terminate_backend(pid, 10000) AS TEXT)";
        query(&cluster(), &format!("SELECT {cut} FROM pg_stat_activity WHERE datname = '{name}' AND NOT {allow}"));
    }

    pub fn count(&self, table: &str) -> usize {
        self.rows(&format!("SELECT tenant FROM {table}")).len()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if self.url.starts_with("postgres") {
            query(&cluster(), &format!("DROP DATABASE {} WITH (FORCE)", name_of(&self.folder)));
        }
    }
}
