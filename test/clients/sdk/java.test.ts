import { join } from 'node:path';
import { compileJava, SHORT_LIVED_JVM } from '../../support/maven.ts';
import { testSdk } from './scenarios.ts';

const SOURCES = ['SdkDriver.java', 'Request.java', '../java/Lines.java'].map((it) =>
  join(import.meta.dirname, it),
);
const ARTIFACTS = ['org.apache.rocketmq:rocketmq-client-java:5.1.0', 'com.google.code.gson:gson:2.11.0'];

testSdk('Java SDK', async (home) => [
  'java',
  // It signs with its local time, and no zone is further east.
  '-Duser.timezone=Etc/GMT-14',
  ...SHORT_LIVED_JVM,
  `-Duser.home=${home}`,
  '-cp',
  await compileJava(SOURCES, ARTIFACTS),
  'SdkDriver',
]);
