//! The page of a recorded incident.

use std::fs::File;
use std::path::Path;

use flate2::read::GzDecoder;
use tempfile::NamedTempFile;

use crate::support::page::serve;
use crate::support::{Browser, Daemon, cgsight, minutes, wait_for};

pub struct Page<'a> {
    browser: &'a Browser,
    pub url: String,
    _held: (Daemon, NamedTempFile),
}

impl<'a> Page<'a> {
    /// `fixture` is in tests/fixtures, without its endings. Without one, it is the demo.
    pub fn of(browser: &'a Browser, fixture: Option<&str>) -> Self {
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
    pub fn open(&self, workload: &str) -> &Self {
        let [namespace, kind, name] = Vec::from_iter(workload.split('/'))[..] else {
            panic!("{workload}");
        };
        let address = format!("#/workload?namespace={namespace}&kind={kind}&name={name}");
        self.browser.open(&format!("{}{address}", self.url));
        self.reads("h1", &[name.split('&').next().unwrap()])
    }

    /// Waits for the first element that matches to hold each of the texts.
    #[track_caller]
    pub fn reads(&self, selector: &str, wanted: &[&str]) -> &Self {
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
    pub fn shows(&self, workload: &str, said: &[&str], drawn: &[&str]) -> &Self {
        self.open(workload).reads(".verdict", said);
        self.reads(".replica figure", drawn);
        let is_evidence = self
            .browser
            .each(".replica figure", "it.matches('.exhibit')");
        assert_eq!(is_evidence[0], true, "{workload}");
        self
    }
}
