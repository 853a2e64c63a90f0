//! Reads the files that a command names, and prints its result.

use std::{
    fs,
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use inferry_proto::v1::{self, module_source::Source};

use crate::Failure;

pub fn read(path: &Path) -> Result<v1::SourceFile, Failure> {
    let name = path.display().to_string();
    let bytes = fs::read(path).map_err(Failure::of(format!("cannot read {name}")))?;
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        Failure::Rejected(format!("{name}:{}: the file is not UTF-8", valid.split(|&byte| byte == b'\n').count()))
    })?;
    Ok(v1::SourceFile { path: name, text })
}

pub fn modules(paths: &[PathBuf]) -> Result<Vec<v1::ModuleSource>, Failure> {
    let module = |path: &PathBuf| Ok(v1::ModuleSource { source: Some(Source::File(read(path)?)), hint: String::new() });
    paths.iter().map(module).collect()
}

/// A reader that has seen enough, such as `head`, is no failure.
pub fn print(text: &str) -> Result<(), Failure> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Failure::of("cannot print the result")(error)),
        _ => Ok(()),
    }
}

/// A line break in a name or a path would pass for another line.
pub fn print_lines(lines: impl IntoIterator<Item = String>) -> Result<(), Failure> {
    print(&lines.into_iter().map(|line| line.trim_end().replace(char::is_control, " ") + "\n").collect::<String>())
}

/// Milliseconds since 1970, as in RFC 3339, which ends with the year 9999.
pub fn timestamp(milliseconds: u64) -> String {
    let time = UNIX_EPOCH + Duration::from_millis(milliseconds.min(253_402_300_799_000));
    humantime::format_rfc3339_seconds(time).to_string()
}

/// The reply as the REST API gives it if `json`, or else as `text` prints it.
pub fn print_reply<M: serde::Serialize>(
    json: bool,
    reply: M,
    text: impl FnOnce(M) -> Result<(), Failure>,
) -> Result<(), Failure> {
    if json {
        print(&(serde_json::to_string_pretty(&reply).expect("a reply has a JSON form") + "\n"))
    } else {
        text(reply)
    }
}
