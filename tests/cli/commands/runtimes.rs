//! Replays real runtimes under real limits, as tests/programs runs them.

use serde_json::{Value, json};

use super::json_of;
use super::moment::Moment;

const MIB: u64 = 1 << 20;

fn program(case: &str) -> Moment {
    let window = if case.starts_with("go-old") || case.starts_with("exclusive") {
        "14s"
    } else {
        "6s"
    };
    Moment::of(
        &format!("runtimes/{case}"),
        &format!("-A --window {window}"),
    )
}

/// The first finding's verdict, memory limit in MiB or CPU limit, and variable.
fn advice(moment: &Moment) -> String {
    let all = json_of(&moment.explain("-v"));
    let mut pods = all["pods"].as_array().unwrap().iter();
    let pod = pods
        .find(|it| it["pod"] != "neighbour" && it["verdict"] != "unknown")
        .unwrap();
    let finding = &pod["findings"][0];
    let set = &finding["set"];
    let limit = set["memory_limit_bytes"]
        .as_u64()
        .map(|it| format!("{}Mi", it / MIB));
    let limit = limit.or(set["cpu_limit_cores"].as_f64().map(|it| it.to_string()));
    let variables = finding["set_env"].as_array().unwrap().iter();
    let variables = variables.map(|it| {
        format!(
            "{}={}",
            it["name"].as_str().unwrap(),
            it["value"].as_str().unwrap()
        )
    });
    let verdict = finding["verdict"].as_str().unwrap().to_owned();
    Vec::from_iter([verdict].into_iter().chain(limit).chain(variables)).join(" ")
}

#[test]
fn each_program_gets_its_limit_and_its_setting_together() {
    let java = "JAVA_TOOL_OPTIONS=-XX:+ExitOnOutOfMemoryError -Xint";
    for (case, expected) in [
        ("jvm-default", format!("heap-exhausted {java} -Xmx352m")),
        (
            "node-heap",
            "heap-exhausted 690Mi NODE_OPTIONS=--max-old-space-size=515".into(),
        ),
        (
            "jvm-pretouch",
            format!(
                "near-memory-limit 950Mi {java} -XX:InitialRAMPercentage=75.0 -XX:MaxRAMPercentage=75.0 -XX:+AlwaysPreTouch"
            ),
        ),
        (
            "dotnet-heap",
            "heap-exhausted 390Mi DOTNET_GCHeapHardLimit=0x12200000".into(),
        ),
        ("go-memlimit", "healthy".into()),
        ("postgres-most", "oom-killed 288Mi".into()),
        ("go-old", "throttled 5.8".into()),
        ("go-old-tuned", "throttled 5 GOMAXPROCS=5".into()),
        ("exclusive", "contention 3".into()),
    ] {
        assert_eq!(advice(&program(case)), expected, "{case}");
    }
}

/// Their p99 was 1.6 and 4.0 times that on every CPU.
#[test]
fn exclusive_cpus_are_judged_by_how_long_work_queues() {
    let enough = program("exclusive-enough").pod("cpu-exclusive-3");
    assert_eq!(
        [&enough["verdict"], &enough["severity"]],
        ["contention", "notice"]
    );
    // Go has a thread for each CPU, so nothing waits where the kernel can see it.
    let fitted = program("exclusive-fitted").pod("cpu-exclusive-fitted-1");
    assert_eq!(fitted["verdict"], "throttled");
    let set = &fitted["findings"][0]["set"];
    assert_eq!(
        [&set["cpu_request_cores"], &set["cpu_limit_cores"]],
        [4.0, 4.0]
    );
}

#[test]
fn the_cause_is_the_runtimes_and_no_innocent_is_named() {
    for (case, pod, words, wrong) in [
        (
            "postgres-most",
            "postgres-most",
            "139 MiB of it is PostgreSQL's shared_buffers",
            "/dev/shm",
        ),
        (
            "exclusive",
            "exclusive",
            "more work than its 2 exclusive CPUs",
            "default/neighbour",
        ),
        (
            "go-old",
            "go-old-1",
            "runs into its CPU limit",
            "ewer threads",
        ),
    ] {
        let (_, all) = program(case).text(pod);
        assert!(all.contains(words) && !all.contains(wrong), "{all}");
    }
}

fn container(items: &mut [Value]) -> &mut Value {
    &mut items[0]["spec"]["containers"][0]
}

#[test]
fn a_setting_that_cannot_be_reached_is_said_to_be_so() {
    let hidden = |case| {
        program(case).edited(|items| {
            let flags = container(items)["env"]
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["name"] == "JAVA_TOOL_OPTIONS");
            let flags = flags.map(|it| {
                Vec::from_iter(it["value"].as_str().unwrap().split(' ').map(String::from))
            });
            let container = container(items);
            (container["args"], container["env"], container["envFrom"]) =
                (json!(flags), json!([]), json!([{}]));
        })
    };
    // The default heap is a share of the limit, which therefore cures it alone.
    assert_eq!(advice(&hidden("node-heap")), "heap-exhausted 1050Mi");
    // A higher limit alone would fill up again.
    let pretouched = hidden("jvm-pretouch");
    assert_eq!(advice(&pretouched), "near-memory-limit");
    let (_, all) = pretouched.text("jvm-pretouch-3");
    assert!(
        all.contains("No patch has that, because the flag is in its command"),
        "{all}"
    );
}

#[test]
fn a_runtime_is_named_and_is_not_resized_in_place() {
    let pod = program("jvm-pretouch").pod("jvm-pretouch-3");
    assert_eq!(
        pod["containers"][0]["runtime"],
        json!({"name": "jvm", "known_from": "command"})
    );
    assert_eq!(pod["patch"]["resize"], Value::Null);
}

#[test]
fn the_status_alone_tells_of_a_heap() {
    let above = Moment::of("statuses/heap-above-limit", "-A");
    assert_eq!(advice(&above), "oom-killed 1400Mi");
    assert!(
        above
            .text("logs-es-0")
            .1
            .contains("may grow to 1 GiB, set by -Xmx")
    );
    let full = Moment::of("statuses/node-out-of-heap", "-A");
    assert!(advice(&full).starts_with("heap-exhausted"));
    // Without its last words, and with no sample of that run, the same exit is only likely.
    let silent = full.edited(|items| {
        items[0]["status"]["containerStatuses"][0]["lastState"]["terminated"]["message"] =
            Value::Null
    });
    let silent = silent.edited(|items| container(items)["image"] = json!("node:22"));
    assert!(
        silent.pod("")["summary"]
            .as_str()
            .unwrap()
            .contains("most likely ran out of heap")
    );
}

#[test]
fn no_healthy_program_is_a_problem_and_each_visible_leak_is_noticed() {
    let leaks = Moment::of("runtimes/leaks", "-A -v");
    for at in ["--at 10m", "--at 13m", ""] {
        let answer = json_of(&leaks.explain(at));
        let pods = answer["pods"].as_array().unwrap();
        assert_eq!(pods.len(), 15);
        for pod in pods {
            let (name, severity) = (pod["pod"].as_str().unwrap(), &pod["severity"]);
            match name {
                // G1 had touched its whole heap from the start.
                "jvm-g1-leak" => {}
                "go-leak" => assert_eq!(severity, "problem", "{at} {pod}"),
                _ if name.ends_with("leak") => assert_ne!(severity, "ok", "{at} {pod}"),
                _ => assert_ne!(severity, "problem", "{at} {pod}"),
            }
        }
    }
}
