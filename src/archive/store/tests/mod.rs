//! A made-up node with a real directory. The stored past is judged by what the node answered live.

mod bounds;
mod compatibility;
mod coverage;
mod damage;
mod full_node;
mod past;
mod size;
mod stories;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::{Keeper, Store};
use crate::model::{CgroupId, Field, Level};
use crate::recorder::testing::*;
use crate::source::Local;

const AMPLE: u64 = 256 * MIB;

struct Agent {
    node: Node,
    store: Arc<Store>,
    keeper: Keeper,
    app: CgroupId,
    is_storing: bool,
}

impl Agent {
    /// `hours` after the first run began.
    fn start(directory: &Path, max_bytes: u64, hours: i64) -> Self {
        Self::start_after(directory, max_bytes, hours * 3_600_000)
    }

    fn start_after(directory: &Path, max_bytes: u64, millis: i64) -> Self {
        let mut node = Node::starting_after(millis);
        let store = Arc::new(Store::new(directory.to_owned()));
        let keeper = Keeper::start(Arc::clone(&store), node.recorder.clone(), max_bytes);
        node.name(&[("app", APP, Some(128 * MIB))], None);
        Self {
            node,
            store,
            keeper,
            app: APP,
            is_storing: false,
        }
    }

    fn pass(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.node
                .raise(&[KUBEPODS, POD, self.app], &[(Field::UsageUsec, 50_000)]);
            self.node.pass(1000);
            self.is_storing = self.keeper.keep_up();
        }
    }

    fn use_memory(&mut self, mib: u64) {
        self.node
            .set(&[KUBEPODS, POD, self.app], Field::MemoryCurrent, mib * MIB);
        self.node.pass(100);
    }

    /// The container grows to its limit in a second, is killed, and comes back.
    fn kill(&mut self) {
        (1..=10).for_each(|tenth| self.use_memory(tenth * 127 / 10));
        let events = [(Field::EventsOom, 1), (Field::EventsOomKill, 1)];
        self.node.raise(&[KUBEPODS, POD, self.app], &events);
        self.node.pass(100);
        self.node.remove(self.app);
        self.node.pass(2000);
        self.app += 1;
        self.node.add(self.app, Level::Container, Some(POD));
        self.node.set(&[self.app], Field::MemoryMax, 128 * MIB);
        self.node.name(&[("app", self.app, Some(128 * MIB))], None);
        self.use_memory(10);
        self.pass(2);
    }

    fn time(&self) -> Timestamp {
        self.node.wall.time(self.node.now)
    }

    fn source(&self) -> Local {
        Local::at_rest(self.node.recorder.clone(), Some(Arc::clone(&self.store)))
    }

    fn answer(&self, route: &str) -> Result<Vec<u8>, String> {
        crate::http::api::answer(&self.source(), &format!("/api/v1/{route}"))
            .map_err(|it| it.to_string())
    }

    fn try_get(&self, route: &str) -> Result<Value, String> {
        Ok(serde_json::from_slice(&self.answer(route)?).unwrap())
    }

    #[track_caller]
    fn get(&self, route: &str) -> Value {
        self.try_get(route).unwrap()
    }

    /// Every stored incident, without the numbers that last only for one run.
    fn incidents(&self) -> Vec<Value> {
        let mut all = items(&self.get("incidents?since=2000-01-01T00:00:00Z")).to_vec();
        for incident in &mut all {
            incident.as_object_mut().unwrap().remove("cgroup_id");
        }
        all
    }

    /// The container's points, of all its runs.
    fn points(&self, query: &str) -> Vec<Value> {
        let series = self.get(&format!("samples?pod=web&container=app&{query}"));
        let mut points = Vec::from_iter(
            items(&series)
                .iter()
                .flat_map(|it| items(&it["points"]))
                .cloned(),
        );
        points.sort_by_key(|point| point["unix_ms"].as_i64());
        points
    }
}

#[track_caller]
fn items(array: &Value) -> &[Value] {
    array.as_array().unwrap()
}

fn files(directory: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(
        fs::read_dir(directory)
            .unwrap()
            .map(|it| it.unwrap().path()),
    );
    paths.sort();
    paths
}

fn highest(points: &[Value], field: &str) -> Option<u64> {
    points
        .iter()
        .filter_map(|point| point[field].as_u64())
        .max()
}
