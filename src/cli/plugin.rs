//! kubectl's habits, for a binary that is installed as `kubectl-cgsight` or used like kubectl.

use std::ffi::OsString;
use std::path::Path;

const FLAGS_WITH_A_VALUE: [&str; 7] = [
    "-n",
    "--namespace",
    "--context",
    "--kubeconfig",
    "--as",
    "--as-group",
    "--as-uid",
];

/// Moves kubectl's global flags behind the command, where they are defined. As a plugin, takes
/// kubectl's name in the help, and shows that help where `cgsight` alone would start an agent.
pub fn arrange(mut args: Vec<OsString>, is_command: impl Fn(&str) -> bool) -> Vec<OsString> {
    let word = |args: &[OsString], index: usize| {
        args.get(index)
            .and_then(|arg| arg.to_str())
            .unwrap_or_default()
            .to_owned()
    };
    let mut index = 1;
    loop {
        index += match word(&args, index).as_str() {
            flag if FLAGS_WITH_A_VALUE.contains(&flag) => 2,
            flag if flag
                .split_once('=')
                .is_some_and(|(name, _)| FLAGS_WITH_A_VALUE.contains(&name)) =>
            {
                1
            }
            "-A" | "--all-namespaces" => 1,
            _ => break,
        };
    }
    let next = word(&args, index);
    if is_command(&next) {
        args[1..=index].rotate_right(1);
    }
    if Path::new(&word(&args, 0))
        .file_name()
        .is_some_and(|name| name == "kubectl-cgsight")
    {
        args[0] = "kubectl cgsight".into();
        if next.is_empty() {
            args.splice(1.., ["--help".into()]);
        }
    }
    args
}

#[cfg(test)]
mod tests {
    fn arranged(line: &str) -> String {
        let args = super::arrange(line.split(' ').map(Into::into).collect(), |word| {
            word == "top"
        });
        args.join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn kubectl_flags_may_come_before_the_command() {
        assert_eq!(
            arranged("cgsight -n top --context=a top web"),
            "cgsight top -n top --context=a web"
        );
        assert_eq!(
            arranged("cgsight --kubeconfig k --listen x"),
            "cgsight --kubeconfig k --listen x"
        );
    }

    #[test]
    fn the_plugin_alone_starts_no_agent() {
        assert_eq!(
            arranged("/bin/kubectl-cgsight --context a"),
            "kubectl cgsight --help"
        );
        assert_eq!(arranged("cgsight"), "cgsight");
    }
}
