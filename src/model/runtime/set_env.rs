//! The variables that give a runtime a wanted heap or thread count. The user's other flags stay as they are.

use std::fmt;

use super::declaration::is_between_words;
use super::settings::{
    INITIAL_PERCENT, MAX_PERCENT, OLD_SPACE, OLD_SPACE_PERCENT, PROCESSORS, XMN, XMS, XMX,
    binary_bytes,
};
use super::{Declaration, EnvEntry, Given, HeapSetting, Launcher, MIB, Name, Runtime, Size};
use crate::model::Variable;

/// Why no variable in the spec can give the setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unreachable {
    /// This variable is not in the spec, and setting it would hide one that `envFrom` brings.
    EnvFrom(String),
    /// This variable has `valueFrom`.
    ValueFrom(String),
    /// The command line has the flag, and beats any variable.
    CommandLine,
    /// Another of its flags does not go with the new value.
    OtherFlag,
    /// The runtime has no such setting.
    NoSetting,
    /// There is no declaration, so its other flags could not be kept.
    Unread,
}

/// A clause, to follow "because".
impl fmt::Display for Unreachable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::EnvFrom(name) => write!(f, "{name} may be set through envFrom"),
            Self::ValueFrom(name) => write!(f, "{name} is set through valueFrom"),
            Self::CommandLine => {
                f.write_str("the flag is in its command or args, which beat any variable")
            }
            Self::OtherFlag => f.write_str("another of its flags depends on the heap's size"),
            Self::Unread => f.write_str("its variables were not read"),
            Self::NoSetting => f.write_str("its runtime has no such setting"),
        }
    }
}

impl Declaration {
    /// What gives it a heap of `heap_bytes`, or up to a hundredth of the limit more, once it runs under `after`.
    /// Empty if its settings do that already. A percentage stays a percentage where one can do.
    pub fn set_heap(
        &self,
        runtime: &Runtime,
        heap_bytes: u64,
        after: &Given,
    ) -> Result<Vec<Variable>, Unreachable> {
        let mebibytes = heap_bytes.div_ceil(MIB);
        let limit = after.limits.memory_bytes;
        let wanted = heap_bytes..=mebibytes * MIB + limit.unwrap_or(0) / 100;
        let gives = |declaration: &Self| {
            let ceiling = declaration
                .runtime_as(runtime.name, runtime.known_from)
                .ceiling(after);
            ceiling.is_some_and(|it| it.setting.is_some() && wanted.contains(&it.bytes))
        };
        if gives(self) {
            return Ok(Vec::new());
        }
        let setting = runtime.heap.and_then(|heap| heap.setting);
        let percent = limit
            .filter(|&it| it > 0)
            .map(|limit| heap_bytes.saturating_mul(100).div_ceil(limit));
        let mut edited = self.clone();
        if let (Some(setting), Some(percent @ 1..100)) = (setting, percent) {
            edited.set_percent(runtime, setting, percent)?;
        }
        if !gives(&edited) {
            edited = self.clone();
            edited.set_mebibytes(runtime, mebibytes, after)?;
        }
        (gives(&edited).then(|| edited.changes_from(self))).ok_or(Unreachable::OtherFlag)
    }

    /// What makes it run this many threads.
    pub fn set_threads(&self, runtime: &Runtime, count: u32) -> Result<Vec<Variable>, Unreachable> {
        let mut edited = self.clone();
        match (runtime.name, runtime.threads_setting()) {
            (Name::Jvm, _) => edited.set_flag(runtime, PROCESSORS, &count.to_string())?,
            (_, Some(variable)) => edited.set_variable(variable, count.to_string())?,
            _ => return Err(Unreachable::NoSetting),
        }
        Ok(edited.changes_from(self))
    }

    /// Those of these variables that it has, with their present values.
    pub fn written(&self, variables: &[Variable]) -> Vec<Variable> {
        let entries = variables.iter().filter_map(|it| self.variable(&it.name));
        let copy = |it: &EnvEntry| Variable {
            name: it.name.clone(),
            value: it.value.clone(),
        };
        entries.map(copy).collect()
    }

    /// As it is once these are set.
    pub fn with_env(mut self, changes: &[Variable]) -> Self {
        for Variable { name, value } in changes {
            self.put(name, value.clone());
        }
        self
    }

    fn set_percent(
        &mut self,
        runtime: &Runtime,
        setting: HeapSetting,
        percent: u64,
    ) -> Result<(), Unreachable> {
        // Java 8 refuses a percentage without a fraction.
        let for_java = format!("{percent}.0");
        match setting {
            HeapSetting::MaxRamPercentage => {
                let heap = runtime.heap.ok_or(Unreachable::NoSetting)?;
                if let (Some(Size::Share(initial)), Size::Share(most)) = (heap.initial, heap.size)
                    && (initial >= most || initial * 100.0 > percent as f64)
                {
                    self.set_flag(runtime, INITIAL_PERCENT, &for_java)?;
                }
                self.set_flag(runtime, MAX_PERCENT, &for_java)
            }
            HeapSetting::JavaMaxMemRatio => self.set_variable(setting.name(), percent.to_string()),
            HeapSetting::MaxOldSpaceSizePercentage => {
                self.set_flag(runtime, OLD_SPACE_PERCENT, &percent.to_string())
            }
            HeapSetting::GcHeapHardLimitPercent => {
                let name = self.dotnet_variable("GCHeapHardLimitPercent");
                self.set_variable(
                    &name.ok_or(Unreachable::NoSetting)?,
                    format!("0x{percent:X}"),
                )
            }
            _ => Ok(()),
        }
    }

