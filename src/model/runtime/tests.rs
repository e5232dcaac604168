use serde_json::{Value, json};

use super::*;

fn declared(image: &str, command: &[&str], env: &[(&str, &str)]) -> Declaration {
    let variable = |&(name, value): &(&str, &str)| match value.split_once('/') {
        Some((resource @ ("limits.memory" | "requests.cpu"), divisor)) => {
            json!({"name": name, "valueFrom": {"resourceFieldRef": {"resource": resource, "divisor": divisor}}})
        }
        Some(("secret", key)) => json!({"name": name, "valueFrom": {"secretKeyRef": {"key": key}}}),
        _ => json!({"name": name, "value": value}),
    };
    let env: Vec<Value> = env.iter().map(variable).collect();
    Declaration::deserialize(json!({"name": "app", "image": image, "command": command, "env": env}))
        .unwrap()
}

fn with(env: &[(&str, &str)]) -> Declaration {
    declared("registry.example/app:1", &[], env)
}

fn under(mebibytes: u64) -> Given {
    Given::default().with_memory_limit(mebibytes * MIB)
}

fn heap(declaration: &Declaration, limit: u64) -> (u64, bool) {
    let ceiling = declaration
        .runtime(None)
        .unwrap()
        .ceiling(&under(limit))
        .unwrap();
    (ceiling.bytes / MIB, ceiling.is_certain)
}

fn set(declaration: &Declaration, heap: u64, limit: u64) -> Result<String, Unreachable> {
    let changes = declaration.set_heap(
        &declaration.runtime(None).unwrap(),
        heap * MIB,
        &under(limit),
    )?;
    Ok(changes
        .iter()
        .map(|it| format!("{}={}", it.name, it.value))
        .collect())
}

#[test]
fn a_runtime_is_known_from_whole_names() {
    let known = |declaration: Declaration| {
        declaration
            .runtime(None)
            .map(|it| format!("{:?} {}", it.name, it.known_from.key()).to_lowercase())
    };
    let script = "cd /app\nexec /opt/jdk/bin/java \\\n  -jar app.jar\n";
    for (declaration, expected) in [
        (declared("a", &["sh", "-c", script], &[]), "jvm command"),
        (
            declared("a", &["tini", "--", "node", "a.js"], &[]),
            "node command",
        ),
        (
            declared("a", &["python", "-m", "gunicorn"], &[]),
            "forking command",
        ),
        (
            declared("localhost:5000/postgres:15@sha256:0", &[], &[]),
            "postgresql image",
        ),
        (
            declared("mcr.microsoft.com/dotnet/aspnet:8.0", &[], &[]),
            "dotnet image",
        ),
        (with(&[("GOMAXPROCS", "2")]), "go variables"),
        (
            with(&[("GOMAXPROCS", "2"), ("JAVA_OPTS", "-Xmx1g")]),
            "jvm variables",
        ),
    ] {
        assert_eq!(known(declaration).as_deref(), Some(expected));
    }
    let subcommand = Declaration {
        args: vec!["node".into(), "--endpoint".into()],
        ..with(&[])
    };
    for declaration in [
        subcommand,
        declared("quay.io/calico/node:v3", &[], &[]),
        declared("oliver006/redis_exporter", &[], &[]),
        declared("a", &["wait-for", "postgres"], &[]),
        with(&[("GOMAXPROCS", "2"), ("NODE_ENV", "production")]),
    ] {
        assert_eq!(known(declaration), None);
    }
}

#[test]
fn the_annotation_is_of_the_default_container_unless_it_names_one() {
    let names = |annotations: Value| {
        let pod = json!({"metadata": {"annotations": annotations}, "spec": {"containers": [{"name": "a"}, {"name": "b"}]}});
        let all = Declaration::all_in(&pod);
        all.iter()
            .map(|it| it.runtime(None).map(|it| it.name))
            .collect::<Vec<_>>()
    };
    assert_eq!(names(json!({ANNOTATION: "JVM"})), [Some(Name::Jvm), None]);
    assert_eq!(
        names(json!({ANNOTATION: "go, b=native"})),
        [Some(Name::Go), Some(Name::Native)]
    );
    assert_eq!(
        names(json!({ANNOTATION: "go", "kubectl.kubernetes.io/default-container": "b"})),
        [None, Some(Name::Go)]
    );
}

