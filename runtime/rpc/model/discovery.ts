// Every service has two methods that describe it. They are private until `spec.methods` says otherwise.
export const DISCOVERY_METHODS = { openRpc: 'rpc.discover', openApi: 'rpc.openapi' } as const;

/** This says how clients can call one of the module's methods, once the manifest has had its say. */
export interface ExposedMethod {
  readonly name: string;
  readonly isPublic: boolean;
  readonly route: string | undefined;
  /** A raw route's body is not read into its params. */
  readonly isRaw: boolean;
  /** This is true if the method's route needs a token of `spec.auth`. */
  readonly needsToken: boolean;
}

export function isDiscovery(method: string): boolean {
  return method === DISCOVERY_METHODS.openRpc || method === DISCOVERY_METHODS.openApi;
}
