// Asks for the suite's token, and says when it is wrong.

import { call } from "./api.js";
import { sentence, write } from "./dom.js";

const form = document.querySelector("#sign-in");
const error = form.querySelector(".error");
const PRINTABLE_ASCII = /^[ -~]+$/; // as every token is, and all that a header can carry

/** Resolves once the right token has been entered. */
export async function signIn() {
  form.hidden = false;
  form.token.focus();
  await new Promise((resolve) => {
    form.onsubmit = async (event) => {
      event.preventDefault();
      const problem = await tryToken(form.token.value);
      write(error, problem);
      if (problem) form.token.select();
      else resolve();
    };
  });
  form.reset();
  form.hidden = true;
}

/** Returns what is wrong with it, if anything. */
async function tryToken(token) {
  if (!PRINTABLE_ASCII.test(token)) {
    return "That token is wrong: it has letters that are not Latin. Check the keyboard's language.";
  }
  sessionStorage.token = token;
  try {
    await call("rooms");
    return null;
  } catch (failure) {
    return failure.status === 401 ? "That token is wrong." : sentence(failure.message);
  }
}
