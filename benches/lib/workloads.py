"""The runs that the soak interrupts. What the agent does follows from its prompt, so a step may be repeated."""

from .scratch import RESULT, Scratch

ENDS = 'phases.done.end = "success"\nlimits = { cycles = 99, retry_wait = "10ms" }\n'
PLAN = """phases.plan = { run = "cp ../backlog.json .knowledge/work/; echo base >shared", next = "build" }\n"""

# Fails its check, is sent back for broken knowledge, is sent back by its reviewer, and is then accepted.
PART = """
name = "part"
start = "work"
checks.test = "test -e fixed$PIPE_TASK"
phases.work = { role = "worker", aliases = ["redo"], checks = ["test"], next = "review" }
phases.review = { role = "judge", next = [{ to = "done", when = "claim == 'fine'" }, { to = "redo" }] }
phases.done.end = "success"
"""

PIPELINES = {
    "a sub-pipeline, a command and a promotion": """
start = "part"
phases.part = { pipeline = "part.toml", next = "pack" }
phases.pack = { run = "echo packed >pack; echo size=3 >>$PIPE_OUTPUT", next = "label" }
phases.label = { run = "echo $PIPE_OUTPUT_SIZE >label", next = "stage" }
phases.stage = { action = "promote", next = "done" }
""",
    "a batch of sub-pipelines": f"""
start = "plan"
{PLAN}phases.build = {{ pipeline = "part.toml", each = "task", next = "done" }}
""",
    "a batch whose tasks conflict": f"""
start = "plan"
checks.test = "grep -qx base shared"
{PLAN}phases.build = {{ role = "sharer", each = "task", checks = ["test"], next = "done" }}
""",
}

BACKLOG = """{"tasks": [{"id": "A", "title": "a"}, {"id": "B", "title": "b"}, {"id": "C", "title": "c"},
{"id": "D", "title": "d", "depends_on": ["A", "B"]}]}"""

AGENT = """
prompt=$(cat)
echo $PIPE_CYCLE >>"$CALLS"
T=$PIPE_TASK
decide() {
    line='{"decision":"'$1$T'","reason":"r"}'
    grep -qxF "$line" .knowledge/decisions/log.jsonl || echo "$line" >>.knowledge/decisions/log.jsonl
}
case $PIPE_ROLE:$PIPE_PHASE:$prompt in
sharer:*) { grep -v '^[<=>]' shared; echo $T; } | sort -u >shared.new; mv shared.new shared; decide share;;
judge:*) [ -e polished$T ] && echo '{"phase":"fine"}' >.knowledge/context/current.json;;
*:redo:*) echo polished >polished$T; rm -f draft$T; decide polish;;
*objectives.json*) echo mended >mended$T; decide mend;;
*'test -e fixed'*) echo fixed >fixed$T; echo '{"objectives' >.knowledge/context/objectives.json;;
*) mkdir -p src$T; for n in 1 2 3 4 5 6 7 8; do echo $n >src$T/$n; done; echo draft >draft$T; decide draft;;
esac
"""


def prepare(scratch: Scratch, workload: str) -> list[str]:
    """Writes the pipeline and its agent, and gives the command that runs them in the empty folder `app/`."""
    scratch.write("p.toml", f'name = "p"{PIPELINES[workload]}{ENDS}')
    scratch.write("part.toml", PART)
    scratch.write("backlog.json", BACKLOG)
    for role in ("judge", "sharer"):
        scratch.write(f"roles/{role}.md", "Work.")
    scratch.claude(f"CALLS={scratch.write('calls', '')}{AGENT}echo '{RESULT}'")
    return scratch.pipe("run", "../p.toml", "--sandbox", "local", "--jobs", "3", "--json")
