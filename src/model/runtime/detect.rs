//! Which runtime a container has. A wrong guess can get a limit cut, so names must match whole.

use super::declaration::words;
use super::{Declaration, Exhausted, KnownFrom, Launcher, Name, Runtime};

impl Name {
    /// From a value of the annotation.
    pub fn from_annotation(value: &str) -> Option<Self> {
        Some(match value {
            "jvm" | "java" | "paketo" | "redhat" => Self::Jvm,
            "go" | "golang" => Self::Go,
            "node" | "nodejs" | "node.js" => Self::Node,
            "dotnet" | ".net" => Self::Dotnet,
            "postgresql" | "postgres" => Self::Postgresql,
            "redis" | "valkey" => Self::Redis,
            "forking" | "gunicorn" | "nginx" => Self::Forking,
            "native" | "none" | "c" | "rust" | "python" => Self::Native,
            _ => return None,
        })
    }

    fn from_program(program: &str) -> Option<Self> {
        Some(match program {
            "java" => Self::Jvm,
            "node" | "nodejs" | "npm" | "yarn" | "pnpm" => Self::Node,
            "dotnet" => Self::Dotnet,
            "postgres" => Self::Postgresql,
            "redis-server" | "valkey-server" => Self::Redis,
            "gunicorn" | "uwsgi" | "uvicorn" | "nginx" | "php-fpm" | "puma" | "unicorn"
            | "httpd" => Self::Forking,
            _ => return None,
        })
    }

    /// `repository` has no registry, tag or digest.
    fn from_image(repository: &str) -> Option<Self> {
        let last = repository.rsplit('/').next()?;
        Some(match last {
            "eclipse-temurin"
            | "amazoncorretto"
            | "ibm-semeru-runtimes"
            | "sapmachine"
            | "jre"
            | "tomcat"
            | "jetty"
            | "elasticsearch"
            | "opensearch"
            | "logstash"
            | "kafka"
            | "cp-kafka"
            | "zookeeper"
            | "cassandra"
            | "keycloak"
            | "solr" => Self::Jvm,
            _ if last.contains("openjdk") || repository.starts_with("distroless/java") => Self::Jvm,
            "golang" => Self::Go,
            _ if matches!(repository, "node" | "library/node" | "bitnami/node") => Self::Node,
            _ if repository.starts_with("distroless/nodejs") => Self::Node,
            _ if repository.starts_with("dotnet/") => Self::Dotnet,
            "postgres" | "postgresql" | "postgis" | "timescaledb" => Self::Postgresql,
            "redis" | "valkey" => Self::Redis,
            "nginx" | "nginx-unprivileged" | "httpd" => Self::Forking,
            _ => return None,
        })
    }

    fn from_variable(name: &str) -> Option<Self> {
        Some(match name {
            "GOMEMLIMIT" | "GOMAXPROCS" | "GOGC" | "GODEBUG" => Self::Go,
            "NODE_OPTIONS" | "NODE_ENV" => Self::Node,
            _ if is_java_options(name) || name.starts_with("BPL_JVM_") => Self::Jvm,
            "JAVA_MAX_MEM_RATIO" | "SPRING_PROFILES_ACTIVE" => Self::Jvm,
            _ if ["DOTNET_", "ASPNETCORE_", "COMPlus_"]
                .iter()
                .any(|it| name.starts_with(it)) =>
            {
                Self::Dotnet
            }
            _ => return None,
        })
    }

    fn from_flag(word: &str) -> Option<Self> {
        match word {
            _ if word.starts_with("-Xmx") || word.starts_with("-XX:") => Some(Self::Jvm),
            _ if word.replace('_', "-").starts_with("--max-old-space-size") => Some(Self::Node),
            _ => None,
        }
    }
}

/// A variable that the JVM or a start script takes flags from.
pub(super) fn is_java_options(name: &str) -> bool {
    let ends = [
        "JAVA_OPTS",
        "JAVA_OPTIONS",
        "JVM_OPTS",
        "HEAP_OPTS",
        "CATALINA_OPTS",
    ];
    matches!(name, "JAVA_TOOL_OPTIONS" | "JAVA_OPTS_APPEND")
        || ends.iter().any(|end| name.ends_with(end))
}

