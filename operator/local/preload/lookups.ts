import dns from 'node:dns';

const TTL_SECONDS = 30;

type Method = (...args: unknown[]) => unknown;
/** Returns the result for a Service's address, given the call's second argument, or undefined if it has no such record. */
type Answer = (address: string, options: unknown) => unknown;

const lookup: Answer = (address, options) => {
  const { family = options, all } = Object(options) as { family?: unknown; all?: boolean };
  if (family === 6 || family === 'IPv6') return undefined;
  return all ? [{ address, family: 4 }] : { address, family: 4 };
};

/** gRPC asks for all of these. A Service has only an A record. */
const QUERIES: Readonly<Record<string, Answer>> = {
  resolve: (address, type) => (typeof type !== 'string' || type === 'A' ? [address] : undefined),
  resolve4: (address, options) => [
    (Object(options) as { ttl?: boolean }).ttl ? { address, ttl: TTL_SECONDS } : address,
  ],
  resolve6: () => undefined,
  resolveTxt: () => undefined,
};

/** Makes `node:dns` answer for the names of Services, as a cluster's DNS does. */
export function answerLookups(addressOf: (host: unknown) => string | undefined): void {
  const intercept = (owner: object, name: string, answer: Answer, settle: typeof withPromise): void => {
    const original = Reflect.get(owner, name) as Method;
    // A proxy keeps the function's properties, which `util.promisify` reads.
    const replacement = new Proxy(original, {
      apply(_, self, args: unknown[]) {
        const address = addressOf(args[0]);
        if (address === undefined) return Reflect.apply(original, self, args);
        return settle(answer(address, args[1]) ?? noRecord(name, args[0] as string), args);
      },
    });
    Reflect.set(owner, name, replacement);
  };
  intercept(dns, 'lookup', lookup, withCallback);
  intercept(dns.promises, 'lookup', lookup, withPromise);
  for (const [name, answer] of Object.entries(QUERIES)) {
    for (const owner of [dns, dns.Resolver.prototype]) intercept(owner, name, answer, withCallback);
    for (const owner of [dns.promises, dns.promises.Resolver.prototype])
      intercept(owner, name, answer, withPromise);
  }
}

function withPromise(result: unknown, _args: unknown[]): unknown {
  return result instanceof Error ? Promise.reject(result) : Promise.resolve(result);
}

function withCallback(result: unknown, args: unknown[]): void {
  const callback = args.at(-1) as Method;
  if (result instanceof Error) process.nextTick(callback, result);
  else if (Array.isArray(result)) process.nextTick(callback, null, result);
  else process.nextTick(callback, null, (result as dns.LookupAddress).address, 4);
}

function noRecord(syscall: string, hostname: string): Error {
  const code = syscall === 'lookup' ? dns.NOTFOUND : dns.NODATA;
  return Object.assign(new Error(`${syscall} ${code} ${hostname}`), { code, syscall, hostname });
}
