// The shapes that the server sends. src/web/{live,timeline,position}.rs make them.

/**
 * @typedef {"sent_back" | "cadence" | {always: number} | {next: number} | {on_limit: number}} Rule
 *
 * @typedef {object} Route An edge that was taken.
 * @property {string} to
 * @property {Rule} rule
 * @property {string} reason
 *
 * @typedef {{text: string} | {tool: {name: string, detail: string}}} Activity
 *
 * @typedef {object} Entry A step, a task or a note. The fields from `step` on are a step's.
 * @property {number} id
 * @property {?number} parent
 * @property {"step" | "task" | "note"} type
 * @property {?string} task
 * @property {string} at
 * @property {number} start Seconds into the run.
 * @property {?number} end
 * @property {"open" | "done" | "warned" | "failed"} status
 * @property {string} message
 * @property {boolean} undone
 * @property {string} [label] A note's.
 * @property {string} [title] A task's.
 * @property {number} [slot] A task's worker.
 * @property {number} step
 * @property {number} cycle
 * @property {"agent" | "command" | "action" | "ask" | "pipeline" | "batch"} kind
 * @property {string} what
 * @property {string} entered
 * @property {number} attempts
 * @property {?number} cost_usd
 * @property {?Activity} activity
 * @property {[string, string][]} checks
 * @property {Route[]} routes
 *
 * @typedef {{pipeline: string, svg: string}} Figure
 * @typedef {{pipeline: string, phase?: string, from?: ?string, rule?: Rule}} Place A phase or an edge.
 * @typedef {{kind: string, phase?: string, used: ?number, limit: ?number}} Gauge
 * @typedef {{here: Place[], visits: (Place & {count: number})[], edges: Place[], gauges: Gauge[]}} Position
 *
 * @typedef {object} Standing As `pipe status --json` prints it.
 * @property {string} run
 * @property {string} pipeline
 * @property {?string} outcome
 * @property {boolean} live
 * @property {boolean} crashed
 * @property {string} reason
 * @property {string} phase
 * @property {number} cycles
 * @property {?number} cost_usd
 * @property {number} seconds
 * @property {number} open_tasks
 * @property {?string} url
 * @property {?string} waiting_until
 * @property {?string} question
 * @property {string[]} choices
 *
 * @typedef {object} Run
 * @property {Standing} standing
 * @property {string} description
 * @property {Record<string, string>} inputs
 * @property {?string} strategy
 * @property {string | object} agent
 * @property {?string} model
 * @property {?string} scenario
 * @property {boolean} unpriced
 * @property {string} head
 * @property {boolean} latest
 * @property {boolean} resumable
 * @property {Position} position
 * @property {Entry[]} entries By id.
 * @property {Figure[]} graphs
 * @property {number} received When the page heard this, by `performance.now`.
 *
 * @typedef {{project: string, authoring: ?string, runs: string[], error?: string}} Site
 *
 * @typedef {object} View
 * @property {HTMLElement} element
 * @property {(run: Run, changed: Entry[]) => void} [update]
 * @property {() => void} [close]
 */

export {};
