//! Every key of a pipeline, a strategy and a role's front matter.

use super::format::{
    ANY, DURATION, FILLED, GLOB, HEADER, HOST, IDENTIFIER, LINE, NAME, PHASE, ROUTE, SIZE, URL, VARIABLE, WAIT,
};
use super::shape::Shape::{Amount, Any, Count, Either, Flag, List, Map, Table, Text, Word};
use super::shape::{Key, Shape};
use crate::pipeline::Action;

const fn may(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { name, shape, required: false, about }
}

const fn must(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { name, shape, required: true, about }
}

pub const PIPELINE: Shape = Table(&[
    may("name", Text(LINE), "The pipeline's name; by default its file's."),
    DESCRIPTION,
    may("strategy", Text(LINE), "The strategy's name or folder. `--strategy` replaces it."),
    must("start", Text(PHASE), "The phase in which a new project begins."),
    may("restart", Text(PHASE), "Where a project that has reached an end begins; by default `start`."),
    may("inputs", Map(IDENTIFIER, &INPUT), "What the user supplies, by name."),
    may("limits", LIMITS, "Bounds on the whole run. A sub-pipeline spends its parent's."),
    may("from_env", Map(IDENTIFIER, &Text(LINE)), "Host variables, each with the key that it overrides."),
    CHECKS,
    may("always", List(&ALWAYS), "Edges tried first after every agent step. They lead to a failure end or an `ask`."),
    must("phases", Map(NAME, &PHASE_KEYS), "The phases, by name."),
    may("guarantees", List(&GUARANTEE), "Promises about every run, which `pipe check` proves."),
    SETUP,
    SECRETS,
    SANDBOX,
    SERVICES,
    MCP,
    APP,
    PRICES,
]);

pub const STRATEGY: Shape = Table(&[
    DESCRIPTION,
    may("starter", Text(LINE), "What a new project begins as: a folder beside this file, or a git URL."),
    may("protected", List(&Text(GLOB)), "Files that only roles which name them in `writes` may change."),
    CHECKS,
    may("slots", Map(NAME, &Text(LINE)), "The pipeline file that fills each `pipeline = \"strategy.SLOT\"`."),
    SETUP,
    SECRETS,
    SANDBOX,
    SERVICES,
    MCP,
    APP,
    PRICES,
]);

pub const ROLE: Shape = Table(&[
    DESCRIPTION,
    may("agent", Word(&["claude", "codex"]), "The agent that plays the role; by default that of `--agent`."),
    may("model", Text(LINE), "The model; by default that of `--model`."),
    may("max_turns", Count(1), "The most turns in one step. A step that runs out is sent back."),
    may("mcp", List(&Text(NAME)), "The tool servers that the agent gets."),
    may("writes", List(&Text(GLOB)), "The files that the role may change; by default all that are not protected."),
]);

const DESCRIPTION: Key = may("description", Text(ANY), "What it is for, in a line.");

const INPUT: Shape =
    Table(&[DESCRIPTION, may("default", Any, "The value when none is given. Without one, the input is required.")]);

const LIMITS: Shape = Table(&[
    may("cycles", Count(1), "Agent steps in the whole run; by default 25."),
    may("cost_usd", Amount, "US dollars for the whole run, failed attempts included; by default 50."),
    may("time", Text(DURATION), "The time for the whole run, not counting pauses; by default unbounded."),
    may("stalls", Count(1), "Agent steps in a row without progress that end the run as stuck; by default 3."),
    may("retries", Count(0), "Further attempts at a step after a passing fault; by default 3."),
    may("retry_wait", Text(WAIT), "The wait before the first retry, which then doubles; by default 10s."),
    may("step_timeout", Text(DURATION), "The time for one attempt at a step; by default 60m."),
    may("idle_timeout", Text(DURATION), "How long an attempt may be silent; by default 15m."),
]);

const PHASE_KEYS: Shape = Table(&[
    may("role", Text(NAME), "Runs an agent on this role's prompt."),
    may("run", Text(FILLED), "Runs this shell command in the sandbox."),
    may("action", Word(&["promote", "deploy", "pull-request"]), "Has the engine do this itself."),
    may("ask", Text(FILLED), "Waits for a person to answer this question."),
    may("pipeline", Text(LINE), "Runs this pipeline file, or the strategy's `strategy.SLOT`."),
    may("end", Word(&["success", "failure"]), "Ends the run."),
    may("choices", List(&Text(LINE)), "The answers that `ask` accepts."),
    may("with", Map(ANY, &Any), "An action's arguments, or a sub-pipeline's inputs. Text here is a template."),
    may("each", Word(&["task"]), "Runs the role or pipeline once for every open task."),
    may("aliases", List(&Text(NAME)), "Other names for this phase, which share its counters."),
    may("checks", List(&Text(NAME)), "The checks that the engine runs after the step."),
    may("max_cycles", Count(1), "How often the phase may run. Entering it once more ends the run, but for `on_limit`."),
    may("review", REVIEW, "A detour to another phase after every few steps."),
    may("next", EDGES, "The next phase, or edges, of which the first that holds is taken. The last has no condition."),
    may("on_limit", EDGES, "Where to go when `max_cycles` is spent. Every edge may have a condition."),
]);

