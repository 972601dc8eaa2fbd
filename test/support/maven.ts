// Fetches Java libraries from Maven Central and compiles against them. Results are kept in build/java.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';

const run = promisify(execFile);
const BUILD = join(import.meta.dirname, '../../build/java');
const BUILD_CLASSPATH = 'org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath';

/** For a JVM that lives for minutes beside many others: it starts sooner and peaks lower. */
export const SHORT_LIVED_JVM = ['-XX:+UseSerialGC', '-XX:TieredStopAtLevel=1', '-XX:-UsePerfData'];

const builds = new Map<string, Promise<string>>();

/** Fills a folder named after `inputs`, unless that has been done before. */
function buildOnce(inputs: string[], fill: (folder: string) => Promise<void>) {
  const folder = join(BUILD, createHash('sha256').update(inputs.join('\0')).digest('hex').slice(0, 16));
  const build = async () => {
    if (existsSync(join(folder, 'complete'))) return folder;
    await mkdir(folder, { recursive: true });
    await fill(folder);
    await writeFile(join(folder, 'complete'), '');
    return folder;
  };
  if (!builds.has(folder)) builds.set(folder, build());
  return builds.get(folder)!;
}

function pom(artifacts: string[]) {
  const coordinates = (artifact: string) => {
    const [group, name, version] = artifact.split(':');
    return `<groupId>${group}</groupId><artifactId>${name}</artifactId><version>${version}</version>`;
  };
  return `<project>
    <modelVersion>4.0.0</modelVersion>${coordinates('dev.sluice:classpath:0')}
    <dependencies>${artifacts.map((it) => `<dependency>${coordinates(it)}</dependency>`).join('')}</dependencies>
  </project>`;
}

/** The class path of these `group:artifact:version`s and of all that they need. */
export async function resolveClasspath(artifacts: string[]) {
  const resolved = await buildOnce(artifacts, async (folder) => {
    await writeFile(join(folder, 'pom.xml'), pom(artifacts));
    const flags = ['-B', '-q', BUILD_CLASSPATH, '-Dmdep.outputFile=classpath.txt'];
    await run('mvn', flags, { cwd: folder }).catch((cause) => {
      const needs = 'it needs Maven and a JDK 17';
      throw new Error(`cannot fetch ${artifacts.join(', ')}; ${needs}\n${cause.stdout}`, { cause });
    });
  });
  return readFile(join(resolved, 'classpath.txt'), 'utf8');
}

/** Compiles `sources` against `artifacts`, and resolves to the class path that runs them. */
export async function compileJava(sources: string[], artifacts: string[]) {
  const libraries = await resolveClasspath(artifacts);
  const texts = await Promise.all(sources.map((file) => readFile(file, 'utf8')));
  const classes = await buildOnce([libraries, ...texts], async (folder) => {
    const flags = [...SHORT_LIVED_JVM.map((it) => `-J${it}`), '-encoding', 'UTF-8', '-proc:none'];
    await run('javac', [...flags, '-cp', libraries, '-d', folder, ...sources]);
  });
  return classes + delimiter + libraries;
}
