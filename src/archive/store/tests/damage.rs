use super::*;

struct Stored {
    directory: tempfile::TempDir,
    incidents: Vec<Value>,
    then: Timestamp,
}

fn two_kills() -> Stored {
    let directory = tempfile::tempdir().unwrap();
    let mut agent = Agent::start(directory.path(), AMPLE, 0);
    for _ in 0..2 {
        agent.pass(70);
        agent.kill();
    }
    let (incidents, then) = (agent.incidents(), agent.time());
    agent.pass(70);
    Stored {
        directory,
        incidents,
        then,
    }
}

impl Stored {
    /// What is left must be true, and no incident may go with one file.
    fn check(&self, what: &str) {
        let mut agent = Agent::start(self.directory.path(), AMPLE, 6);
        agent.node.pass(100);
        assert_eq!(agent.incidents(), self.incidents, "{what}");
        let _ = agent.try_get(&format!("causes?at={}", self.then));
        for point in agent.points(&format!("window=140s&step=10s&end={}", self.then)) {
            // A container that began within a step has its first work in less than a second.
            let is_possible = point["cpu_cores"].as_f64() <= Some(0.1)
                && point["usage_peak_bytes"].as_u64() <= Some(127 * MIB);
            assert!(is_possible, "{what}: {point}");
        }
    }
}

#[test]
fn a_file_cut_or_corrupted_anywhere_costs_no_incident_and_gives_no_false_figure() {
    let (stored, mut random) = (two_kills(), fastrand::Rng::with_seed(1));
    for path in files(stored.directory.path()) {
        let whole = fs::read(&path).unwrap();
        for _ in 0..40 {
            let (at, mut flipped, mut zeroed) =
                (random.usize(..whole.len()), whole.clone(), whole.clone());
            flipped[at] ^= 1 << random.u8(..8);
            zeroed[at..].iter_mut().take(512).for_each(|byte| *byte = 0);
            for (how, bytes) in [
                ("cut", &whole[..at]),
                ("flipped", &flipped),
                ("zeroed", &zeroed),
            ] {
                fs::write(&path, bytes).unwrap();
                stored.check(&format!("{} {how} at {at}", path.display()));
            }
        }
        fs::write(&path, whole).unwrap();
    }
}

#[test]
fn files_that_are_not_its_own_are_left_alone() {
    let directory = tempfile::tempdir().unwrap();
    let others = ["notes.txt", "00000001-history.v2"].map(|name| directory.path().join(name));
    others
        .iter()
        .for_each(|path| fs::write(path, vec![7; 2 << 20]).unwrap());
    let mut agent = Agent::start(directory.path(), MIB, 0);
    agent.pass(40);
    assert!(agent.is_storing && others.iter().all(|path| path.exists()));
}

#[test]
fn what_happened_while_it_could_not_write_is_written_once_it_can() {
    let parent = tempfile::tempdir().unwrap();
    let directory = parent.path().join("late");
    let mut first = Agent::start(&directory, AMPLE, 0);
    first.pass(70);
    first.kill();
    let then = first.time();
    first.pass(10);
    assert!(!first.is_storing);
    fs::create_dir(&directory).unwrap();
    first.pass(70);
    assert!(first.is_storing);
    drop(first);

    let mut second = Agent::start(&directory, AMPLE, 6);
    second.pass(1);
    assert_eq!(second.incidents().len(), 1);
    let points = second.points(&format!("window=30s&step=100ms&at={then}"));
    assert_eq!(highest(&points, "usage_bytes"), Some(127 * MIB));
}
