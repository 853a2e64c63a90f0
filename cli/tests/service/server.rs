//! Runs the real binary, and speaks to it as a client would.

use std::{
    env,
    io::{BufRead, BufReader},
    process::{Child, Command, Output, Stdio},
    time::Duration,
};

use inferry_proto::v1;
use prost::Message;
use reqwest::blocking::{Client, RequestBuilder};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::{Value, json};

use crate::database::Database;

/// The binary, with none of the settings of whoever runs the tests.
pub fn inferry() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_inferry"));
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("INFERRY_") || name.starts_with("OTEL_")) {
            command.env_remove(name);
        }
    }
    command
}

/// What a command printed. It must succeed.
pub fn stdout_of(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

pub fn in_repository(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// The path of a program that is installed if need be.
pub fn tool(name: &str) -> String {
    stdout_of(Command::new(in_repository("scripts/tool")).arg(name)).trim_end().to_owned()
}

/// Waits for something that must happen, but not by any time that a test could rely on.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let wait = || std::thread::sleep(Duration::from_millis(50));
    assert!((0..2400).any(|_| holds() || (wait(), false).1), "it never happened");
}

/// Compiling it would take for ever, since each level doubles the instances.
pub fn endless_program() -> String {
    let level = |at| format!("f{at}(%x) = f{0}((%x, 1)) + f{0}((%x, 1.5))\n", at + 1);
    (0..60).map(level).collect::<String>() + "f60(%x) = 1\ncompile f0(Int64)"
}

/// A process that is killed when this is dropped.
pub struct Helper(pub Child);

impl Drop for Helper {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// For a program that cannot be told to pick a port and name it.
pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn http_client() -> Client {
    // The server's exporter builds reqwest with rustls, which then wants a provider even for plain HTTP.
    #[expect(deprecated, reason = "it is the one that the server is built with")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(300)).build().unwrap()
}

pub fn signal(process: u32, name: &str) {
    stdout_of(Command::new("sh").args(["-c", r#"kill -"$1" "$0""#, &process.to_string(), name]));
}

pub fn file(text: &str) -> Value {
    json!({ "path": "test.ir", "text": text })
}

/// Dropping it kills the process with no warning.
pub struct Server {
    process: Child,
    pub client: Client,
    pub url: String,
}

impl Server {
    pub fn start(database: &Database) -> Self {
        Self::start_with(|command| command.args(["--database", &database.url]))
    }

    pub fn start_with(configure: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        Self::spawn("serve", "127.0.0.1:0", configure)
    }

    /// `options` are split at spaces.
    pub fn process(kind: &str, address: &str, database: &str, options: &str) -> Self {
        Self::spawn(kind, address, |command| command.args(["--database", database]).args(options.split_whitespace()))
    }

    pub fn spawn(kind: &str, address: &str, configure: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        Self::run(configure(inferry().args([kind, "--listen", address])))
    }

    /// `command` must become the server's process.
    pub fn run(command: &mut Command) -> Self {
        command.stdout(Stdio::piped());
        let client = http_client();
        let mut server = Self { process: command.spawn().unwrap(), client, url: String::new() };
        let mut line = String::new();
        BufReader::new(server.process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        server.url = line.trim_end().strip_prefix("listening on ").expect("the server starts").to_owned();
        server
    }

    pub fn signal(&self, name: &str) {
        signal(self.process.id(), name);
    }

    /// Sets one of its soft limits, or lifts it as far as the hard one.
    pub fn limit(&self, resource: Resource, soft: Option<u64>) {
        let maximum = getrlimit(resource).maximum;
        prlimit(Some(Pid::from_child(&self.process)), resource, Rlimit { current: soft.or(maximum), maximum }).unwrap();
    }

    pub fn is_ready(&self) -> bool {
        self.get("/readyz").send().unwrap().status() == 200
    }

    /// Sends SIGTERM, and waits for a clean exit.
    pub fn stop(mut self) {
        self.signal("TERM");
        assert!(self.process.wait().unwrap().success());
    }

    pub fn address(&self) -> String {
        self.url.split_once("://").unwrap().1.to_owned()
    }

    /// The most memory that it has had.
    pub fn peak_mib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        kib.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.client.get(format!("{}{path}", self.url))
    }

    pub fn post(&self, path: &str, content_type: &str, body: impl Into<Vec<u8>>) -> RequestBuilder {
        self.client.post(format!("{}{path}", self.url)).header("content-type", content_type).body(body.into())
    }

    pub fn post_json(&self, path: &str, request: &Value) -> RequestBuilder {
        self.post(path, "application/json", request.to_string())
    }

    pub fn call<M: Message + Default>(&self, path: &str, request: &Value) -> M {
        reply(self.post_json(path, request))
    }

    /// The last world of a chain of modules in the text form.
    pub fn world(&self, parent: &str, modules: &[&str]) -> v1::World {
        let modules: Vec<_> = modules.iter().map(|text| json!({ "file": file(text) })).collect();
        let request = json!({ "parent": parent, "modules": modules });
        self.call::<v1::CreateWorldResponse>("/v1/worlds", &request).worlds.pop().unwrap()
    }

    /// The one instance that a signature has.
    pub fn compile(&self, world: &v1::World, signature: &str) -> v1::Instance {
        let request = json!({ "world": world.id, "signature": { "text": signature } });
        let [instance] = self.call::<v1::CompileResponse>("/v1/compile", &request).instances.try_into().unwrap();
        instance
    }

    pub fn metric(&self, name: &str) -> u64 {
        let text = self.get("/metrics").send().unwrap().text().unwrap();
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("{name} is not in {text}")).parse().unwrap()
    }

    /// It first saves what it has found.
    pub fn statistics(&self) -> v1::GetStatisticsResponse {
        reply(self.get("/v1/statistics"))
    }

    /// Why the signature missed the cache.
    pub fn miss(&self, world: &v1::World, signature: &str) -> v1::ExplainResponse {
        self.call("/v1/explain", &json!({ "compile": { "world": world.id, "signature": { "text": signature } } }))
    }

    /// The command line, pointed at this server.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = inferry();
        command.env("INFERRY_URL", &self.url).args(arguments);
        command
    }

    pub fn inferred(&self) -> u64 {
        self.metric("inferry_instances_inferred_total")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn exchange(request: RequestBuilder) -> (u16, Vec<u8>) {
    let response = request.header("accept", "application/x-protobuf").send().unwrap();
    (response.status().as_u16(), response.bytes().unwrap().into())
}

/// The reply to a request that must succeed.
pub fn reply<M: Message + Default>(request: RequestBuilder) -> M {
    let (status, body) = exchange(request);
    assert_eq!(status, 200, "{}", String::from_utf8_lossy(&body));
    M::decode(&*body).unwrap()
}

/// The message of a request that must fail with this status and reason.
#[track_caller]
pub fn refusal(request: RequestBuilder, status: u16, reason: &str) -> String {
    let (actual, body) = exchange(request);
    assert_eq!(actual, status, "{}", String::from_utf8_lossy(&body));
    let error = v1::Error::decode(&*body).unwrap();
    assert_eq!(error.reason, reason, "{}", error.message);
    error.message
}
