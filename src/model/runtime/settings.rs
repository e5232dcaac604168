//! Reads each runtime's settings from a declaration, in the order in which the runtime would.

use super::declaration::words;
use super::detect::is_java_options;
use super::{
    Declaration, Heap, HeapSetting, KnownFrom, Launcher, MIB, Name, Runtime, Size, Threads,
};

pub(super) const XMX: &[&str] = &["-Xmx", "-XX:MaxHeapSize="];
pub(super) const XMS: &[&str] = &["-Xms", "-XX:InitialHeapSize="];
pub(super) const XMN: &[&str] = &["-Xmn", "-XX:NewSize="];
pub(super) const MAX_PERCENT: &[&str] = &["-XX:MaxRAMPercentage="];
pub(super) const INITIAL_PERCENT: &[&str] = &["-XX:InitialRAMPercentage="];
pub(super) const PROCESSORS: &[&str] = &["-XX:ActiveProcessorCount="];
pub(super) const OLD_SPACE: &[&str] = &["--max-old-space-size=", "--max_old_space_size="];
pub(super) const OLD_SPACE_PERCENT: &[&str] = &["--max-old-space-size-percentage="];

/// Text that a runtime takes flags from.
pub(super) struct Source {
    /// `None` is the command line.
    pub variable: Option<String>,
    pub text: String,
    /// False for a variable that a start script may or may not pass on.
    pub is_read: bool,
}

/// Weakest first.
pub(super) struct Flags(pub Vec<Source>);

impl Flags {
    /// The value in force of a flag with these spellings, and where it is.
    pub fn last(&self, spellings: &[&str]) -> Option<(&str, &Source)> {
        self.0.iter().rev().find_map(|source| {
            let value = words(&source.text)
                .rev()
                .find_map(|word| spellings.iter().find_map(|it| word.strip_prefix(it)));
            Some((value?, source))
        })
    }

    fn has(&self, flag: &str) -> bool {
        self.last(&[flag]).is_some()
    }

    /// A variable whose flags the spec does not show, from `weakest` on.
    pub fn hidden_from(&self, weakest: Option<&Source>) -> Option<&str> {
        let is_weaker = |it: &&Source| weakest.is_some_and(|source| !std::ptr::eq(*it, source));
        let mut sources = self.0.iter().skip_while(is_weaker);
        sources.find_map(|source| {
            words(&source.text)
                .find_map(|word| word.strip_prefix("$(")?.strip_suffix(')'))
                .filter(|name| is_java_options(name) || source.variable.as_deref() == Some(name))
        })
    }
}

impl Declaration {
    /// Its settings, if it is known by other means which runtime it has.
    pub fn runtime_as(&self, name: Name, known_from: KnownFrom) -> Runtime {
        let bare = Runtime {
            name,
            known_from,
            launcher: None,
            heap: None,
            threads: Threads::Unrelated,
            buffers_bytes: None,
            out_of_memory_code: None,
            names_collector: false,
        };
        match name {
            Name::Jvm => self.jvm(bare),
            Name::Go => self.go(bare),
            Name::Node => Runtime {
                heap: Some(self.node_heap()),
                names_collector: self.flags(name).has("--max-semi-space-size="),
                ..bare
            },
            Name::Dotnet => self.dotnet(bare),
            Name::Postgresql => Runtime {
                buffers_bytes: self.shared_buffers(),
                ..bare
            },
            Name::Redis => Runtime {
                buffers_bytes: self
                    .option(&["--maxmemory"])
                    .and_then(|it| redis_bytes(&it)),
                ..bare
            },
            Name::Forking => {
                let workers = self.option(&["-w", "--workers", "--processes"]);
                let workers = workers.or_else(|| self.value("WEB_CONCURRENCY"));
                Runtime {
                    threads: self.threads(workers.as_deref(), Threads::Unrelated),
                    ..bare
                }
            }
            Name::Native => bare,
        }
    }

    pub(super) fn flags(&self, name: Name) -> Flags {
        let variable = |name: &str, is_read| {
            Some(Source {
                variable: Some(name.to_owned()),
                text: self.value(name)?,
                is_read,
            })
        };
        let command_line = Some(Source {
            variable: None,
            text: self.command_line(),
            is_read: true,
        });
        if name == Name::Node {
            let sources = [variable("NODE_OPTIONS", true), command_line];
            return Flags(sources.into_iter().flatten().collect());
        }
        const OWN: [&str; 3] = ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"];
        const OF_PRODUCTS: [&str; 5] = [
            "ES_JAVA_OPTS",
            "OPENSEARCH_JAVA_OPTS",
            "LS_JAVA_OPTS",
            "KAFKA_HEAP_OPTS",
            "CATALINA_OPTS",
        ];
        let (has_launcher, line) = (
            self.launcher().is_some(),
            self.command.join(" ") + &self.args.join(" "),
        );
        let runs_java = self.runs_java_itself();
        let mut of_scripts: Vec<&str> = (self.env.iter())
            .filter(|it| is_java_options(&it.name) || it.value.contains("-Xmx"))
            .map(|it| it.name.as_str())
            .filter(|name| !OWN.contains(name) && (!runs_java || line.contains(name)))
            .collect();
        let is_read = |name: &str| {
            OF_PRODUCTS.contains(&name)
                || line.contains(name)
                || (has_launcher && name.starts_with("JAVA_OPTS"))
        };
        of_scripts.sort_by_key(|name| (is_read(name), *name == "JAVA_OPTS_APPEND"));
        // A command line that names a variable has its flags only through it.
        let command_line = command_line.map(|mut source| {
            for value in of_scripts.iter().filter_map(|name| self.variable(name)) {
                source.text = source.text.replacen(&value.value, "", 1);
            }
            source
        });
        let sources = [variable(OWN[0], true), variable(OWN[1], true)]
            .into_iter()
            .chain(of_scripts.iter().map(|name| variable(name, is_read(name))))
            .chain([command_line, variable(OWN[2], true)]);
        Flags(sources.flatten().collect())
    }

