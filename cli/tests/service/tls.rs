//! TLS to a front end, and mutual TLS from there to a worker.

use std::process::Command;

use tempfile::TempDir;

use crate::{
    database::Database,
    server::{Server, in_repository, inferry, stdout_of, tool},
};

/// `authority.pem` has signed `own.pem`, and `other.pem` only itself.
fn certificates() -> TempDir {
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

#[test]
fn only_a_certified_front_end_reaches_a_worker() {
    let (database, folder) = (Database::sqlite(), certificates());
    let probes = format!("127.0.0.1:{}", crate::server::free_port());
    let start = |kind, options: String| {
        let common = format!("--database {} --tls-cert own.pem --tls-key own.key {options}", database.url);
        Server::spawn(kind, "127.0.0.1:0", |command| command.args(common.split_whitespace()).current_dir(&folder))
    };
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
    let curl = |server: &Server, options: &str| {
        let mut command = Command::new("curl");
        command.args(["--silent", "--noproxy", "*", "--cacert", "authority.pem", "-H", "Content-Type: text/plain"]);
        command.args(["--data", "f() = 12"]).args(options.split_whitespace()).arg(format!("{}/v1/compile", server.url));
        String::from_utf8(command.current_dir(&folder).output().unwrap().stdout).unwrap()
    };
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
