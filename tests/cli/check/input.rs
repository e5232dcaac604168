//! Files as people save them, and files that are broken.

use std::fs;

use serde_json::{Value, json};

use super::{SHOP, each, report_with, run};

/// The verdicts, without what depends on the layout of the file.
fn verdicts(input: impl AsRef<[u8]>) -> Value {
    let report = report_with(&[], input);
    let pods = ["/message", "/resources", "/replicas"].map(|field| each(&report["pods"], field));
    json!([report["errors"], pods])
}

#[test]
fn saved_files_read_as_clean_ones() {
    let windows = format!("\u{feff}{}", SHOP.replace('\n', "\r\n"));
    let variants: [Vec<u8>; 7] = [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into(),
        SHOP.replace("---\n", "\u{feff}---\n").into(),
        SHOP.replace("---\n", "---\n# Source: empty.yaml\n---\n\n--- # next\n")
            .into(),
        SHOP.replace("200m", "0.2")
            .replace("replicas: 6", "replicas: '6'")
            .into(),
        SHOP.replace("requests:\n", "requests: &size\n")
            .replace(
                "200m\n              memory: 1Gi",
                "200m\n              <<: *size",
            )
            .into(),
        SHOP.replace(
            "image: app:1}",
            "image: app:1, resources: {limits: null}, env: }",
        )
        .into(),
    ];
    for variant in variants {
        assert_eq!(
            verdicts(&variant),
            verdicts(SHOP),
            "{}",
            String::from_utf8_lossy(&variant)
        );
    }
}

#[test]
fn lists_are_opened() {
    let pod = json!({"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c"}]}});
    let list = json!({"kind": "List", "items": [{"kind": "PodList", "items": [pod, pod]}]});
    assert_eq!(
        each(
            &report_with(&[], format!("{list}\n{list:#}"))["pods"],
            "/name"
        ),
        json!(["p", "p", "p", "p"])
    );
}

#[test]
fn a_broken_file_costs_only_itself() {
    let directory = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(directory.path().join(name), text).unwrap();
    fs::create_dir(directory.path().join("inner")).unwrap();
    write(
        "a.yaml",
        "kind: Pod\nspec:\n  containers:\n    - name: c\n      resources:\n        limits: {memory: 512MB}\n",
    );
    write("b.json", "{\"kind\": \"Pod\",\n \"spec\": [}\n");
    write("c.yml", "kind: Pod\nspec:\n  containers:\n    name: c\n");
    write("inner/shop.yaml", SHOP);
    write("values.yaml", "replicas: 3\n");
    write("notes.txt", "}{");
    write(".hidden.yaml", "}{");
    let root = directory.path().to_str().unwrap();
    let run = run(&[root, "absent.yaml"], "");
    let errors: Vec<String> = run
        .stderr
        .lines()
        .map(|line| line.replace(root, ""))
        .collect();
    let expected = [
        "/a.yaml:6: error: \"512MB\" is not a quantity: there is no unit MB; write 512Mi or 512M",
        "/b.json:2: error: not valid YAML or JSON",
        "/c.yml:3: error: expected a list, but found keys with values",
        "absent.yaml: error: cannot read it",
    ];
    assert_eq!(
        (run.status, errors.len()),
        (2, expected.len()),
        "{errors:?}"
    );
    assert!(
        errors
            .iter()
            .zip(expected)
            .all(|(error, start)| error.starts_with(start)),
        "{errors:?}"
    );
    assert!(
        run.stdout
            .contains("inner/shop.yaml:40: Deployment default/web: REFUSED"),
        "{}",
        run.stdout
    );
}

#[test]
fn input_without_objects_does_not_pass() {
    for input in [
        "",
        "# nothing\n---\n",
        "Error: chart not found\n",
        "just text\n",
    ] {
        assert_eq!(run(&["-"], input).status, 2, "{input:?}");
    }
    assert_eq!(run(&["-", "--allow-empty"], "kind: Service\n").status, 0);
}

#[test]
fn a_slip_in_the_policy_does_not_let_everything_through() {
    let run = run(
        &["-"],
        SHOP.replace("kind: LimitRange", "kind: limitrange")
            .replace("hard:", "hrad:"),
    );
    assert_eq!(
        run.stderr,
        "<stdin>:2: error: \"limitrange\" is not a kind; did you mean LimitRange?\n"
    );
    assert!(
        run.stdout
            .contains("\"hrad\" is not a field; did you mean hard?"),
        "{}",
        run.stdout
    );
}

#[test]
fn a_name_cannot_drive_the_terminal() {
    let run = run(
        &["-"],
        r#"{kind: Pod, metadata: {name: "a\e[2J", namespace: "\e]0;x"}, spec: {containers: [{name: "\e[H"}]}}"#,
    );
    assert!(
        run.stdout.contains("a\\u{1b}[2J") && !run.stdout.contains('\x1b'),
        "{}",
        run.stdout
    );
}

#[test]
fn huge_numbers_are_handled_without_counting_to_them() {
    let input = SHOP
        .replace("replicas: 6", "replicas: 9223372036854775807")
        .replace("cpu: 200m", "cpu: 1e26");
    let report = report_with(&["--memory-qos", "min-for-all"], input);
    assert_eq!(report["pods"][1]["replicas"]["fit"], 3);
}
