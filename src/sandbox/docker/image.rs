//! Finds, pulls or builds images, and the relay that suits them.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, anyhow};
use bollard::models::ContainerCreateBody;
use bollard::query_parameters::{BuildImageOptions, CreateImageOptions, InspectImageOptions};
use futures_util::TryStreamExt;
use sha1::{Digest, Sha1};

use super::engine::{Archive, Engine, is_missing, plainly};
use crate::env::Env;
use crate::sandbox::{LastWords, Notice, RELAY, variables};
use crate::text;

#[derive(rust_embed::Embed)]
#[folder = "src/relay"]
struct RelaySource;

/// All that goes into an image that `pipe` builds.
struct Recipe {
    name: &'static str,
    files: BTreeMap<String, Vec<u8>>,
    arguments: BTreeMap<String, String>,
    platform: String,
}

impl Recipe {
    fn new(name: &'static str, dockerfile: &str, argument: &str, value: Option<&str>) -> Self {
        let files = BTreeMap::from([("Dockerfile".into(), dockerfile.into())]);
        let arguments = value.map(|value| (argument.into(), value.into())).into_iter().collect();
        Self { name, files, arguments, platform: String::new() }
    }

    fn default_sandbox(env: &Env) -> Self {
        Self::new("pipe-sandbox", include_str!("../../../docker/Dockerfile"), "BASE", env.get("PIPE_BASE_IMAGE"))
    }

    /// Named by content, so that a new `pipe` never runs an old image.
    fn tag(&self) -> String {
        let hash = Sha1::digest(format!("{:?}", (&self.files, &self.arguments, &self.platform)));
        format!("{}:{}", self.name, hash[..6].iter().map(|byte| format!("{byte:02x}")).collect::<String>())
    }
}

pub fn default_image(env: &Env) -> String {
    Recipe::default_sandbox(env).tag()
}

/// This machine's architecture, as images and clusters name it.
pub fn own_architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

impl Engine {
    /// The image's architecture, or `None` if Docker does not have it.
    pub async fn architecture(&self, image: &str) -> Result<Option<String>> {
        match self.docker.inspect_image(image, None::<InspectImageOptions>).await {
            Ok(found) => Ok(Some(found.architecture.unwrap_or_else(|| own_architecture().into()))),
            Err(error) if is_missing(&error) => Ok(None),
            Err(error) => Err(plainly(error).context(format!("cannot use the image `{image}`"))),
        }
    }

    /// The sandbox's image, now present, and a relay that runs in it.
    pub async fn sandbox_image(
        &self,
        chosen: Option<&str>,
        env: &Env,
        notice: &Notice,
    ) -> Result<(String, Cow<'static, [u8]>)> {
        let image = match chosen {
            Some(image) => self.pull(image, notice).await.map(|()| image.to_owned())?,
            None => self.build(Recipe::default_sandbox(env), env, notice).await.map_err(|error| {
                anyhow!("{error:#}\nSet PIPE_BASE_IMAGE to a Debian image with Node 24 that Docker can get, or name a ready image with --image")
            })?,
        };
        let architecture = self.architecture(&image).await?.with_context(|| format!("the image `{image}` is gone"))?;
        Ok((image, self.relay(&architecture, env, notice).await?))
    }

    pub async fn relay(&self, architecture: &str, env: &Env, notice: &Notice) -> Result<Cow<'static, [u8]>> {
        let rust = env.get("PIPE_RUST_IMAGE");
        if !RELAY.is_empty() && architecture == own_architecture() && rust.is_none() {
            return Ok(RELAY.into());
        }
        let mut recipe = Recipe::new("pipe-relay", include_str!("../../../docker/relay.Dockerfile"), "RUST", rust);
        recipe.files.extend(
            RelaySource::iter().filter_map(|name| Some((name.to_string(), RelaySource::get(&name)?.data.into()))),
        );
        recipe.platform = format!("linux/{architecture}");
        let image = Some(self.build(recipe, env, notice).await?);
        let id = self
            .create("relay", ContainerCreateBody { image, cmd: Some(vec!["/relay".into()]), ..Default::default() })
            .await?;
        let relay = self.read_file(&id, "/relay").await;
        self.remove(&id).await;
        Ok(relay?.into())
    }

    pub async fn pull(&self, image: &str, notice: &Notice) -> Result<()> {
        if self.architecture(image).await?.is_some() {
            return Ok(());
        }
        notice(format!("pulling the image {image}"));
        // With no tag, Docker would pull every one.
        let is_tagged = image.rsplit('/').next().is_some_and(|name| name.contains(':'));
        let from_image = Some(if is_tagged { image.to_owned() } else { format!("{image}:latest") });
        let mut pulling =
            self.docker.create_image(Some(CreateImageOptions { from_image, ..Default::default() }), None, None);
        let failed = |error| {
            anyhow!(
                "cannot pull the image `{image}`: {:#}\nCheck its name; if it is private, run `docker pull {image}` first",
                plainly(error)
            )
        };
        let (mut layers, mut done) = (0, 0);
        while let Some(progress) = pulling.try_next().await.map_err(failed)? {
            match progress.status.as_deref() {
                Some("Pulling fs layer") => layers += 1,
                Some("Pull complete") => {
                    done += 1;
                    notice(format!("pulling the image {image}: layer {done} of {layers}"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    async fn build(&self, recipe: Recipe, env: &Env, notice: &Notice) -> Result<String> {
        let tag = recipe.tag();
        if self.architecture(&tag).await?.is_some() {
            return Ok(tag);
        }
        notice(format!("building the image {tag}; this takes a few minutes, once"));
        let mut context = Archive::default();
        recipe.files.iter().for_each(|(name, content)| context.add(name, content, 0o644, (0, 0)));
        let proxies = variables::PROXIES.iter().chain(&variables::NO_PROXIES);
        let proxies = proxies.filter_map(|&name| Some((name.to_owned(), env.get(name)?.to_owned())));
        let options = BuildImageOptions {
            t: Some(tag.clone()),
            dockerfile: "Dockerfile".into(),
            buildargs: Some(proxies.chain(recipe.arguments).collect::<HashMap<_, _>>()),
            // Works with no bridge, and with a proxy on localhost.
            networkmode: Some("host".into()),
            platform: recipe.platform,
            rm: true,
            forcerm: true,
            ..Default::default()
        };
        let mut building = self.docker.build_image(options, None, Some(bollard::body_full(context.bytes()?)));
        let output = LastWords::default();
        let failed = |error| anyhow!("cannot build the image {tag}: {:#}\n{}", plainly(error), output.text());
        while let Some(progress) = building.try_next().await.map_err(failed)? {
            let line = progress.stream.unwrap_or_default();
            if let Some(step) = line.strip_prefix("Step ") {
                notice(format!("building the image: {}", text::clip(&text::plain(step.trim()), 70)));
            }
            output.add(line.as_bytes());
        }
        Ok(tag)
    }
}