    fn jvm(&self, bare: Runtime) -> Runtime {
        let (flags, launcher) = (self.flags(Name::Jvm), self.launcher());
        // JAVA_OPTS replaces all that Red Hat's script would pass.
        let is_red_hats =
            launcher == Some(Launcher::RedHat) && self.variable("JAVA_OPTS").is_none();
        let size = |text: &str| self.size(text, binary_bytes);
        let max_ram = flags
            .last(&["-XX:MaxRAM="])
            .and_then(|(text, _)| binary_bytes(text));
        let share = |text: &str| match (percent(text)?, max_ram) {
            (Size::Share(share), Some(bytes)) => Some(Size::Bytes((share * bytes as f64) as u64)),
            (size, _) => Some(size),
        };
        let ratio = self.value("JAVA_MAX_MEM_RATIO").filter(|_| is_red_hats);
        let heap = if let Some((text, source)) = flags.last(XMX) {
            let is_certain = source.is_read && flags.hidden_from(Some(source)).is_none();
            stated(size(text), HeapSetting::Xmx, is_certain)
        } else if launcher == Some(Launcher::Paketo) {
            // It passes an -Xmx of its own, which beats a percentage.
            Heap::DEFAULT
        } else if let Some(ratio) = ratio.filter(|_| flags.last(MAX_PERCENT).is_none()) {
            stated(percent(&ratio), HeapSetting::JavaMaxMemRatio, true)
        } else if let Some((text, source)) = flags.last(MAX_PERCENT) {
            let is_certain = source.is_read && flags.hidden_from(None).is_none() && !is_red_hats;
            stated(share(text), HeapSetting::MaxRamPercentage, is_certain)
        } else {
            let size = if is_red_hats {
                Size::Share(0.8)
            } else {
                Size::Default
            };
            Heap {
                size,
                ..Heap::DEFAULT
            }
        };
        let initial = match flags.last(XMS) {
            Some((text, _)) => size(text),
            None => flags
                .last(INITIAL_PERCENT)
                .and_then(|(text, _)| share(text)),
        };
        let exits = is_red_hats
            || launcher == Some(Launcher::Paketo)
            || flags.has("-XX:+ExitOnOutOfMemoryError");
        let collectors = [
            "Serial",
            "Parallel",
            "G1",
            "Z",
            "Shenandoah",
            "ConcMarkSweep",
        ];
        Runtime {
            launcher,
            heap: Some(Heap {
                initial,
                is_pretouched: flags.has("-XX:+AlwaysPreTouch"),
                ..heap
            }),
            threads: self.threads(
                flags.last(PROCESSORS).map(|(text, _)| text),
                Threads::CpuLimit,
            ),
            out_of_memory_code: (flags.has("-XX:+CrashOnOutOfMemoryError").then_some(134))
                .or(exits.then_some(3)),
            names_collector: is_red_hats
                || collectors
                    .iter()
                    .any(|it| flags.has(&format!("-XX:+Use{it}GC"))),
            ..bare
        }
    }

    fn node_heap(&self) -> Heap {
        let flags = self.flags(Name::Node);
        let mebibytes = |text: &str| text.parse::<u64>().ok()?.checked_mul(MIB);
        match (flags.last(OLD_SPACE_PERCENT), flags.last(OLD_SPACE)) {
            (Some((text, _)), _) => {
                stated(percent(text), HeapSetting::MaxOldSpaceSizePercentage, true)
            }
            (_, Some((text, _))) => stated(
                self.size(text, mebibytes),
                HeapSetting::MaxOldSpaceSize,
                true,
            ),
            _ => Heap::DEFAULT,
        }
    }

    fn go(&self, bare: Runtime) -> Runtime {
        let bytes = |text: &str| binary_bytes(text.trim_end_matches('B').trim_end_matches('i'));
        let limit = self
            .value("GOMEMLIMIT")
            .filter(|it| !it.is_empty() && it != "off");
        let ignores_limit = self
            .value("GODEBUG")
            .is_some_and(|it| it.contains("containermaxprocs=0"));
        let default = if ignores_limit {
            Threads::Unrelated
        } else {
            Threads::CpuLimit
        };
        Runtime {
            heap: limit.map(|text| Heap {
                collects_at_ceiling: self.value("GOGC").as_deref() == Some("off"),
                ..stated(self.size(&text, bytes), HeapSetting::Gomemlimit, true)
            }),
            threads: self.threads(self.value("GOMAXPROCS").as_deref(), default),
            ..bare
        }
    }

