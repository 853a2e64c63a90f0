//! TLS to a front end, and mutual TLS from there to a worker.

use std::{fs, process::Command};

use tempfile::TempDir;

use crate::{
    database::Database,
    server::{Server, eventually, in_repository, inferry, stdout_of, tool},
};

/// `authority.pem` has signed `own.pem`, and `other.pem` only itself.
pub fn certificates() -> TempDir {
    let folder = TempDir::new().unwrap();
    let leaf = "-CA authority.pem -CAkey authority.key -addext basicConstraints=CA:FALSE \
                -addext subjectAltName=DNS:localhost,IP:127.0.0.1";
    for (name, options) in [("authority", ""), ("other", ""), ("own", leaf)] {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key \
             -out {name}.pem {options}"
        );
        stdout_of(Command::new(tool("openssl")).args(arguments.split_whitespace()).current_dir(&folder));
    }
    folder
}

/// What curl prints for a small compile, when it runs in `folder` and trusts the authority there.
fn curl(folder: &TempDir, server: &Server, options: &str) -> String {
    let mut command = Command::new("curl");
    command.args(["--silent", "--noproxy", "*", "--cacert", "authority.pem", "-H", "Content-Type: text/plain"]);
    command.args(["--data", "f() = 12"]).args(options.split_whitespace()).arg(format!("{}/v1/compile", server.url));
    String::from_utf8(command.current_dir(folder).output().unwrap().stdout).unwrap()
}

fn start(database: &Database, folder: &TempDir, kind: &str, options: &str) -> Server {
    let all = format!("--database {} --tls-cert own.pem --tls-key own.key {options}", database.url);
    Server::spawn(kind, "127.0.0.1:0", |command| command.args(all.split_whitespace()).current_dir(folder))
}

pub fn renew(from: &TempDir, to: &TempDir, names: &[&str]) {
    names.iter().for_each(|name| _ = fs::copy(from.path().join(name), to.path().join(name)).unwrap());
}

#[test]
fn renewed_certificates_are_used_without_a_restart() {
    let (database, [old, new, front_files, worker_files]) = (Database::sqlite(), [(); 4].map(|()| certificates()));
    let all = ["own.pem", "own.key", "authority.pem"];
    [&front_files, &worker_files].iter().for_each(|files| renew(&old, files, &all));
    let worker = start(&database, &worker_files, "worker", "--client-ca authority.pem");
    let options =
        format!("--worker {} --worker-ca authority.pem --worker-cert own.pem --worker-key own.key", worker.url);
    let front = start(&database, &front_files, "serve", &options);
    let works = |files, server: &Server| curl(files, server, "--cert own.pem --key own.key").contains("return 12");
    eventually(|| works(&old, &front));

    // A certificate without its key is not taken.
    renew(&new, &worker_files, &all[..1]);
    std::thread::sleep(std::time::Duration::from_millis(1100));
    assert!(works(&old, &worker));
    renew(&new, &worker_files, &all);
    eventually(|| works(&new, &worker));
    assert!(!works(&old, &worker));

    // A new worker has no connection from before, and takes only the new certificate.
    renew(&new, &front_files, &all);
    let address = worker.address();
    drop(worker);
    let options = format!("--database {} --tls-cert own.pem --tls-key own.key --client-ca authority.pem", database.url);
    let _worker = Server::spawn("worker", &address, |command| command.args(options.split(' ')).current_dir(&new));
    eventually(|| works(&new, &front));
}

#[test]
fn only_a_certified_front_end_reaches_a_worker() {
    let (database, folder) = (Database::sqlite(), certificates());
    let probes = format!("127.0.0.1:{}", crate::server::free_port());
    let start = |kind, options: String| start(&database, &folder, kind, &options);
    let worker = start("worker", format!("--client-ca authority.pem --probes {probes}"));
    let probe = |path| worker.client.get(format!("http://{probes}{path}")).send().unwrap().status().as_u16();
    assert_eq!(["/readyz", "/metrics", "/v1/refs"].map(probe), [200, 200, 404]);
    let by_name = worker.url.replace("127.0.0.1", "localhost");
    let [front, impostor] = ["own", "other"].map(|name| {
        start(
            "serve",
            format!("--worker {by_name} --worker-ca authority.pem --worker-cert {name}.pem --worker-key {name}.key"),
        )
    });
    let curl = |server, options| curl(&folder, server, options);
    for protocol in ["--http1.1", "--http2"] {
        assert!(curl(&front, protocol).contains("return 12"), "{protocol}");
    }
    assert!(curl(&impostor, "").contains("no worker answers"));
    assert_eq!([curl(&worker, ""), curl(&worker, "--cert other.pem --key other.key")], ["", ""]);
    assert!(curl(&worker, "--cert own.pem --key own.key").contains("return 12"));

    let create = |authority: &str| {
        let mut command = inferry();
        command.args(["world", "create", "--server", &front.url]).arg(in_repository("examples/loop.ir"));
        command
            .env("SSL_CERT_FILE", folder.path().join(authority))
            .env_remove("SSL_CERT_DIR")
            .output()
            .unwrap()
            .status
            .code()
    };
    assert_eq!([create("authority.pem"), create("other.pem")], [Some(0), Some(3)]);
}
