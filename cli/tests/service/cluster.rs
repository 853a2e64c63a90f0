//! A Postgres server for one test alone, which may stop it, freeze it or make it a standby.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use crate::server::{in_repository, signal, stdout_of, tool};

pub struct Cluster {
    /// The server lasts until this one's input is closed.
    keeper: Child,
    pub url: String,
    /// Holds its socket, its `pg_ctl` and its data.
    pub folder: PathBuf,
}

/// Where Postgres's programs are.
pub fn programs() -> PathBuf {
    fs::canonicalize(tool("initdb")).unwrap().parent().unwrap().to_owned()
}

impl Cluster {
    pub fn start() -> Self {
        let mut keeper = Command::new(in_repository("scripts/with-postgres"));
        keeper.args(["sh", "-c", r#"echo "$INFERRY_TEST_POSTGRES"; echo "$INFERRY_TEST_PG_CTL"; cat"#]);
        let mut keeper = keeper.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(keeper.stdout.take().unwrap()).lines().map(Result::unwrap);
        let (url, pg_ctl) = (lines.next().unwrap(), lines.next().unwrap());
        Self { keeper, url, folder: Path::new(&pg_ctl).parent().unwrap().to_owned() }
    }

    pub fn control(&self, arguments: &[&str]) {
        stdout_of(Command::new(self.folder.join("pg_ctl")).args(arguments));
    }

    /// As it stands in a URL.
    pub fn host(&self) -> &str {
        self.url.split(['@', '/']).nth(3).unwrap()
    }

    /// Replaces its data by a copy of the other's, and follows that from then on.
    pub fn follow(&self, primary: &Self) {
        self.control(&["stop", "--mode=immediate"]);
        let (data, options) = (self.folder.join("data"), fs::read(self.folder.join("data/postmaster.opts")).unwrap());
        fs::remove_dir_all(&data).unwrap();
        let mut backup = Command::new(programs().join("pg_basebackup"));
        backup.args(["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--dbname", &primary.url, "--pgdata"]);
        stdout_of(backup.arg(&data));
        fs::write(data.join("postmaster.opts"), options).unwrap();
        stdout_of(Command::new("chown").args(["-R", "--reference"]).args([&self.folder, &data]));
        self.control(&["restart", "--log=log"]);
    }

    /// Stops its processes, with their connections open, until the result is dropped.
    pub fn freeze(&self) -> Frozen {
        let file = fs::read_to_string(self.folder.join("data/postmaster.pid")).unwrap();
        let parent: u32 = file.lines().next().unwrap().parse().unwrap();
        signal(parent, "STOP");
        let parent_of = |id: &u32| {
            let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
            status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse::<u32>().ok())
        };
        let all = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let children: Vec<u32> = all.filter(|id| parent_of(id) == Some(parent)).collect();
        children.iter().for_each(|&child| signal(child, "STOP"));
        Frozen(children.into_iter().chain([parent]).collect())
    }
}

pub struct Frozen(Vec<u32>);

impl Drop for Frozen {
    fn drop(&mut self) {
        self.0.iter().for_each(|&process| signal(process, "CONT"));
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        drop(self.keeper.stdin.take());
        _ = self.keeper.wait();
    }
}
