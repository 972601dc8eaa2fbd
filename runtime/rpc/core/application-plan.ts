import { OTHER_ROUTES } from '../../control/method-state.ts';
import type { MethodSettings } from '../../control/settings.ts';

/** Returns an application's methods: the routes that the manifest names, those that were learned, and the rest. */
export function declareRoutes(
  named: Readonly<Record<string, MethodSettings>>,
  learned: readonly string[],
): Record<string, MethodSettings> {
  const routes = [
    ...learned.map((route) => [route, route] as const),
    ...Object.entries(named).flatMap(([name, { route }]) => (route ? [[name, route] as const] : [])),
  ];
  const methods = routes.map(
    ([name, route]) => [name, { access: /^(GET|OPTIONS) /.test(route) ? 'Read' : 'Write' }] as const,
  );
  return { [OTHER_ROUTES]: {}, ...Object.fromEntries(methods) };
}

export function findRouteFault(name: string, given: MethodSettings, isSubscribed: boolean): string[] {
  const start = `spec.methods.${name}: the module is an application, so`;
  if (isSubscribed) return [`${start} it cannot subscribe`];
  if (given.visibility) return [`${start} it serves every route, whatever the visibility`];
  return given.route ? [] : [`${start} give the route that these settings are for`];
}
