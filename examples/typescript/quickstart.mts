// Runs a command and some cells, forks the sandbox to draw two charts, and saves them in the current directory.
// With the SDK installed and a server running (`paddock env`): npx tsx quickstart.mts
import { writeFile } from "node:fs/promises";
import { Sandbox } from "@paddock-run/sdk";

await using box = await Sandbox.create({ template: "code" }); // deleted, with its forks, when the scope ends

await box.files.write("sales.csv", "month,revenue\nJan,120\nFeb,180\nMar,150\n");
await box.run(["wc", "-l", "sales.csv"], { onStdout: (text) => process.stdout.write(text) });
console.log(await box.code("import pandas as pd; df = pd.read_csv('sales.csv'); df", { check: true }));

// Each fork already has df in memory.
const [bars, lines] = await box.fork(2);
for (const [kind, fork] of Object.entries({ bar: bars, line: lines })) {
  const { images } = await fork.code(`df.plot.${kind}(x='month')`, { check: true });
  for (const png of images) await writeFile(`${kind}.png`, png);
  console.log(`Saved ${kind}.png`);
}
