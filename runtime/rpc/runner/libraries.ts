import { fileURLToPath } from 'node:url';
import type { Logger } from 'pino';
import { Registries } from '../telemetry/registries.ts';
import { isTypeScript, loadTypeScript } from '../typescript/loader.ts';

const PROMETHEUS_CLIENTS = new Set(['prom-client', '@prometheus-io/client']);

/** Prepares a worker for what its module imports, so that a module pays only for what it uses. */
export class Libraries {
  readonly registries: Registries;
  /** These are the files of the copies of OpenTelemetry's API package. */
  readonly openTelemetryApis = new Set<string>();
  readonly #files: Set<string>;
  #loadsTypeScript = false;

  constructor(log: Logger, files: Set<string>) {
    this.registries = new Registries(log);
    this.#files = files;
  }

  note(specifier: string, url: string): void {
    if (PROMETHEUS_CLIENTS.has(specifier)) this.registries.watch(fileURLToPath(url));
    else if (specifier === '@opentelemetry/api') this.openTelemetryApis.add(fileURLToPath(url));
    else if (!this.#loadsTypeScript && isTypeScript(url)) {
      this.#loadsTypeScript = true;
      loadTypeScript(this.#files);
    }
  }
}
