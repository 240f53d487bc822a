// The clients' rules, and a ban on the ways of turning a string into markup or code.

import clients from "../../../clients/eslint.config.js";

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "srcdoc", "write"];

export default [
  ...clients,
  {
    rules: {
      "no-undef": "off", // tsc knows the browser's globals.
      "no-eval": "error",
      "no-new-func": "error",
      "no-restricted-properties": ["error", ...markup.map((property) => ({ property, message: "Use h or fill, from dom.js." }))],
      eqeqeq: "error",
      "prefer-const": ["error", { destructuring: "all" }],
    },
  },
];
