// A step of the build, run from its output. Apache's .proto files stay in Apache's package.
import { writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import protobuf from 'protobufjs';

const root = new protobuf.Root();
root.resolvePath = (_from, path) =>
  fileURLToPath(new URL(`../proto/${path}`, import.meta.resolve('rocketmq-client-nodejs')));
root.loadSync('apache/rocketmq/v2/service.proto');
writeFileSync(new URL('descriptor.json', import.meta.url), JSON.stringify(root.toJSON()));
