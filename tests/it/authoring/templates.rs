//! What `pipe check` accepts and refuses in a role's template.

use super::{ROLE, faults, load, pipeline};
use crate::support::Scratch;

fn check(template: &str) -> Vec<String> {
    let scratch = Scratch::new();
    scratch.write("p.toml", pipeline("[inputs.task]", ROLE)).write("roles/r.md", template);
    scratch.write("roles/uses-x.md", "{{ x }}").write("roles/self.md", "{% include 'self.md' %}");
    scratch.write("roles/macros.md", "{% macro shout(word) %}{{ word | upper }}{% endmacro %}");
    faults(&load(&scratch, "p.toml"))
}

#[test]
fn accepts_what_is_bound_or_guarded() {
    for template in [
        "{{ inputs.spec | default('') }} {{ nope | d(1) }} {{ outputs.url }} {{ limits.step_timeout }}",
        "{% if inputs.spec is defined and inputs.spec %}{{ inputs.spec }}{% endif %}",
        "{% if inputs.spec is not defined %}none{% else %}{{ inputs.spec }}{% endif %}",
        "{{ inputs.spec is undefined or inputs.spec }} {{ inputs.spec if 'spec' in inputs else '' }}",
        "{% if task %}{{ task.id }}{% endif %}{% if previous is not none %}{{ previous.message }}{% endif %}",
        "{{ previous.message | default('') }} {{ previous and previous.phase }}",
        "{% for t in knowledge.work.backlog.tasks if t.kind is defined %}{{ t.kind }}{{ loop.cycle(1, 2) }}{% endfor %}",
        "{% for name, command in checks | items %}{{ name }}{{ command }}{% endfor %}{{ range(3) | list }}",
        "{% set x = 1 %}{% include 'uses-x.md' %}{% include 'absent.md' ignore missing %}",
        "{% if cycle > 1 %}{% set x = 1 %}{% else %}{% set x %}two{% endset %}{% endif %}{{ x }}",
        "{% set ns = namespace(n=0) %}{% set ns.n = ns.n + 1 %}{% with a = 1 %}{{ a }}{% endwith %}",
        "{% import 'macros.md' as m %}{{ m.shout('a') }}{% from 'macros.md' import shout as s %}{{ s('b') }}",
        "{% raw %}{{ anything.at.all }}{% endraw %}{# {{ nor.this }} #} {{ knowledge.metrics.latest.cycles }}",
    ] {
        assert_eq!(check(template), [""; 0], "{template}");
    }
}

#[test]
fn refuses_what_would_end_a_run() {
    for (template, fault) in [
        ("{% if false %}{{ inputs.tsak }}{% endif %}", "undefined-name: `inputs.tsak` is undefined"),
        ("{{ inputs['tsak'] }}", "undefined-name: `inputs.tsak` is undefined"),
        ("{{ knowledge.wrok.backlog | default([]) }}", "undefined-name: `knowledge.wrok` is undefined"),
        (
            "{% set w = knowledge.work %}{{ w.backlog.tasks[0].titel }}",
            "undefined-name: `w.backlog.tasks.0.titel` is undefined",
        ),
        ("{% if x is defined %}{% else %}{{ x }}{% endif %}", "undefined-name: `x` is undefined"),
        ("{% if x is defined or cycle %}{{ x }}{% endif %}", "undefined-name: `x` is undefined"),
        ("{% for x in [1] %}{% endfor %}{{ x }}", "undefined-name: `x` is undefined"),
        ("{% include 'uses-x.md' %}", "undefined-name: `x` is undefined"),
        ("{{ task.id }}", "undefined-name: `task.id` is undefined, as `task` is none outside a phase with `each`"),
        (
            "{{ previous.phase }}",
            "undefined-name: `previous.phase` is undefined, as `previous` is none in the first step of a run",
        ),
        ("{{ phase is strnig }}", "unknown-filter: there is no test `strnig`"),
        ("{{ checks.items() }}", "unknown-filter: values have no methods, such as `items()`"),
        ("{% include phase %}", "missing-include: a template is included by its name, in quotes"),
        ("{% include '../p.toml' %}", "missing-include: there is no template `../p.toml`"),
        ("{% include 'self.md' %}", "recursion: `self.md` includes itself"),
        (
            "{% if cycle %}",
            "template-syntax: this template cannot be read: unexpected end of input, expected end of block",
        ),
        ("+++\nmodel = 'x'\n", "syntax: this front matter never ends"),
        ("+++\nmcp = ['docs']\n+++\n", "unknown-mcp: there is no tool server `docs`"),
    ] {
        assert_eq!(check(template), [fault], "{template}");
    }
}

#[test]
fn refuses_templates_that_would_overflow_the_stack() {
    let chain = format!("{{{{ 1{} }}}}", " + 1".repeat(100_000));
    let elifs = format!("{{% if cycle %}}{}{{% endif %}}", "{% elif cycle %}".repeat(50_000));
    for template in [chain, elifs] {
        let fault = "too-large: a template may have at most 500 words and signs in a tag, and 100 `elif`s";
        assert_eq!(check(&template), [fault]);
    }
}

#[test]
fn a_role_is_checked_against_each_pipeline_that_uses_it() {
    let scratch = Scratch::new();
    let outer = "role = 'r'\neach = 'task'\nnext = 'b'\n[phases.b]\npipeline = 'q'\neach = 'task'\nnext = 'done'";
    scratch.write("p.toml", pipeline("[inputs.goal]", outer)).write("q.toml", pipeline("", ROLE));
    scratch.write("roles/r.md", "{{ task.title }} {{ inputs.goal }}");
    assert_eq!(faults(&load(&scratch, "p.toml")), ["undefined-name: `inputs.goal` is undefined"]);
}
