//! Not written yet.

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args, _context: &super::Context) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("not written yet")
}
