// A model analyses a CSV file in a sandbox with no network, and its report and charts are downloaded.
//
// With the SDK and `openai` installed, a server running (`paddock env`) and OPENAI_API_KEY set:
//
//     npx tsx agent.mts ../sales-report/sales.csv [DIRECTORY]
//
// OPENAI_MODEL chooses the model, and OPENAI_BASE_URL can name any server that supports Chat Completions.
import { Sandbox, Toolbox } from "@paddock-run/sdk";
import OpenAI from "openai";

const model = process.env.OPENAI_MODEL ?? "gpt-5";
const maxTurns = 30;
const report = "report/report.md";
const task = `Analyse data.csv, and write a short report of what matters in it to ${report}.
Look at the data first: it may be untidy. Compute every figure that you quote.
Save one or two charts as PNG files beside the report, check that they read well, and link them from it.`;

/** Lets the model work until it has written the report, and returns its final message. */
async function converse(openai: OpenAI, box: Sandbox): Promise<string> {
  await using toolbox = new Toolbox(box, {
    only: ["run_code", "read_output", "read_file", "write_file", "edit_file", "list_files"],
  });
  const tools = await toolbox.definitions("openai-chat");
  const messages: OpenAI.ChatCompletionMessageParam[] = [{ role: "user", content: task }];

  for (let turn = 1; turn <= maxTurns; turn++) {
    const message = (await openai.chat.completions.create({ model, messages, tools })).choices[0]?.message;
    if (!message) throw new Error("the model sent no message; try again");
    for (const call of message.tool_calls ?? []) {
      console.error(`turn ${turn}: ${call.type === "function" ? call.function.name : call.type}`);
    }

    const answers = await toolbox.dispatch(message);
    messages.push(message, ...answers);
    if (answers.length > 0) continue;
    if (await box.files.exists(report)) return message.content ?? "";
    messages.push({ role: "user", content: `There is no ${report} yet. Write it.` });
  }
  throw new Error(`the model had not finished after ${maxTurns} turns; choose another model with OPENAI_MODEL`);
}

async function main(csv: string, directory: string): Promise<void> {
  const openai = new OpenAI();
  // If this program is killed, the server still deletes an ephemeral sandbox once it is idle.
  await using box = await Sandbox.create({ template: "code", ephemeral: true });
  await box.files.upload(csv, "data.csv");
  await box.files.mkdir("report");
  console.log(await converse(openai, box));
  await box.files.download("report", directory);
  console.error(`The report is ${directory}/report.md`);
}

const [csv, directory = "report"] = process.argv.slice(2);
try {
  if (!csv) throw new Error("name a CSV file: npx tsx agent.mts FILE.csv [DIRECTORY]");
  await main(csv, directory);
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
