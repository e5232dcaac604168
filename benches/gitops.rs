//! Gives every container of some charts and kustomize trees a history that calls for a change, lets
//! `recommend --write` edit the files, and judges the result by rendering it without cgsight's help.

#[allow(dead_code)]
#[path = "../tests/real/host/recommend/blocks.rs"]
mod blocks;

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use anyhow::{Context, Result, ensure};
use blocks::{DAY, END, END_TEXT, HOUR, Samples};
use serde_json::{Value, json};

const USAGE: &str = "\
usage: cargo bench --bench gitops -- DIRECTORY

Each folder in DIRECTORY is a Helm chart with its dependencies, or a tree of kustomizations. The
charts are installed by turns with a values file, a HelmRelease and an Application.
It needs helm, kubectl, git, prometheus and promtool. CGSIGHT_BINARY names a binary to use in place of a fresh build.";

const NAMESPACE: &str = "shop";
const RELEASE: &str = "main";
const LISTS: [&str; 2] = ["containers", "initContainers"];

/// A way to install a chart: the file's text, and where in it the values are.
const INSTALLS: [(&str, &str, &str); 3] = [
    ("values file", "# Nothing is overridden yet.\n", ""),
    (
        "HelmRelease",
        "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: main, namespace: shop}\n\
         spec:\n  chart:\n    spec: {chart: chart, sourceRef: {kind: GitRepository, name: self}}\n",
        "/spec/values",
    ),
    (
        "Application",
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: main}\nspec:\n  \
         destination: {namespace: shop}\n  source:\n    path: chart\n    helm:\n      valuesObject: {global: {}}\n",
        "/spec/source/helm/valuesObject",
    ),
];

#[derive(Default)]
struct Tally {
    right: usize,
    refused: usize,
    wrong: usize,
}

/// A Git repository with one chart, or with the overlays of one tree.
struct Case {
    root: tempfile::TempDir,
    values_at: Option<&'static str>,
    overlays: Vec<PathBuf>,
}

fn main() -> Result<()> {
    let directory = std::env::args()
        .skip(1)
        .find(|it| it != "--bench")
        .context(USAGE)?;
    let mut total = Tally::default();
    println!("| Folder | Form | Right | Refused | Wrong |\n|---|---|---|---|---|");
    let folders = children(Path::new(&directory))?;
    for (index, folder) in folders.iter().enumerate() {
        let (form, case) = Case::of(folder, index)?;
        let Tally {
            right,
            refused,
            wrong,
        } = case.run().with_context(|| folder.display().to_string())?;
        println!(
            "| {} | {form} | {right} | {refused} | {wrong} |",
            folder.file_name().unwrap_or_default().display()
        );
        total = Tally {
            right: total.right + right,
            refused: total.refused + refused,
            wrong: total.wrong + wrong,
        };
    }
    let Tally {
        right,
        refused,
        wrong,
    } = total;
    let share = |part| {
        format!(
            "{part} ({:.0}%)",
            100.0 * part as f64 / (right + refused + wrong) as f64
        )
    };
    println!(
        "| All {} | | {} | {} | {wrong} |",
        folders.len(),
        share(right),
        share(refused)
    );
    ensure!(wrong == 0, "some edits were wrong");
    Ok(())
}

impl Case {
    fn of(folder: &Path, index: usize) -> Result<(&'static str, Self)> {
        let root = tempfile::tempdir()?;
        let is_chart = folder.join("Chart.yaml").exists();
        let copy = root.path().join(if is_chart { "chart" } else { "tree" });
        run(Command::new("cp").arg("-r").arg(folder).arg(&copy))?;
        let (form, text, values_at) = INSTALLS[index % INSTALLS.len()];
        if is_chart {
            fs::write(root.path().join("main-values.yaml"), text)?;
        }
        let overlays = if is_chart {
            vec![root.path().into()]
        } else {
            overlays(&copy)?
        };
        let case = Self {
            root,
            values_at: is_chart.then_some(values_at),
            overlays,
        };
        case.git(&["init", "-q"])?;
        case.git(&["add", "-A"])?;
        Ok((if is_chart { form } else { "kustomize" }, case))
    }

