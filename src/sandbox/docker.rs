//! Not written yet.
use super::*;
use tokio_util::sync::CancellationToken;
pub struct Container;
pub(super) async fn preflight(image: Option<&str>, needs: &Needs, env: &Env, _: &Notice) -> Result<()> {
    bail!("the Docker sandbox is not available yet {:?}", chosen_image(image, needs, env))
}
pub(super) async fn start(_: &Spec, _: &LastWords) -> Result<Started> {
    bail!("the Docker sandbox is not available yet")
}
impl Container {
    pub(super) async fn furnish(&mut self, _: &Spec, _: &CancellationToken) -> Result<()> {
        Ok(())
    }
    pub(super) fn check_masks(&self, _: &CancellationToken) {}
    pub(super) async fn remove(&mut self) {}
}
