//! Runs the user's `kubectl` and `helm` on a copy of the files, with edits that are not yet made.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::rc::Rc;

use anyhow::Context;
use serde_json::Value;
use tempfile::TempDir;

use super::files::{self, CHART, Edits};
use super::kustomize::joined;
use super::release::{Chart, Layer, Release};
use super::{Refusal, object, yaml};

pub type Rendered = Result<Rc<[Value]>, Refusal>;

/// A template that is added to the copy of a chart, to learn its values with all their defaults.
const VALUES_TEMPLATE: &str = "apiVersion: v1\nkind: CgsightValues\nvalues: {{ toJson .Values }}\n";
const LONGEST_ERROR: usize = 400;

pub struct Renderer {
    scratch: TempDir,
    /// The edit that each file's copy has.
    copied: RefCell<HashMap<PathBuf, Option<String>>>,
    pulled: RefCell<HashMap<Vec<String>, Result<PathBuf, Refusal>>>,
    rendered: RefCell<HashMap<String, Rendered>>,
}

impl Renderer {
    pub fn new() -> anyhow::Result<Self> {
        let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
        let (copied, pulled, rendered) = Default::default();
        Ok(Self {
            scratch,
            copied,
            pulled,
            rendered,
        })
    }

    /// `inputs` are all the files that it reads.
    pub fn kustomize(
        &self,
        folder: &Path,
        inputs: &BTreeSet<PathBuf>,
        with_helm: bool,
        edits: &Edits,
    ) -> Rendered {
        let own = Vec::from_iter(edits.iter().filter(|(path, _)| inputs.contains(*path)));
        self.once(format!("{folder:?} {own:?}"), || {
            inputs.iter().try_for_each(|path| self.copy(path, edits))?;
            let mut kubectl = Command::new("kubectl");
            // As Flux builds it.
            kubectl.args(["kustomize", "--load-restrictor=LoadRestrictionsNone"]);
            kubectl.args(with_helm.then_some("--enable-helm"));
            objects(&self.run(kubectl.arg(self.copy_of(folder)))?)
        })
    }

    pub fn helm(&self, release: &Release, edits: &Edits) -> Rendered {
        let own = Vec::from_iter(edits.iter().filter(|(path, _)| release.reads(path)));
        self.once(format!("{release:?} {own:?}"), || {
            self.helm_anew(release, edits)
        })
    }

    /// A chart may make passwords and certificates at random.
    pub fn helm_anew(&self, release: &Release, edits: &Edits) -> Rendered {
        self.template(release, &self.chart(&release.chart, edits)?, edits)
    }

    /// What the release's templates see, with the defaults of the chart and its subcharts.
    pub fn values(&self, release: &Release, edits: &Edits) -> Result<Value, Refusal> {
        let own = Vec::from_iter(edits.iter().filter(|(path, _)| release.reads(path)));
        let objects = self.once(format!("values {release:?} {own:?}"), || {
            let chart = self.chart(&release.chart, edits)?;
            let template = chart.join("templates/cgsight-values.yaml");
            write(&template, VALUES_TEMPLATE.as_bytes())?;
            let objects = self.template(release, &chart, edits);
            fs::remove_file(&template).map_err(|error| error.to_string())?;
            objects
        })?;
        let values = objects
            .iter()
            .find(|it| object::kind(it) == "CgsightValues");
        Ok(values.ok_or("the chart's values cannot be read")?["values"].clone())
    }

    fn template(&self, release: &Release, chart: &Path, edits: &Edits) -> Rendered {
        let mut helm = Command::new("helm");
        helm.args([
            "template",
            "--skip-tests",
            &format!("--namespace={}", release.namespace),
        ]);
        for (index, layer) in release.layers.iter().enumerate() {
            match layer {
                Layer::File(path) | Layer::Packaged(path) => {
                    self.copy(path, edits)?;
                    helm.arg("--values").arg(self.copy_of(path))
                }
                Layer::OfChart(name) => helm.arg("--values").arg(joined(chart, name)),
                Layer::Inline(values) => {
                    let path = self.scratch.path().join(format!("values-{index}.json"));
                    write(&path, values.to_string().as_bytes())?;
                    helm.arg("--values").arg(path)
                }
                Layer::Parameter(argument) => helm.arg(argument),
            };
        }
        objects(&self.run(helm.args(["--", &release.name]).arg(chart))?)
    }

