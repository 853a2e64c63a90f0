//! Two front ends, three workers and Postgres under load, while each of them fails in turn.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use inferry_proto::v1;
use prost::Message;
use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::{
    cluster::Cluster,
    fleet::{front_of, worker},
    server::{Server, eventually, file, http_client, reply},
};

const REQUESTS: u32 = 10_000;
const CLIENTS: u32 = 8;

struct Farm {
    client: Client,
    fronts: [String; 2],
    answered: AtomicU32,
    retried: AtomicU32,
    /// Each ref that was acknowledged, with its world and the constant there.
    acknowledged: Mutex<Vec<(String, v1::World, u32)>>,
}

impl Farm {
    /// Asks again after a broken connection, or when the server says to. Any other refusal is a lost request.
    fn call<M: Message + Default>(&self, route: &str, request: &Value) -> M {
        for attempt in self.answered.load(Relaxed) as usize.. {
            let post = self.client.post(format!("{}{route}", self.fronts[attempt % 2])).body(request.to_string());
            let sent = post.header("accept", "application/x-protobuf").send();
            match sent.and_then(|response| Ok((response.status(), response.bytes()?))) {
                Ok((status, body)) if status == 200 => {
                    self.answered.fetch_add(1, Relaxed);
                    return M::decode(body).unwrap();
                }
                Ok((_, body)) => {
                    let error = v1::Error::decode(body).unwrap();
                    assert!(error.retry_after_milliseconds > 0, "{request}: {error:?}");
                }
                Err(_) => {}
            }
            assert!(self.retried.fetch_add(1, Relaxed) < 20_000, "the service does not recover");
            thread::sleep(Duration::from_millis(50));
        }
        unreachable!()
    }

    fn check(&self, world: &str, ty: &str, constant: u32) {
        let request = json!({ "world": world, "signature": { "text": format!("f({ty})") } });
        let text = self.call::<v1::CompileResponse>("/v1/compile", &request).instances.remove(0).text;
        assert!(text.contains(&format!("tuple(%arg1, {constant})")) && text.contains(ty), "{constant}: {text}");
    }

    fn work(&self, client: u32) {
        let mut random = fastrand::Rng::with_seed(client.into());
        for constant in (client..).step_by(CLIENTS as usize).take_while(|_| self.answered.load(Relaxed) < REQUESTS) {
            let module = json!({ "file": file(&format!("f(%x) = (%x, {constant})")) });
            let mut created: v1::CreateWorldResponse =
                self.call("/v1/worlds", &json!({ "parent": "prelude", "modules": [module] }));
            let (name, world) = (format!("job/{constant}"), created.worlds.remove(0));
            self.call::<v1::UpdateRefResponse>("/v1/refs/update", &json!({ "name": name, "world": world.id }));
            self.acknowledged.lock().unwrap().push((name, world, constant));
            for _ in 0..18 {
                let (name, world, constant) = random.choice(self.acknowledged.lock().unwrap().iter()).unwrap().clone();
                self.check(
                    if random.u8(..4) == 0 { &name } else { &world.id },
                    ["Int64", "Bool"][random.usize(..2)],
                    constant,
                );
            }
        }
    }
}

#[test]
fn no_request_is_lost_or_wrong() {
    let cluster = Cluster::start();
    let database = cluster.url.clone();

    let mut workers = Vec::from([(); 3].map(|()| worker(&database)));
    let urls: Vec<_> = workers.iter().map(|it| it.url.clone()).collect();
    let start_front =
        |address: &str| front_of(&database, address, &urls.iter().map(String::as_str).collect::<Vec<_>>());
    let mut fronts = Vec::from(["127.0.0.1:0"; 2].map(start_front));
    let client = http_client();
    let (answered, retried, acknowledged) = Default::default();
    let farm = &Farm { client, fronts: [0, 1].map(|at| fronts[at].url.clone()), answered, retried, acknowledged };

    thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS).map(|client| scope.spawn(move || farm.work(client))).collect();
        let after = |count| {
            while farm.answered.load(Relaxed) < count && !clients.iter().any(|client| client.is_finished()) {
                thread::sleep(Duration::from_millis(10));
            }
        };
        let mut replace_worker = |end: fn(Server), until| {
            let old = workers.remove(0);
            let address = old.address();
            end(old);
            after(until);
            workers.push(Server::process("worker", &address, &database, ""));
        };
        after(500);
        replace_worker(drop, 1200);
        after(2000);
        replace_worker(Server::stop, 2700);
        after(3200);
        workers[0].signal("STOP");
        after(4200);
        workers[0].signal("CONT");
        after(5000);
        let address = fronts.remove(0).address();
        after(5700);
        fronts.push(start_front(&address));
        after(6500);
        cluster.control(&["stop", "--mode=immediate"]);
        eventually(|| {
            fronts[0].metric("inferry_database_up") == 0
                && workers.iter().all(|it| it.metric("inferry_database_up") == 0)
        });
        assert_eq!(fronts[0].get("/readyz").send().unwrap().status(), 503);
        cluster.control(&["restart", "--log=log"]);
        after(8500);
        workers.remove(1);
    });
    assert!(farm.answered.load(Relaxed) >= REQUESTS && farm.retried.load(Relaxed) > 0);
    assert!(fronts[0].metric("inferry_worker_retries_total") > 0);

    // A process that has seen none of it finds it all.
    drop((fronts, workers));
    let server = Server::process("serve", "127.0.0.1:0", &database, "");
    let refs = reply::<v1::ListRefsResponse>(server.get("/v1/refs")).refs;
    for (name, world, constant) in farm.acknowledged.lock().unwrap().iter() {
        assert!(refs.iter().any(|it| it.name == *name && it.world.as_ref() == Some(world)), "{name}");
        assert!(server.compile(world, "f(Int8)").text.contains(&format!(", {constant})")));
    }
}
