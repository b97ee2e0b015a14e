//! Opens a pull request, or brings the open one up to date.

use std::path::Path;

use anyhow::Result;
use git2::{Oid, Repository};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::git::{Origin, Pushed, remote};
use super::mirror::{absorb, unmerged};
use super::{Hub, changelog};
use crate::project::git::{commit, contains, tip};
use crate::project::{Branches, Project};
use crate::redact::Redactor;
use crate::release::args::PullRequest;
use crate::release::http::field;
use crate::release::setback::{failed, needs_person};
use crate::text;

const TRAILER: &str = "Pipe-Snapshot: without .knowledge\n";
const KNOWLEDGE: &str = ".knowledge";
/// GitHub takes 65,536 characters.
const LONGEST_BODY: usize = 65_000;

pub struct Opened {
    pub url: String,
    pub is_new: bool,
}

/// What is proposed, once it is on the host.
struct Proposal {
    head: String,
    base: String,
    completed: Vec<String>,
}

/// With no `head`, proposes the work branch, or for production the staging branch if that has all the work.
pub async fn open(
    hub: &Hub,
    folder: &Path,
    branches: &Branches,
    head: Option<String>,
    args: PullRequest,
    redactor: &Redactor,
) -> Result<Opened> {
    let default = field(&hub.describe().await?, "/default_branch")?;
    let (origin, folder, branches, base) = (hub.origin.clone(), folder.to_owned(), branches.clone(), args.base);
    let Proposal { head, base, completed } = tokio::task::spawn_blocking(move || {
        let project = Project::open(&folder)?;
        let git = project.repository();
        origin.fetch(git)?;
        let base = base.unwrap_or(remote(git, &branches.production).map_or(default, |_| branches.production.clone()));
        let head = match head {
            Some(head) => head,
            None if base == branches.production && is_staged(git, &branches)? => branches.staging.clone(),
            None => branches.work,
        };
        if head == branches.staging {
            absorb(&project, &head)?;
        }
        propose(git, &origin, head, base, args.knowledge)
    })
    .await??;

    let title = args.title.unwrap_or_else(|| match completed.as_slice() {
        [only] => only.clone(),
        _ => format!("Merge {head} into {base}"),
    });
    let body = args.body.unwrap_or_else(|| changelog::markdown(&completed));
    let mut request = json!({
        "title": changelog::one_line(&redactor.text(&title)),
        "body": text::clip(&redactor.text(&body), LONGEST_BODY),
    });

    if let Some(number) = find(hub, &head, &base).await? {
        let updated = hub.api.json(Method::PATCH, &hub.path(&["pulls", &number]), &request).await?.ok()?;
        return Ok(Opened { url: field(&updated, "/html_url")?, is_new: false });
    }
    (request["head"], request["base"], request["draft"]) = (head.into(), base.into(), args.draft.into());
    let mut reply = hub.api.json(Method::POST, &hub.path(&["pulls"]), &request).await?;
    if reply.status == StatusCode::UNPROCESSABLE_ENTITY
        && reply.reason().contains("Draft pull requests are not supported")
    {
        request["title"] = format!("Draft: {}", field(&request, "/title")?).into();
        request["draft"] = false.into();
        reply = hub.api.json(Method::POST, &hub.path(&["pulls"]), &request).await?;
    }
    // Someone opened it since we looked. The retry finds and updates it.
    anyhow::ensure!(reply.status.is_success() || !reply.reason().contains("already exists"), reply.reason());
    Ok(Opened { url: field(&reply.ok()?, "/html_url")?, is_new: true })
}