    fn chart(&self, chart: &Chart, edits: &Edits) -> Result<PathBuf, Refusal> {
        let arguments = match chart {
            Chart::Remote(arguments) => arguments,
            Chart::Local(folder) => {
                self.copy_folder(folder, edits)?;
                return Ok(self.copy_of(folder));
            }
        };
        let mut pulled = self.pulled.borrow_mut();
        let folder = self.scratch.path().join(format!("chart-{}", pulled.len()));
        let pull = || {
            let mut helm = Command::new("helm");
            self.run(
                helm.args(["pull", "--untar", "--untardir"])
                    .arg(&folder)
                    .args(arguments),
            )?;
            let charts = fs::read_dir(&folder).into_iter().flatten().flatten();
            let chart = charts
                .map(|it| it.path())
                .find(|it| it.join(CHART).is_file());
            chart.ok_or("`helm pull` brought no chart".into())
        };
        pulled.entry(arguments.clone()).or_insert_with(pull).clone()
    }

    fn once(&self, key: String, render: impl FnOnce() -> Rendered) -> Rendered {
        self.rendered
            .borrow_mut()
            .entry(key)
            .or_insert_with(render)
            .clone()
    }

    fn copy_of(&self, path: &Path) -> PathBuf {
        self.scratch
            .path()
            .join("files")
            .join(path.strip_prefix("/").unwrap_or(path))
    }

    fn copy_folder(&self, folder: &Path, edits: &Edits) -> Result<(), Refusal> {
        for path in files::under(folder) {
            let linked = path.canonicalize().ok().filter(|it| it.is_dir());
            let is_new = !self.copied.borrow().contains_key(&path);
            self.copy(&path, edits)?;
            if let Some(linked) = linked.filter(|_| is_new) {
                self.copy_folder(&linked, edits)?;
            }
        }
        Ok(())
    }

    /// A link becomes a link to the copy of what it leads to.
    fn copy(&self, path: &Path, edits: &Edits) -> Result<(), Refusal> {
        let failed = |error: io::Error| format!("cannot copy {}: {error}", path.display());
        let (real, copy) = (path.canonicalize().map_err(failed)?, self.copy_of(path));
        let edit = edits.get(path);
        let is_current = self
            .copied
            .borrow()
            .get(path)
            .is_some_and(|it| it.as_ref() == edit);
        if real != path && real.is_file() {
            self.copy(&real, edits)?;
        }
        if is_current || (real == path && !real.is_file()) {
            return Ok(());
        }
        match edit {
            _ if real != path && copy.exists() => {}
            _ if real != path => {
                fs::create_dir_all(copy.parent().unwrap_or(&copy)).map_err(failed)?;
                std::os::unix::fs::symlink(self.copy_of(&real), &copy).map_err(failed)?;
            }
            Some(text) => write(&copy, text.as_bytes())?,
            None => write(&copy, &fs::read(path).map_err(failed)?)?,
        }
        self.copied.borrow_mut().insert(path.into(), edit.cloned());
        Ok(())
    }

    fn run(&self, command: &mut Command) -> Result<String, Refusal> {
        let program = command.get_program().display().to_string();
        let output = command
            .stdin(Stdio::null())
            .output()
            .map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => format!("{program} is not on the PATH; install it"),
                _ => format!("cannot run {program}: {error}"),
            })?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into());
        }
        let copies = self.scratch.path().join("files").display().to_string();
        let said = String::from_utf8_lossy(&output.stderr).replace(&copies, "");
        let said = said.lines().filter(|line| !line.starts_with("# Warning"));
        let said = Vec::from_iter(said.flat_map(str::split_whitespace)).join(" ");
        Err(format!(
            "{program} said: {}",
            String::from_iter(said.chars().take(LONGEST_ERROR))
        ))
    }
}

fn write(path: &Path, content: &[u8]) -> Result<(), Refusal> {
    let written =
        fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| fs::write(path, content));
    written.map_err(|error| format!("cannot write {}: {error}", path.display()))
}

fn objects(output: &str) -> Rendered {
    let documents = yaml::documents(output).map_err(|error| format!("of its output, {error}"))?;
    Ok(object::all_in(&documents).cloned().collect())
}
