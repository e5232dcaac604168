//! `cgsight allocatable`.

use std::process::{Command, Output};

use serde_json::{Value, json};

const GKE: &str = "--profile gke --cpu 8 --memory 16Gi --disk 20Gi";

fn run(flags: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_cgsight"))
        .arg("allocatable")
        .args(flags.split(' '))
        .output()
        .unwrap()
}

fn report(flags: &str) -> Value {
    serde_json::from_slice(&run(&format!("{flags} -o json")).stdout).unwrap()
}

#[test]
fn gke_leaves_its_published_share() {
    let report = report(GKE);
    let figures = ["cpu_cores", "memory_bytes", "ephemeral_bytes"].map(|key| report[key].clone());
    assert_eq!(
        figures,
        [json!(7.91), json!(13_622_u64 << 20), json!(8_u64 << 30)]
    );
}

#[test]
fn the_manual_shows_the_real_output() {
    let shown = String::from_utf8(run(&format!("{GKE} --pod cpu=500m,memory=1Gi")).stdout).unwrap();
    assert!(shown.contains("7.91   13.3 GiB  8 GiB"), "{shown}");
    crate::assert_shown_in(
        include_str!("../../docs/allocatable.md"),
        "memory=1Gi\n",
        &shown,
    );
}

#[test]
fn a_plain_kubelet_matches_the_lab_node() {
    let report = report("--cpu 2 --memory 8139340Ki --disk 20466256Ki");
    assert_eq!(
        (&report["cpu_cores"], &report["memory_bytes"]),
        (&json!(2.0), &json!(8_036_940_u64 << 10))
    );
    // The kubelet holds 10% in single precision.
    assert!(
        report["ephemeral_bytes"]
            .as_u64()
            .unwrap()
            .abs_diff(18_861_701_499)
            < 64,
        "{report}"
    );
}

#[test]
fn flags_replace_only_what_they_name() {
    let flags = "--profile eks --cpu 4 --memory 10Gi --kube-reserved memory=1Gi --system-reserved cpu=0.1 --eviction-hard memory.available<5%";
    assert_eq!(report(flags)["memory_bytes"], (9_u64 << 30) - (512 << 20));
    let config: Value =
        serde_saphyr::from_slice(&run(&format!("{flags} -o kubelet")).stdout).unwrap();
    assert_eq!(
        config["kubeReserved"],
        json!({"cpu": "80m", "memory": "1Gi", "ephemeral-storage": "1Gi"})
    );
    assert_eq!(config["systemReserved"], json!({"cpu": "100m"}));
    assert_eq!(
        ["memory.available", "nodefs.available"].map(|key| &config["evictionHard"][key]),
        ["5%", "10%"]
    );
}

#[test]
fn the_scarcest_resource_decides_how_many_fit() {
    let fit = |pod| report(&format!("{GKE} --pod {pod}"))["fit"].clone();
    assert_eq!(
        fit("cpu=2,memory=1Gi"),
        json!({"pods": 3, "limited_by": ["cpu"]})
    );
    assert_eq!(
        fit("cpu=10m,memory=0"),
        json!({"pods": 110, "limited_by": ["pods"]})
    );
    assert_eq!(run(&format!("{GKE} --pod cpu=8")).status.code(), Some(1));
    assert_eq!(
        run("--profile eks --cpu 2 --memory 1Gi").status.code(),
        Some(1)
    );
}

#[test]
fn bad_sizes_say_what_to_write() {
    let cases = [
        ("--cpu 8 --memory 16GB", "write 16Gi or 16G"),
        ("--cpu 8 --memory 16384", "give a unit"),
        ("--cpu 0 --memory 16Gi", "above zero"),
        ("--cpu 8 --memory 16Gi --pod mem=1Gi", "the resources are"),
        (
            "--cpu 8 --memory 16Gi --pod ephemeral-storage=1Gi",
            "--disk",
        ),
        (
            "--cpu 8 --memory 16Gi --eviction-hard memory.available=120%",
            "from 0 to 100",
        ),
    ];
    for (flags, advice) in cases {
        let output = run(flags);
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(2) && error.contains(advice),
            "{flags}: {error}"
        );
    }
}

/// The sizes of the node in Google's "About GKE node sizing".
const GKE_CAPACITY: &str = "memory=16393264Ki,ephemeral-storage=98831908Ki";

#[test]
fn gke_reserves_by_the_nominal_size_and_subtracts_from_the_capacity() {
    let flags = "--profile gke --cpu 4 --memory 16Gi --disk 100Gi --capacity";
    let report = report(&format!("{flags} {GKE_CAPACITY}"));
    assert_eq!(report["kube_reserved"]["memory_bytes"], 2662_u64 << 20);
    // That node withholds 65Mi more than the published formula gives.
    assert_eq!(report["memory_bytes"], (13_498_416_u64 << 10) + (65 << 20));
    let disk = report["ephemeral_bytes"].as_u64().unwrap();
    assert!(disk.abs_diff(47_060_071_478) < 1024, "{disk}");
}

#[test]
fn a_node_gives_its_own_figures() {
    let node = "kind: Node\nstatus:
  capacity: {cpu: '4', memory: 16393264Ki, hugepages-1Gi: 2Gi, pods: '17'}
  allocatable: {cpu: 3920m, memory: 11401264Ki}\n";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, node).unwrap();
    let flags = format!(
        "--profile gke --pod cpu=10m --node-file {}",
        file.path().display()
    );
    let own = report(&flags);
    assert_eq!(own["memory_bytes"], 11_401_264_u64 << 10);
    assert_eq!(own["kube_reserved"]["memory_bytes"], 2727_u64 << 20);
    assert_eq!(
        (&own["cpu_cores"], &own["fit"]["pods"]),
        (&json!(3.92), &json!(17))
    );
    let by_formula = report(&format!("{flags} --memory 16Gi"));
    assert_eq!(
        by_formula["memory_bytes"],
        (11_401_264_u64 << 10) + (65 << 20)
    );
}

#[test]
fn a_guessed_number_of_pods_is_stated() {
    let says = |flags: &str| {
        let shown = run(&format!("--profile eks --cpu 2 --memory 4Gi{flags}")).stdout;
        String::from_utf8(shown)
            .unwrap()
            .contains("Assumed: the node takes 110 pods")
    };
    assert_eq!((says(""), says(" --max-pods 17")), (true, false));
}
