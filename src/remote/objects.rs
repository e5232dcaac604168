//! Reading objects from the API server, or from a file that `kubectl` saved.

use std::cell::Cell;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::admission::objects::PodSpec;
use crate::analysis::explain::{PodEvent, TargetPod};
use crate::kubernetes::{self, ApiPod, Listing};
use crate::model::{Subject, text};
use crate::source::objects::{Kind, Objects, Selection};

const FILE_LIMIT_BYTES: u64 = 64 << 20;
/// Parsed, an object can take 16 times the room of its text.
const OBJECT_LIMIT_BYTES: usize = 4 << 20;
/// Proxies in front of an API server often refuse an address of over 8 KiB, which escaping can reach from here.
const LONGEST_FIELD_SELECTOR: usize = 6000;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ApiEvent {
    involved_object: Involved,
    reason: String,
    message: String,
    r#type: String,
    source: Reporter,
    first_timestamp: Option<Timestamp>,
    last_timestamp: Option<Timestamp>,
    event_time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Involved {
    kind: String,
    namespace: Option<Arc<str>>,
    name: Option<Arc<str>>,
    uid: Option<Arc<str>>,
    /// `spec.containers{app}`
    field_path: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reporter {
    component: String,
    host: Option<String>,
}

/// The output of `kubectl get pods,events,limitranges,resourcequotas -o json`.
pub fn read(path: &Path) -> anyhow::Result<Objects> {
    let read = || parse(File::open(path)?);
    read().with_context(|| {
        format!(
            "cannot use {} as the output of `kubectl get pods,events -o json`",
            path.display()
        )
    })
}

pub fn parse(input: impl Read) -> anyhow::Result<Objects> {
    let json = text::read_text_limited(input, FILE_LIMIT_BYTES)?;
    let (mut objects, room) = (Objects::default(), Cell::new(OBJECT_LIMIT_BYTES));
    let mut parser = serde_json::Deserializer::from_reader(Rationed(json.as_bytes(), &room));
    let parsed = parser.deserialize_any(Items(&mut objects, &room));
    parsed.and_then(|()| parser.end()).map_err(|error| {
        match error.is_syntax() || error.is_eof() {
            true => anyhow!(error).context("it is not JSON"),
            false => anyhow!(error),
        }
    })?;
    ensure!(
        !objects.pods.is_empty() || !objects.owners.is_empty(),
        "it holds no pod"
    );
    Ok(objects)
}

/// Bytes, of which only as many can be read as there is room for.
struct Rationed<'a>(&'a [u8], &'a Cell<usize>);

impl Read for Rationed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        let room = self.1.get().checked_sub(read).ok_or_else(|| {
            let limit = text::size(OBJECT_LIMIT_BYTES as u64);
            io::Error::other(format!(
                "an object in it is over {limit}, which no API server would hold"
            ))
        })?;
        self.1.set(room);
        Ok(read)
    }
}

/// Adds one object, or a list's a piece at a time, each of which has its own room.
struct Items<'a>(&'a mut Objects, &'a Cell<usize>);

impl Items<'_> {
    fn add<E: de::Error>(&mut self, item: &Value) -> Result<(), E> {
        self.1.set(OBJECT_LIMIT_BYTES);
        add(self.0, item["kind"].as_str().unwrap_or_default(), item).map_err(E::custom)
    }
}

impl<'de> Visitor<'de> for Items<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object, or a list of them")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            self.add(&item)?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<(), A::Error> {
        let mut object = serde_json::Map::new();
        while let Some(name) = fields.next_key::<String>()? {
            match &*name {
                "items" => fields.next_value_seed(Items(self.0, self.1))?,
                _ => drop(object.insert(name, fields.next_value()?)),
            }
        }
        self.add(&object.into())
    }
}

impl<'de> DeserializeSeed<'de> for Items<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

