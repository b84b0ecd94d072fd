// Analyse one picture over gRPC with mutual TLS: node analyze.mjs HOST:PORT TLS_FOLDER IMAGE
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

// Numbers are little-endian. An element of a BYTES tensor is its length and then its content.
function asElement(content) {
  const length = Buffer.alloc(4);
  length.writeUInt32LE(content.length);
  return Buffer.concat([length, content]);
}

function strings(bytes) {
  if (bytes.length === 0) return [];
  const end = 4 + bytes.readUInt32LE();
  return [bytes.toString("utf8", 4, end), ...strings(bytes.subarray(end))];
}

function floats(bytes, row, width) {
  return Array.from({ length: width }, (_, column) => bytes.readFloatLE(4 * (row * width + column)));
}

function print(response) {
  const answer = Object.fromEntries(
    response.outputs.map((output, index) => [output.name, response.rawOutputContents[index]]),
  );
  const classes = strings(answer.CLASSES);
  console.log(strings(answer.STATUS)[0]);
  for (let polyp = 0; polyp < answer.COUNT.readInt32LE(); polyp++) {
    const probabilities = floats(answer.PROBABILITIES, polyp, classes.length);
    const likeliest = classes[probabilities.indexOf(Math.max(...probabilities))];
    const label = answer.ACCEPTED[polyp] ? likeliest : "no diagnosis";
    const box = floats(answer.BOXES, polyp, 4).map(Math.round);
    const [score] = floats(answer.SCORES, polyp, 1);
    console.log(box.join(" "), score.toFixed(2), label);
  }
}

const [server, tlsFolder, image] = process.argv.slice(2);
const pem = (name) => readFileSync(join(tlsFolder, `${name}.pem`));
const definition = protoLoader.loadSync(fileURLToPath(new URL("inference.proto", import.meta.url)));
const client = new (grpc.loadPackageDefinition(definition).inference.GRPCInferenceService)(
  server,
  grpc.credentials.createSsl(pem("ca"), pem("key"), pem("cert")),
  { "grpc.enable_http_proxy": 0 }, // frames are patient data, and go to the server alone
);
const request = {
  modelName: "polyp_pipeline",
  inputs: [{ name: "IMAGE", datatype: "BYTES", shape: [1, 1] }],
  rawInputContents: [asElement(readFileSync(image))],
};
client.modelInfer(request, { deadline: Date.now() + 60_000 }, (error, response) => {
  client.close();
  if (error) {
    console.error(error.details);
    process.exitCode = 1;
  } else {
    print(response);
  }
});
