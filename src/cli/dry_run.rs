//! Not written yet.

pub fn run(
    _program: &crate::pipeline::Program,
    _scenario: Option<&std::path::Path>,
    _jobs: usize,
    _json: bool,
) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("not written yet")
}
