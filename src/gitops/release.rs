//! A Helm release, as a Flux HelmRelease or an Argo CD Application describes it.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Refusal;
use super::files::{CHART, Files};
use super::kustomize::joined;
use super::object::{self, items, stated, text};
use super::yaml::{self, Edit, Route, Step};

/// These stand in where no file says under which names a chart is installed.
pub const SOME_NAMESPACE: &str = "cgsight-namespace";
pub const SOME_RELEASE: &str = "cgsight-release";

#[derive(Clone, Debug, PartialEq)]
pub enum Chart {
    Local(PathBuf),
    /// The arguments of `helm pull`.
    Remote(Vec<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Layer {
    File(PathBuf),
    /// Flux does not build a chart anew for a change of these, unless its version changes too.
    Packaged(PathBuf),
    /// A file of a remote chart.
    OfChart(String),
    Inline(Value),
    /// `--set` or `--set-string`, with its argument.
    Parameter(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Release {
    pub name: String,
    pub namespace: String,
    pub chart: Chart,
    /// A later one overrides an earlier.
    pub layers: Vec<Layer>,
}

impl Release {
    pub fn values_files(&self) -> impl DoubleEndedIterator<Item = &PathBuf> {
        self.layers.iter().filter_map(|layer| match layer {
            Layer::File(path) => Some(path),
            _ => None,
        })
    }

    pub fn reads(&self, path: &Path) -> bool {
        matches!(&self.chart, Chart::Local(chart) if path.starts_with(chart))
            || (self.layers.iter())
                .any(|it| matches!(it, Layer::File(its) | Layer::Packaged(its) if its == path))
    }
}

pub fn is_helm_release(object: &Value) -> bool {
    object::is(object, "helm.toolkit.fluxcd.io/", "HelmRelease")
}

pub fn is_application(object: &Value) -> bool {
    object::is(object, "argoproj.io/", "Application")
}

/// The route to each of an Application's sources.
pub fn sources(application: &Value) -> Vec<(Route, &Value)> {
    let several = items(application, "/spec/sources").iter().enumerate();
    let route = |index| [Step::keys(&["spec", "sources"]), vec![Step::Index(index)]].concat();
    match Vec::from_iter(several.map(|(index, source)| (route(index), source))) {
        none if none.is_empty() => vec![(
            Step::keys(&["spec", "source"]),
            &application["spec"]["source"],
        )],
        several => several,
    }
}

/// What an object in `folder` is read with.
pub struct Surroundings<'a> {
    pub files: &'a Files,
    pub folder: &'a Path,
    /// The objects that are rendered with it.
    pub siblings: &'a [Value],
    /// Of those that name none.
    pub namespace: Option<&'a str>,
}

impl Surroundings<'_> {
    /// `None` if that source is no chart.
    pub fn of_application(&self, application: &Value, source: &Value) -> Option<Release> {
        let chart = match (stated(source, "/chart"), stated(source, "/path")) {
            (None, Some(path)) if !text(source, "/repoURL").starts_with("oci://") => {
                Chart::Local(self.local_chart(path)?)
            }
            (None, None) => return None,
            (name, _) => remote(
                text(source, "/repoURL"),
                name,
                text(source, "/targetRevision"),
            ),
        };
        let mut layers = Vec::new();
        for name in items(source, "/helm/valueFiles")
            .iter()
            .filter_map(Value::as_str)
        {
            let from_root = name
                .strip_prefix('$')
                .and_then(|it| Some(it.split_once('/')?.1));
            let path = match (from_root.or(name.strip_prefix('/')), &chart) {
                (Some(path), _) => self
                    .files
                    .resolve(self.folder, path)
                    .unwrap_or(joined(&self.files.root, path)),
                (None, Chart::Local(chart)) => joined(chart, name),
                (None, Chart::Remote(_)) => {
                    layers.push(Layer::OfChart(name.into()));
                    continue;
                }
            };
            if path.exists() || source["helm"]["ignoreMissingValueFiles"] != true {
                layers.push(Layer::File(path.canonicalize().unwrap_or(path)));
            }
        }
        layers.extend(match &source["helm"]["valuesObject"] {
            Value::Null => stated(source, "/helm/values").map(parsed),
            values => Some(Layer::Inline(values.clone())),
        });
        for parameter in items(source, "/helm/parameters") {
            let flag = if parameter["forceString"] == true {
                "--set-string"
            } else {
                "--set"
            };
            let value = text(parameter, "/value").replace(',', "\\,");
            layers.push(Layer::Parameter(format!(
                "{flag}={}={value}",
                text(parameter, "/name")
            )));
        }
        Some(Release {
            name: stated(source, "/helm/releaseName")
                .unwrap_or(object::name(application))
                .into(),
            namespace: stated(application, "/spec/destination/namespace")
                .unwrap_or("default")
                .into(),
            chart,
            layers,
        })
    }

    pub fn of_helm_release(&self, release: &Value) -> Result<Release, Refusal> {
        let (spec, own_name) = (&release["spec"], object::name(release));
        let chart = self.flux_chart(spec)?;
        let mut layers = Vec::new();
        for name in items(spec, "/chart/spec/valuesFiles")
            .iter()
            .filter_map(Value::as_str)
        {
            let local = self
                .files
                .resolve(self.folder, name)
                .filter(|_| matches!(chart, Chart::Local(_)));
            layers.push(local.map_or(Layer::OfChart(name.into()), Layer::Packaged));
        }
        let mut last = Vec::new();
        // A Secret is not read. What is written goes into `values`, which overrides it.
        for reference in items(spec, "/valuesFrom")
            .iter()
            .filter(|it| it["kind"] == "ConfigMap")
        {
            let Some(map) = self.find("ConfigMap", text(reference, "/name"))? else {
                continue;
            };
            let content =
                map["data"][stated(reference, "/valuesKey").unwrap_or("values.yaml")].as_str();
            match (content, stated(reference, "/targetPath")) {
                (Some(value), Some(path)) => {
                    let mut values = json!({});
                    Edit::set(path.split('.').map(Step::key).collect(), value).apply(&mut values);
                    last.push(Layer::Inline(values));
                }
                (content, _) => layers.extend(content.map(parsed)),
            }
        }
        layers.extend(spec.get("values").cloned().map(Layer::Inline));
        layers.extend(last);
        let target = stated(spec, "/targetNamespace");
        let composed = target.map_or(own_name.into(), |target| format!("{target}-{own_name}"));
        let namespace = target.or(self.namespace).or(object::namespace(release));
        Ok(Release {
            name: stated(spec, "/releaseName").map_or(composed, Into::into),
            namespace: namespace.unwrap_or(SOME_NAMESPACE).into(),
            chart,
            layers,
        })
    }

    fn flux_chart(&self, spec: &Value) -> Result<Chart, Refusal> {
        let chart = &spec["chart"]["spec"];
        let reference = spec.get("chartRef").unwrap_or(&chart["sourceRef"]);
        let (kind, name) = (object::kind(reference), text(reference, "/name"));
        if matches!(kind, "GitRepository" | "Bucket") {
            let path = text(chart, "/chart");
            let missing = || format!("its chart {path} is not in this repository");
            return self.local_chart(path).map(Chart::Local).ok_or_else(missing);
        }
        let missing = || format!("its {kind} {name} is not in this repository");
        let source = &self.find(kind, name)?.ok_or_else(missing)?["spec"];
        Ok(match kind {
            "HelmChart" if source["sourceRef"]["kind"] != "HelmChart" => {
                self.flux_chart(&json!({"chart": {"spec": source}}))?
            }
            "OCIRepository" => {
                let version = stated(source, "/ref/semver").unwrap_or(text(source, "/ref/tag"));
                remote(text(source, "/url"), None, version)
            }
            _ => remote(
                text(source, "/url"),
                stated(chart, "/chart"),
                text(chart, "/version"),
            ),
        })
    }

    fn local_chart(&self, path: &str) -> Option<PathBuf> {
        let file = self
            .files
            .resolve(self.folder, &format!("{path}/{CHART}"))?;
        file.parent().map(Into::into)
    }

    /// Among its siblings, or else anywhere in the repository.
    fn find(&self, kind: &str, name: &str) -> Result<Option<&Value>, Refusal> {
        let is_it = |it: &&Value| object::kind(it) == kind && object::name(it) == name;
        let mut found = Vec::from_iter(self.siblings.iter().filter(is_it));
        if found.is_empty() {
            let files = self.files.yaml.values();
            found.extend(
                files
                    .flat_map(|file| object::all_in(&file.documents))
                    .filter(is_it),
            );
        }
        found.dedup_by_key(|it| {
            (
                it["data"].clone(),
                it["spec"]["url"].clone(),
                it["spec"]["ref"].clone(),
            )
        });
        match found[..] {
            [_, _, ..] => Err(format!(
                "there are several of its {kind} {name}, and they differ"
            )),
            _ => Ok(found.pop()),
        }
    }
}

fn parsed(values: &str) -> Layer {
    let documents = yaml::documents(values).unwrap_or_default();
    Layer::Inline(documents.into_iter().next().unwrap_or_default())
}

/// Argo CD writes the address of a registry with no scheme.
fn remote(address: &str, name: Option<&str>, version: &str) -> Chart {
    let mut arguments =
        Vec::from_iter((!version.is_empty()).then(|| format!("--version={version}")));
    if address.starts_with("http://") || address.starts_with("https://") {
        arguments.extend([
            format!("--repo={address}"),
            "--".into(),
            name.unwrap_or_default().into(),
        ]);
    } else {
        let registry = address.trim_start_matches("oci://").trim_end_matches('/');
        arguments.push(format!(
            "oci://{registry}{}",
            name.map_or(String::new(), |it| format!("/{it}"))
        ));
    }
    Chart::Remote(arguments)
}
