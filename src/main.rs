fn main() -> std::process::ExitCode {
    cgsight::run(std::env::args_os())
}
