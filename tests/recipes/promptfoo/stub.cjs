// A model whose skill depends on its label.
const { createHash } = require("node:crypto");

const SKILL = { old: 0.45, new: 0.85 };

module.exports = class Stub {
  constructor({ label }) {
    this.label = label;
  }

  id() {
    return `stub:${this.label}`;
  }

  async callApi(prompt, { vars, repeatIndex }) {
    const draw = createHash("sha256").update(`${this.label} ${prompt} ${repeatIndex}`).digest()[0] / 256;
    return { output: draw < SKILL[this.label] ? String(vars.number + 7) : "no idea" };
  }
};
