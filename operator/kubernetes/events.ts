import type { Logger } from 'pino';
import { messageOf } from '../platform/errors.ts';
import { keyOf } from '../platform/identity.ts';
import type { ResourceEvent, ResourceIdentity } from '../platform/platform.ts';
import type { ApiClient } from './api-client.ts';
import { typeOf } from './objects/resources.ts';

const MAX_IN_FLIGHT = 64;
const MAX_MESSAGE_LENGTH = 1024;

/** Logs every event, and also posts it unless the API server is too far behind. */
export class EventRecorder {
  readonly #client: ApiClient;
  readonly #logger: Logger;
  #inFlight = 0;

  constructor(client: ApiClient, logger: Logger) {
    this.#client = client;
    this.#logger = logger;
  }

  record(resource: ResourceIdentity, event: ResourceEvent): void {
    this.#logger.info({ ...keyOf(resource), ...event }, 'event');
    if (this.#inFlight >= MAX_IN_FLIGHT) return;
    this.#inFlight++;
    const { namespace, name, uid } = resource.metadata;
    const now = new Date().toISOString();
    void this.#client
      .create(
        { kind: 'Event', namespace },
        {
          ...typeOf('Event'),
          ...event,
          metadata: { generateName: `${name}-` },
          message: event.message.slice(0, MAX_MESSAGE_LENGTH).toWellFormed(),
          involvedObject: { ...typeOf(resource.kind), namespace, name, uid },
          source: { component: 'sluice' },
          firstTimestamp: now,
          lastTimestamp: now,
          count: 1,
        },
      )
      .catch((error: unknown) => this.#logger.warn({ error: messageOf(error) }, 'cannot post an event'))
      .finally(() => this.#inFlight--);
  }
}
