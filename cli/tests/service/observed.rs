//! The Julia corpus goes through a front end and a worker, and is then looked at in other people's programs: an OTLP
//! receiver, Prometheus and Chromium.

use std::{
    collections::HashMap,
    fs,
    process::{Command, Stdio},
};

use inferry_compiler::Pass;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    database::Database,
    server::{Helper, Server, eventually, file, free_port, in_repository, refusal, stdout_of, tool},
};

const TRACEPARENT: &str = "00-11111111111111111111111111111111-2222222222222222-01";
const MARKUP: &str = "<img src=x onerror=alert(1)>";

const CORPUS: &str = r#"
using Inferry
count = 0
for folder in ("core", "base", "stdlib"), file in readdir("bench/corpus/$folder"; join = true)
    for call in invokelatest(invokelatest(getglobal, include(abspath(file)), :calls))
        Inferry.code_ircode_by_type(Tuple{map(Core.Typeof, call)...})
        global count += 1
    end
end
@eval NBody norm2(a::Vec3) = a.x * a.x
Inferry.code_ircode(NBody.simulate, (Int,))
print(count)
"#;

fn start(name: &str, arguments: &str, folder: &TempDir) -> Helper {
    let mut command = Command::new(tool(name));
    Helper(
        command
            .args(arguments.split(' '))
            .current_dir(folder)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    )
}

fn fetch(server: &Server, url: &str) -> Option<Value> {
    serde_json::from_str(&server.client.get(url).send().ok()?.text().ok()?).ok()
}

