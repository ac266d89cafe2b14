// All that the user has entered, as texts by key. Inputs only show it, and no answer of the server changes it.
//
// A key is the name of a field, or else "prior.NAME", "value.NAME" or "at.NAME" for a parameter's prior, its
// typed value and its slider. Those three belong to the chosen model, and are kept while another is chosen.
//
// The state is stored in the tab at each change, for a reload and for Back, and soon after in the address, for
// a bookmark. Entries of the history that differ only in the chosen model share one stored state, a draft.

const ADDRESS_PAUSE_MS = 250; // browsers limit how often the address may change

export class State {
  #defaults;
  #texts = new Map();
  #draft;
  #pause = 0;

  constructor(defaults) {
    this.#defaults = defaults;
  }

  get(key) {
    return this.#texts.get(this.#slot(key)) ?? "";
  }

  set(key, text) {
    const isNewModel = key === "model" && text !== this.get(key);
    if (isNewModel) this.#writeAddress("replaceState");
    this.#texts.set(this.#slot(key), String(text));
    this.#store();
    if (isNewModel) this.#writeAddress("pushState");
    else this.#pause = setTimeout(() => this.#writeAddress("replaceState"), ADDRESS_PAUSE_MS);
  }

  // The entries that are not empty and hold for the chosen model.
  current() {
    return [...this.#entries()].filter(([key, text]) => text && !key.includes("/"));
  }

  // Take the state of this entry of the history. An address that states nothing keeps the tab's last state.
  restore(address) {
    this.#draft = history.state?.draft ?? (address.size ? null : sessionStorage.getItem("draft"));
    const stored = JSON.parse(sessionStorage.getItem(`draft ${this.#draft}`));
    this.#texts = new Map([...this.#defaults, ...(stored ?? [])]);
    if (!stored) {
      this.#draft = crypto.randomUUID();
      this.#texts.set("model", address.get("model") ?? "");
      for (const [key, text] of address) this.#texts.set(this.#slot(key), text);
    } else if (history.state) {
      this.#texts.set("model", history.state.model);
    }
    this.#store();
    this.#writeAddress("replaceState");
  }

  #slot(key) {
    const model = this.#texts.get("model");
    if (key === "prior.x_end" && !model) return "x_end"; // a typed potential has a field for this prior
    return key.includes(".") && !key.includes("/") ? `${model}/${key}` : key;
  }

  *#entries() {
    const own = `${this.get("model")}/`;
    for (const [slot, text] of this.#texts) yield [slot.startsWith(own) ? slot.slice(own.length) : slot, text];
  }

  #store() {
    clearTimeout(this.#pause);
    sessionStorage.setItem(`draft ${this.#draft}`, JSON.stringify([...this.#texts]));
    sessionStorage.setItem("draft", this.#draft);
  }

  #writeAddress(method) {
    const stated = [...this.#entries()].filter(([key, text]) => text || this.#defaults.get(key));
    history[method]({ draft: this.#draft, model: this.get("model") }, "", `#${new URLSearchParams(stated)}`);
  }
}
