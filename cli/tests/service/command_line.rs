//! What the commands print, and their exit codes.

use std::{fs, process::Output};

use tempfile::TempDir;

use crate::{
    database::Database,
    server::{Server, inferry, stdout_of},
};

pub fn folder_with(files: &[(&str, &[u8])]) -> TempDir {
    let folder = TempDir::new().unwrap();
    files.iter().for_each(|(name, content)| fs::write(folder.path().join(name), content).unwrap());
    folder
}

#[test]
fn a_failure_has_its_exit_code_and_says_where_it_is() {
    let folder = folder_with(&[
        ("good.ir", b"f(%x::Int64) = %x\n"),
        ("syntax.ir", b"# A comment.\nf(%x) = )\n"),
        ("entry.ir", b"\n\ncompile f(String)\n"),
        ("binary.ir", b"\n\xff"),
    ]);
    let database = Database::sqlite();
    let server = Server::start(&database);
    let taken = server.url.trim_start_matches("http://");
    let cases: [(&[&str], i32, &[&str]); 10] = [
        (&["compile", "syntax.ir"], 1, &["syntax.ir:2:9", "f(%x) = )"]),
        (&["compile", "good.ir", "entry.ir"], 1, &["no method", "entry.ir:3", "compile f(String)"]),
        (&["compile", "binary.ir"], 1, &["binary.ir:2", "UTF-8"]),
        (&["compile"], 2, &["<FILE>"]),
        (&["compile", "absent.ir"], 3, &["cannot read absent.ir"]),
        (&["compile", "--server", "nonsense", "good.ir"], 3, &["http://HOST:PORT"]),
        (&["serve", "--listen", "0.0.0.0:0", "--database", &database.url], 3, &["not a loopback address"]),
        (&["worker", "--listen", "0.0.0.0:0", "--database", &database.url], 3, &["inferry token create"]),
        (&["serve", "--listen", taken, "--database", &database.url], 3, &["cannot listen on", taken]),
        (&["serve", "--listen", "127.0.0.1:0", "--database", "mysql://"], 3, &["postgres://"]),
    ];
    for (arguments, code, parts) in cases {
        let [here, remote] = ["", &server.url]
            .map(|url| inferry().args(arguments).env("INFERRY_URL", url).current_dir(&folder).output().unwrap());
        assert_eq!(here, remote);
        let message = String::from_utf8(here.stderr).unwrap();
        assert_eq!((here.status.code(), here.stdout), (Some(code), Vec::new()), "{arguments:?}: {message}");
        assert!(message.starts_with("error: ") && parts.iter().all(|part| message.contains(part)), "{message}");
    }
}

#[test]
fn without_its_server_a_compile_runs_here_and_says_so() {
    let folder = folder_with(&[("good.ir", b"f() = 1\n")]);
    let [closing, closed] = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let addresses = [&closing, &closed].map(|listener| listener.local_addr().unwrap().to_string());
    std::thread::spawn(move || closing.incoming().take(20).for_each(drop));
    drop(closed);
    for address in addresses {
        let run = |arguments: &[&str]| {
            inferry()
                .args(arguments)
                .env("INFERRY_URL", format!("http://{address}"))
                .current_dir(&folder)
                .output()
                .unwrap()
        };
        let Output { status, stdout, stderr } = run(&["compile", "good.ir"]);
        let (code, warning) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
        assert!(status.success() && code.contains("return 1"), "{warning}");
        assert!(warning.contains(&address) && warning.contains("compiling in this process"), "{warning}");
        // A stored world is not to be had here.
        let refused = run(&["compile", "--world", "main", "good.ir"]);
        assert!(refused.status.code() == Some(3) && String::from_utf8(refused.stderr).unwrap().contains(&address));
    }
}

#[test]
fn timings_json_completions_and_examples() {
    let folder = folder_with(&[("a.ir", b"f(%x::Int64) = %x + 1\n")]);
    let output = inferry().args(["compile", "--timings", "a.ir"]).current_dir(&folder).output().unwrap();
    let table = String::from_utf8(output.stderr).unwrap();
    assert!(inferry_compiler::Pass::ALL.iter().all(|pass| table.contains(&format!("\n{} ", pass.name()))), "{table}");
    let json = stdout_of(inferry().args(["compile", "--json", "a.ir"]).current_dir(&folder));
    assert_eq!(inferry_service::listing(serde_json::from_str(&json).unwrap()).unwrap().as_bytes(), output.stdout);

    let script = stdout_of(inferry().args(["completions", "bash"]));
    let complete = "; COMP_WORDS=(inferry chec) COMP_CWORD=1; _inferry inferry chec inferry; echo ${COMPREPLY[@]}";
    assert_eq!(
        stdout_of(std::process::Command::new("bash").arg("-c").arg(script.trim_end().to_owned() + complete)),
        "check\n"
    );
    for command in "compile run query check explain world ref cache serve worker token completions".split(' ') {
        assert!(stdout_of(inferry().args([command, "--help"])).contains("\nExample"), "{command}");
    }
}

#[test]
fn files_build_on_each_other_whatever_their_line_endings() {
    let compile = |first: &str| {
        let folder = folder_with(&[("a.ir", first.as_bytes()), ("b.ir", b"g(%x) = f(%x)\n")]);
        stdout_of(inferry().args(["compile", "--signature", "g(Float64)", "a.ir", "b.ir"]).current_dir(&folder))
    };
    let text = compile("\nf(%x) = %x * %x\n");
    assert!(text.contains("function g(%arg1::Float64)::Float64") && text.contains("b.ir:1 > f > *"), "{text}");
    assert_eq!(compile("\u{feff}\r\nf(%x)\t= %x * %x\r\n"), text);
}

#[test]
fn the_default_database_is_in_the_data_folder() {
    let home = TempDir::new().unwrap();
    let server = Server::start_with(|command| command.env("HOME", home.path()).env_remove("XDG_DATA_HOME"));
    server.world("", &[""]);
    server.stop();
    let data = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" };
    assert!(home.path().join(data).join("inferry/inferry.db").is_file());
}