impl Declaration {
    /// `last_words` is its termination message, if it has one.
    pub fn runtime(&self, last_words: Option<&str>) -> Option<Runtime> {
        let said = last_words.and_then(Exhausted::from_message);
        let annotated = self.annotated.as_deref().and_then(Name::from_annotation);
        let found = [
            (annotated, KnownFrom::Annotation),
            (self.name_from_command(), KnownFrom::Command),
            (Name::from_image(self.repository()), KnownFrom::Image),
            (self.name_from_variables(), KnownFrom::Variables),
        ];
        let mut found = found
            .into_iter()
            .filter_map(|(name, from)| Some((name?, from)));
        let (name, known_from) = match said {
            Some((_, said)) => {
                (found.find(|&(name, _)| name == said)).unwrap_or((said, KnownFrom::Exit))
            }
            None => found.next()?,
        };
        Some(self.runtime_as(name, known_from))
    }

    /// The program that the command starts, seen through shells and init processes.
    pub(super) fn program(&self) -> Option<String> {
        let line = self.command_line();
        let last_statement = (line.split(['\n', ';']).flat_map(|it| it.split("&&")))
            .filter(|it| !it.trim().is_empty())
            .reduce(|before, it| {
                if before.trim_end().ends_with('\\') {
                    before
                } else {
                    it
                }
            })?;
        let is_wrapper = |word: &str| {
            let wrappers = [
                "sh",
                "bash",
                "ash",
                "exec",
                "env",
                "tini",
                "dumb-init",
                "python",
                "python3",
            ];
            word.starts_with('-') || word.contains('=') || wrappers.contains(&file_name(word))
        };
        let first = words(last_statement).find(|word| !is_wrapper(word));
        first.map(|word| file_name(word).to_owned())
    }

    fn name_from_command(&self) -> Option<Name> {
        let line = self.command_line();
        let program = self.program().and_then(|it| Name::from_program(&it));
        // With no command, arguments go to the image's entry point: `node` or `postgres` may be its subcommand.
        let is_sure = |name: &Name| match name {
            _ if !self.command.is_empty() => true,
            Name::Node => words(&line).any(|word| word.ends_with("js")),
            Name::Postgresql | Name::Forking => false,
            _ => self.args.first().is_some_and(|it| !it.starts_with('-')),
        };
        program
            .filter(is_sure)
            .or_else(|| words(&line).find_map(Name::from_flag))
    }

    /// Platforms give every container the variables of several runtimes. Then only a heap's setting tells.
    fn name_from_variables(&self) -> Option<Name> {
        let named = self.env.iter().filter_map(|variable| {
            Name::from_variable(&variable.name)
                .or_else(|| words(&variable.value).find_map(Name::from_flag))
        });
        let mut names: Vec<Name> = named.collect();
        names.sort_unstable();
        names.dedup();
        if names.len() > 1 {
            let heap = |name| self.runtime_as(name, KnownFrom::Variables).heap;
            names.retain(|&name| heap(name).is_some_and(|heap| heap.setting.is_some()));
        }
        names.first().copied().filter(|_| names.len() == 1)
    }

    fn repository(&self) -> &str {
        let image = self.image.split('@').next().unwrap_or_default();
        let path = match image.split_once('/') {
            Some((host, path)) if host.contains(['.', ':']) || host == "localhost" => path,
            _ => image,
        };
        path.split(':').next().unwrap_or_default()
    }

    pub(super) fn launcher(&self) -> Option<Launcher> {
        let has = |start: &str| self.env.iter().any(|it| it.name.starts_with(start));
        let is_ubi = self.repository().starts_with("ubi") && self.repository().contains("/openjdk");
        let is_buildpack = self
            .command
            .first()
            .is_some_and(|it| it.starts_with("/cnb/"));
        match self.annotated.as_deref() {
            _ if self.runs_java_itself() => None,
            Some("paketo") => Some(Launcher::Paketo),
            Some("redhat") => Some(Launcher::RedHat),
            _ if has("BPL_") || is_buildpack => Some(Launcher::Paketo),
            _ if is_ubi || has("JAVA_MAX_MEM_RATIO") || has("JAVA_OPTS_APPEND") => {
                Some(Launcher::RedHat)
            }
            _ => None,
        }
    }

    /// The image's entry point starts it, and the image could have been built with anything.
    pub fn may_hide_launcher(&self) -> bool {
        self.command.is_empty() && Name::from_image(self.repository()).is_none()
    }

    /// No start script of the image comes between the spec and the JVM.
    pub(super) fn runs_java_itself(&self) -> bool {
        !self.command.is_empty() && self.program().as_deref() == Some("java")
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
