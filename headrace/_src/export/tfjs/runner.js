// Runs exported models in TensorFlow.js, under node. Each line in is a request, and gets one line out.
"use strict";
const fs = require("fs");
const path = require("path");
const readline = require("readline");

const reply = (value) => process.stdout.write(JSON.stringify(value) + "\n");
console.log = console.warn = () => {};

const ARRAYS = { float32: Float32Array, int32: Int32Array, bool: Uint8Array };
const ASYNCHRONOUS = /^(Stateless(If|While)|Where|NonMaxSuppression.*)$/;
let tf, loaded;

function load({ folder, serial }) {
  if (loaded?.serial === serial) return loaded;
  loaded?.model.dispose();
  loaded = undefined;
  const json = JSON.parse(fs.readFileSync(path.join(folder, "model.json"), "utf8"));
  const shards = json.weightsManifest[0].paths.map((x) => fs.readFileSync(path.join(folder, x)));
  const isAsync = json.modelTopology.node.some((node) => ASYNCHRONOUS.test(node.op));
  const model = tf.loadGraphModelSync([json, bytesOf(Buffer.concat(shards))]);
  return (loaded = { serial, model, isAsync });
}

const bytesOf = (buffer) => new Uint8Array(buffer).buffer;

function decoded({ dtype, shape, data }) {
  return tf.tensor(new ARRAYS[dtype](bytesOf(Buffer.from(data, "base64"))), shape, dtype);
}

function encoded(tensor) {
  const values = ARRAYS[tensor.dtype].from(tensor.dataSync());
  return { dtype: tensor.dtype, shape: tensor.shape, data: Buffer.from(values.buffer).toString("base64") };
}

async function run(request) {
  const { model, isAsync } = load(request);
  const inputs = Object.fromEntries(request.inputs.map(([name, x]) => [name, decoded(x)]));
  const results = [await model[isAsync ? "executeAsync" : "execute"](inputs, request.outputs)].flat();
  const outputs = results.map(encoded);
  tf.dispose([inputs, results]);
  return { outputs };
}

async function main() {
  try {
    tf = require(require.resolve("@tensorflow/tfjs/dist/tf.es2017.min.js", { paths: [process.cwd()] }));
  } catch {
    return reply({ ready: false });
  }
  await tf.setBackend("cpu");
  reply({ ready: true });
  for await (const line of readline.createInterface({ input: process.stdin })) {
    reply(await run(JSON.parse(line)).catch((error) => ({ error: String(error.message) })));
  }
}

main();
