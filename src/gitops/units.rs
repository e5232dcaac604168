//! What a repository deploys: folders of manifests, kustomize overlays and Helm releases.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::Value;

use super::files::{CHART, CHART_VALUES, Edits, Files};
use super::kustomize::Graph;
use super::object::{self, items, stated};
use super::release::{self, Chart, Layer, Release, Surroundings};
use super::render::{Rendered, Renderer};
use super::yaml::{Route, get};
use super::{Refusal, Repository};

/// A folder of manifests, or a kustomization.
#[derive(Clone, Default)]
pub struct Source {
    pub folder: PathBuf,
    pub inputs: BTreeSet<PathBuf>,
    /// The inputs that are its alone. A later one has the later word.
    pub own: Vec<PathBuf>,
    /// The kustomizations among those, the innermost first, each with the files beneath it.
    pub overlays: Vec<(PathBuf, BTreeSet<PathBuf>)>,
    is_kustomization: bool,
    inflates_charts: bool,
    /// Flux's `targetNamespace`, which overrides an object's own.
    pub forced_namespace: Option<String>,
    /// Argo CD's, for the objects that name none.
    pub default_namespace: Option<String>,
    /// What deploys it also patches containers, which no rendering here shows.
    is_patched_later: bool,
}

#[derive(Clone)]
pub enum Form {
    Manifests(Rc<Source>),
    /// A HelmRelease, or the source at `route` of an Application, that is the source's object `index`.
    Carried {
        source: Rc<Source>,
        index: usize,
        route: Route,
    },
    /// A chart with a values file or none, which nothing in the repository installs.
    Loose {
        chart: PathBuf,
        values: Option<PathBuf>,
    },
}

#[derive(Clone)]
pub struct Unit {
    pub label: String,
    pub form: Form,
}

impl Source {
    pub fn render(&self, files: &Files, renderer: &Renderer, edits: &Edits) -> Rendered {
        if self.is_kustomization {
            return renderer.kustomize(&self.folder, &self.inputs, self.inflates_charts, edits);
        }
        let documents = Vec::from_iter(
            self.inputs
                .iter()
                .flat_map(|it| files.documents_after(it, edits)),
        );
        Ok(object::all_in(&documents).cloned().collect())
    }

    pub fn namespace_of<'a>(&'a self, object: &'a Value) -> Option<&'a str> {
        let forced = self.forced_namespace.as_deref();
        forced
            .or(object::namespace(object))
            .or(self.default_namespace.as_deref())
    }

    fn surroundings<'a>(&'a self, files: &'a Files, siblings: &'a [Value]) -> Surroundings<'a> {
        let namespace = self.forced_namespace.as_deref();
        Surroundings {
            files,
            folder: &self.folder,
            siblings,
            namespace,
        }
    }
}

impl Unit {
    pub fn source(&self) -> Option<&Rc<Source>> {
        match &self.form {
            Form::Manifests(source) | Form::Carried { source, .. } => Some(source),
            Form::Loose { .. } => None,
        }
    }

    /// The HelmRelease or Application.
    pub fn carrier(&self, repository: &Repository, edits: &Edits) -> Option<Value> {
        let Form::Carried { source, index, .. } = &self.form else {
            return None;
        };
        source
            .render(&repository.files, &repository.renderer, edits)
            .ok()?
            .get(*index)
            .cloned()
    }

    /// `names` are the release's and its namespace's, for a loose chart.
    pub fn release(
        &self,
        repository: &Repository,
        names: &[String; 2],
        edits: &Edits,
    ) -> Result<Option<Release>, Refusal> {
        Ok(match &self.form {
            Form::Manifests(_) => None,
            Form::Loose { chart, values } => Some(Release {
                name: names[0].clone(),
                namespace: names[1].clone(),
                chart: Chart::Local(chart.clone()),
                layers: Vec::from_iter(values.clone().map(Layer::File)),
            }),
            Form::Carried {
                source,
                index,
                route,
            } => {
                let objects = source.render(&repository.files, &repository.renderer, edits)?;
                let around = source.surroundings(&repository.files, &objects);
                let carrier = objects.get(*index).ok_or("its release is gone")?;
                match get(carrier, route).filter(|_| release::is_application(carrier)) {
                    Some(its_source) => around.of_application(carrier, its_source),
                    None => Some(around.of_helm_release(carrier)?),
                }
            }
        })
    }

    pub fn render(&self, repository: &Repository, names: &[String; 2], edits: &Edits) -> Rendered {
        match (self.release(repository, names, edits)?, &self.form) {
            (Some(release), _) => repository.renderer.helm(&release, edits),
            (None, Form::Manifests(source)) => {
                source.render(&repository.files, &repository.renderer, edits)
            }
            (None, _) => Err("its release is gone".into()),
        }
    }

