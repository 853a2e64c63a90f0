//! The docs' examples do what they show, and their links lead somewhere.

use std::{env, fs, path::Path, process::Command};

use crate::{
    database::Database,
    server::{Server, in_repository, stdout_of},
};

fn pages() -> Vec<(std::path::PathBuf, String)> {
    let paths = ["", "docs"].into_iter().flat_map(|folder| fs::read_dir(in_repository(folder)).unwrap());
    let paths = paths.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "md"));
    paths.map(|path| (fs::read_to_string(&path).unwrap(), path)).map(|(text, path)| (path, text)).collect()
}

/// `...` stands for any text.
fn fits(shown: &str, mut printed: &str) -> bool {
    let mut parts = shown.split("...").map(|part| part.trim_matches('\n'));
    let is_start = printed.starts_with(shown.split("...").next().unwrap());
    is_start
        && parts.all(|part| printed.split_once(part).map(|(_, rest)| printed = rest).is_some())
        && (shown.trim_end().ends_with("...") || printed.trim().is_empty())
}

#[test]
fn each_console_example_prints_what_it_shows() {
    let (database, scratch) = (Database::sqlite(), tempfile::TempDir::new().unwrap());
    let server = Server::start(&database);
    let binary = Path::new(env!("CARGO_BIN_EXE_inferry")).parent().unwrap().display();
    let mut count = 0;
    for (path, text) in pages() {
        let text = text.replace("/tmp/", &format!("{}/", scratch.path().display()));
        let text = text.replace("http://127.0.0.1:7433", &server.url);
        let blocks = text.split("```console").skip(1).map(|rest| rest.split_once("```").unwrap().0);
        for (line, shown) in
            blocks.flat_map(|block| block.split("\n$ ").skip(1)).map(|it| it.split_once('\n').unwrap_or((it, "")))
        {
            let mut shell = Command::new("bash");
            shell.args(["-o", "pipefail", "-c", line]).current_dir(in_repository("")).env("INFERRY_URL", &server.url);
            let printed = stdout_of(
                shell.env("PATH", format!("{binary}:{}", env::var("PATH").unwrap())).env("NO_PROXY", "127.0.0.1"),
            );
            assert!(fits(shown, &printed), "{}: {line} printed\n{printed}", path.display());
            count += 1;
        }
    }
    assert!(count > 12, "{count}");
}

#[test]
fn each_link_has_its_file_and_heading() {
    for (path, text) in pages() {
        for link in
            text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0).filter(|it| !it.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let is_heading =
                |line: &str| line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-") == anchor;
            let has_anchor = || fs::read_to_string(&target).unwrap().lines().any(is_heading);
            assert!(target.exists() && (anchor.is_empty() || has_anchor()), "{}: {link}", path.display());
        }
    }
}
