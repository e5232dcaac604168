//! The figure in a verdict's sentence can be read off the chart that its workload opens on.

use std::fs::File;
use std::path::Path;

use flate2::read::GzDecoder;
use tempfile::NamedTempFile;

use crate::support::page::serve;
use crate::support::{Browser, Daemon, cgsight, minutes, wait_for};

struct Page<'a> {
    browser: &'a Browser,
    url: String,
    _held: (Daemon, NamedTempFile),
}

impl<'a> Page<'a> {
    /// `fixture` is in tests/fixtures, without its endings. Without one, it is the demo.
    fn of(browser: &'a Browser, fixture: Option<&str>) -> Self {
        let (mut command, mut objects) = (cgsight(), NamedTempFile::new().unwrap());
        command.arg("ui");
        if let Some(name) = fixture {
            let path = Path::new("tests/fixtures").join(name);
            let packed = File::open(path.with_extension("json.gz")).unwrap();
            std::io::copy(&mut GzDecoder::new(packed), &mut objects).unwrap();
            command
                .arg("--recording")
                .arg(path.with_extension("cgsight"));
            command.arg("--objects").arg(objects.path());
        } else {
            command.arg("--demo");
        }
        let (daemon, url) = serve(&mut command);
        browser.open(&url);
        Self {
            browser,
            url: url.split('?').next().unwrap().to_owned(),
            _held: (daemon, objects),
        }
    }

    /// `workload` is `NAMESPACE/KIND/NAME`, with any more of the address after it.
    fn open(&self, workload: &str) -> &Self {
        let [namespace, kind, name] = Vec::from_iter(workload.split('/'))[..] else {
            panic!("{workload}");
        };
        let address = format!("#/workload?namespace={namespace}&kind={kind}&name={name}");
        self.browser.open(&format!("{}{address}", self.url));
        self.reads("h1", &[name.split('&').next().unwrap()])
    }

    /// Waits for the first element that matches to hold each of the texts.
    #[track_caller]
    fn reads(&self, selector: &str, wanted: &[&str]) -> &Self {
        wait_for(&format!("{wanted:?} in {selector}"), minutes(1), || {
            let shown = self.browser.texts(selector).into_iter().next();
            let shown = shown.unwrap_or_else(|| format!("none in {}", self.browser.text()));
            let is_whole = wanted.iter().all(|text| shown.contains(text));
            is_whole.then_some(()).ok_or(shown)
        });
        self
    }

    /// The first chart is the evidence, and `drawn` are in its caption, its marks or its legend.
    #[track_caller]
    fn shows(&self, workload: &str, said: &[&str], drawn: &[&str]) -> &Self {
        self.open(workload).reads(".verdict", said);
        self.reads(".replica figure", drawn);
        let is_evidence = self
            .browser
            .each(".replica figure", "it.matches('.exhibit')");
        assert_eq!(is_evidence[0], true, "{workload}");
        self
    }
}

#[test]
#[ignore = "needs Chromium"]
#[rustfmt::skip]
fn of_the_kernels_limits_and_of_neighbours() {
    let browser = Browser::start();
    Page::of(&browser, None)
        .shows("shop/Deployment/thumbnails", &["OOM-killed", "128 MiB"], &["OOM kill", "limit 128 MiB"])
        .shows("shop/Deployment/cart", &["Leaking memory", "512 MiB"], &["Memory", "limit 512 MiB"])
        .shows("shop/Deployment/checkout", &["CPU-throttled", "500m", "175m"], &["mean 17", "limit 500m", "stalled"])
        .shows("shop/Deployment/search", &["Waiting for CPU", "83%"], &["Waits", "84% for a CPU"])
        .reads(".neighbours a", &["analytics/reindex-b6x4t"])
        .open("analytics/Pod/reindex-b6x4t")
        .reads(".neighbours", &["wait for the CPU that it uses", "shop/search-"]);
    Page::of(&browser, Some("on-call/staged"))
        .shows("on-call/Pod/full-volume", &["126 MiB", "128 MiB"], &["tmpfs 126 MiB", "limit 128 MiB"])
        .shows("on-call/Pod/shared", &["pod's memory limit of 160 MiB"], &["OOM kill", "limit 160 MiB"])
        .reads(".replica h4", &["The whole pod"])
        .shows("on-call/Pod/victim", &["limit of 684 MiB"], &["OOM kill", "limit at the kill 684 MiB"])
        .shows("on-call/Pod/near-limit", &["Near its memory limit", "121 MiB"], &["peak 121 MiB", "limit 128 MiB"])
        .shows("on-call/Pod/neighbour", &["Memory spikes", "301 MiB"], &["peak 301 MiB"])
        .open("on-call/Pod/full-disk")
        .reads(".replica figure", &["Evicted"])
        .open("on-call/Job/migrate")
        .reads(".replica figure", &["Exit 3", " s: mean"]);
    Page::of(&browser, Some("on-call/cured"))
        .shows("on-call/Pod/greedy", &["the node was short of memory"], &["Evicted", "allocatable 7.66 GiB"]);
}

#[test]
#[ignore = "needs Chromium"]
#[rustfmt::skip]
fn of_runtimes_and_of_workloads() {
    let browser = Browser::start();
    Page::of(&browser, Some("runtimes/jvm-default"))
        .shows("default/Deployment/jvm-default-1", &["Out of heap", "128 MiB"], &["Exit 3", "ceiling 128 MiB", "limit 512 MiB"])
        .reads(".manifest pre", &["JAVA_TOOL_OPTIONS"]);
    Page::of(&browser, Some("workloads/pids-limit"))
        .shows("quota/Pod/web-5fff577949-bwgcl", &["At its pids limit", "limit of 12"], &["with threads 12", "limit 12"]);
    Page::of(&browser, Some("workloads/cured-unproven"))
        .open("morning/Deployment/pay&last=all")
        .reads(".replicas", &["Rollout"]);
    Page::of(&browser, Some("runtimes/leaks"))
        .shows("default/Pod/jvm-default-leak", &["Heap filling"], &["Memory", "ceiling"]);
    Page::of(&browser, Some("workloads/release-oom"))
        .shows("rel/Deployment/shop", &["Only revision 3", "128 MiB"], &["OOM kill", "limit 128 MiB"])
        .reads(".command pre", &["kubectl rollout undo"])
        .reads(".comparison", &["Worse: OOM kills of app went from 0 to 1"]);
    Page::of(&browser, Some("workloads/quota-3-of-6"))
        .reads(".trouble .row", &["Short of replicas", "3 of 6"])
        .open("quota/Deployment/web")
        .reads(".command pre", &["kubectl patch resourcequota"]);
}