    pub fn is_patched_later(&self, repository: &Repository) -> bool {
        let carrier = self.carrier(repository, &Edits::new()).unwrap_or_default();
        self.source().is_some_and(|it| it.is_patched_later)
            || patches_containers(&carrier["spec"]["postRenderers"])
    }
}

fn patches_containers(patches: &Value) -> bool {
    let text = patches.to_string();
    ["resources:", "/resources", "env:", "/env"]
        .iter()
        .any(|word| text.contains(word))
}

pub fn find(files: &Files, renderer: &Renderer) -> Vec<Unit> {
    let graph = Graph::of(files);
    let (mut units, mut used) = (Vec::new(), BTreeSet::new());
    for source in sources(files, &graph).into_iter().map(Rc::new) {
        used.extend(source.inputs.iter().cloned());
        let label = files.name(&source.folder);
        let is_carrier = |it: &Value| release::is_application(it) || release::is_helm_release(it);
        let has_carriers = source
            .inputs
            .iter()
            .any(|it| object::all_in(files.documents(it)).any(is_carrier));
        let objects = has_carriers
            .then(|| source.render(files, renderer, &Edits::new()).ok())
            .flatten();
        let objects = objects.unwrap_or_default();
        let around = source.surroundings(files, &objects);
        for (index, carrier) in objects.iter().enumerate().filter(|(_, it)| is_carrier(it)) {
            let releases = match release::is_application(carrier) {
                true => Vec::from_iter(release::sources(carrier).into_iter().filter_map(
                    |(route, it)| Some((route, Some(around.of_application(carrier, it)?))),
                )),
                false => vec![(Route::new(), around.of_helm_release(carrier).ok())],
            };
            for (route, release) in releases {
                used.extend(release.iter().flat_map(Release::values_files).cloned());
                if let Some(Release {
                    chart: Chart::Local(chart),
                    ..
                }) = release
                {
                    used.insert(chart.join(CHART));
                }
                units.push(Unit {
                    label: format!(
                        "{} {} of {label}",
                        object::kind(carrier),
                        object::name(carrier)
                    ),
                    form: Form::Carried {
                        source: Rc::clone(&source),
                        index,
                        route,
                    },
                });
            }
        }
        units.push(Unit {
            label,
            form: Form::Manifests(source),
        });
    }
    units.extend(loose_charts(files, &used));
    units
}

fn sources(files: &Files, graph: &Graph) -> Vec<Source> {
    let deployed = deployments(files);
    let named = deployed
        .iter()
        .map(|it| &it.folder)
        .filter(|it| graph.get(it).is_some());
    let roots = BTreeSet::from_iter(graph.roots(files).chain(named));
    let mut uses = BTreeMap::<PathBuf, usize>::new();
    let real = |path: &PathBuf| path.canonicalize().unwrap_or(path.clone());
    for kustomization in roots.iter().flat_map(|root| graph.closure(root)) {
        for file in &kustomization.files {
            *uses.entry(real(file)).or_default() += 1;
        }
    }
    let inputs = |folder: &Path| {
        let named = graph.closure(folder).into_iter().flat_map(|it| &it.files);
        BTreeSet::from_iter(named.flat_map(|path| [path.clone(), real(path)]))
    };
    let mut sources = Vec::new();
    for root in roots {
        let mut source = Source {
            folder: root.clone(),
            inputs: inputs(root),
            is_kustomization: true,
            inflates_charts: graph.closure(root).iter().any(|it| it.inflates_charts),
            ..Source::default()
        };
        let is_own =
            |path: &&PathBuf| uses.get(*path) == Some(&1) && files.yaml.contains_key(*path);
        for overlay in graph
            .overlay(root)
            .into_iter()
            .filter(|it| is_own(&&it.file))
        {
            let others = overlay.files.iter().filter(|&it| *it != overlay.file);
            source
                .own
                .extend(others.filter(is_own).chain([&overlay.file]).cloned());
            let folder = overlay.file.parent().unwrap_or(root);
            source.overlays.push((overlay.file.clone(), inputs(folder)));
        }
        sources.push(source);
    }
    let mut folders = BTreeMap::<&Path, Vec<PathBuf>>::new();
    for (path, file) in files
        .yaml
        .iter()
        .filter(|(path, _)| !uses.contains_key(*path))
    {
        if object::all_in(&file.documents).next().is_some() {
            folders
                .entry(path.parent().unwrap_or(path))
                .or_default()
                .push(path.clone());
        }
    }
    sources.extend(folders.into_iter().map(|(folder, own)| Source {
        folder: folder.into(),
        inputs: own.iter().cloned().collect(),
        own,
        ..Source::default()
    }));
    sources
        .into_iter()
        .flat_map(|source| as_deployed(source, &deployed))
        .collect()
}