const REVIEW: Shape = Table(&[
    must("every", Count(1), "How many steps of this phase call for a review."),
    must("by", Text(PHASE), "The phase that reviews."),
]);

const TO: Key = must("to", Text(PHASE), "The phase that the edge leads to.");
const RESET: Key = may("reset", Flag, "Gives the target a fresh `max_cycles`.");
const WHEN: &str = "The condition under which the edge is taken, such as \"claim == 'blocked'\".";
const EDGES: Shape = Either(&Text(PHASE), &List(&Table(&[TO, may("when", Text(FILLED), WHEN), RESET])));
const ALWAYS: Shape = Table(&[TO, must("when", Text(FILLED), WHEN), RESET]);

const GUARANTEE: Shape = Table(&[
    must("from", Text(PHASE), "The phase whose work must be seen."),
    must("to", Text(PHASE), "The phase that no run reaches until it has been."),
    must("through", Text(PHASE), "The phase that must have run since the last step of `from`."),
    may("claim", Text(LINE), "The verdict that `through` must have given."),
]);

const CHECK: Shape = Table(&[
    must("run", Text(FILLED), "The shell command, which passes by exiting 0."),
    may("after", List(&Text(NAME)), "Checks that finish first, when the same phase names them."),
    may("needs", Text(FILLED), "A probe. While a scenario plays, the check is left out if this command fails."),
]);
const CHECKS: Key =
    may("checks", Map(NAME, &Either(&Text(FILLED), &CHECK)), "Commands that judge the project, by name.");

const SETUP: Key = may("setup", Text(ANY), "A command that runs in each new sandbox; the strategy's runs first.");
const SECRETS: Key =
    may("secrets", List(&Text(VARIABLE)), "Host variables for the app, redacted everywhere. `NAME?` is optional.");
const ENV: Key = may("env", Map(IDENTIFIER, &Text(ANY)), "Variables to set. They are not secret.");

const SANDBOX: Key = may(
    "sandbox",
    Table(&[
        may("image", Text(LINE), "The container's image. `--image` replaces it."),
        ENV,
        may("memory", Text(SIZE), "The most memory, such as \"4g\"."),
        may("cpus", Amount, "The most processors."),
        may("allow_hosts", List(&Text(HOST)), "The only public hosts within reach; by default all."),
    ]),
    "The container in which steps run.",
);

const SERVICE: Shape = Table(&[
    must("image", Text(LINE), "The service's image."),
    ENV,
    may("ready", Text(FILLED), "A command in the service's container, retried until it passes."),
]);
const SERVICES: Key = may("services", Map(NAME, &SERVICE), "Containers that steps reach on localhost, by name.");

const SERVER: Shape = Table(&[
    must("url", Text(URL), "The server's address."),
    may("key", Text(VARIABLE), "The host variable that holds its key. With `NAME?`, no key means no server."),
    may("header", Text(HEADER), "How the key is sent; by default \"Authorization: Bearer {key}\"."),
]);
const MCP: Key = may("mcp", Map(NAME, &SERVER), "Tool servers for the roles that name them.");

const APP: Key = may(
    "app",
    Table(&[
        may("install", Text(ANY), "Installs the app's dependencies."),
        may("build", Text(ANY), "Builds the app."),
        may("start", Text(FILLED), "Serves the app on `$PORT`."),
        may("health", Text(ROUTE), "A path that answers once the app is up; by default `/`."),
    ]),
    "How `deploy` and `pipe preview` build and serve the project.",
);

const PRICE: Shape = Table(&[
    must("input", Amount, "US dollars for a million input tokens."),
    may("cached_input", Amount, "US dollars for a million cached input tokens; by default `input`."),
    must("output", Amount, "US dollars for a million output tokens."),
]);
const PRICES: Key = may("prices", Map(LINE, &PRICE), "Prices by model, for agents that report only tokens.");

/// What an action takes in `with`.
pub fn arguments(action: Action) -> Shape {
    const DEPLOY: Shape = Table(&[
        may("target", Word(&["staging", "production", "preview"]), "What is deployed."),
        may("provider", Word(&["embedded", "vercel", "netlify", "command"]), "Who serves it."),
        may("command", Text(FILLED), "The command that deploys."),
        may("tokens", List(&Text(VARIABLE)), "Host variables for that command."),
        may("image", Text(LINE), "The image that it runs in."),
        may("health", Text(ANY), "A path, or for a command an address, that answers once the app is up."),
        may("dir", Text(ANY), "The folder that is deployed."),
    ]);
    const PULL_REQUEST: Shape = Table(&[
        may("title", Text(ANY), "The pull request's title."),
        may("body", Text(ANY), "Its description."),
        may("base", Text(LINE), "The branch that it asks to merge into."),
        may("draft", Flag, "Opens it as a draft."),
        may("knowledge", Flag, "Whether it includes `.knowledge/`."),
    ]);
    match action {
        Action::Promote => Table(&[]),
        Action::Deploy => DEPLOY,
        Action::PullRequest => PULL_REQUEST,
    }
}