#[test]
fn default_heaps_follow_the_limit_and_are_never_certain() {
    let of = |image, limits: [u64; 3]| limits.map(|limit| heap(&declared(image, &[], &[]), limit));
    let guesses = |sizes: [u64; 3]| sizes.map(|size| (size, false));
    assert_eq!(
        of("eclipse-temurin:17", [200, 400, 1024]),
        guesses([100, 125, 256])
    );
    assert_eq!(of("node:22", [256, 1536, 8192]), guesses([256, 768, 2048]));
    assert_eq!(
        of("mcr.microsoft.com/dotnet/runtime", [16, 400, 1024]),
        guesses([20, 300, 768])
    );
    assert_eq!(
        heap(
            &declared("registry.access.redhat.com/ubi9/openjdk-21", &[], &[]),
            1000
        ),
        (800, false)
    );
    assert_eq!(
        heap(&with(&[("BPL_JVM_HEAD_ROOM", "0")]), 1024),
        (396, false)
    );
}

#[test]
fn the_setting_in_force_is_the_one_that_the_runtime_reads_last() {
    let tool = (
        "JAVA_TOOL_OPTIONS",
        "-Xmx1g -XX:MaxRAMPercentage=10 -Xmx300m",
    );
    let script = ("JAVA_OPTS", "-Xmx400m");
    for (declaration, expected) in [
        (with(&[tool]), (300, true)),
        (with(&[script, tool]), (400, false)),
        (
            declared("a", &["java", "-jar"], &[tool, script]),
            (300, true),
        ),
        (
            declared("a", &["sh", "-c", "java $JAVA_OPTS"], &[tool, script]),
            (400, true),
        ),
        (declared("a", &["java", "-Xmx500m"], &[tool]), (500, true)),
        (
            with(&[tool, ("JDK_JAVA_OPTIONS", "secret/flags")]),
            (300, false),
        ),
        (
            with(&[("JDK_JAVA_OPTIONS", "-XX:MaxRAMPercentage=75.0")]),
            (750, true),
        ),
        (with(&[("JAVA_TOOL_OPTIONS", "-Xms600m")]), (600, false)),
        (
            with(&[("M", "limits.memory/2Mi"), ("ES_JAVA_OPTS", "-Xmx$(M)m")]),
            (500, true),
        ),
        (
            with(&[("NODE_OPTIONS", "--max_old_space_size=300")]),
            (300, true),
        ),
        (with(&[("GOMEMLIMIT", "1GiB")]), (1024, true)),
        (with(&[("GOMEMLIMIT", "limits.memory/0")]), (1000, true)),
        (
            with(&[("DOTNET_GCHeapHardLimitPercent", "32")]),
            (500, true),
        ),
        (
            with(&[("COMPlus_GCHeapHardLimit", "0xC800000")]),
            (200, true),
        ),
    ] {
        assert_eq!(heap(&declaration, 1000), expected);
    }
}

#[test]
fn a_new_heap_keeps_the_other_flags_and_the_style() {
    let java = |flags| with(&[("JAVA_TOOL_OPTIONS", flags)]);
    for (declaration, expected) in [
        (declared("a", &["java"], &[]), "JAVA_TOOL_OPTIONS=-Xmx300m"),
        (
            java("-Da='b  c' -Xms1g -Xmx1g -ea"),
            "JAVA_TOOL_OPTIONS=-Da='b  c' -Xms300m -Xmx300m -ea",
        ),
        (
            java("-Xms64m $(MORE)"),
            "JAVA_TOOL_OPTIONS=-Xms64m $(MORE) -Xmx300m",
        ),
        (java("-XX:MaxRAMPercentage=60"), ""),
        (
            java("-XX:InitialRAMPercentage=90 -XX:MaxRAMPercentage=90"),
            "JAVA_TOOL_OPTIONS=-XX:InitialRAMPercentage=60.0 -XX:MaxRAMPercentage=60.0",
        ),
        (
            declared(
                "a",
                &["sh", "-c", "java ${JAVA_OPTS}"],
                &[("JAVA_OPTS", "-Xmx1g")],
            ),
            "JAVA_OPTS=-Xmx300m",
        ),
        (
            declared("ubi9/openjdk-21", &[], &[]),
            "JAVA_OPTS_APPEND=-Xmx300m",
        ),
        (
            with(&[("NODE_OPTIONS", "-r a")]),
            "NODE_OPTIONS=-r a --max-old-space-size=300",
        ),
        (with(&[("GOGC", "50")]), "GOMEMLIMIT=300MiB"),
        (
            with(&[("DOTNET_gcServer", "0")]),
            "DOTNET_GCHeapHardLimit=0x12C00000",
        ),
    ] {
        assert_eq!(set(&declaration, 300, 500).as_deref(), Ok(expected));
    }
    // Under 250 MiB the JVM ignores the percentage.
    assert_eq!(
        set(&java("-XX:MaxRAMPercentage=75"), 140, 200).as_deref(),
        Ok("JAVA_TOOL_OPTIONS=-XX:MaxRAMPercentage=75 -Xmx140m")
    );
}

