//! The cluster's API: making a sandbox's Job, waiting for its pod, and saying what went wrong in the cluster's words.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ContainerStatus, Event, Pod, PodStatus};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::api::{DeleteParams, ListParams, Patch};
use kube::config::Kubeconfig;
use kube::{Api, Client, Config};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::manifest;
use crate::env::Env;
use crate::sandbox::Notice;

#[derive(Clone)]
pub struct Cluster {
    client: Client,
    pub namespace: String,
}

/// What a pod that does not run yet is waiting for.
enum Wait {
    Running,
    /// Such as room on a node, which may yet come.
    For(Option<String>),
    Hopeless(String),
}

impl Cluster {
    pub async fn connect(env: &Env) -> Result<Self> {
        let config = async {
            let Some(files) = env.get("KUBECONFIG") else { return anyhow::Ok(Config::infer().await?) };
            let mut files = files.split(':').filter(|file| !file.is_empty());
            let merged = files.try_fold(Kubeconfig::default(), |all, file| all.merge(Kubeconfig::read_from(file)?))?;
            Ok(Config::from_custom_kubeconfig(merged, &Default::default()).await?)
        };
        let config = config
            .await
            .map_err(|error| anyhow!("no cluster is configured ({error}); set KUBECONFIG, as for kubectl"))?;
        let namespace = env.get("PIPE_KUBERNETES_NAMESPACE").unwrap_or(&config.default_namespace).to_owned();
        Ok(Self { client: Client::try_from(config).context("cannot use the cluster's configuration")?, namespace })
    }

    pub fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    fn jobs(&self) -> Api<Job> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub fn explain(&self, error: kube::Error) -> anyhow::Error {
        match error {
            kube::Error::Api(status) if status.code == 403 => {
                anyhow!(
                    "the cluster refuses: {}\nGrant the rights in docker/kubernetes/rbac.yaml in `{}`",
                    status.message,
                    self.namespace
                )
            }
            kube::Error::Api(status) => anyhow!("the cluster refuses: {}", status.message),
            error => anyhow!("the cluster does not answer ({}); check `kubectl get pods`", anyhow!(error).root_cause()),
        }
    }

    /// Gives the Job's name. The policy that cuts its pod off is there first, and stays for later ones.
    pub async fn create(&self, job: Value) -> Result<String> {
        let policies: Api<NetworkPolicy> = Api::namespaced(self.client.clone(), &self.namespace);
        match policies.create(&Default::default(), &serde_json::from_value(manifest::deny_all())?).await {
            Err(kube::Error::Api(status)) if status.code == 409 => {}
            created => drop(created.map_err(|error| self.explain(error))?),
        }
        let job = self.jobs().create(&Default::default(), &serde_json::from_value(job)?).await;
        job.map_err(|error| self.explain(error))?.metadata.name.context("the cluster gave the job no name")
    }

    pub async fn set_deadline(&self, job: &str, since_start: Duration) {
        let patch = Patch::Merge(json!({"spec": {"activeDeadlineSeconds": since_start.as_secs()}}));
        if let Err(error) = self.jobs().patch(job, &Default::default(), &patch).await {
            tracing::warn!(%error, job, "cannot move the job's deadline");
        }
    }

    pub async fn delete(&self, job: &str) {
        let _ =
            tokio::time::timeout(Duration::from_secs(10), self.jobs().delete(job, &DeleteParams::background())).await;
    }

    async fn pod_of(&self, job: &str) -> Result<Option<Pod>> {
        let pods = self.pods().list(&ListParams::default().labels(&format!("job-name={job}"))).await;
        Ok(pods.map_err(|error| self.explain(error))?.items.pop())
    }

    pub async fn running_pod(&self, job: &str, patience: Duration, notice: &Notice) -> Result<Pod> {
        let (start, mut told) = (Instant::now(), None);
        loop {
            let pod = self.pod_of(job).await?;
            let wait = match &pod {
                Some(pod) => pod.status.as_ref().map_or(Wait::For(None), judge),
                None if self.jobs().get_opt(job).await.is_ok_and(|job| job.is_none()) => {
                    Wait::Hopeless("it was deleted".into())
                }
                None => Wait::For(self.why_no_pod(job).await),
            };
            match (wait, pod) {
                (Wait::Running, Some(pod)) => return Ok(pod),
                (Wait::Hopeless(reason), _) => bail!("the pod cannot start: {reason}"),
                (Wait::For(Some(reason)), _) => {
                    if told.is_none() {
                        notice(format!("waiting for a pod: {reason}"));
                    }
                    told = Some(reason);
                }
                _ => {}
            }
            if start.elapsed() >= patience {
                let reason = told.as_deref().unwrap_or("the cluster gives no reason");
                bail!(
                    "no pod ran within {} s: {reason}\nPIPE_KUBERNETES_WAIT sets how long to wait",
                    patience.as_secs()
                );
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    /// A quota or an admission rule shows only as an event of the Job.
    async fn why_no_pod(&self, job: &str) -> Option<String> {
        let events: Api<Event> = Api::namespaced(self.client.clone(), &self.namespace);
        let failures = ListParams::default().fields(&format!("involvedObject.name={job},reason=FailedCreate"));
        events.list(&failures).await.ok()?.items.pop()?.message
    }

    pub async fn why_lost(&self, job: &str) -> String {
        // The node reports a little after the connection has closed.
        for _ in 0..8 {
            match self.pod_of(job).await {
                Ok(Some(pod)) if pod.metadata.deletion_timestamp.is_none() => match pod.status.as_ref().map(judge) {
                    Some(Wait::Hopeless(reason)) => return reason,
                    _ => tokio::time::sleep(Duration::from_millis(250)).await,
                },
                Ok(_) => return "it was deleted or evicted".into(),
                Err(_) => break,
            }
        }
        "the connection dropped".into()
    }
}

fn words(reason: &Option<String>, message: &Option<String>) -> String {
    let said = [reason, message].into_iter().flatten().map(|text| text.trim().replace('\n', " / "));
    crate::text::plain(&said.collect::<Vec<String>>().join(": "))
}

fn judge(status: &PodStatus) -> Wait {
    if status.reason.is_some() {
        return Wait::Hopeless(words(&status.reason, &status.message));
    }
    let mut containers = [&status.container_statuses, &status.init_container_statuses].into_iter().flatten().flatten();
    if let Some(fault) = containers.find_map(fault) {
        return Wait::Hopeless(fault);
    }
    if status
        .container_statuses
        .iter()
        .flatten()
        .any(|main| main.state.as_ref().is_some_and(|state| state.running.is_some()))
    {
        return Wait::Running;
    }
    let unscheduled =
        status.conditions.iter().flatten().find(|found| found.type_ == "PodScheduled" && found.status == "False");
    Wait::For(unscheduled.map(|found| words(&found.reason, &found.message)))
}

fn fault(container: &ContainerStatus) -> Option<String> {
    let ended =
        [&container.state, &container.last_state].into_iter().flatten().find_map(|state| state.terminated.as_ref());
    let said = match ended {
        Some(ended) => format!("ended with {} ({})", ended.exit_code, words(&ended.reason, &ended.message)),
        None => {
            let waiting = container.state.as_ref()?.waiting.as_ref()?;
            let said = words(&waiting.reason, &waiting.message);
            let passes =
                ["ContainerCreating", "PodInitializing", "QPS exceeded"].iter().any(|sign| said.contains(sign));
            Some(said).filter(|said| !passes && !said.is_empty())?
        }
    };
    Some(format!("container `{}` of `{}`: {said}", container.name, container.image))
}
