//! Real SIL: swiftc emits it, the binary inlines it, and swiftc checks, builds and runs the result.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{LazyLock, Mutex},
    thread,
};

use inferry_proto::v1::{self, CacheOutcome};
use serde_json::json;

use crate::{
    command_line::folder_with,
    database::Database,
    server::{Server, in_repository, inferry, refusal, stdout_of, tool},
};

/// Where Swift is. Tests that run at once must not each install it.
static SWIFT: LazyLock<PathBuf> = LazyLock::new(|| tool("swift").into());

fn script(name: &str) -> Command {
    LazyLock::force(&SWIFT);
    let mut command = Command::new(in_repository("scripts/swift").join(name));
    command.env_remove("INFERRY_URL");
    command
}

fn programs(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(in_repository("sil/tests/swift").join(folder)).unwrap();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()).collect()
}

#[test]
fn programs_print_the_same_and_a_call_that_stays_has_a_remark() {
    let with_folder = |folder| programs(folder).into_iter().map(move |path| (path, folder));
    let pending = Mutex::new(["", "hard", "swiftc_faults"].into_iter().flat_map(with_folder).collect::<Vec<_>>());
    assert!(pending.lock().unwrap().len() >= 20);
    let next = || pending.lock().unwrap().pop();
    let check = || {
        while let Some((path, folder)) = next() {
            let is_bare = ["throws", "inout"].iter().any(|name| path.file_stem().unwrap() == *name);
            let mut command = script("roundtrip");
            command
                .args(is_bare.then_some("--no-locations"))
                .args((folder == "swiftc_faults").then_some("--against-sil"))
                .arg(&path)
                .args([env!("CARGO_BIN_EXE_inferry"), "compile"]);
            let output = command.output().unwrap();
            let text = String::from_utf8_lossy(&output.stdout);
            let is_explained =
                !folder.is_empty() && output.status.code() == Some(2) && text.contains("a transparent call stays in");
            assert!(output.status.success() || is_explained, "{text}{}", String::from_utf8_lossy(&output.stderr));
        }
    };
    thread::scope(|scope| (0..thread::available_parallelism().unwrap().get()).for_each(|_| _ = scope.spawn(check)));
}

#[test]
fn swiftc_accepts_what_becomes_of_sil_written_by_hand() {
    for path in ["sil/tests/sil/ownership.sil", "examples/autoclosure.sil"] {
        let file = tempfile::Builder::new().suffix(".sil").tempfile_in(SWIFT.join("tmp")).unwrap();
        fs::write(&file, stdout_of(inferry().arg("compile").arg(in_repository(path)))).unwrap();
        let inside = Path::new("/tmp").join(file.path().file_name().unwrap());
        stdout_of(script("swift-tool").args(["sil-opt", "-enable-sil-verify-all"]).arg(inside));
    }
}

#[test]
fn a_cycle_is_reported_at_the_lines_of_the_swift_source() {
    for (name, lines) in [("direct_cycle.swift", &["3", "5"][..]), ("mutual_cycle.swift", &["4", "3", "2", "5"])] {
        let sil = stdout_of(script("emit").arg(in_repository("sil/tests/swift/rejected").join(name)));
        let folder = folder_with(&[("in.sil", sil.as_bytes())]);
        let output = inferry().args(["compile", "in.sil"]).current_dir(&folder).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        let found: Vec<_> = message.lines().filter_map(|line| Some(line.split_once(&format!("{name}:"))?.1)).collect();
        assert_eq!((output.status.code(), &found[..]), (Some(1), lines), "{message}");
        assert_eq!(message.matches("while inlining here").count(), lines.len() - 1, "{message}");
    }
}

#[test]
fn an_edit_redoes_only_what_inlines_it_even_after_a_restart() {
    let source = fs::read_to_string(in_repository("sil/tests/swift/existentials.swift")).unwrap();
    let emit = |source: &str| {
        let folder = folder_with(&[("m.swift", source.as_bytes())]);
        stdout_of(script("emit").arg("--locations").arg(folder.path().join("m.swift")))
    };
    let (first, edited) = (emit(&source), emit(&format!("\n\n{}", source.replace("x.bump() + x", "x.bump() - x"))));
    let compile = |server: &Server, text: &str| {
        let request = json!({ "files": [{ "path": "m.sil", "text": text }] });
        server.call::<v1::CompileResponse>("/v1/compile", &request).sil.unwrap()
    };
    let from = |sil: &v1::SilModule, cache| {
        sil.functions.iter().filter(|it| it.cache() == cache).map(|it| it.name.clone()).collect::<Vec<_>>()
    };
    let folder = folder_with(&[("m.sil", edited.as_bytes())]);
    let alone = stdout_of(inferry().args(["compile", "m.sil"]).current_dir(&folder));
    for database in [Database::sqlite(), Database::postgres()] {
        let server = Server::start(&database);
        let cold = compile(&server, &first);
        assert!(cold.functions.len() > 5 && from(&cold, CacheOutcome::Compiled).len() == cold.functions.len());
        assert_eq!(from(&compile(&server, &first), CacheOutcome::Memory).len(), cold.functions.len());
        server.stop();

        let warm = compile(&Server::start(&database), &edited);
        assert_eq!(from(&warm, CacheOutcome::Compiled), ["$s1m3runyyF", "$s1m5twiceySiAA7Counted_pF"]);
        assert_eq!(from(&warm, CacheOutcome::Database).len(), cold.functions.len() - 2);
        assert_eq!(warm.text, alone);
    }
}

#[test]
fn a_request_that_is_not_one_sound_file_is_refused() {
    let database = Database::sqlite();
    let server = Server::start(&database);
    let sil = json!({ "path": "m.sil", "text": "sil_stage canonical\n" });
    for request in [json!({ "files": [sil, sil] }), json!({ "files": [sil], "signature": { "text": "f()" } })] {
        assert!(refusal(server.post_json("/v1/compile", &request), 400, "MALFORMED_REQUEST").contains("give it alone"));
    }
    let raw =
        refusal(server.post("/v1/compile", "text/plain", "// No name says so.\nsil_stage raw"), 400, "INVALID_MODULE");
    assert!(raw.contains("only canonical SIL") && raw.contains(":2:"), "{raw}");
}
