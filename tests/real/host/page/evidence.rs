//! The figure in a verdict's sentence can be read off the chart that its workload opens on.

use super::recorded::Page;
use crate::support::Browser;

#[test]
#[ignore = "needs Chromium"]
#[rustfmt::skip]
fn of_the_kernels_limits_and_of_neighbours() {
    let browser = Browser::start();
    Page::of(&browser, None)
        .shows("shop/Deployment/thumbnails", &["OOM-killed", "128 MiB"], &["OOM kill", "limit 128 MiB"])
        .shows("shop/Deployment/billing", &["Out of heap", "128 MiB"], &["Exit 3", "ceiling 128 MiB"])
        .reads(".manifest pre", &["JAVA_TOOL_OPTIONS", "-Xmx"])
        .shows("shop/Deployment/payments", &["Only revision 2", "128 MiB"], &["OOM kill", "limit 128 MiB"])
        .reads(".replica:last-child figure", &["Memory", "Rollout"])
        .reads(".comparison", &["Worse: OOM kills of app went from 0 to 5"])
        .shows("shop/Deployment/cart", &["Leaking memory", "512 MiB"], &["Memory", "limit 512 MiB"])
        .shows("shop/Deployment/checkout", &["CPU-throttled", "500m", "177m"], &["mean 17", "limit 500m", "stalled"])
        .shows("shop/Deployment/search", &["Waiting for CPU", "83%"], &["Waits", "83% for a CPU"])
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

/// The share in the verdict's sentence, and that in the caption of its chart, which has its start-up too.
#[track_caller]
fn assert_waits_agree(page: &Page, browser: &Browser, workload: &str, what: &str) {
    page.shows(workload, &["% of the time"], &["Waits", what]);
    let share = |selector: &str, after: &str| -> f64 {
        let text = browser.texts(selector).remove(0);
        let (before, _) = text.split_once(&format!("% {after}")).unwrap();
        before.rsplit(' ').next().unwrap().parse().unwrap()
    };
    let (said, drawn) = (
        share(".verdict", "of the time"),
        share(".replica figcaption", what),
    );
    assert!(
        (said - drawn).abs() <= 5.0,
        "{said}% is said, and {drawn}% drawn"
    );
}

#[test]
#[ignore = "needs Chromium"]
#[rustfmt::skip]
fn of_stalls_and_of_a_full_node() {
    const RESIZED: &str = "stalls/Deployment/aws-load-balancer-controller-certificate-renewal";
    let browser = Browser::start();
    let page = Page::of(&browser, Some("on-call/evicting"));
    page.reads("h1", &["1 node is evicting pods"])
        .reads(".evicting", &["31.4 MiB past its eviction threshold"]);
    assert_waits_agree(&page, &browser, "stalls/Deployment/io", "for I/O");
    assert_waits_agree(&page, &browser, "stalls/Deployment/reclaim", "for memory");
    page.shows("stalls/Deployment/high", &["memory.high of 24 MiB"], &["memory.high 24 MiB"])
        .shows(RESIZED, &["past its eviction threshold"], &["working set 235 MiB", "allocatable 200 MiB", "not watched"])
        .reads(".replica [data-key=CPU]", &["Resize", "limit 1"]);
    // The agent stood still for 20 of the 87 s.
    let share = "it.getBBox().width / it.ownerSVGElement.getBoundingClientRect().width";
    let unwatched = browser.each(".exhibit rect.unwatched", share);
    assert!(unwatched.len() == 1 && (0.21..0.25).contains(&unwatched[0].as_f64().unwrap()), "{unwatched:?}");

    Page::of(&browser, Some("runtimes/exclusive"))
        .shows("default/Pod/exclusive", &["2 exclusive CPUs"], &["Waits", "for a CPU"]);
}