#[test]
fn a_setting_out_of_reach_says_why() {
    let name = || "JAVA_TOOL_OPTIONS".to_owned();
    let behind_env_from = Declaration {
        has_env_from: true,
        ..declared("a", &["java"], &[])
    };
    for (declaration, expected) in [
        (behind_env_from, Unreachable::EnvFrom(name())),
        (
            with(&[(&name(), "secret/flags")]),
            Unreachable::ValueFrom(name()),
        ),
        (
            with(&[("GOMEMLIMIT", "limits.memory/1")]),
            Unreachable::ValueFrom("GOMEMLIMIT".into()),
        ),
        (
            declared("a", &["java", "-Xmx1g"], &[]),
            Unreachable::CommandLine,
        ),
        (
            declared("a", &["java", "-Xms1g"], &[]),
            Unreachable::CommandLine,
        ),
        (
            with(&[(&name(), "-Xmx1g -Xmn256m")]),
            Unreachable::OtherFlag,
        ),
        (declared("redis", &[], &[]), Unreachable::NoSetting),
    ] {
        assert_eq!(set(&declaration, 300, 500), Err(expected));
    }
}

#[test]
fn only_what_is_read_at_the_start_needs_a_restart() {
    let runtime = |env| with(&[env]).runtime(None).unwrap();
    let with_cpus = |cores| {
        let mut given = under(512);
        given.limits.cpu_cores = Some(cores);
        given
    };
    let before = with_cpus(1.0);
    let (more_memory, more_cpu) = (before.with_memory_limit(1024 * MIB), with_cpus(4.0));
    let restarts =
        |env| [more_memory, more_cpu].map(|after| runtime(env).needs_restart(&before, &after));
    assert_eq!(restarts(("JAVA_TOOL_OPTIONS", "-ea")), [true, true]);
    assert_eq!(
        restarts(("JAVA_TOOL_OPTIONS", "-Xmx256m -XX:ActiveProcessorCount=2")),
        [false, false]
    );
    assert_eq!(restarts(("GOGC", "100")), [false, false]);
    assert_eq!(restarts(("GOMEMLIMIT", "limits.memory/1")), [true, false]);
    assert_eq!(
        runtime(("NODE_ENV", "a")).limit_for_heap(600 * MIB, &before),
        Some(1200 * MIB)
    );
    assert_eq!(
        runtime(("NODE_ENV", "a")).limit_for_heap(5000 * MIB, &before),
        None
    );
}

#[test]
fn threads_follow_the_request_that_they_are_taken_from() {
    let runtime = with(&[("GOMAXPROCS", "requests.cpu/1")])
        .runtime(None)
        .unwrap();
    let mut given = Given::default();
    given.requests.cpu_cores = Some(2.1);
    assert_eq!(runtime.thread_count(&given).map(|it| it.count), Some(3));
}

#[test]
fn servers_show_their_buffers() {
    let buffers = |command| {
        declared("a", command, &[])
            .runtime(None)
            .unwrap()
            .buffers_bytes
    };
    assert_eq!(
        buffers(&["postgres", "-c", "shared_buffers=128MB"]),
        Some(128 * MIB)
    );
    assert_eq!(
        buffers(&["redis-server", "--maxmemory", "2gb"]),
        Some(2048 * MIB)
    );
    assert_eq!(
        buffers(&["redis-server", "--maxmemory", "2m"]),
        Some(2_000_000)
    );
}

#[test]
fn a_full_metaspace_is_not_a_full_heap() {
    let jvm = with(&[("JAVA_TOOL_OPTIONS", "-XX:+ExitOnOutOfMemoryError")])
        .runtime(None)
        .unwrap();
    let judged = |code, message| {
        let exhausted = Exhausted::from_message(message).map(|(what, _)| what);
        jvm.heap_exit(code, exhausted)
    };
    assert_eq!(judged(3, ""), Some(Likelihood::Certain));
    assert_eq!(
        judged(
            3,
            "Terminating due to java.lang.OutOfMemoryError: Metaspace"
        ),
        None
    );
    assert_eq!(
        judged(1, "java.lang.OutOfMemoryError: Java heap space"),
        Some(Likelihood::Certain)
    );
    assert_eq!(judged(1, ""), Some(Likelihood::Possible));
    assert_eq!(judged(143, ""), None);
}