    /// The spelling of a .NET variable that is in force, if one is set.
    pub(super) fn dotnet_variable(&self, name: &str) -> Option<String> {
        let mut spellings = ["DOTNET_", "COMPlus_"]
            .into_iter()
            .map(|it| format!("{it}{name}"));
        spellings.find(|name| self.variable(name).is_some())
    }

    fn dotnet(&self, bare: Runtime) -> Runtime {
        let value = |name| self.value(&self.dotnet_variable(name)?);
        let hex = |text: &str| {
            u64::from_str_radix(text.trim_start_matches("0x"), 16)
                .ok()
                .filter(|&it| it > 0)
        };
        let heap = match (value("GCHeapHardLimit"), value("GCHeapHardLimitPercent")) {
            (Some(text), _) => stated(
                hex(&text).map(Size::Bytes),
                HeapSetting::GcHeapHardLimit,
                true,
            ),
            (_, Some(text)) => {
                let share = hex(&text)
                    .filter(|&it| it < 100)
                    .map(|it| Size::Share(it as f64 / 100.0));
                stated(share, HeapSetting::GcHeapHardLimitPercent, true)
            }
            _ => Heap::DEFAULT,
        };
        Runtime {
            heap: Some(heap),
            threads: self.threads(
                self.value("DOTNET_PROCESSOR_COUNT").as_deref(),
                Threads::CpuLimit,
            ),
            ..bare
        }
    }

    fn shared_buffers(&self) -> Option<u64> {
        let line = self
            .command_line()
            .replace("shared-buffers", "shared_buffers");
        let text = words(&line)
            .rev()
            .find_map(|word| word.split_once("shared_buffers="))?
            .1;
        match text.strip_suffix('B') {
            Some(text) => binary_bytes(text),
            None => text.parse::<u64>().ok()?.checked_mul(8192),
        }
    }

    /// The value of `--name value` or `--name=value` on the command line.
    fn option(&self, names: &[&str]) -> Option<String> {
        let line = self.command_line().replace('=', " ");
        let pairs = words(&line).zip(words(&line).skip(1));
        let named = pairs.filter(|(name, _)| names.contains(name));
        named.last().map(|(_, value)| value.to_owned())
    }

    /// A size, which may be a `resourceFieldRef` variable and a unit, as in `$(LIMIT_MIB)m`.
    fn size(&self, text: &str, bytes: impl Fn(&str) -> Option<u64>) -> Option<Size> {
        let Some((name, unit)) = text.strip_prefix("$(").and_then(|it| it.split_once(')')) else {
            return bytes(text).filter(|&it| it > 0).map(Size::Bytes);
        };
        let (input, divisor) = self.field_of(self.variable(name)?)?;
        let factor = bytes(&format!("1{unit}"))? as f64 / divisor;
        Some(Size::Follows { input, factor })
    }

    fn threads(&self, text: Option<&str>, default: Threads) -> Threads {
        match text.map(|text| self.size(text, |it| it.parse().ok())) {
            Some(Some(Size::Bytes(count))) => Threads::Fixed(count.try_into().unwrap_or(u32::MAX)),
            Some(Some(Size::Follows { input, factor })) => Threads::Follows { input, factor },
            _ => default,
        }
    }
}

/// A setting whose value cannot be read leaves the size unknown.
fn stated(size: Option<Size>, setting: HeapSetting, is_certain: bool) -> Heap {
    Heap {
        size: size.unwrap_or(Size::Default),
        setting: size.map(|_| setting),
        is_certain: is_certain && size.is_some(),
        ..Heap::DEFAULT
    }
}

fn percent(text: &str) -> Option<Size> {
    let percent = text.parse::<f64>().ok()?;
    (percent > 0.0 && percent <= 100.0).then_some(Size::Share(percent / 100.0))
}

/// `512m`, `2G` or plain bytes, in powers of 1024.
pub(super) fn binary_bytes(text: &str) -> Option<u64> {
    scaled(text, 1024)
}

/// `1gb` is a power of 1024, and `1g` one of 1000.
fn redis_bytes(text: &str) -> Option<u64> {
    let bytes = match text.strip_suffix(['b', 'B']) {
        Some(text) => scaled(text, 1024),
        None => scaled(text, 1000),
    };
    bytes.filter(|&it| it > 0)
}

fn scaled(text: &str, base: u64) -> Option<u64> {
    let text = text.to_ascii_lowercase();
    let mut units = ['k', 'm', 'g', 't'].into_iter().zip(1..);
    let with_unit = units.find_map(|(unit, power)| Some((text.strip_suffix(unit)?, power)));
    let (digits, power) = with_unit.unwrap_or((&text, 0));
    digits.parse::<u64>().ok()?.checked_mul(base.pow(power))
}
