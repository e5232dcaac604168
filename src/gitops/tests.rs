//! Plain manifests. The tests that need `kubectl` and `helm` are in tests/real.

use std::fs;

use tempfile::TempDir;

use super::*;
use crate::admission::objects::Side;
use crate::analysis::advice::{Owner, Resource};
use crate::model::Variable;

const WEB: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    spec:
      containers:
        - name: app
          resources:
            limits: {memory: 64Mi} # measured once
";

fn repository(files: &[(&str, &str)]) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join(".git")).unwrap();
    for (name, text) in files {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

fn memory_limit(value: &str) -> Vec<Amount> {
    vec![Amount {
        side: Side::Limits,
        resource: Resource::Memory,
        value: value.parse().ok(),
    }]
}

fn web(namespace: &str) -> Target {
    Target {
        namespace: namespace.into(),
        kind: "Deployment".into(),
        name: "web".into(),
        change: Change {
            amounts: memory_limit("192Mi"),
            ..Change::of(Owner::Container("app".into()))
        },
        running: memory_limit("64Mi"),
    }
}

fn in_namespace(namespace: &str) -> String {
    WEB.replace(
        "{name: web}",
        &format!("{{name: web, namespace: {namespace}}}"),
    )
}

fn plan(root: &TempDir, path: &str, targets: &[Target]) -> Plan {
    Repository::open(&root.path().join(path))
        .unwrap()
        .plan(targets)
}

fn refusal(root: &TempDir, path: &str, targets: &[Target]) -> String {
    let plan = plan(root, path, targets);
    assert_eq!(plan.diff(), "");
    plan.refusals().next().unwrap().1.into()
}

#[test]
fn of_several_documents_only_the_namespaces_own_is_edited_and_only_once() {
    let text = [in_namespace("staging"), in_namespace("shop")].join("---\n---\n");
    let root = repository(&[("apps/all.yaml", &text)]);
    let mut target = web("shop");
    target.change.set_env.push(Variable {
        name: "GOMEMLIMIT".into(),
        value: "172MiB".into(),
    });
    plan(&root, ".", &[target.clone()]).write().unwrap();

    let env = "          env:\n            - name: GOMEMLIMIT\n              value: 172MiB\n";
    let wanted = [
        in_namespace("staging"),
        in_namespace("shop").replace("64Mi", "192Mi") + env,
    ];
    let written = fs::read_to_string(root.path().join("apps/all.yaml")).unwrap();
    assert_eq!(written, wanted.join("---\n---\n"));
    let again = plan(&root, ".", &[target]);
    assert_eq!(
        (&again.outcomes[0].1, again.diff()),
        (&Outcome::AlreadyThere, String::new())
    );
}

#[test]
fn two_places_are_refused_until_the_path_names_one() {
    let root = repository(&[
        ("eu/web.yaml", &in_namespace("shop")),
        ("us/web.yaml", &in_namespace("shop")),
    ]);
    assert!(refusal(&root, ".", &[web("shop")]).starts_with("both eu and us make it"));
    assert_eq!(
        plan(&root, "us", &[web("shop")]).outcomes[0].1,
        Outcome::Edited(vec!["us/web.yaml".into()])
    );
}

#[test]
fn a_file_with_no_namespace_is_edited_only_if_nothing_tells_against_it() {
    let root = repository(&[("staging/web.yaml", WEB)]);
    assert!(
        plan(&root, ".", &[web("shop")])
            .diff()
            .contains("+            limits: {memory: 192Mi} # measured")
    );
    assert!(refusal(&root, ".", &[web("shop-prod")]).starts_with("no file"));
    let content = Target {
        change: Change::of(Owner::Container("app".into())),
        ..web("other")
    };
    assert!(refusal(&root, ".", &[web("shop"), content]).ends_with("web in other (app) as well"));
    let larger = Target {
        running: memory_limit("128Mi"),
        ..web("shop")
    };
    assert!(refusal(&root, ".", &[larger]).contains("64Mi where 128Mi runs"));
}

#[test]
fn a_raise_that_is_not_yet_deployed_is_not_undone() {
    let root = repository(&[("web.yaml", &in_namespace("shop").replace("64Mi", "1Gi"))]);
    assert!(refusal(&root, ".", &[web("shop")]).contains("raised 64Mi to 1Gi"));
}

#[test]
fn a_link_does_not_lead_the_edit_out_of_the_path() {
    let root = repository(&[("elsewhere/web.yaml", WEB), ("apps/README", "")]);
    std::os::unix::fs::symlink("../elsewhere/web.yaml", root.path().join("apps/web.yaml")).unwrap();
    assert!(refusal(&root, "apps", &[web("shop")]).starts_with("no file"));
}

#[test]
fn a_file_that_changed_meanwhile_is_not_replaced() {
    let root = repository(&[("web.yaml", WEB)]);
    let plan = plan(&root, ".", &[web("shop")]);
    fs::write(root.path().join("web.yaml"), "mine").unwrap();
    assert!(plan.write().is_err());
    assert_eq!(
        fs::read_to_string(root.path().join("web.yaml")).unwrap(),
        "mine"
    );
}
