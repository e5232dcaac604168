//! Seeded LimitRanges, quotas, pods and claims: mostly plausible, with odd and wrong values mixed in.

use serde_json::{Map, Value, json};

const GPU: &str = "example.com/gpu";
const HUGE: &str = "hugepages-2Mi";

/// Amounts from small to large. Spellings on one rung, split by `|`, are close or equal.
fn ladder(resource: &str) -> &'static [&'static str] {
    match resource {
        "cpu" => &[
            "0.0001|1m|1500u",
            "50m|5e-2",
            "100m|0.1|110m",
            "0.25|250m|333m",
            "500m|.5|400m",
            "1|1000m|1.125|+1|1e0",
            "1.5|2|2000m|2.500",
            "3|4|3300m",
            "8|1E1|16",
        ],
        "memory" | "ephemeral-storage" | "storage" => &[
            "400m|0.5Ki|1000|1.0001Ki",
            "10Mi|1e7|10240Ki",
            "64Mi|67108864|50M",
            "128Mi|100M|0.1Gi|129e6",
            "256Mi|3e8|0.25Gi",
            "512Mi|500M|0.5Gi",
            "1Gi|1G|1024Mi|1.125G",
            "1.5Gi|2Gi|2E9|4Gi",
            "8Gi|1Ti|20P",
        ],
        HUGE => &["2Mi", "4Mi|4194304", "8Mi", "64Mi", "1Gi"],
        _ => &["1", "2", "3|3000m", "4", "1k"],
    }
}

pub fn classes() -> Vec<Value> {
    let runtime = |name, overhead: Value| json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": name}, "handler": "h", "overhead": overhead});
    vec![
        runtime("plain", Value::Null),
        runtime(
            "vm",
            json!({"podFixed": {"cpu": "250m", "memory": "120Mi"}}),
        ),
        runtime("light", json!({"podFixed": {"memory": "30M"}})),
        priority_class("high", false),
        priority_class("low", false),
    ]
}

pub fn default_classes() -> Vec<Value> {
    let metadata = json!({"name": "fast", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}});
    let storage = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": metadata, "provisioner": "example.com/none"});
    vec![storage, priority_class("usual", true)]
}

fn priority_class(name: &str, is_default: bool) -> Value {
    json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": 1, "globalDefault": is_default})
}

