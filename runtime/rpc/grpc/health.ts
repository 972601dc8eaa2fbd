import { service } from 'grpc-health-check';
import { messageIn } from '../../grpc/compression.ts';
import { encodeTextFrame } from '../../grpc/framing.ts';
import { GrpcStatus } from '../../grpc/status.ts';
import type { GrpcStream } from '../../grpc/stream.ts';
import type { Catalog } from '../model/messages.ts';

const MAX_EXPANDED_BYTES = 4096;

const { Check, Watch } = service as Record<'Check' | 'Watch', (typeof service)[string]>;

export const HEALTH_PATHS = { check: Check.path, watch: Watch.path };

/** Serves grpc.health.v1 on one connection. It is answered on the IO thread and needs no token, as probes send none. */
export class Health {
  readonly #catalog: () => Catalog;
  readonly #watches = new Map<GrpcStream, { name: string; told?: string }>();
  #isDraining = false;

  constructor(catalog: () => Catalog) {
    this.#catalog = catalog;
  }

  check(grpc: GrpcStream): void {
    readName(grpc, (name) => {
      const status = this.#statusOf(name);
      if (status === 'SERVICE_UNKNOWN') return grpc.fail(GrpcStatus.notFound, `there is no service ${name}`);
      grpc.write(encode(status));
      grpc.finish();
    });
  }

  watch(grpc: GrpcStream): void {
    readName(grpc, (name) => {
      this.#watches.set(grpc, { name });
      grpc.onClose = () => this.#watches.delete(grpc);
      this.review();
    });
  }

  review(): void {
    for (const [grpc, watch] of this.#watches) {
      const status = this.#statusOf(watch.name);
      if (status !== watch.told) grpc.write(encode((watch.told = status)));
      if (this.#isDraining) grpc.finish();
    }
  }

  /** Ends the watches, which would otherwise keep their connection open for ever. */
  drain(): void {
    this.#isDraining = true;
    this.review();
  }

  #statusOf(name: string): string {
    const { isServing, grpc } = this.#catalog();
    if (!isServing || this.#isDraining) return 'NOT_SERVING';
    return name === '' || grpc.some(({ path }) => path.startsWith(`/${name}/`))
      ? 'SERVING'
      : 'SERVICE_UNKNOWN';
  }
}

function readName(grpc: GrpcStream, onName: (name: string) => void): void {
  grpc.readOne((frame) => {
    let request;
    try {
      request = Check.requestDeserialize(messageIn(frame, MAX_EXPANDED_BYTES)) as { service: string };
    } catch {
      return grpc.fail(GrpcStatus.invalidArgument, 'the message cannot be decoded');
    }
    onName(request.service);
  });
}

function encode(status: string): string {
  return encodeTextFrame(Check.responseSerialize({ status }));
}