    fn git(&self, arguments: &[&str]) -> Result<String> {
        run(Command::new("git")
            .arg("-C")
            .arg(self.root.path())
            .args(arguments))
    }

    /// The objects of each overlay, or of the release.
    fn render(&self) -> Result<Vec<Vec<Value>>> {
        let Some(pointer) = self.values_at else {
            let build = |it| documents(&run(Command::new("kubectl").arg("kustomize").arg(it))?);
            return self.overlays.iter().map(build).collect();
        };
        let file = documents(&fs::read_to_string(
            self.root.path().join("main-values.yaml"),
        )?)?;
        let values = tempfile::NamedTempFile::new()?;
        fs::write(
            &values,
            file.first()
                .and_then(|it| it.pointer(pointer))
                .unwrap_or(&json!({}))
                .to_string(),
        )?;
        let mut helm = Command::new("helm");
        helm.args(["template", "--skip-tests", "-n", NAMESPACE, RELEASE])
            .arg(self.root.path().join("chart"));
        Ok(vec![documents(&run(helm.arg("-f").arg(values.path()))?)?])
    }

    fn run(&self) -> Result<Tally> {
        let (mut tally, mut before) = (Tally::default(), self.render()?);
        let random = differences(&json!(before), &json!(self.render()?), "");
        for (overlay, folder) in self.overlays.iter().enumerate() {
            let (server, patches) = (
                Prometheus::with_history_of(&before[overlay])?,
                tempfile::tempdir()?,
            );
            let patch_dir = format!("--patch-dir={}", patches.path().display());
            let written = server.recommend(folder, &["--write=.", "-ojson", &patch_dir])?;
            let said = String::from_utf8_lossy(&written.stderr);
            let rows: Vec<Value> =
                serde_json::from_slice(&written.stdout).context(said.to_string())?;
            let (after, diff) = (self.render()?, self.git(&["diff"])?);
            server.recommend(folder, &["--write=."])?;

            let (mut wanted, mut edited) = (json!(before), 0);
            let mut excused = random.clone();
            for (index, pointer) in containers(&before[overlay]) {
                let workload = &before[overlay][index];
                let container = wanted[overlay][index]
                    .pointer_mut(&pointer)
                    .context("no container")?;
                let is_its = |row: &&Value| {
                    (&row["workload_type"], &row["workload"])
                        == (&workload["kind"], &workload["metadata"]["name"])
                        && row["namespace"] == namespace(workload)
                        && row["container"] == container["name"]
                };
                if !rows.iter().find(is_its).with_context(|| format!("no row for {}: {said}", container["name"]))?["left_out"].is_null() {
                    tally.refused += 1;
                    continue;
                }
                follow_patch(container, workload, patches.path())?;
                // A digest of the values changes with them, and replaces only the target's pods.
                excused.push(format!(
                    "/{overlay}/{index}/spec/template/metadata/annotations/checksum"
                ));
                edited += 1;
            }
            let mut faults = differences(&normal(&wanted), &normal(&json!(after)), "");
            faults.retain(|fault| !excused.iter().any(|it| fault.starts_with(it)));
            said.lines()
                .filter(|it| it.contains("not edited"))
                .for_each(|it| eprintln!("{it}"));
            if faults.is_empty() && self.git(&["diff"])? == diff {
                tally.right += edited;
            } else {
                tally.wrong += edited.max(1);
                eprintln!("WRONG: {faults:?}\n{diff}");
            }
            before = after;
        }
        Ok(tally)
    }
}

/// Gives the container what `--patch-dir` has for it.
fn follow_patch(container: &mut Value, workload: &Value, patches: &Path) -> Result<()> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_lowercase();
    let name = format!(
        "{}.{}.{}.yaml",
        namespace(workload),
        text(&workload["kind"]),
        text(&workload["metadata"]["name"])
    );
    let patch = documents(&fs::read_to_string(patches.join(name))?)?
        .pop()
        .unwrap_or_default();
    let mut entries = LISTS
        .iter()
        .filter_map(|it| patch["spec"]["template"]["spec"][it].as_array())
        .flatten();
    let entry = entries
        .find(|it| it["name"] == container["name"])
        .context("no patch")?;
    for (side, amounts) in entry["resources"].as_object().into_iter().flatten() {
        for (resource, amount) in amounts.as_object().into_iter().flatten() {
            container["resources"][side][resource] = amount.clone();
            if let (true, Some(all)) = (
                amount.is_null(),
                container["resources"][side].as_object_mut(),
            ) {
                all.remove(resource);
            }
        }
    }
    for variable in entry["env"].as_array().into_iter().flatten() {
        let mut all = container["env"].as_array().cloned().unwrap_or_default();
        all.retain(|it| it["name"] != variable["name"]);
        container["env"] = all.into_iter().chain([variable.clone()]).collect();
    }
    Ok(())
}

