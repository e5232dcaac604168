use serde_json::Value;

use super::*;

fn set(path: &str, value: impl Into<Value>) -> Edit {
    Edit {
        value: Some(value.into()),
        ..remove(path)
    }
}

/// `0.a.@name.!` is a document, a key, a named item and the inside of a string.
fn remove(path: &str) -> Edit {
    let step = |word: &str| match (word.parse(), word.strip_prefix('@')) {
        (Ok(index), _) => Step::Index(index),
        (_, Some(name)) => Step::Named(name.into()),
        _ if word == "!" => Step::Inside,
        _ => Step::key(word),
    };
    Edit {
        route: path.split('.').map(step).collect(),
        value: None,
    }
}

#[test]
fn an_edit_is_what_a_person_would_write() {
    #[rustfmt::skip]
    let cases = [
        ("a: '1Gi'  # why\n", vec![set("0.a", "2Gi")], "a: '2Gi'  # why\n"),
        ("a: \"1Gi\" # é\n", vec![set("0.a", "2Gi")], "a: \"2Gi\" # é\n"),
        ("a: 1\nb: 5m\n", vec![set("0.a", "2"), set("0.b", "2")], "a: 2\nb: \"2\"\n"),
        ("r: {} # c\n  # limits:\nz: 1\n", vec![set("0.r.l.m", "1Gi")], "r: # c\n  l:\n    m: 1Gi\n  # limits:\nz: 1\n"),
        ("\u{feff}r:\r\n    x: 1\r\nq:", vec![set("0.q.m", "1Gi")], "\u{feff}r:\r\n    x: 1\r\nq:\r\n    m: 1Gi"),
        ("r:\n  l:\n    c: 1\n  q:\n    c: 1\n", vec![remove("0.r.l.c")], "r:\n  q:\n    c: 1\n"),
        ("l:\n  c: 1 # kept\n  m: 2\n", vec![remove("0.l.c")], "l:\n  # kept\n  m: 2\n"),
        ("r: {l: {c: 1}, q: {c: 1, m: 2}}", vec![remove("0.r.l.c"), remove("0.r.q.m")], "r: {q: {c: 1}}"),
        ("{\"a\": {\"b\": 1}}", vec![set("0.a.c.d", "x1")], "{\"a\": {\"b\": 1, \"c\": {\"d\": \"x1\"}}}"),
        ("e:\n- name: A\n  value: b\nz: 1\n", vec![set("0.e.@GO.value", "on")], "e:\n- name: A\n  value: b\n- name: GO\n  value: \"on\"\nz: 1\n"),
        ("q: &m 1Gi\nl: *m\n", vec![set("0.l", "2Gi"), set("0.q", "2Gi")], "q: &m 2Gi\nl: *m\n"),
        ("a: &r {aa: 1, bb: 2}\nb: *r\n", vec![set("0.b.bb", "3Gi")], "a: &r {aa: 1, bb: 2}\nb:\n  <<: *r\n  bb: 3Gi\n"),
        ("# none yet\n", vec![set("0.aa", "1Gi")], "# none yet\naa: 1Gi\n"),
        ("", vec![set("0.aa", "1Gi")], "aa: 1Gi\n"),
        ("v: |\n  # c\n  aa: 1Mi\n\nz: 1\n", vec![set("0.v.!.0.aa", "2Mi"), set("0.v.!.0.bb", "3Mi")], "v: |\n  # c\n  aa: 2Mi\n  bb: 3Mi\n\nz: 1\n"),
        ("v: -Xmx1g -Xss1m\n", vec![set("0.v", "-Xmx2g -XX:+UseG1GC")], "v: -Xmx2g -XX:+UseG1GC\n"),
    ];
    for (before, edits, after) in cases {
        let edited = edit(before, &edits);
        assert_eq!(edited.as_deref(), Ok(after), "{before:?}");
    }
}

#[test]
fn a_value_that_an_alias_shares_is_refused() {
    let text = "a: &r {m: 1Gi}\nb: *r\n";
    assert_eq!(edit(text, &[set("0.a.m", "2Gi")]), Err(Error::Shared));
}

