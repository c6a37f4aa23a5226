// What a member has written and not yet signed. It stays in this browser until it is signed, or they sign out.

const PREFIX = "onrecord draft ";

export const readDraft = (name) => JSON.parse(localStorage.getItem(PREFIX + name));
export const keepDraft = (name, draft) => localStorage.setItem(PREFIX + name, JSON.stringify(draft));
export const dropDraft = (name) => localStorage.removeItem(PREFIX + name);

export function dropDrafts() {
  for (const name of Object.keys(localStorage)) if (name.startsWith(PREFIX)) localStorage.removeItem(name);
}