/// With amounts as numbers, variables in the order of their names, and no empty `limits`.
fn normal(value: &Value) -> Value {
    let entry = |(key, value): (&String, &Value)| {
        let mut value = normal(value);
        if let Some(variables) = value.as_array_mut().filter(|_| key == "env") {
            variables.sort_by_key(|it| it["name"].to_string());
        }
        let number = amount(&value).filter(|_| key == "cpu" || key == "memory");
        let is_empty = key == "limits" && (value.is_null() || value == json!({}));
        (!is_empty).then(|| (key.clone(), number.map_or(value, Into::into)))
    };
    match value {
        Value::Object(map) => Value::Object(map.iter().filter_map(entry).collect()),
        Value::Array(items) => items.iter().map(normal).collect(),
        _ => value.clone(),
    }
}

fn amount(value: &Value) -> Option<f64> {
    let units = [
        ("m", 1e-3),
        ("Ki", 1024.0),
        ("Mi", 1_048_576.0),
        ("Gi", 1_073_741_824.0),
        ("M", 1e6),
        ("G", 1e9),
        ("", 1.0),
    ];
    let parse =
        |(unit, size)| Some(value.as_str()?.strip_suffix(unit)?.parse::<f64>().ok()? * size);
    value.as_f64().or_else(|| units.into_iter().find_map(parse))
}

fn namespace(workload: &Value) -> &str {
    workload["metadata"]["namespace"]
        .as_str()
        .unwrap_or(NAMESPACE)
}

struct Prometheus {
    url: String,
    process: Child,
    _data: tempfile::TempDir,
}