/// Returns false if RBAC forbids it.
pub(super) async fn list(
    client: &kube::Client,
    kind: Kind,
    selection: Selection<'_>,
    objects: &mut Objects,
) -> anyhow::Result<bool> {
    let (version, plural, name) = kind.names();
    let fields = field_selector(kind, selection);
    let listing = Listing::of(version, plural)
        .within(selection.namespace)
        .with_labels(selection.labels.unwrap_or_default())
        .with_fields(&fields);
    let listed = kubernetes::list(client, listing, |item: Value| {
        let node = item["spec"]["nodeName"].as_str().unwrap_or_default();
        match (selection.off_nodes).binary_search_by(|it| it.as_str().cmp(node)) {
            Ok(_) => Ok(()),
            Err(_) => add(objects, name, &item),
        }
    });
    let is_allowed = kubernetes::unless_forbidden(listed.await)?.is_some();
    if is_allowed && kind == Kind::PodEvent {
        objects.events.get_or_insert_default();
    }
    Ok(is_allowed)
}

/// It names only as many of the nodes to leave out as fit.
fn field_selector(kind: Kind, selection: Selection) -> String {
    let wanted = [
        (kind == Kind::PodEvent).then(|| "involvedObject.kind=Pod".to_owned()),
        (kind == Kind::OwnerEvent).then(|| "involvedObject.kind!=Pod".to_owned()),
        selection.name.map(|name| format!("metadata.name={name}")),
        selection.node.map(|node| format!("spec.nodeName={node}")),
    ];
    let mut length = 0;
    let unwanted = (selection.off_nodes.iter())
        .map(|node| format!("spec.nodeName!={node}"))
        .take_while(|field| {
            length += field.len() + ",!=".len() * 2;
            length <= LONGEST_FIELD_SELECTOR
        });
    Vec::from_iter(wanted.into_iter().flatten().chain(unwanted)).join(",")
}

fn add(objects: &mut Objects, kind: &str, item: &Value) -> anyhow::Result<()> {
    let namespace = item["metadata"]["namespace"].as_str().unwrap_or("default");
    let policy = objects.policies.entry(namespace.to_owned()).or_default();
    match kind {
        "LimitRange" => policy.limit_ranges.push(Deserialize::deserialize(item)?),
        "ResourceQuota" => policy.quotas.push(Deserialize::deserialize(item)?),
        "Event" => add_event(objects, ApiEvent::deserialize(item).unwrap_or_default()),
        "Pod" => {
            let object = ApiPod::deserialize(item)?;
            objects.pods.extend(object.to_model().map(|pod| {
                TargetPod {
                    node: object.node_name().map(String::from),
                    is_listed: Some(true),
                    spec: (!objects.omits_specs)
                        .then(|| PodSpec::deserialize(&item["spec"]).ok())
                        .flatten()
                        .map(Arc::new),
                    declarations: if objects.omits_specs {
                        Arc::default()
                    } else {
                        object.declarations().into()
                    },
                    ..TargetPod::of(Arc::new(pod))
                }
            }));
        }
        _ => objects.owners.add(kind, item),
    }
    Ok(())
}

fn add_event(objects: &mut Objects, event: ApiEvent) {
    let Involved {
        kind,
        namespace,
        name,
        uid,
        field_path,
    } = event.involved_object;
    let Some(first) = event.first_timestamp.or(event.event_time) else {
        return;
    };
    let told = PodEvent {
        reason: event.reason,
        message: event.message,
        container: field_path.split(['{', '}']).nth(1).map(String::from),
        is_warning: event.r#type == "Warning",
        first,
        last: event.last_timestamp.unwrap_or(first),
    };
    let Some(uid) = uid.filter(|_| kind == "Pod") else {
        let [namespace, name] = [namespace, name].map(Option::unwrap_or_default);
        return objects.owners.add_event(&namespace, &kind, &name, told);
    };
    let subject = Subject {
        uid: Some(uid.clone()),
        namespace,
        pod: name,
        ..Subject::default()
    };
    objects
        .event_nodes
        .extend(event.source.host.map(|node| (subject, node)));
    // The agent tells the same itself, and in full.
    if event.source.component == kubernetes::EVENT_SOURCE {
        return;
    }
    objects
        .events
        .get_or_insert_default()
        .entry(uid)
        .or_default()
        .push(told);
}