#[test]
fn depth_and_expansion_are_limited() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10));
    let laughs = format!("a0: &a0 ha\n{}", String::from_iter((1..12).map(level)));
    for text in [laughs, "[".repeat(220) + &"]".repeat(220)] {
        assert!(matches!(documents(&text), Err(Error::Invalid(_))));
    }
}

/// Writes YAML in many styles, and knows where each value went.
struct Author {
    random: fastrand::Rng,
    text: String,
    step: usize,
    /// The route, and the bytes of the key and the value.
    scalars: Vec<(Route, usize, Range<usize>)>,
    maps: Vec<Route>,
    anchors: usize,
}

impl Author {
    fn end_line(&mut self) {
        let endings = [
            "",
            "",
            "",
            "  ",
            " # naïve: {x}",
            "\n",
            "\n# between",
            "\n      # deep",
        ];
        self.text += self.random.choice(endings).unwrap();
        self.text += "\n";
    }

    fn scalar(&mut self, route: Route, key: usize) {
        if self.random.u8(..8) == 0 {
            return self.text += self.random.choice(["*word ", "*block "]).unwrap();
        }
        if self.random.u8(..8) == 0 {
            self.anchors += 1;
            self.text += &format!("&a{} ", self.anchors);
        }
        let start = self.text.len();
        self.text += self
            .random
            .choice(["64Mi", "'it''s'", "\"é # x\"", "two words", "0.5", "~"])
            .unwrap();
        self.scalars.push((route, key, start..self.text.len()));
    }

    fn flow(&mut self, route: Route, depth: usize) {
        let gap = self.random.choice(["", " "]).unwrap();
        self.text += &format!("{{{gap}");
        for index in 0..self.random.usize(..3) {
            self.text += if index > 0 { ", " } else { "" };
            let (key, route) = (
                self.text.len(),
                [&route[..], &[Step::Key(format!("k{index}"))]].concat(),
            );
            self.text += &format!("k{index}: ");
            match depth > 0 && self.random.bool() {
                true => self.flow(route, depth - 1),
                false => self.scalar(route, key),
            }
        }
        self.text += &format!("{gap}}}");
        self.maps.push(route);
    }

    fn block(&mut self, route: Route, indent: usize, depth: usize, is_item: bool) {
        for index in 0..self.random.usize(1..4) {
            self.text += &" ".repeat(if is_item && index == 0 { 0 } else { indent });
            let (key, route) = (
                self.text.len(),
                [&route[..], &[Step::Key(format!("k{index}"))]].concat(),
            );
            self.text += &format!("k{index}:");
            match self.random.u8(..if depth == 0 { 4 } else { 8 }) {
                0 | 1 => {
                    self.text += " ";
                    self.scalar(route, key);
                    self.end_line();
                }
                2 => {
                    self.text += " ";
                    self.flow(route, 1);
                    self.end_line();
                }
                3 if self.random.bool() => {
                    self.maps.push(route);
                    self.end_line();
                }
                3 => self.text += &format!(" |-\n{0}  a: b\n\n{0}  c\n", " ".repeat(indent)),
                4 => {
                    self.end_line();
                    let indent = indent + self.random.choice([0, self.step]).unwrap();
                    for item in 0..self.random.usize(1..3) {
                        self.text += &format!("{}- ", " ".repeat(indent));
                        self.block(
                            [&route[..], &[Step::Index(item)]].concat(),
                            indent + 2,
                            depth - 1,
                            true,
                        );
                    }
                }
                _ => {
                    self.end_line();
                    self.block(route, indent + self.step, depth - 1, false);
                }
            }
        }
        self.maps.push(route);
    }

    fn write(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let text = random
            .choice(["", "\u{feff}", "# top\n---\n"])
            .unwrap()
            .to_owned();
        let step = random.choice([2, 4]).unwrap();
        let mut author = Self {
            random,
            text,
            step,
            scalars: Vec::new(),
            maps: Vec::new(),
            anchors: 0,
        };
        for document in 0..author.random.usize(1..4) {
            author.text += if document > 0 { "---\n" } else { "" };
            author.text += "shared: [&word x, &block {k0: 1}]\n";
            author.block(vec![Step::Index(document)], 0, 3, false);
        }
        author
    }
}