impl Prometheus {
    /// Each container uses more CPU than it requests, and all the memory that it may.
    fn with_history_of(objects: &[Value]) -> Result<Self> {
        let (mut samples, mut pods) = (Samples::new(), BTreeSet::new());
        for (index, pointer) in containers(objects) {
            let workload = &objects[index];
            let container = workload.pointer(&pointer).context("no container")?;
            let stated =
                |side: &str, resource: &str| amount(&container["resources"][side][resource]);
            let request = |resource| stated("requests", resource).or(stated("limits", resource));
            let bytes =
                stated("limits", "memory").unwrap_or(request("memory").unwrap_or(0.0) * 2.0 + 1e8);
            let pod = format!(r#"namespace="{}",pod="pod-{index}""#, namespace(workload));
            let mut add = |name: &str, labels: &str, level: Option<f64>, rate: f64| {
                let point = |at| Some((END - HOUR + at, level? + rate * at as f64));
                samples.add(
                    &format!("cgsight_{name}"),
                    &format!("{pod},{labels}"),
                    (0..=HOUR).step_by(60).filter_map(point),
                );
            };
            let owner = format!(
                "workload={},workload_type={}",
                workload["metadata"]["name"], workload["kind"]
            );
            add("pod_info", &owner, pods.insert(index).then_some(1.0), 0.0);
            let own = format!("container={}", container["name"]);
            add(
                "container_cpu_usage_seconds_total",
                &own,
                Some(0.0),
                request("cpu").unwrap_or(0.0) * 1.3 + 0.05,
            );
            for (name, level) in [
                ("memory_working_set_bytes", Some(bytes * 0.99)),
                ("memory_working_set_peak_bytes", Some(bytes * 0.99)),
                ("cpu_request_cores", request("cpu").or(Some(0.0))),
                ("cpu_limit_cores", stated("limits", "cpu")),
                ("memory_request_bytes", request("memory").or(Some(0.0))),
                ("memory_max_bytes", stated("limits", "memory")),
                ("start_time_seconds", Some((END - DAY) as f64)),
            ] {
                add(&format!("container_{name}"), &own, level, 0.0);
            }
        }
        let data = tempfile::tempdir()?;
        samples.write_blocks(data.path());

        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut command = Command::new("prometheus");
        command.args([
            "--config.file=/dev/null",
            "--storage.tsdb.retention.time=100y",
        ]);
        command
            .arg(format!("--web.listen-address={address}"))
            .arg("--storage.tsdb.path")
            .arg(data.path());
        let mut server = Self {
            url: format!("http://{address}"),
            process: command.stderr(Stdio::piped()).spawn()?,
            _data: data,
        };
        let mut log = BufReader::new(server.process.stderr.as_mut().context("no log")?).lines();
        ensure!(
            log.any(|it| it.is_ok_and(|it| it.contains("ready to receive"))),
            "Prometheus did not start"
        );
        Ok(server)
    }

    fn recommend(&self, folder: &Path, more: &[&str]) -> Result<Output> {
        let binary =
            std::env::var("CGSIGHT_BINARY").unwrap_or(env!("CARGO_BIN_EXE_cgsight").into());
        let mut command = Command::new(binary);
        command.current_dir(folder).args([
            "recommend",
            "--prometheus",
            &self.url,
            "--end",
            END_TEXT,
        ]);
        command.args([
            "--window=1h",
            "--min-history=30m",
            "--include=system,guaranteed,injected",
        ]);
        Ok(command.args(more).output()?)
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// The index of the object and the pointer of each container of a workload that keeps running.
fn containers(objects: &[Value]) -> Vec<(usize, String)> {
    let mut found = Vec::new();
    let is_workload = |(_, it): &(_, &Value)| {
        ["Deployment", "StatefulSet", "DaemonSet"]
            .iter()
            .any(|kind| it["kind"] == *kind)
    };
    for (index, workload) in objects.iter().enumerate().filter(is_workload) {
        for list in LISTS {
            let count = workload["spec"]["template"]["spec"][list]
                .as_array()
                .map_or(0, Vec::len);
            found.extend((0..count).map(|at| (index, format!("/spec/template/spec/{list}/{at}"))));
        }
    }
    found
}

/// The kustomizations that build, and that no other includes.
fn overlays(tree: &Path) -> Result<Vec<PathBuf>> {
    let (mut all, mut included, mut folders) =
        (Vec::new(), BTreeSet::new(), vec![tree.canonicalize()?]);
    while let Some(folder) = folders.pop() {
        folders.extend(children(&folder)?);
        let Ok(text) = fs::read_to_string(folder.join("kustomization.yaml")) else {
            continue;
        };
        let kustomization = documents(&text)?.pop().unwrap_or_default();
        let entries = ["resources", "bases"]
            .iter()
            .filter_map(|it| kustomization[it].as_array())
            .flatten();
        included.extend(entries.filter_map(|it| folder.join(it.as_str()?).canonicalize().ok()));
        all.extend((kustomization["kind"] != "Component").then_some(folder));
    }
    let builds = |it: &PathBuf| run(Command::new("kubectl").arg("kustomize").arg(it)).is_ok();
    Ok(all
        .into_iter()
        .filter(|it| !included.contains(it) && builds(it))
        .collect())
}

fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    Ok(Vec::from_iter(BTreeSet::from_iter(
        paths.filter(|it| it.is_dir()),
    )))
}

fn differences(one: &Value, other: &Value, path: &str) -> Vec<String> {
    match (one, other) {
        _ if one == other => Vec::new(),
        (Value::Object(a), Value::Object(b)) if a.keys().eq(b.keys()) => a
            .keys()
            .flat_map(|key| differences(&a[key], &b[key], &format!("{path}/{key}")))
            .collect(),
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => (0..a.len())
            .flat_map(|at| differences(&a[at], &b[at], &format!("{path}/{at}")))
            .collect(),
        _ => vec![path.into()],
    }
}

fn documents(text: &str) -> Result<Vec<Value>> {
    let options = serde_saphyr::options! { duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins, budget: None };
    Ok(serde_saphyr::from_multiple_with_options(text, options)?)
}

fn run(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    ensure!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}
