//! The files in deploy/, as Helm, a Kubernetes API server, Compose and Prometheus see them. No container runs.

use std::{
    fs,
    process::{Command, Stdio},
};

use serde_json::json;
use tempfile::TempDir;

use crate::server::{Helper, eventually, free_port, in_repository, inferry, stdout_of, tool};

/// The arguments are split at spaces.
fn command(folder: &TempDir, name: &str, arguments: &str) -> Command {
    let mut command = Command::new(tool(name));
    command
        .args(arguments.split_whitespace())
        .current_dir(folder)
        .env("HOME", folder.path())
        .env("NO_PROXY", "127.0.0.1");
    command.env("KUBECONFIG", folder.path().join("kubeconfig"));
    command
}

#[test]
fn an_api_server_accepts_the_chart() {
    let (folder, [client, peer, port]) = (TempDir::new().unwrap(), [(); 3].map(|()| free_port()));
    let run = |name, arguments: &str| stdout_of(&mut command(&folder, name, arguments));
    let start = |name, arguments: String| {
        Helper(command(&folder, name, &arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    };
    run("openssl", "genrsa -out accounts.key 2048");
    fs::write(folder.path().join("tokens.csv"), "test,admin,1,system:masters\n").unwrap();
    let (etcd, peer) = (format!("http://127.0.0.1:{client}"), format!("http://127.0.0.1:{peer}"));
    let _etcd = start(
        "etcd",
        format!(
            "--listen-client-urls {etcd} --advertise-client-urls {etcd} --listen-peer-urls {peer} --unsafe-no-fsync"
        ),
    );
    let _server = start(
        "kube-apiserver",
        format!(
            "--etcd-servers {etcd} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
             --secure-port {port} --cert-dir . --token-auth-file tokens.csv --service-cluster-ip-range 10.0.0.0/24 \
             --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
             --service-account-issuer inferry"
        ),
    );
    run("kubectl", &format!("config set-cluster test --server https://127.0.0.1:{port} --insecure-skip-tls-verify"));
    run("kubectl", "config set-credentials test --token test");
    run("kubectl", "config set-context test --cluster test --user test");
    run("kubectl", "config use-context test");
    eventually(|| command(&folder, "kubectl", "get namespace default").output().unwrap().status.success());
    run("kubectl", "label namespace default pod-security.kubernetes.io/warn=restricted");

    let chart = in_repository("deploy/chart");
    let helm = |arguments: &str| stdout_of(command(&folder, "helm", arguments).arg(&chart));
    let own_secrets = "--set existingSecret=s,tls.frontSecret=f,tls.fleetSecret=w,env.OTEL_TRACES_SAMPLER_ARG=1";
    for values in ["--set database=postgres://db", own_secrets] {
        helm(&format!("lint --strict {values}"));
        fs::write(folder.path().join("rendered.yaml"), helm(&format!("template {values} farm"))).unwrap();
        run("kubectl", "apply --dry-run=server --validate=strict --warnings-as-errors -f rendered.yaml");
    }
    let secrets = || {
        helm("upgrade --install --set database=postgres://db farm");
        run("kubectl", "get secret farm-inferry farm-inferry-fleet -o jsonpath={.items[*].data}")
    };
    assert_eq!(secrets(), secrets());

    // The binary takes each container's arguments.
    let lists = run("kubectl", "get deployments -o jsonpath={..args}");
    let lists = serde_json::Deserializer::from_str(&lists).into_iter::<Vec<String>>();
    let lists: Vec<_> = lists.map(Result::unwrap).collect();
    assert_eq!(lists.len(), 4);
    lists.iter().for_each(|arguments| _ = stdout_of(inferry().args(arguments).arg("--help")));
}

#[test]
fn the_compose_file_is_valid_and_has_no_default_secret() {
    let mut compose = Command::new(tool("docker-compose"));
    compose.args(["config", "--format", "json"]).current_dir(in_repository("deploy")).env_remove("INFERRY_TOKEN");
    assert!(!compose.output().unwrap().status.success());
    compose.envs(["POSTGRES_PASSWORD", "INFERRY_TOKEN", "GRAFANA_PASSWORD"].map(|name| (name, "secret")));
    let project: serde_json::Value = serde_json::from_str(&stdout_of(&mut compose)).unwrap();
    for name in ["first-token", "worker", "front"] {
        let arguments = project["services"][name]["command"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
        stdout_of(inferry().args(arguments).arg("--help"));
    }
}

#[test]
fn the_alerts_fire_when_the_database_fails_requests() {
    let folder = TempDir::new().unwrap();
    let firing = |name: &str| {
        let expr = format!(r#"count(ALERTS{{alertname="{name}", alertstate="firing"}})"#);
        json!({ "expr": expr, "eval_time": "20m", "exp_samples": [{ "labels": "{}", "value": 1 }] })
    };
    let cases = [
        ("inferry_database_up", "0+0x30", "InferryDatabaseDown"),
        (r#"inferry_requests_total{rpc="CreateWorld", outcome="DATABASE"}"#, "0+1x30", "InferryDatabaseFailing"),
        ("inferry_cache_errors_total", "0+1x30", "InferryCacheFailing"),
    ];
    let tests = cases.map(|(series, values, alert)| {
        json!({ "interval": "1m", "input_series": [{ "series": series, "values": values }], "promql_expr_test": [firing(alert)] })
    });
    let file = json!({ "rule_files": [in_repository("deploy/prometheus/alerts.yml")], "tests": tests });
    fs::write(folder.path().join("tests.yml"), file.to_string()).unwrap();
    stdout_of(&mut command(&folder, "promtool", "test rules tests.yml"));
}