/// By another reader than the one under test.
fn read_by_serde(text: &str) -> Value {
    Value::Array(
        serde_saphyr::from_multiple(text).unwrap_or_else(|error| panic!("{error}\n{text}")),
    )
}

/// Whether `after` is `before` with more bytes, and with `{}` and the spaces before it gone at most.
fn only_adds(before: &str, after: &str) -> bool {
    let keeps = |before: &str| {
        let mut rest = after.chars();
        before.chars().all(|wanted| rest.any(|it| it == wanted))
    };
    let empty = |gap| {
        before
            .match_indices(gap)
            .map(|(at, it): (_, &str)| [&before[..at], &before[at + it.len()..]].concat())
    };
    keeps(before) || empty(" {}").chain(empty(" {  }")).any(|it| keeps(&it))
}

#[test]
fn an_edit_changes_its_value_and_no_other_byte() {
    for seed in 0..200 {
        let mut author = Author::write(seed);
        let (is_crlf, is_cut) = (author.random.bool(), author.random.bool());
        let saved = |text: &str| {
            let text = text.strip_suffix('\n').filter(|_| is_cut).unwrap_or(text);
            text.replace('\n', if is_crlf { "\r\n" } else { "\n" })
        };
        let (text, before) = (&author.text, saved(&author.text));
        let checked = |change: Edit| {
            let after = edit(&before, std::slice::from_ref(&change));
            let after =
                after.unwrap_or_else(|error| panic!("seed {seed}: {error}: {change:?}\n{before}"));
            let mut wanted = read_by_serde(&before);
            for edit in change.in_the_manner_of(&wanted) {
                edit.apply(&mut wanted).unwrap();
            }
            assert_eq!(
                read_by_serde(&after),
                wanted,
                "seed {seed}\n{before}\n=====\n{after}"
            );
            assert!(
                !is_crlf || !after.replace("\r\n", "").contains('\n'),
                "seed {seed}"
            );
            for comment in ["# naïve", "# between", "# deep"] {
                assert_eq!(
                    after.matches(comment).count(),
                    before.matches(comment).count(),
                    "seed {seed}"
                );
            }
            after
        };

        if let Some((route, key, bytes)) = author.random.choice(&author.scalars) {
            let quote = text[bytes.clone()]
                .chars()
                .next()
                .filter(|it| "'\"".contains(*it));
            let quote = String::from_iter(quote);
            let wanted = format!(
                "{}{quote}192Mi{quote}{}",
                &text[..bytes.start],
                &text[bytes.end..]
            );
            assert_eq!(
                checked(Edit::set(route.clone(), "192Mi")),
                saved(&wanted),
                "seed {seed}"
            );

            let has_siblings = get(&read_by_serde(&before), &route[..route.len() - 1])
                .unwrap()
                .as_object()
                .unwrap()
                .len()
                > 1;
            if has_siblings
                || matches!(route[route.len() - 2], Step::Key(_))
                    && matches!(route[route.len() - 3], Step::Key(_))
            {
                let after = checked(Edit {
                    route: route.clone(),
                    value: None,
                });
                let visible = |text: &str| text.replace([' ', '\r', '\n', ','], "");
                let wanted = [&text[..*key], &text[bytes.end..]].concat();
                assert!(
                    !has_siblings || visible(&after) == visible(&wanted),
                    "seed {seed}\n{before}\n=====\n{after}"
                );
                assert!(
                    !has_siblings || only_adds(&after, &before),
                    "seed {seed}\n{before}\n=====\n{after}"
                );
            }
        }
        let map = author.random.choice(&author.maps).unwrap();
        let route = [&map[..], &Step::keys(&["limits", "memory"])].concat();
        let after = checked(Edit::set(route, "192Mi"));
        assert!(
            only_adds(&before, &after),
            "seed {seed}\n{before}\n=====\n{after}"
        );
    }
}