#[test]
fn traces_metrics_and_the_dashboard_show_the_corpus() {
    let (database, folder) = (Database::postgres(), TempDir::new().unwrap());
    let [agent, http, grpc, prometheus] = [(); 4].map(|()| free_port());
    let _receiver =
        start("ddapm-test-agent", &format!("--port={agent} --otlp-http-port={http} --otlp-grpc-port={grpc}"), &folder);
    eventually(|| [http, grpc].iter().all(|&port| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()));
    let process = |kind, workers: &[&str], protocol, port| {
        Server::spawn(kind, "127.0.0.1:0", |command| {
            command.args(["--database", &database.url]).args(workers).env("NO_PROXY", "127.0.0.1");
            command
                .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://127.0.0.1:{port}"))
                .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
        })
    };
    let worker = process("worker", &[], "grpc", grpc);
    let front = process("serve", &["--worker", &worker.url], "http/protobuf", http);
    let job =
        |name, server: &Server| json!({ "job_name": name, "static_configs": [{ "targets": [server.address()] }] });
    let config = json!({
        "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
        "rule_files": [in_repository("deploy/prometheus/alerts.yml")],
        "scrape_configs": [job("inferry-front", &front), job("inferry-worker", &worker)],
    });
    fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
    let options =
        format!("--config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address=127.0.0.1:{prometheus}");
    let _prometheus = start("prometheus", &options, &folder);

    let mut julia = Command::new(tool("julia"));
    julia.args(["--startup-file=no", "--project=clients/julia", "-e", CORPUS]).current_dir(in_repository(""));
    let calls: usize = stdout_of(julia.env("INFERRY_URL", &front.url).env("TRACEPARENT", TRACEPARENT)).parse().unwrap();
    let hostile = json!({ "files": [{ "path": MARKUP, "text": format!("var\"{MARKUP}\"(%x::Int64) = %x + 1") }] });
    assert!(front.post_json("/v1/compile", &hostile).send().unwrap().status().is_success());
    refusal(front.post_json("/v1/compile", &json!({ "files": [file("f(")] })), 400, "INVALID_MODULE");

    check_queries(&front, prometheus);
    let mut browser = Command::new(tool("node"));
    browser.args(["test/browser.js", MARKUP]).current_dir(tool("dashboard")).env("CHROMIUM", tool("chromium"));
    stdout_of(browser.arg(&front.url).arg(crate::access::token(&database.url, "default", "write")));

    let counted = |rpc| front.metric(&format!(r#"inferry_requests_total{{rpc="{rpc}",outcome="OK"}}"#)) as usize;
    // Julia sent all but the hostile request and the playground's.
    let (requests, reader) = (counted("Compile") - 2, Server::start(&database));
    [front, worker].into_iter().for_each(Server::stop);
    check_trace(&fetch(&reader, &format!("http://127.0.0.1:{http}/test/session/traces")).unwrap(), calls, requests);
}

/// Every query of the dashboards gives data, and every rule is healthy and names only metrics that exist.
fn check_queries(server: &Server, port: u16) {
    let api = |path: &str| fetch(server, &format!("http://127.0.0.1:{port}/api/v1/{path}")).unwrap_or_default();
    let has_data = |query: &str| {
        let url = reqwest::Url::parse_with_params("x:", [("query", query.replace("$__rate_interval", "5m"))]).unwrap();
        let reply = api(&format!("query?{}", url.query().unwrap()));
        assert_ne!(reply["status"], "error", "{query}: {reply}");
        reply["data"]["result"][0].is_object()
    };
    eventually(|| has_data(r#"rate(inferry_requests_total{outcome="INVALID_MODULE", job="inferry-front"}[5m])"#));
    let mut queries = Vec::new();
    for name in ["service", "compiler"] {
        let text = fs::read_to_string(in_repository(&format!("deploy/grafana/dashboards/{name}.json"))).unwrap();
        let dashboard: Value = serde_json::from_str(&text).unwrap();
        let targets =
            dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
        queries.extend(targets.map(|target| target["expr"].as_str().unwrap().to_owned()));
    }
    let rules = || api("rules")["data"]["groups"][0]["rules"].as_array().unwrap().clone();
    eventually(|| rules().iter().all(|rule| rule["health"] == "ok"));
    for rule in rules() {
        let words = rule["query"].as_str().unwrap().split(|it: char| !it.is_alphanumeric() && it != '_');
        queries.extend(words.filter(|word| word.starts_with("inferry_")).map(str::to_owned));
        assert_eq!(rule["state"], "inactive", "{rule}");
    }
    assert!(queries.len() > 25);
    queries.iter().for_each(|query| assert!(has_data(query), "{query}"));
}

fn check_trace(exports: &Value, calls: usize, requests: usize) {
    let list = |value: &Value, key: &str| value[key].as_array().cloned().unwrap_or_default();
    let resources = exports.as_array().unwrap().iter().flat_map(|export| list(export, "resource_spans"));
    let spans: Vec<_> = resources.flat_map(|it| list(&it, "scope_spans")).flat_map(|it| list(&it, "spans")).collect();
    let mut children = HashMap::<&str, Vec<&Value>>::new();
    // Ids are in base 64.
    let own: Vec<_> = spans.iter().filter(|span| span["trace_id"] == "EREREREREREREREREREREQ==").collect();
    own.iter().for_each(|span| children.entry(span["parent_span_id"].as_str().unwrap()).or_default().push(span));
    let below = |span: &Value| children.get(span["span_id"].as_str().unwrap()).cloned().unwrap_or_default();

    let mut reached = children["IiIiIiIiIiI="].clone();
    let (mut compiles, mut compiled) = (0, 0);
    for request in reached.iter().filter(|span| span["name"] == "Compile") {
        let [on_worker] = below(request)[..] else { panic!("{request}") };
        compiles += 1;
        for instance in below(on_worker).into_iter().filter(|span| span.to_string().contains("COMPILED")) {
            let mut passes = below(instance);
            passes.sort_by_key(|span| Pass::ALL.iter().position(|pass| span["name"] == pass.name()));
            assert_eq!(passes.iter().map(|span| &span["name"]).collect::<Vec<_>>(), Pass::ALL.map(Pass::name));
            let keys =
                ["method_instance", "world_age", "context", "cache", "instructions_before", "instructions_after"];
            assert!(
                passes.iter().all(|pass| keys.iter().all(|key| pass.to_string().contains(&format!("inferry.{key}"))))
            );
            assert!(passes[0].to_string().contains("inferry.iterations"));
            compiled += 1;
        }
    }
    let mut at = 0;
    while let Some(&span) = reached.get(at) {
        reached.extend(below(span));
        at += 1;
    }
    assert_eq!((reached.len(), compiles), (own.len(), requests));
    assert!(compiled > calls / 2, "{compiled} of {calls}");
}