    fn set_mebibytes(
        &mut self,
        runtime: &Runtime,
        mebibytes: u64,
        after: &Given,
    ) -> Result<(), Unreachable> {
        let bytes = mebibytes * MIB;
        match runtime.name {
            Name::Jvm => {
                let flags = self.flags(Name::Jvm);
                let size = |spellings| binary_bytes(flags.last(spellings)?.0);
                if size(XMN).is_some_and(|young| young > bytes / 2) {
                    return Err(Unreachable::OtherFlag);
                }
                // The JVM does not start with -Xms above -Xmx. Where they were equal, that was meant.
                let is_pinned = size(XMS).is_some() && size(XMS) == size(XMX);
                let starts_above = runtime
                    .ceiling(after)
                    .is_some_and(|it| it.filled_bytes > bytes);
                if flags.last(XMS).is_some()
                    && (is_pinned || starts_above || size(XMS) > Some(bytes))
                {
                    self.set_flag(runtime, XMS, &format!("{mebibytes}m"))?;
                }
                self.set_flag(runtime, XMX, &format!("{mebibytes}m"))
            }
            Name::Node => self.set_flag(runtime, OLD_SPACE, &mebibytes.to_string()),
            Name::Go => self.set_variable("GOMEMLIMIT", format!("{mebibytes}MiB")),
            Name::Dotnet => {
                let name = self.dotnet_variable("GCHeapHardLimit");
                let name = name
                    .as_deref()
                    .unwrap_or(HeapSetting::GcHeapHardLimit.name());
                self.set_variable(name, format!("0x{bytes:X}"))
            }
            _ => Err(Unreachable::NoSetting),
        }
    }

    /// Changes a flag where it is in force, or adds it to the variable that the runtime reads.
    fn set_flag(
        &mut self,
        runtime: &Runtime,
        spellings: &[&str],
        value: &str,
    ) -> Result<(), Unreachable> {
        let flags = self.flags(runtime.name);
        let found = flags.last(spellings);
        if let Some(name) = flags.hidden_from(found.map(|(_, source)| source)) {
            return Err(Unreachable::ValueFrom(name.to_owned()));
        }
        let usual = match (runtime.name, runtime.launcher) {
            (Name::Node, _) => "NODE_OPTIONS",
            (_, Some(Launcher::RedHat)) => "JAVA_OPTS_APPEND",
            _ => "JAVA_TOOL_OPTIONS",
        };
        let name = match found {
            Some((_, source)) => source.variable.as_deref().ok_or(Unreachable::CommandLine)?,
            None if self.has_env_from && self.variable(usual).is_none() => {
                return Err(Unreachable::EnvFrom(usual.to_owned()));
            }
            None => {
                let is_in_use =
                    |name: &&str| name.ends_with("_JAVA_OPTS") || name.ends_with("HEAP_OPTS");
                let read = flags.0.iter().filter(|source| source.is_read);
                (read
                    .filter_map(|source| source.variable.as_deref())
                    .find(is_in_use))
                .unwrap_or(usual)
            }
        };
        let written = self.variable(name).map_or("", |variable| &variable.value);
        self.set_variable(name, with_flag(written, spellings, value))
    }

    fn set_variable(&mut self, name: &str, value: String) -> Result<(), Unreachable> {
        match self.variable(name) {
            Some(variable) if variable.value_from.is_some() => {
                Err(Unreachable::ValueFrom(name.to_owned()))
            }
            None if self.has_env_from => Err(Unreachable::EnvFrom(name.to_owned())),
            _ => {
                self.put(name, value);
                Ok(())
            }
        }
    }

    fn put(&mut self, name: &str, value: String) {
        let new = EnvEntry {
            name: name.to_owned(),
            value,
            value_from: None,
        };
        match self.env.iter_mut().rfind(|variable| variable.name == name) {
            Some(variable) => *variable = new,
            None => self.env.push(new),
        }
    }

    fn changes_from(self, before: &Self) -> Vec<Variable> {
        let changed = self
            .env
            .into_iter()
            .enumerate()
            .filter(|(at, it)| before.env.get(*at) != Some(it));
        changed
            .map(|(_, EnvEntry { name, value, .. })| Variable { name, value })
            .collect()
    }
}

/// `text` with the last such flag given this value, or with the flag added.
fn with_flag(text: &str, spellings: &[&str], value: &str) -> String {
    let starts_word = |at: usize| text[..at].chars().next_back().is_none_or(is_between_words);
    let found = spellings.iter().flat_map(|it| text.match_indices(it));
    match found.filter(|&(at, _)| starts_word(at)).max() {
        Some((at, flag)) => {
            let (before, rest) = text.split_at(at + flag.len());
            let after = &rest[rest.find(is_between_words).unwrap_or(rest.len())..];
            format!("{before}{value}{after}")
        }
        None => format!("{} {}{value}", text.trim_end(), spellings[0])
            .trim_start()
            .to_owned(),
    }
}