/// The number of the open request. Not every host applies the filters, and a fork may use the same branch name.
async fn find(hub: &Hub, head: &str, base: &str) -> Result<Option<String>> {
    let query = [("state", "open"), ("head", &format!("{}:{head}", hub.owner)), ("base", base)];
    let is_ours = |pull: &&Value| {
        let source = pull["head"]["repo"]["full_name"].as_str().unwrap_or_default();
        pull["head"]["ref"] == head && pull["base"]["ref"] == base && source.eq_ignore_ascii_case(&hub.full_name())
    };
    Ok(hub.api.list(&hub.path(&["pulls"]), &query).await?.iter().find(is_ours).map(|pull| pull["number"].to_string()))
}

fn propose(git: &Repository, origin: &Origin, mut head: String, base: String, knowledge: bool) -> Result<Proposal> {
    let onto =
        remote(git, &base).ok_or_else(|| needs_person(format!("{} has no branch {base} to merge into", origin.url)))?;
    let mut ours = tip(git, &head).ok_or_else(|| failed(format!("there is no branch {head} to propose")))?;
    let fork = git.merge_base(ours, onto).map_err(|_| needs_person(format!("{head} and {base} share no history")))?;
    let completed = changelog::completed(git, &git.find_commit(ours)?.tree()?, &git.find_commit(onto)?.tree()?);
    let tree = if knowledge { git.find_commit(ours)?.tree_id() } else { code_of(git, ours, fork)? };
    if tree == git.find_commit(fork)?.tree_id() {
        return Err(failed(format!("{head} has no changes that {base} lacks, so there is nothing to propose")));
    }
    if !knowledge {
        head = format!("{head}-code");
        ours = snapshot(git, tree, fork, remote(git, &head), &completed)?;
    }
    let is_there = remote(git, &head).map_or(Ok(false), |theirs| contains(git, theirs, ours))?;
    if !is_there && origin.push(git, ours, &head)? == Pushed::Behind {
        return Err(unmerged(&head, "the host has commits that this folder lacks".into()));
    }
    Ok(Proposal { head, base, completed })
}

/// The tree of `commit`, with `.knowledge/` as `other` has it.
fn code_of(git: &Repository, commit: Oid, other: Oid) -> Result<Oid> {
    let mut tree = git.treebuilder(Some(&git.find_commit(commit)?.tree()?))?;
    tree.filter(|entry| entry.name_bytes() != KNOWLEDGE.as_bytes())?;
    if let Some(entry) = git.find_commit(other)?.tree()?.get_name(KNOWLEDGE) {
        tree.insert(KNOWLEDGE, entry.id(), entry.filemode())?;
    }
    Ok(tree.write()?)
}

fn is_staged(git: &Repository, branches: &Branches) -> Result<bool> {
    let (Some(work), Some(staging)) = (tip(git, &branches.work), tip(git, &branches.staging)) else {
        return Ok(false);
    };
    let promoted = git.merge_base(work, staging)?;
    Ok(code_of(git, work, promoted)? == git.find_commit(promoted)?.tree_id())
}

/// A commit of `tree` whose history never held our knowledge. It follows `previous`, so it needs no forced push.
fn snapshot(git: &Repository, tree: Oid, fork: Oid, previous: Option<Oid>, completed: &[String]) -> Result<Oid> {
    let mut parents = Vec::new();
    if let Some(previous) = previous.filter(|previous| !contains(git, fork, *previous).unwrap_or(false)) {
        let commit = git.find_commit(previous)?;
        if commit.tree_id() == tree {
            return Ok(previous);
        }
        if !commit.message_bytes().ends_with(TRAILER.as_bytes()) {
            return Err(needs_person(format!(
                "someone added {previous:.7} to the pull request's branch, and a new snapshot would undo it; \
                 bring it into the work branch with `git cherry-pick`, and delete that branch on the host"
            )));
        }
        parents.push(previous);
    }
    if !parents.first().map_or(Ok(false), |previous| contains(git, *previous, fork))? {
        parents.push(fork);
    }
    let subject = if let [only] = completed { only.as_str() } else { "Apply the work branch's changes" };
    commit(git, tree, &parents, &format!("{subject}\n\n{TRAILER}"))
}
