// Stop, resume, say and answer. The server runs the command of that name, and its words come back.

import { isReport, post } from "./api.js";
import { fill, h, prose, refresh } from "./dom.js";
import { moment, verdict } from "./format.js";

export function controls() {
  const [buttons, notice, reply] = [h("span.buttons"), h("div"), h("p.reply", { role: "status" })];
  const input = h("input", {
    required: true,
    placeholder: "Add a note to the next prompt",
    "aria-label": "Note for the next prompt",
  });
  const sent = h("p.reply", { role: "status" });
  const composer = h("form.composer", { onsubmit: say }, sent, input, h("button", "Say"));
  let id, outcome, cycles;

  /** @type {(order: object, button: HTMLButtonElement, said?: HTMLElement) => Promise<boolean>} */
  async function give(order, button, said = reply) {
    button.disabled = true;
    fill(said);
    try {
      const words = await post(`api/runs/${id}/control`, order);
      if (order.command === "say" || order.after_step) fill(said, prose(words));
      return true;
    } catch (error) {
      fill(said, h("span.bad", prose(error.message)));
      return false;
    } finally {
      button.disabled = false;
    }
  }

  async function say(event) {
    event.preventDefault();
    if (await give({ command: "say", text: input.value }, event.submitter, sent)) input.value = "";
  }

  const stop = (label, after_step) =>
    h("button", { onclick: ({ target }) => give({ command: "stop", after_step }, target) }, label);

  /** A form that sends its fields, leaving out those that are as they were. */
  const form = (command, ...children) => {
    const onsubmit = (event) => {
      event.preventDefault();
      const fields = [...new FormData(event.target, event.submitter)];
      const changed = fields.filter(
        ([name, value]) => value !== event.target.elements[name].defaultValue || name === "choice",
      );
      give({ command, ...Object.fromEntries(changed) }, event.submitter);
    };
    return h("form", { onsubmit }, children);
  };

  /** @param {import("./types.js").Run} run */
  function banner({ standing, resumable, position }) {
    const { question, choices, reason, waiting_until, live, outcome } = standing;
    const box = (...children) => h(`div.banner.${verdict(standing)[1]}`, children);
    if (question && (live || outcome === "paused" || outcome === "stopped")) {
      const note = h("input", {
        name: "note",
        placeholder: "A note, if you like",
        "aria-label": "Note with the answer",
      });
      // Enter in the note would otherwise press the first choice.
      const inert = h("button", { disabled: true, hidden: true });
      const answers = choices.map((choice) => h("button.primary", { name: "choice", value: choice }, choice));
      return box(
        h("p.question", prose(question)),
        !isReport && (live || resumable) && form("answer", inert, note, answers),
      );
    }
    if (verdict(standing)[0] === "Waiting")
      return box(h("p", `Waiting until ${moment(waiting_until)}, then going on by itself.`));
    if (!reason && !resumable) return null;
    const limit = (kind) => position.gauges.find((gauge) => gauge.kind === kind).limit;
    const field = (label, name, value, step) =>
      h("label", label, h("input", { type: "number", name, value, step, min: 0, required: true }));
    const limits = outcome === "limit" && [
      field("Cycles", "cycles", limit("cycles"), 1),
      field("Cost, $", "cost_usd", limit("cost"), "any"),
    ];
    return box(
      h("p", { tabindex: 0 }, prose(reason)),
      !isReport && resumable && form("resume", limits, h("button.primary", "Resume")),
    );
  }

  return {
    buttons,
    banner: h("div", notice, reply),
    composer,
    /** @param {import("./types.js").Run} run */
    update(run) {
      const { standing, resumable } = run;
      const live = standing.live && !isReport;
      id = standing.run;
      // A reply is stale once the run has moved on.
      if (outcome !== standing.outcome) fill(reply);
      if (cycles !== standing.cycles) fill(sent);
      ({ outcome, cycles } = standing);
      composer.hidden = isReport || !(live || resumable);
      refresh(buttons, live, () => live && [stop("Stop after this step", true), stop("Stop now", false)]);
      refresh(notice, [verdict(standing), standing.reason, standing.question, standing.waiting_until, resumable], () =>
        banner(run),
      );
    },
  };
}