pub struct Generator(fastrand::Rng);

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.0.u32(..100) < percent
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())].clone()
    }

    /// An amount between two heights on the resource's ladder, in percent. Some numbers go unquoted.
    fn amount(&mut self, resource: &str, low: usize, high: usize) -> Value {
        let rungs = ladder(resource);
        let rung = rungs[self.0.usize(low..=high) * rungs.len() / 101];
        let text = self.pick(&rung.split('|').collect::<Vec<_>>());
        let number = serde_json::from_str::<Value>(text)
            .ok()
            .filter(|_| !text.contains(['e', 'E']) && self.chance(30));
        number.unwrap_or_else(|| json!(text))
    }

    fn some_resources(&mut self, usual: u32, rare: u32) -> Vec<&'static str> {
        let odds = [
            ("cpu", usual),
            ("memory", usual),
            ("ephemeral-storage", 2 * rare),
            (GPU, rare),
            (HUGE, rare),
        ];
        odds.into_iter()
            .filter(|&(_, percent)| self.chance(percent))
            .map(|(name, _)| name)
            .collect()
    }

    pub fn policy(&mut self) -> Vec<Value> {
        let mut objects = Vec::new();
        // Different defaults for one resource would make the server's answer a matter of chance.
        let mut defaulted = Vec::new();
        for name in ["limits", "more"]
            .into_iter()
            .take(self.pick(&[0, 1, 1, 1, 2]))
        {
            objects.push(self.limit_range(name, &mut defaulted));
        }
        for name in ["quota", "other"]
            .into_iter()
            .take(self.pick(&[0, 1, 1, 2]))
        {
            objects.push(self.quota(name));
        }
        objects
    }

    fn limit_range(&mut self, name: &str, defaulted: &mut Vec<&'static str>) -> Value {
        let mut items = Vec::new();
        if self.chance(85) {
            let mut resources = self.some_resources(70, 5);
            resources.retain(|resource| !defaulted.contains(resource));
            defaulted.extend(&resources);
            items.push(self.limit_item("Container", &resources));
        }
        if self.chance(35) {
            let resources = self.some_resources(60, 5);
            items.push(self.limit_item("Pod", &resources));
        }
        if self.chance(40) {
            items.push(self.limit_item("PersistentVolumeClaim", &["storage"]));
        }
        if self.chance(3) {
            let (kind, resource) = (
                self.pick(&["Container", "container", "Pod"]),
                self.pick(&["memroy", "storage"]),
            );
            items.push(json!({"type": kind, "max": {resource: "1"}, "default": {resource: "1"}}));
        }
        self.0.shuffle(&mut items);
        json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": name}, "spec": {"limits": items}})
    }

    fn limit_item(&mut self, kind: &str, resources: &[&str]) -> Value {
        let defaults = if kind == "Container" { 55 } else { 0 };
        let fields = [
            ("min", 35, 0, 33),
            ("defaultRequest", defaults, 30, 55),
            ("default", defaults, 50, 77),
            ("max", 55, 70, 100),
        ];
        let mut item = json!({"type": kind});
        for &resource in resources {
            for (field, percent, low, high) in fields {
                if self.chance(percent) {
                    let (low, high) = if self.chance(4) {
                        (0, 100)
                    } else {
                        (low, high)
                    };
                    item[field][resource] = self.amount(resource, low, high);
                }
            }
            if self.chance(25) {
                item["maxLimitRequestRatio"][resource] =
                    json!(self.pick(&["1", "1.1", "2", "2500m", "3", "4", "4", "10", "10", "0.5"]));
            }
        }
        item
    }

    fn quota(&mut self, name: &str) -> Value {
        let mut spec = json!({});
        let mut keys = vec![
            "pods",
            "count/pods",
            "requests.example.com/gpu",
            "limits.example.com/gpu",
        ];
        let scope = self.chance(40).then(|| self.scope(&mut spec));
        match scope {
            Some("BestEffort") if self.chance(90) => {}
            Some("VolumeAttributesClass") if self.chance(90) => {
                keys.extend(["requests.storage", "persistentvolumeclaims"])
            }
            _ => keys.extend([
                "cpu",
                "memory",
                "requests.cpu",
                "requests.memory",
                "limits.cpu",
                "limits.memory",
            ]),
        }
        if scope.is_none() || self.chance(5) {
            keys.extend([
                "ephemeral-storage",
                "requests.ephemeral-storage",
                "limits.ephemeral-storage",
            ]);
            keys.extend([
                HUGE,
                "requests.hugepages-2Mi",
                "requests.storage",
                "services",
            ]);
            keys.extend(["persistentvolumeclaims", "count/persistentvolumeclaims"]);
            keys.push("fast.storageclass.storage.k8s.io/requests.storage");
            keys.push("slow.storageclass.storage.k8s.io/persistentvolumeclaims");
        }
        keys.retain(|_| self.chance(30));
        keys.extend(
            self.chance(2)
                .then(|| self.pick(&["request.cpu", "storage", "limits.hugepages-2Mi"])),
        );
        let (mut hard, mut used) = (Map::new(), Map::new());
        for key in keys {
            let resource = key.rsplit(['.', '/']).next().unwrap();
            // The server takes no fraction of a byte under a storage class's key.
            let lowest = if key.contains("storageclass") { 56 } else { 0 };
            hard.insert(
                key.into(),
                if self.chance(3) {
                    json!(0)
                } else {
                    self.amount(resource, 55, 100)
                },
            );
            used.insert(
                key.into(),
                if self.chance(40) {
                    json!("0")
                } else {
                    self.amount(resource, lowest, 62)
                },
            );
        }
        spec["hard"] = hard.into();
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": name}, "spec": spec, "status": {"used": used}})
    }

    fn scope(&mut self, spec: &mut Value) -> &'static str {
        let plain = [
            "Terminating",
            "NotTerminating",
            "BestEffort",
            "NotBestEffort",
            "CrossNamespacePodAffinity",
        ];
        let by_class = ["PriorityClass", "PriorityClass", "VolumeAttributesClass"];
        let scope = self.pick(&[&plain[..], &by_class].concat());
        if self.chance(30) {
            spec["scopes"] = if self.chance(40) {
                json!([scope, self.pick(&plain)])
            } else {
                json!([scope])
            };
            return scope;
        }
        let operator = if plain.contains(&scope) {
            "Exists"
        } else {
            self.pick(&["In", "NotIn", "Exists", "DoesNotExist"])
        };
        let values = operator
            .ends_with("In")
            .then(|| self.pick(&[&["high"][..], &["low", "usual"]]));
        spec["scopeSelector"] = json!({"matchExpressions": [{"scopeName": scope, "operator": operator, "values": values}]});
        scope
    }

    pub fn pod_or_claim(&mut self) -> Value {
        if self.chance(85) {
            return json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": self.pod_spec(true)});
        }
        let mut spec = json!({"accessModes": ["ReadWriteOnce"]});
        if self.chance(97) {
            spec["resources"]["requests"]["storage"] = if self.chance(3) {
                json!("0")
            } else {
                self.amount("storage", 0, 100)
            };
        }
        spec["storageClassName"] =
            json!(self.pick(&[None, None, Some(""), Some("fast"), Some("slow")]));
        spec["volumeAttributesClassName"] =
            json!(self.pick(&[None, None, Some("high"), Some("low")]));
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "c"}, "spec": spec})
    }

    pub fn deployment(&mut self) -> Value {
        let template = json!({"metadata": {"labels": {"app": "d"}}, "spec": self.pod_spec(false)});
        let spec = json!({"replicas": self.0.u32(1..9), "selector": {"matchLabels": {"app": "d"}}, "template": template});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "d"}, "spec": spec})
    }

    fn pod_spec(&mut self, may_end: bool) -> Value {
        let fullness = self.pick(&[0, 50, 80, 100, 100]);
        let is_guaranteed = self.chance(15);
        let containers = |this: &mut Self, names: &[&str]| -> Vec<Value> {
            let container = |name| json!({"name": name, "image": "i", "resources": this.resources(fullness, is_guaranteed, 0)});
            names.iter().map(container).collect()
        };
        let (apps, inits) = (self.pick(&[1, 1, 1, 2, 3]), self.pick(&[0, 0, 0, 1, 2, 3]));
        let mut spec = json!({"containers": containers(self, &["web", "app", "log"][..apps])});
        let mut inits = containers(self, &["setup", "proxy", "migrate"][..inits]);
        inits
            .iter_mut()
            .filter(|_| self.chance(45))
            .for_each(|init| init["restartPolicy"] = json!("Always"));
        if let Some(init) = inits.last_mut().filter(|_| self.chance(1)) {
            init["name"] = json!("web");
        }
        spec["initContainers"] = inits.into();
        if self.chance(18) {
            let fullness = self.pick(&[0, 50, 80, 100]);
            spec["resources"] = self.resources(fullness, is_guaranteed, 30);
        }
        spec["runtimeClassName"] = json!(
            self.chance(20)
                .then(|| self.pick(&["plain", "vm", "vm", "light"]))
        );
        spec["overhead"] = json!(
            self.chance(3)
                .then(|| json!({"cpu": "0.25", "memory": "120Mi"}))
        );
        spec["priorityClassName"] = json!(self.chance(35).then(|| self.pick(&["high", "low"])));
        spec["activeDeadlineSeconds"] = json!((may_end && self.chance(25)).then_some(60));
        spec["affinity"] = json!(self.chance(20).then(|| self.affinity()));
        spec
    }

    /// `lift` moves amounts up their ladders, so that a pod's own tend to cover its containers'.
    fn resources(&mut self, fullness: u32, is_guaranteed: bool, lift: usize) -> Value {
        let mut block = json!({});
        for resource in self.some_resources(fullness, if lift > 0 { 2 } else { 4 }) {
            let limit = self.amount(resource, 45 + lift, 70 + lift);
            let must_match = is_guaranteed || (matches!(resource, GPU | HUGE) && self.chance(90));
            if must_match || self.chance(75) {
                block["limits"][resource] = limit.clone();
            }
            if self.chance(75) {
                block["requests"][resource] = if must_match {
                    limit
                } else {
                    self.amount(resource, 12 + lift, 46 + lift)
                };
            }
            if self.chance(6) {
                let odd = [
                    json!("0"),
                    json!(0),
                    json!("0Mi"),
                    Value::Null,
                    json!("-1"),
                    json!("1.5"),
                    json!("3Mi"),
                ];
                let value = if self.chance(50) {
                    self.pick(&odd)
                } else {
                    self.amount(resource, 0, 100)
                };
                block[self.pick(&["requests", "limits"])][resource] = value;
            }
        }
        if self.chance(1) {
            block["limits"][self.pick(&[
                "memroy",
                "CPU",
                "storage",
                "pods",
                "requests.example.com/gpu",
            ])] = json!("1");
        }
        block
    }

    fn affinity(&mut self) -> Value {
        let mut term = self.pick(&[
            json!({}),
            json!({"namespaces": ["other"]}),
            json!({"namespaceSelector": {}}),
        ]);
        term["topologyKey"] = json!("zone");
        let terms = self.pick(&[
            json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]}),
            json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": term}]}),
        ]);
        json!({self.pick(&["podAffinity", "podAntiAffinity"]): terms})
    }
}
