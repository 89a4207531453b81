// The exported file: every answer is in the page.
import { inspector } from "./inspector/app.js";

const data = JSON.parse(document.getElementById("rtcx-data").textContent);
const answers = new Map(data.answers.map(([question, answer]) => [JSON.stringify(question), answer]));
const ask = async (question) => answers.get(JSON.stringify(question)) ?? { problem: "This was not exported." };
const app = inspector({ ask, hasKernel: false, signal: new AbortController().signal });
document.body.append(app.node);
app.open(data.overview, data.choices);
app.markOutdated(data.outdated);
