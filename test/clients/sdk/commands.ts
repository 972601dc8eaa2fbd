// How to start the driver of each of RocketMQ 5's SDKs.
import { join } from 'node:path';
import { compileJava, SHORT_LIVED_JVM } from '../../support/maven.ts';
import { pythonWith } from '../../support/python.ts';
import type { Command } from '../driver.ts';

const here = (file: string) => join(import.meta.dirname, file);
const JAVA_SOURCES = ['SdkDriver.java', 'Request.java', '../java/Lines.java'].map(here);
const JAVA_ARTIFACTS = ['org.apache.rocketmq:rocketmq-client-java:5.1.0', 'com.google.code.gson:gson:2.11.0'];

export const SDKS = {
  'Node.js SDK': async () => [process.execPath, here('node-driver.ts')],
  'Java SDK': async (home) => [
    'java',
    // It signs with its local time, and no zone is further east.
    '-Duser.timezone=Etc/GMT-14',
    ...SHORT_LIVED_JVM,
    `-Duser.home=${home}`,
    '-cp',
    await compileJava(JAVA_SOURCES, JAVA_ARTIFACTS),
    'SdkDriver',
  ],
  'Python SDK': async () => [
    // It signs with its local time, and no zone is further west.
    'env',
    'TZ=WEST+12',
    await pythonWith('rocketmq-python-client==5.1.2'),
    here('driver.py'),
  ],
} satisfies Record<string, Command>;