/// The folders that Flux Kustomizations and Argo CD Applications name, with what they say of them.
fn deployments(files: &Files) -> Vec<Source> {
    let mut found = Vec::new();
    for (path, file) in &files.yaml {
        let resolve = |it: &Value| files.resolve(path.parent()?, stated(it, "/path")?);
        for deployer in object::all_in(&file.documents) {
            let spec = &deployer["spec"];
            if object::is(deployer, "kustomize.toolkit.fluxcd.io/", "Kustomization") {
                found.extend(resolve(spec).map(|folder| Source {
                    folder,
                    forced_namespace: stated(spec, "/targetNamespace").map(Into::into),
                    is_patched_later: patches_containers(&spec["patches"]),
                    ..Source::default()
                }));
            }
            let sources = release::is_application(deployer).then(|| release::sources(deployer));
            for (_, source) in sources.into_iter().flatten() {
                found.extend(resolve(source).map(|folder| Source {
                    folder,
                    forced_namespace: stated(source, "/kustomize/namespace").map(Into::into),
                    default_namespace: stated(spec, "/destination/namespace").map(Into::into),
                    is_patched_later: patches_containers(&source["kustomize"]["patches"]),
                    ..Source::default()
                }));
            }
        }
    }
    found
}

/// Once for each namespace that it is deployed to. A folder of manifests goes with its parent.
fn as_deployed(source: Source, deployed: &[Source]) -> Vec<Source> {
    let mut folders = source.folder.ancestors().take(if source.is_kustomization {
        1
    } else {
        usize::MAX
    });
    let named = folders.find(|folder| deployed.iter().any(|it| it.folder == *folder));
    let mut ways = BTreeMap::<_, bool>::new();
    for way in deployed.iter().filter(|it| Some(&*it.folder) == named) {
        let namespaces = (way.forced_namespace.clone(), way.default_namespace.clone());
        *ways.entry(namespaces).or_default() |= way.is_patched_later;
    }
    if ways.is_empty() {
        return vec![source];
    }
    let deploy = |((forced_namespace, default_namespace), is_patched_later)| Source {
        forced_namespace,
        default_namespace,
        is_patched_later,
        ..source.clone()
    };
    ways.into_iter().map(deploy).collect()
}

/// Each chart that nothing installs, alone and with each file that looks like values for it.
fn loose_charts(files: &Files, used: &BTreeSet<PathBuf>) -> Vec<Unit> {
    let is_library = |chart: &Path| files.first(&chart.join(CHART))["type"] == "library";
    let charts = Vec::from_iter(files.charts.iter().filter(|chart| !is_library(chart)));
    let unit = |chart: &PathBuf, values: Option<&PathBuf>| Unit {
        label: match values {
            Some(values) => format!("{} (chart {})", files.name(values), files.name(chart)),
            None => format!("the chart {}", files.name(chart)),
        },
        form: Form::Loose {
            chart: chart.clone(),
            values: values.cloned(),
        },
    };
    let alone = charts
        .iter()
        .filter(|chart| !used.contains(&chart.join(CHART)));
    let mut units = Vec::from_iter(alone.map(|chart| unit(chart, None)));
    for path in files.yaml.keys().filter(|path| !used.contains(*path)) {
        let likeness = Vec::from_iter(charts.iter().map(|chart| likeness(files, path, chart)));
        let best = likeness.iter().max().copied().flatten();
        let fitting = charts
            .iter()
            .zip(&likeness)
            .filter(|(_, it)| best.is_some() && **it == best);
        units.extend(fitting.map(|(chart, _)| unit(chart, Some(path))));
    }
    units
}

/// How much a file looks like values for a chart: by where it is, and by the keys that they share.
fn likeness(files: &Files, path: &Path, chart: &Path) -> Option<(bool, usize)> {
    let (data, name) = (files.first(path), files.name(path));
    let is_named_so = name.contains("values") && !name.ends_with(".json");
    let home = files.charts.iter().rfind(|it| path.starts_with(it));
    let is_of_a_chart = home.is_some_and(|home| {
        home != chart || path == home.join(CHART_VALUES) || path == home.join(CHART)
    });
    if is_of_a_chart || object::is_object(data) || name.starts_with('.') || name.ends_with(".json")
    {
        return None;
    }
    let (about, defaults) = (
        files.first(&chart.join(CHART)),
        files.first(&chart.join(CHART_VALUES)),
    );
    let is_known = |key: &&String| {
        let is_subchart = |it: &Value| it["name"] == **key || it["alias"] == **key;
        defaults.get(key).is_some()
            || *key == "global"
            || items(about, "/dependencies").iter().any(is_subchart)
    };
    let keys = Vec::from_iter(data.as_object().into_iter().flat_map(|it| it.keys()));
    let known = keys.iter().copied().filter(is_known).count();
    let is_near = home.is_some() || name.contains(object::text(about, "/name"));
    let is_alike = (known > 0 && 2 * known >= keys.len())
        || (is_named_so && (is_near || files.charts.len() == 1));
    is_alike.then_some((is_near, known))
}
