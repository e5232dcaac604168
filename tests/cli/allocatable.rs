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
    assert!(
        include_str!("../../docs/allocatable.md").contains(&shown),
        "{shown}"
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
