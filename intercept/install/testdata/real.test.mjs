// Run by TestInstalledPlugins behind the mount, with both plugins calling the real guardfs.
// The commands that are to be refused are only shown to the hook. Nothing here runs them.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import test from "node:test";
import * as hosts from "./hosts.mjs";

for (const [agent, load] of Object.entries(hosts)) {
  const host = await load(process.cwd());

  await test(`${agent} is told about the mount`, async () => {
    assert.match((await host.prompt("s1")).join(), /guardfs/);
  });

  await test(`${agent} hears nothing about a harmless call`, async () => {
    assert.deepEqual(await host.before("bash", { command: "ls" }), { kind: "allow" });
    assert.deepEqual(await host.after("bash", { command: "ls" }), []);
  });

  await test(`${agent} is refused a blocked command`, async () => {
    const { kind, reason } = await host.before("bash", { command: "guardfs unmount" });
    assert.equal(kind, "deny");
    assert.match(reason, /BLOCK_GUARD_OFF/);
  });

  await test(`${agent} has to ask about what cannot be undone`, async () => {
    const { kind, reason } = await host.before("bash", { command: "docker volume rm data" });
    assert.equal(kind, agent === "dsh" ? "ask" : "deny");
    assert.match(reason, /ASK_/);
  });

  await test(`${agent} is told what a script took`, async () => {
    const args = { command: `./tidy-${agent}` };
    assert.deepEqual(await host.before("bash", args), { kind: "allow" });
    execFileSync("sh", ["-c", args.command]);
    assert.match((await host.after("bash", args)).join("\n"), new RegExp(`${agent}\\.csv[^]*guardfs undo \\d`));
  });
}
