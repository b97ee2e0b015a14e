fn main() -> std::process::ExitCode {
    if std::env::args_os().nth(1).is_some_and(|first| first == "__relay") {
        pipe::relay::main()
    }
    pipe::cli::main()
}
